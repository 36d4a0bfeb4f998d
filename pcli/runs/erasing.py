"""Taking out of the state what a load has said of rows that are now erased."""

from __future__ import annotations

from contextlib import suppress

from pcli.core.run import Instance, Run, as_sent
from pcli.store import runs
from pcli.store.state import State

_ERASED_LOG = "This log is erased, since it may have quoted a row that `pc table erase` has removed.\n"


def erase_quotes(state: State, run_id: int, instance_id: str) -> None:
    """Its cause and warnings become what a message would say, which has no rows. So do its callers'."""
    if not (run := runs.find(state, run_id)):
        return
    own = [each for each in runs.instances(state, run.id) if runs.instance_id(run, each) == instance_id]
    _erase(state, run, own)
    for caller in runs.ancestors(state, run) if own else ():
        _erase(state, caller, [each for each in runs.instances(state, caller.id) if each.child == run.id])
        run = caller


def _erase(state: State, run: Run, instances: list[Instance]) -> None:
    for instance in instances:
        attempts = [each for each in runs.attempts(state, run.id) if each.instance == instance.number]
        safe = instance.sendable or {}
        for attempt in attempts:
            attempt.reason = as_sent(attempt.reason, safe)
            with (
                suppress(FileNotFoundError),
                runs.log_path(state, run.id, instance.number, attempt.number).open("r+") as log,
            ):
                log.truncate()
                log.write(_ERASED_LOG)
        if instance.status != "waiting":
            instance.reason = as_sent(instance.reason, safe)
        instance.warnings = instance.warnings and [as_sent(each, safe) for each in instance.warnings]
        instance.sendable = instance.sendable and {each: each for each in safe.values()}
        runs.save_attempts(state, run.id, attempts)
    runs.save_instances(state, run.id, instances)

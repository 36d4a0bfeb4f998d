"""Ending a run, or one step, before its time. This stores the wish; the runner ends the processes."""

from typing import Literal

from pcli.errors import PcError
from pcli.model.run import LIVE, Actor, Instance, Run
from pcli.runs import crashes
from pcli.runs.admission import Gate, admit, wake
from pcli.runs.completion import complete
from pcli.runs.manual import find_step
from pcli.store import journal, runs, versions
from pcli.store.state import State


def cancel(state: State, run_id: int, actor: Actor) -> Run:
    with state.write():
        run = crashes.recorded(state, run_id)
        if run.status not in LIVE and not run.resumable:
            raise PcError(f"run {run.id} is already over ({run.status}).")
        journal.note(state, run, "cancelled", actor)
        stop(state, run, "cancelled", f"cancelled by {actor.user}")
        admit(state)
    return run


def cancel_step(state: State, run_id: int, typed: str, actor: Actor) -> tuple[str, int]:
    """The step fails with no retry, and its error links fire. Gives its name and its instance."""
    with state.write():
        run = crashes.recorded(state, run_id)
        step = find_step(versions.chain(state, run.chain, run.version), typed).name
        live = [each for each in runs.instances(state, run.id) if each.step == step and each.status in LIVE]
        if run.status not in LIVE or not live:
            raise PcError(
                f"{step} is not running or waiting in run {run.id}.", hint=f"See `pc log {run.id}`."
            )
        journal.note(state, run, "cancelled", actor, step)
        _stop_instances(state, run, live[:1], "failed", f"cancelled by {actor.user}")
        runs.update(state, run, revision=run.revision + 1)
        wake(state, run)
        admit(state)
    return step, live[0].number


def stop(state: State, run: Run, status: Literal["cancelled", "failed"], reason: str) -> None:
    """No links fire from here on, and then the `after: end` steps run. Follow it with `admit`."""
    live = [instance for instance in runs.instances(state, run.id) if instance.status in LIVE]
    _stop_instances(state, run, live, "cancelled", reason)
    for child in runs.children(state, run.id):
        stop_subchain(state, child.id, reason)
    if run.started is None or Gate(state).own_obstacle(run):
        # Cleaning up beside another run of the chain could take that one's files away.
        _close_unattended(state, run, reason)
        complete(state, run, status, reason)
        return
    runs.update(state, run, stopping=status, reason=reason, expires=None, revision=run.revision + 1)
    if run.status == "crashed":
        runs.update(state, run, status="queued", ended=None, resumable=False)
    wake(state, run)


def stop_subchain(state: State, run_id: int | None, reason: str) -> None:
    if runs.find(state, run_id):
        child = crashes.recorded(state, run_id or 0)
        if (child.status in LIVE and not child.stopping) or child.resumable:
            stop(state, child, "cancelled", reason)


def _stop_instances(
    state: State, run: Run, instances: list[Instance], status: Literal["cancelled", "failed"], reason: str
) -> None:
    attempts = {attempt.instance: attempt for attempt in runs.open_attempts(state, run.id)}
    for instance in instances:
        if attempt := attempts.get(instance.number):
            attempt.stop_reason = reason
            runs.save_attempts(state, run.id, [attempt])
        else:
            instance.status, instance.reason, instance.ended = status, reason, state.clock()
            instance.retry_at, instance.round = None, run.round
            runs.save_instances(state, run.id, [instance])


def _close_unattended(state: State, run: Run, reason: str) -> None:
    live = [instance for instance in runs.instances(state, run.id) if instance.status in LIVE]
    for instance in live:
        instance.status, instance.reason, instance.ended = "cancelled", reason, state.clock()
    runs.save_instances(state, run.id, live)

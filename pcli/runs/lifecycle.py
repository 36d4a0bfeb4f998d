"""A run's status: the allowed changes, the only code that makes them, and admitting what can then start.

A change of status can let a queued run start, so `admit` follows by itself, once, before the transaction
commits, and gives each such run a runner. What the end of a run starts is in `ending`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import filterfalse
from typing import NamedTuple, Unpack

from pcli.alerts.findings import unsettled
from pcli.alerts.messages import notify
from pcli.core.flow.admission import Admission, range_waits_for_resume, waits_for_resume
from pcli.core.run import LIVE, Run, RunStatus
from pcli.store import daemon_files, liveness, runs, schedules, totals, versions
from pcli.store.runs import RunChanges
from pcli.store.schedules import ALL_CHAINS
from pcli.store.state import State
from pcli.system import locks

_LEAVES_RUNS = ContextVar("leaves runs to the daemon", default=False)


class RunClaim(NamedTuple):
    """The right to be a run's runner."""

    run: int
    runner: str
    lock: int  # the descriptor that holds the runner's lock


class CurrentAdmission(Admission):
    """The admission rules, applied to the state as it is now."""

    def __init__(self, state: State) -> None:
        everything = runs.live_at_front(state, state.settings.max_runs)
        dead = {
            run.id for run in everything if run.status == "running" and not liveness.is_working(state, run)
        }
        super().__init__(
            [run for run in everything if run.id not in dead],
            state.settings.max_runs,
            is_paused=pause_filter(state),
            is_draining=liveness.is_draining(state),
            crashed=[*runs.resumable(state), *(run for run in everything if run.id in dead)],
        )


def pause_filter(state: State) -> Callable[[Run], bool]:
    """Tells whether one of the present pauses keeps a run from beginning."""
    latest = {each.chain.lower(): each.at for each in sorted(schedules.pauses(state))}

    def is_paused(chain: str, by_name: bool) -> bool:
        return chain.lower() in latest or (not by_name and ALL_CHAINS in latest)

    def is_kept_waiting(run: Run) -> bool:
        if run.started is not None or not is_paused(run.chain, False):
            return False
        paused_at = max(latest.get(name, 0.0) for name in (ALL_CHAINS, run.chain.lower()))
        return waits_for_resume(run, runs.top_of(state, run), is_paused) or range_waits_for_resume(
            run, paused_at
        )

    return is_kept_waiting


def paused_runs(state: State, chain: str | None = None) -> list[Run]:
    """Those that a pause keeps from beginning, oldest first."""
    return list(filter(pause_filter(state), runs.not_begun(state, chain))) if schedules.pauses(state) else []


def contenders(state: State, chain: str) -> list[Run]:
    """The chain's live runs, without those that a pause delays: these are in nobody's way."""
    return list(filterfalse(pause_filter(state), runs.live(state, chain)))


def obstacle(state: State, run: Run) -> str:
    """Why a queued run does not start. Nothing if it has started since it was read."""
    admission = CurrentAdmission(state)
    return admission.obstacle(run) if admission.live.get(run.id, run).status == "queued" else ""


@contextmanager
def leaving_runs_to_daemon() -> Iterator[None]:
    """Within it, a living daemon starts every runner. Stopping a service would end those that it began."""
    token = _LEAVES_RUNS.set(True)
    try:
        yield
    finally:
        _LEAVES_RUNS.reset(token)


def is_for_daemon(state: State, run: Run) -> bool:
    """A run that this process only sets off must not take its umask, nice value and limits."""
    if _LEAVES_RUNS.get():
        return daemon_files.running(state) is not None
    is_asked_for = run.started is None and run.trigger in ("manual", "immediate", "parent")
    return not is_asked_for and daemon_files.has_other_process_settings(state)


def ask_daemon(state: State) -> None:
    def ask() -> None:
        with suppress(OSError):  # the sweep finds the run too
            daemon_files.send_command(state, "admit")

    state.after_commit("ask the daemon to admit", ask)


def claim_run(state: State, run: Run) -> RunClaim:
    """Takes the lock of a new runner. A rollback gives it back."""
    runner = f"{run.id}-{os.urandom(4).hex()}"
    path = liveness.runner_lock(state, runner)
    lock = locks.take(path)
    assert lock is not None, "nobody else knows the name"
    state.on_rollback(lambda: os.close(lock))
    state.on_rollback(path.unlink)
    return RunClaim(run.id, runner, lock)


def hand_over(state: State, claim: RunClaim) -> None:
    def spawn() -> None:
        from pcli.system.processes import detach, python_module

        args = str(state.root), str(state.folder), *map(str, claim)
        with suppress(OSError):  # the run then shows as crashed, and is resumed
            if not (is_subchain and _fork_runner(state, args, claim.lock)):
                argv = python_module("pcli.runner", *args)
                detach(argv, cwd=state.root, log=liveness.service_log(state), keep=[claim.lock])
        os.close(claim.lock)

    # A runner starts any other run only as it leaves, when a fork server would not pay.
    is_subchain = runs.get(state, claim.run).parent is not None
    state.after_commit(claim, spawn)


def _fork_runner(state: State, args: Sequence[str], lock: int) -> bool:
    from pcli.system import forks, log_pipe
    from pcli.system.processes import service_environment

    program = forks.Program("pcli.runner", "pcli.runner.__main__", ("pcli.steps.command",), is_detached=True)
    with suppress(OSError), open(liveness.service_log(state), "ab", opener=_private) as log:
        copier, env = log_pipe.copier_descriptor(), service_environment()
        args = [*args, str(copier)]
        if fork := forks.start(program, args, str(state.root), env, log.fileno(), [lock, copier]):
            fork.close()
            return True
    return False


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


# Every run begins as `queued`. A restore makes any live run `crashed`, and a repair queues an ended one.
TRANSITIONS: dict[RunStatus, set[RunStatus]] = {
    "queued": {"running", "failed", "cancelled", "crashed", "superseded", "skipped"},
    "running": {"queued", "waiting", "success", "failed", "cancelled", "crashed", "superseded"},
    "waiting": {"queued", "cancelled", "crashed", "superseded"},
    "crashed": {"queued", "cancelled", "crashed"},  # crashed again: it will not be resumed
    "success": {"queued"},
    "failed": {"queued"},
    "cancelled": {"queued"},
    "skipped": {"skipped"},  # the record takes in further slots
    "superseded": set(),
}


class TransitionError(RuntimeError):
    """A fault in pc: it tried a change of status that `TRANSITIONS` does not have."""


def add(state: State, run: Run, in_place_of: Run | None = None) -> None:
    """Stores a new run. It gets the next number, or that of the queued run whose turn it takes."""
    if run.status != "queued" or (in_place_of and runs.stored_status(state, in_place_of.id) != "queued"):
        raise TransitionError(f"a new run of {run.chain} must be queued, and can replace only a queued one")
    if in_place_of:
        run.id = in_place_of.id
        runs.rewrite(state, run)
    else:
        runs.insert(state, run)
    _admit_before_commit(state)


def admit(state: State, own: int | None = None) -> RunClaim | None:
    """Starts what can start, by priority and then age. If run `own` can, the caller is to be its runner.

    Call it only to see the result within the transaction, or if an obstacle went with no change to a run.
    """
    claim = None
    changed = runs.any_with_status(state, "queued")
    while changed:
        changed, admission = False, CurrentAdmission(state)
        for run in admission.turns():
            if run.status == "waiting":
                wake(state, run)
                changed = True
            elif run.id != own and is_for_daemon(state, run):
                admission.count(run)
                ask_daemon(state)
            else:
                taken = _begin(state, run)
                admission.count(run)
                changed |= any(each.parent == run.id for each in admission.queued)
                if run.id == own:
                    claim = taken
                else:
                    hand_over(state, taken)
    state.drop_before_commit(admit)
    return claim


def wait(state: State, run: Run, wake_at: float | None, awaits_signal: bool) -> None:
    """The run gives up its runner and its place until `wake`."""
    _change(state, run, "waiting", wake_at=wake_at, awaits_signal=awaits_signal)


def wake(state: State, run: Run) -> None:
    """Makes a live run look again at its waits, and at what others have changed in it."""
    run.status = runs.stored_status(state, run.id)  # the end of a subchain may have woken it already
    if run.status == "waiting":
        _change(state, run, "queued", wake_at=None, awaits_signal=False)
    elif run.status == "running":
        liveness.wake_runner(state, run)
    elif run.status == "queued":
        _admit_before_commit(state)  # one that is now to be stopped needs no place


def requeue(state: State, run: Run, **changes: Unpack[RunChanges]) -> None:
    """Puts a run that has ended, or whose runner is leaving, back into the queue."""
    changes["ended"], changes["resumable"], changes["acknowledged"] = None, False, False
    _change(state, run, "queued", **changes)


def close(state: State, run: Run, status: RunStatus, reason: str = "", resumable: bool = False) -> None:
    """Records the end of a run, and tells its recipients and its parent."""
    _end(state, run, status, reason, resumable)
    notify.run_ended(state, run)
    unsettled.settle(state, run)
    if parent := runs.find(state, run.parent):
        wake(state, parent)
    runs.forget_environment_if_done(state, run.id)


def abandon(state: State, run: Run, reason: str) -> None:
    """Ends a run as `crashed`. Unlike a real crash, this tells nobody, fires no link and is not resumed."""
    runs.update(state, run, started=run.started or state.clock())
    _end(state, run, "crashed", reason, resumable=False)
    runs.forget_environment_if_done(state, run.id)


def supersede(state: State, waiting: Run, later: Run) -> None:
    """Its steps stay as they were, and its subchains go with it."""
    runs.update(state, waiting, other_run=later.id)
    close(state, waiting, "superseded", f"run {later.id} started while it waited")
    for child in runs.children(state, waiting.id):
        if child.status in LIVE:
            supersede(state, child, later)


def _begin(state: State, run: Run) -> RunClaim:
    """The lock is taken before the commit, so no moment shows a running run with no runner."""
    claim = claim_run(state, run)
    now, expires = state.clock(), run.expires
    if expires is None and not run.stopping:
        timeout = versions.header(state, run.chain, run.version).timeout
        expires = now + timeout if timeout else None
    started = run.started or now
    _change(state, run, "running", runner=claim.runner, holds_chain=True, started=started, expires=expires)
    return claim


def _end(state: State, run: Run, status: RunStatus, reason: str, resumable: bool) -> None:
    _change(
        state, run, status, reason=reason, ended=state.clock(), resumable=resumable,
        holds_chain=False, stopping=None, wake_at=None, awaits_signal=False,
    )  # fmt: skip
    runs.stop_waiting_for_locks(state, run.id)
    totals.count_end(state, run)


def _change(state: State, run: Run, status: RunStatus, **changes: Unpack[RunChanges]) -> None:
    """The stored status counts, since the caller's record may be out of date."""
    stored = runs.stored_status(state, run.id)
    if status not in TRANSITIONS[stored]:
        raise TransitionError(f"run {run.id} cannot go from {stored} to {status}")
    runs.set_status(state, run, status, **changes)
    _admit_before_commit(state)


def _admit_before_commit(state: State) -> None:
    state.before_commit(admit, lambda: admit(state))

"""Recording that a run has ended. What its end starts is in `completion`."""

from pcli.alerts.messages import notify
from pcli.model.run import LIVE, Run, RunStatus
from pcli.runs.admission import wake
from pcli.store import runs
from pcli.store.state import State


def close(state: State, run: Run, status: RunStatus, reason: str = "", resumable: bool = False) -> None:
    runs.update(
        state, run, status=status, reason=reason, ended=state.clock(), resumable=resumable,
        holds_chain=False, stopping=None, wake_at=None, awaits_signal=False,
    )  # fmt: skip
    runs.stop_waiting_for_locks(state, run.id)
    notify.run_ended(state, run)
    if parent := runs.find(state, run.parent):
        wake(state, parent)
    runs.forget_environment_if_done(state, run.id)


def supersede(state: State, waiting: Run, later: Run) -> None:
    """Its steps stay as they were, and its subchains go with it."""
    runs.update(state, waiting, other_run=later.id)
    close(state, waiting, "superseded", f"run {later.id} started while it waited")
    for child in runs.children(state, waiting.id):
        if child.status in LIVE:
            supersede(state, child, later)


def same_work(one: Run, other: Run) -> bool:
    """Of two runs of one chain: whether the newer makes the older needless."""

    def work(run: Run) -> object:
        return run.params, (run.date, run.file, run.slot) if run.pinned else None

    return work(one) == work(other)


def may_supersede(later: Run, waiting: Run) -> bool:
    return (
        waiting.status == "waiting"
        and bool(waiting.awaits_signal)
        and later.id > waiting.id
        and later.overlap != "allow"
        and not later.pinned
        and not (later.parent or waiting.parent)  # a subchain is superseded only with its meta chain
        and same_work(waiting, later)
    )

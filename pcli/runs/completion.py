"""A run ends or parks, and what follows from that."""

from datetime import date, timedelta

from pcli.model.chain import ALWAYS, ERROR, SUCCESS
from pcli.model.run import Run, RunStatus, StartRequest
from pcli.runs import environment
from pcli.runs.admission import admit
from pcli.runs.closing import close, may_supersede, supersede
from pcli.runs.starts import caused_by, is_in_window, store_unattended
from pcli.store import daemon_record, liveness, runs, schedules, signals, versions
from pcli.store.state import State

_OUTCOMES = {"success": SUCCESS, "failed": ERROR, "crashed": ERROR}  # a cancelled run starts nothing


def complete(state: State, run: Run, status: RunStatus, reason: str = "") -> None:
    kept = environment.of_run(state, run)
    close(state, run, status, reason)
    _start_followers(state, run, kept)
    _start_next_day(state, run, kept)
    admit(state)


def park(state: State, run: Run, wake_at: float | None, awaits_signal: bool) -> None:
    """The run has nothing left but waits, so it gives up its runner and its place."""
    moments = [moment for moment in (wake_at, run.expires) if moment is not None]
    runs.update(state, run, status="waiting", wake_at=min(moments, default=None), awaits_signal=awaits_signal)
    queued = [each for each in runs.live(state, run.chain) if each.started is None]
    if later := next((each for each in reversed(queued) if may_supersede(each, run)), None):
        supersede(state, run, later)
    else:
        if moments:
            daemon_record.need_clock(state)
        if parent := runs.find(state, run.parent):
            liveness.wake_runner(state, parent)
    admit(state)


def _start_followers(state: State, run: Run, kept: environment.Environment) -> None:
    outcome = _OUTCOMES.get(run.status)
    for chain in schedules.listeners(state, "chain", run.chain) if outcome else ():
        head = versions.active(state, chain).head
        links = [link for link in head.start.after_chain if link.source.lower() == run.chain.lower()]
        matching = [link.on for link in links if link.on in (outcome, ALWAYS)]
        fired = [on for on in matching if signals.fire_chain_link(state, run.id, chain, on)]
        if fired and is_in_window(state, head):
            secrets = environment.secrets_within(run.params, kept.secrets)
            origin = f"run {run.id} of {run.chain}"
            store_unattended(
                state, caused_by(run, StartRequest(chain, "after_chain", origin, run.params, secrets))
            )


def _start_next_day(state: State, run: Run, kept: environment.Environment) -> None:
    """In a range of dates. A day that is repaired later does not take the range up again."""
    goes_on = run.status == "success" or (run.keep_going and run.status != "cancelled")
    last_date = run.last_date
    if last_date:
        runs.update(state, run, last_date=None)
    if last_date and run.date < last_date and goes_on and versions.find_active(state, run.chain):
        request = StartRequest(
            run.chain,
            "manual",
            run.origin,
            {name: run.params[name] for name in run.given},
            date=(date.fromisoformat(run.date) + timedelta(1)).isoformat(),
            particular=True,
            skips=run.skips,
            parent=run.parent,
            parent_instance=run.parent_instance,
            last_date=last_date,
            keep_going=bool(run.keep_going),
            previous=run.id,
            must_queue=True,
        )
        store_unattended(state, request, kept)

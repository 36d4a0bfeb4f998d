"""A run ends or parks, and what follows from that."""

from pcli.model.chain import ALWAYS, ERROR, SUCCESS
from pcli.model.run import Run, RunStatus, StartRequest
from pcli.runs import environment
from pcli.runs.admission import admit
from pcli.runs.closing import close, may_supersede, supersede
from pcli.runs.starts import caused_by, is_in_window, store_unattended
from pcli.store import clock_jumps, daemon_record, liveness, runs, schedules, signals, versions
from pcli.store.state import State

_OUTCOMES = {"success": SUCCESS, "failed": ERROR, "crashed": ERROR}  # a cancelled run starts nothing


def complete(state: State, run: Run, status: RunStatus, reason: str = "") -> None:
    kept = environment.of_run(state, run)
    range_goes_on = _decide_on_range(state, run, status)
    close(state, run, status, reason)
    _start_followers(state, run, kept)
    if range_goes_on:
        store_unattended(state, _next_day(run), kept)
    admit(state)


def park(state: State, run: Run, wake_at: float | None, awaits_signal: bool) -> None:
    """The run has nothing left but waits, so it gives up its runner and its place."""
    moments = [moment for moment in (wake_at, run.expires) if moment is not None]
    runs.update(state, run, status="waiting", wake_at=min(moments, default=None), awaits_signal=awaits_signal)
    clock_jumps.save_reading(state, clock_jumps.read(state), run.id)
    others = [] if run.particular else runs.live(state, run.chain)
    queued = [each for each in others if each.started is None]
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
        header = versions.active(state, chain).header
        links = [link for link in header.start.after_chain if link.source.lower() == run.chain.lower()]
        matching = [link.on for link in links if link.on in (outcome, ALWAYS)]
        fired = [on for on in matching if signals.fire_chain_link(state, run.id, chain, on)]
        if fired and is_in_window(state, header):
            secrets = environment.secrets_within(run.params, kept.secrets)
            origin = f"run {run.id} of {run.chain}"
            store_unattended(
                state, caused_by(run, StartRequest(chain, "after_chain", origin, run.params, secrets))
            )


def _decide_on_range(state: State, run: Run, status: RunStatus) -> bool:
    """Whether the next day starts. A day that is repaired later does not take the range up again."""
    if (
        not run.last_date
        or run.date >= run.last_date
        or run.range_stopped
        or runs.next_in_range(state, run.id)
    ):
        return False
    goes_on = status == "success" or (run.keep_going and status != "cancelled")
    runs.update(state, run, range_stopped=not (goes_on and versions.find_active(state, run.chain)))
    return not run.range_stopped


def _next_day(run: Run) -> StartRequest:
    return StartRequest(
        run.chain,
        "manual",
        run.origin,
        {name: run.params[name] for name in run.given},
        date=run.next_date(),
        particular=True,
        skips=run.skips,
        parent=run.parent,
        parent_instance=run.parent_instance,
        last_date=run.last_date,
        keep_going=bool(run.keep_going),
        previous=run.id,
        must_queue=True,
    )

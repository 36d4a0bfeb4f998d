"""`pc ack`: a person knows of a finding, so nobody need be told."""

from collections.abc import Sequence

from pcli.alerts.findings import due
from pcli.alerts.findings.early_warnings import early_warnings
from pcli.alerts.findings.run_findings import Finding, lost_start
from pcli.alerts.findings.unsettled import open_findings, open_of_run, runs_with_open_warnings, settle
from pcli.chains.selection import is_chosen, refuse_unknown
from pcli.core.run import LIVE, Actor, Run
from pcli.runs import ending
from pcli.runs.ending import complete
from pcli.store import journal, liveness, outbox, past_runs, runs, standing
from pcli.store.state import State


def acknowledge(state: State, run_id: int, actor: Actor) -> int:
    """Covers what is wrong now with the run and those below it, and nothing later. Gives the number.

    A meta chain shares the findings of its subchain, so its journal also says who has cleared one.
    """
    with state.write():
        run = standing.get(state, run_id)
        line = [(above, len(open_of_run(state, above))) for above in runs.ancestors(state, run)]
        count = _with_subchains(state, run, actor)
        for above, were_open in line:
            if len(open_of_run(state, above)) < were_open:
                journal.note(state, above, f"acknowledged, with run {run.id}", actor)
            if above.status in ("failed", "crashed") and not above.acknowledged:
                settle(state, above)
        return count


def _with_subchains(state: State, run: Run, actor: Actor, text: str = "acknowledged") -> int:
    found = open_of_run(state, run)
    if run.status in LIVE and (run.started or run.deadline):
        ahead = (each for each in early_warnings(state, state.clock()) if each.run and each.run.id == run.id)
        found += [each for each in ahead if not outbox.is_acknowledged(state, each.identity)]
    inner = f"{text}, with run {run.id}"
    below = sum(
        _with_subchains(state, standing.of(state, child), actor, inner)
        for child in runs.children(state, run.id)
    )
    for finding in found:
        outbox.acknowledge(state, finding.identity, run.id)
    has_warnings = run.status == "success" and bool(past_runs.warnings_of_run(state, run.id))
    is_open = bool(found) or ((has_warnings or run.status in ("failed", "crashed")) and not run.acknowledged)
    if is_open:
        journal.note(state, run, text, actor)
        if run.status not in LIVE:  # in a live run, more may go wrong
            runs.update(state, run, acknowledged=True)
            _leave_crashed(state, run)
    return max(len(found), is_open, bool(below))


def acknowledge_all(state: State, patterns: Sequence[str], actor: Actor) -> int:
    """Whatever `pc status` shows of these chains, and the earlier findings of the same kinds."""
    refuse_unknown(state, patterns)
    with state.write():
        suspects = [*past_runs.suspects(state, 0.0), *runs_with_open_warnings(state, state.clock())]
        chosen = [run for run in suspects if is_chosen(run.chain, patterns)]
        count = sum(acknowledge(state, run.id, actor) for run in chosen)
        for finding in list(open_findings(state, [], state.clock())):
            if finding.run is None and is_chosen(finding.chain, patterns):
                _key_for_chain(state, finding, actor)
                count += 1
    return count


def acknowledge_without_run(state: State, chain: str, key: str, actor: Actor) -> bool:
    """One finding that has no run, such as a start that never came. Gives whether it was open."""
    with state.write():
        for finding in list(open_findings(state, [], state.clock())):
            if finding.run is None and (finding.chain, finding.identity.key) == (chain, key):
                _key_for_chain(state, finding, actor)
                return True
    return False


def close_settled(state: State) -> None:
    """Closes the lost starts that have been dealt with, so that they stay so and `pc status` stays quick."""
    due.record(state)
    live, now = runs.live(state), state.clock()
    busy, blockers = {run.chain for run in live if run.trigger == "manual"}, {run.id for run in live}
    settled = [
        record
        for record in past_runs.lost_slots(state)
        if record.chain not in busy
        and record.other_run not in blockers
        and not lost_start(state, record, now)
    ]
    if settled:
        with state.write():
            for record in settled:
                runs.update(state, record, acknowledged=True)


def _key_for_chain(state: State, finding: Finding, actor: Actor) -> None:
    outbox.acknowledge(state, finding.identity, None)
    journal.note(state, finding.chain, f"acknowledged: {finding.message}", actor)


def _leave_crashed(state: State, run: Run) -> None:
    """A crash that a person has dealt with is not resumed days later, when a daemon happens to start."""
    is_awaited = any(above.status in LIVE for above in runs.ancestors(state, run))
    if run.resumable and not (is_awaited or liveness.daemon_lives(state)):
        run = ending.with_crash_recorded(state, run.id)
        complete(state, run, "crashed", run.reason)

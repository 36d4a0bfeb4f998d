"""The steps that have made a run red, and the command that repairs it. Every view and message asks here.

For a failed gate, the repair is from the loads before it.
"""

from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pcli.core.chain import Chain, Step
from pcli.core.flow.machine import StepOrder
from pcli.core.flow.repair import culprits
from pcli.core.remedy import Command, Remedy, remedy
from pcli.core.run import LIVE, Instance, Run
from pcli.core.text import first_few
from pcli.errors import PcError
from pcli.steps.registry import type_of
from pcli.store import past_runs, runs, standing, versions
from pcli.store.state import State


class Culprit(NamedTuple):
    run: Run
    instance: Instance
    step: Step


def culprits_of(state: State, run: Run) -> list[Culprit]:
    """Among the own steps of a run as it stands."""
    if run.status in ("success", "skipped", "superseded"):
        return []
    candidates = [
        each
        for each in runs.unsuccessful_instances(state, run.id)
        if each.status not in LIVE or each.child or run.status == "crashed"
    ]
    if not candidates:
        return []
    steps = {step.name: step for step in versions.chain(state, run.chain, run.version).steps}
    red = {each.child for each in candidates if each.status in LIVE and _is_red(state, each.child)}
    return [Culprit(run, each, steps[each.step]) for each in culprits(run, steps, candidates, red)]


def what_failed(state: State, run: Run, *, to_send: bool = False) -> str:
    """Why a run did not succeed, in a few words. `to_send` gives the form that may leave the machine."""
    if run.reason or not (blamed := [each.instance for each in culprits_of(state, run)]):
        return run.reason
    first = f"{blamed[0].label}: {blamed[0].sendable_reason if to_send else blamed[0].reason}"
    names = list(dict.fromkeys(each.label for each in blamed))
    return f"{first_few(names, 3)} failed. {first}" if names[1:] else first


def _is_red(state: State, run_id: int | None) -> bool:
    run = standing.find(state, run_id) if run_id else None
    if run is None or run.status in ("failed", "crashed"):
        return run is not None
    return run.status in LIVE and bool(culprits_of(state, run))


_MOST_GATES = 50  # that are looked into, of one run


def repairs_of(state: State, run: Run, culprits: Iterable[Culprit]) -> list[Remedy]:
    """The likeliest first. `culprits` may be in the run's subchains."""
    if run.status == "failed" and not run.acknowledged and (later := past_runs.redone_by_hand(state, run)):
        done = f"Run {later} has since succeeded with the same date and params"
        return [remedy(f"{done}. To dismiss run {run.id}", "ack", run.id)]
    if run.status == "failed" and not runs.has_instances(state, run.id):  # no repair can give it a param
        if run.trigger == "file" and not run.file:
            return [remedy("Its files start it by themselves once they can be listed. Then", "ack", run.id)]
        return [run.making_up([run.date], required_params(versions.header(state, run.chain, run.version)))]
    gates = {(each.run.id, each.step.name): each for each in culprits if each.instance.status == "failed"}
    loads = [
        (gate.run.id, load) for gate in islice(gates.values(), _MOST_GATES) for load in _reloads(state, gate)
    ]
    found = [
        Remedy("To load corrected data first", [Command("repair", [str(number)], [("--from", load)])])
        for number, load in dict.fromkeys(loads)
    ]
    purpose = "To test the same rows again" if found else "Once the cause is mended" if gates else "To go on"
    return [*found, remedy(purpose, "repair", _outermost_caller(state, run).id)]


def required_params(header: Chain) -> dict[str, str | None]:
    """For a command: those for which the user must give a value."""
    return {name: None for name, default in header.params.items() if default is None}


def _outermost_caller(state: State, run: Run) -> Run:
    """A subchain is repaired through the run that called it, so that this goes on too."""
    for parent in runs.ancestors(state, run):
        if run.trigger != "parent" or parent.status in ("success", "superseded"):
            break
        run = parent
    return run


def _reloads(state: State, gate: Culprit) -> list[str]:
    with suppress(PcError):  # a type's package is gone
        if type_of(gate.step).is_gate:
            succeeded = {
                each.step for each in runs.instances(state, gate.run.id, "success") if not each.replaced
            }
            return loads_before(
                versions.chain(state, gate.run.chain, gate.run.version), gate.step.name, succeeded
            )
    return []


def loads_before(chain: Chain, name: str, succeeded: Container[str]) -> list[str]:
    """The earliest loads that lead to the gate `name`. Empty for a step that is no gate."""
    gate = next(step for step in chain.steps if step.name == name)
    if not type_of(gate).is_gate:
        return []
    order = StepOrder(chain)
    loads = [
        step
        for step in order.steps
        if step.name in succeeded and order.precedes(step.name, name) and type_of(step).loads
    ]
    # A script does not declare its tables, so behind one any load may be the source.
    names = [step.name for step in _sources(gate, loads) or loads]
    return [each for each in names if not any(order.precedes(other, each) for other in names)]


def _sources(gate: Step, loads: list[Step]) -> list[Step]:
    """Those that bring the gate's rows in from outside, directly or through other loads."""
    wanted = _tables(gate, "reads_table")
    found: list[Step] = []
    for step in reversed(loads):
        if wanted & _tables(step, "writes_table"):
            if read := _tables(step, "reads_table"):
                wanted |= read
            else:
                found.insert(0, step)
    return found


def _tables(step: Step, how: str) -> set[tuple[str, str]]:
    kind = type_of(step)
    return {(use.connection, use.name.lower()) for use in kind.uses(kind.read(step)) if use.how == how}

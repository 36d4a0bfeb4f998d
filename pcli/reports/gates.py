"""Where to repair from, when a step has found fault with the rows that earlier steps loaded."""

from collections.abc import Container

from pcli.flow.graph import StepOrder
from pcli.model.chain import Chain, Step
from pcli.process_types.registry import type_of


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

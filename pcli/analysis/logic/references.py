"""References to the outputs of steps that may not have run."""

from collections.abc import Iterator
from typing import NamedTuple

from pcli.analysis.logic.codes import Finding
from pcli.analysis.logic.wiring import Wiring
from pcli.analysis.logic.wording import circumstances
from pcli.analysis.placeholders import texts_in
from pcli.flow.condition_syntax import parse_condition
from pcli.model.chain import ALWAYS, Link, Step
from pcli.model.placeholders import find_placeholders
from pcli.process_types.registry import process_type

_ALWAYS_THERE = ("status", "exit_code")


class _Reading(NamedTuple):
    step: Step
    key: str  # the one that holds the reference
    source: str  # in lower case
    output: str
    in_condition: bool


def missing_outputs(wiring: Wiring) -> Iterator[Finding]:
    readings = [each for step in wiring.order.steps if not step.skip for each in _readings(step)]
    steps = {step.name.lower(): step for step in wiring.chain.steps} if readings else {}
    guards: dict[str, list[str]] = {}  # the decisions that look at each step's status
    for each in readings:
        if each.in_condition and each.output.lower() in _ALWAYS_THERE:
            guards.setdefault(each.source, []).append(each.step.name)
    needed = {
        (each.step.name, each.source): each for each in readings if each.output.lower() not in _ALWAYS_THERE
    }
    for step, key, name, output, _ in needed.values():
        source = steps.get(name)
        if source is None or any(
            guard == step.name or wiring.order.has_ended_before(guard, step.name)
            for guard in guards.get(name, ())
        ):
            continue
        if cause := _why_missing(wiring, source, step):
            message = (
                f"step {step.name} uses steps.{source.name}.{output}, but {cause}; {step.name} then fails."
            )
            hint = f"Let it follow {source.name}, or test steps.{source.name}.status in a decision first."
            yield wiring.finding("missing-output", step, message if source.skip else f"{message} {hint}", key)


def _why_missing(wiring: Wiring, source: Step, step: Step) -> str | None:
    if source.skip:
        return f"{source.name} has `skip: true`"
    if wiring.order.has_ended_before(source.name, step.name):
        return None
    outcomes, circuit = wiring.outcomes, wiring.outcomes.circuit
    goal = circuit.all_of((outcomes.ran(step.name), -outcomes.fired(Link(source.name, ALWAYS))))
    if circuit.can(goal, outcomes.skipping, outcomes.over):
        return f"{source.name} does not run {circumstances(outcomes, goal, outcomes.skipping)}"
    if not step.is_cleanup and circuit.can(goal, outcomes.skipping):
        return f"an `xor` or `or` lets it start before {source.name} has ended, if another way is quicker"
    return None


def _readings(step: Step) -> Iterator[_Reading]:
    kind = process_type(step.type)
    for key, value in step.params.items():
        if kind.code_keys.get(key) == "condition":
            references = (each for text in texts_in(value) for each in parse_condition(text).references)
            yield from (_Reading(step, key, r.step.lower(), r.key, True) for r in references if r.step)
        elif not kind.is_code(key, value):
            for root, path in (each for text in texts_in(value) for each in find_placeholders(text)):
                if root == "steps":
                    source, _, output = path.partition(".")
                    yield _Reading(step, key, source.lower(), output, False)

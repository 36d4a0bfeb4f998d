"""Which version of a chain, and of its subchains, `pc plan` shows."""

from typing import NamedTuple

from pcli.definition.definitions import Definitions, read_definitions
from pcli.definition.opening import project_masker
from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.names import matches
from pcli.model.secrets import Masker
from pcli.store import versions
from pcli.store.state import State


class Plan(NamedTuple):
    chain: Chain
    version: int | None  # the active version's number, if that is what this is
    file: str | None  # where it was read, unless it is from the state
    masker: Masker  # for the texts in it


def plans_of(state: State, pattern: str, *, active: bool, subchains: bool) -> tuple[list[Plan], list[str]]:
    """The chain's plan, then each subchain's once; and why some subchains cannot be shown."""
    definitions = read_definitions(state.root, state.settings)
    plans = [_plan(state, definitions, pattern, active)]
    seen, gaps = {plans[0].chain.name.lower()}, []
    for plan in plans if subchains else ():  # the list grows as it is walked
        for step in plan.chain.steps:
            if step.type == "chain" and (name := step.params["chain"]).lower() not in seen:
                seen.add(name.lower())
                try:
                    plans.append(_plan(state, definitions, name, active))
                except PcError as error:
                    gaps.append(f"The subchain {name} is not shown: {error}")
    return plans, gaps


def _plan(state: State, definitions: Definitions, pattern: str, active: bool) -> Plan:
    masker = project_masker(state)
    stored = [name for name in versions.active_names(state) if matches(name, [pattern])]
    if active or (stored and not any(matches(name, [pattern]) for name in definitions.names)):
        name = _only(pattern, stored or definitions.select([pattern]))
        number = versions.active(state, name).number
        return Plan(versions.chain(state, name, number), number, None, masker)
    definition = definitions.require(pattern)
    actives, key = versions.ActiveChains(state), definition.chain.name.lower()
    is_active = actives.get(key) == definition.chain
    return Plan(definition.chain, actives.numbers[key] if is_active else None, definition.file, masker)


def _only(pattern: str, names: list[str]) -> str:
    if len(names) > 1:
        raise PcError(f"{pattern} stands for several chains: {', '.join(names)}.", hint="Name one.")
    return names[0]

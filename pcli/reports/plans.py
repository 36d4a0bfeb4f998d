"""Which version of a chain, and of its subchains, `pc plan` shows."""

from typing import NamedTuple

from pcli.catalog.changes import chain_masker, is_same
from pcli.catalog.selection import active_chain
from pcli.definition.definitions import Definitions, read_definitions
from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.names import matches
from pcli.model.secrets import Masker
from pcli.store import versions
from pcli.store.state import State


class ChainPlan(NamedTuple):
    chain: Chain
    version: int | None  # the active version's number, if that is what this is
    file: str | None  # where it was read, unless it is from the state
    masker: Masker  # for the texts in it


def plans_of(
    state: State, pattern: str, *, active: bool, subchains: bool
) -> tuple[list[ChainPlan], list[str]]:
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


def _plan(state: State, definitions: Definitions, pattern: str, active: bool) -> ChainPlan:
    is_active = any(matches(name, [pattern]) for name in versions.active_names(state))
    if active or (is_active and not any(matches(name, [pattern]) for name in definitions.names)):
        version = active_chain(state, pattern)
        chain = versions.chain(state, version.header.name, version.number)
        return ChainPlan(chain, version.number, None, chain_masker(state, chain))
    definition = definitions.require(pattern)
    actives, chain = versions.ActiveChains(state), definition.chain
    number = actives.numbers[chain.name.lower()] if is_same(actives.get(chain.name.lower()), chain) else None
    return ChainPlan(chain, number, definition.file, chain_masker(state, chain))

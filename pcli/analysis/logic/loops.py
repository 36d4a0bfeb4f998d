"""Chains that start each other for ever.

A loop counts if it goes on for as long as no step fails, whatever the decisions. One that a branch, a
failure, a window or a wait for something from outside can end is a way to poll or to try again.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

from pcli.analysis.logic.circuit import OverBudgetError
from pcli.analysis.logic.codes import Finding
from pcli.analysis.logic.fixpoint import Needs, cycles, explore, self_sustaining
from pcli.analysis.logic.network import Network, User
from pcli.analysis.logic.wiring import Wiring, is_walkable
from pcli.model.chain import ERROR, Chain


class _Node(NamedTuple):
    kind: Literal["runs", "starts", "ends", "event"]  # a chain runs if it starts, or is run as a subchain
    name: str  # in lower case


def endless_loops(network: Network, wanted: set[str]) -> Iterator[Finding]:
    """`wanted` has the lower-case names of the chains to report on."""
    roots = [_Node("starts", name) for name in network.chains if name in wanted]
    # Proving what a chain is sure to do takes the solver, so only loops that exist at all get that far.
    loose = explore(roots, _Loops(network, lambda users: True).needs)
    suspects = self_sustaining(loose)
    needs = explore(
        (root for root in roots if root in suspects), _Loops(network, partial(_is_certain, network)).needs
    )
    for cycle in cycles(needs, self_sustaining(needs)):
        cycle.reverse()
        starts = [node for node in cycle if node.kind == "starts"]
        ours = [node for node in cycle if node.kind != "event" and node.name in wanted]
        if starts and ours:
            first = min(ours, key=lambda node: (node.kind != "starts", node.name))
            place, chain = cycle.index(first), network.chains[first.name]
            yield Finding(
                "endless-loop",
                f"once {chain.name} runs, it starts again for ever, as long as no step fails: "
                f"{_story(network, cycle[place:] + cycle[: place + 1])}. "
                "Remove one of these starts, or put a decision before the step that keeps the loop going.",
                chain.name,
                key="start",
            )


def _story(network: Network, cycle: list[_Node]) -> str:
    parts = []
    for cause, node in pairwise(cycle):
        if node.kind == "event":
            event = network.users("raises_event", node.name)[0].use.name
            parts.append(f"{network.chains[cause.name].name} raises {event}")
        elif node.kind == "starts":
            follows = "which" if cause.kind == "event" else f"the end of {network.chains[cause.name].name}"
            parts.append(f"{follows} starts {network.chains[node.name].name}")
        elif node.kind == "runs" and cause.kind == "runs":
            parts.append(f"{network.chains[cause.name].name} runs {network.chains[node.name].name}")
    return ", ".join(parts)


class _Loops:
    def __init__(self, network: Network, is_certain: Callable[[list[User]], bool]) -> None:
        self._network, self._is_certain = network, is_certain

    def needs(self, node: _Node) -> Needs[_Node]:
        network = self._network
        if node.kind == "event":
            return Needs.one_of(self._doers(network.users("raises_event", node.name)))
        chain = network.chains.get(node.name)
        if chain is None or (node.kind == "ends" and _waits(network, chain)):
            return Needs.one_of([])
        if node.kind == "ends":
            return Needs.one_of([_Node("runs", node.name)])
        if node.kind == "runs":
            return Needs.one_of(
                [_Node("starts", node.name), *self._doers(network.users("runs_chain", node.name))]
            )
        start = chain.start
        if start.window:
            return Needs.one_of([])
        if start.events:
            return Needs.all_of(_Node("event", event.lower()) for event in start.events)
        ends = (_Node("ends", link.source.lower()) for link in start.after_chain if link.on != ERROR)
        return Needs.one_of([*ends, *(_Node("event", event.lower()) for event in start.event)])

    def _doers(self, users: list[User]) -> Iterator[_Node]:
        by_chain: dict[str, list[User]] = {}
        for user in users:
            if not user.step.skip and user.step.type != "command":  # a script may raise only now and then
                by_chain.setdefault(user.chain.name.lower(), []).append(user)
        return (_Node("runs", name) for name, own in by_chain.items() if self._is_certain(own))


def _is_certain(network: Network, users: list[User]) -> bool:
    """Whether every run of their chain in which no step fails runs one of these steps."""
    chain, _, use = users[0]
    if chain.overlap == "skip" and use.name.lower() in map(str.lower, chain.start.event):
        return False  # the raise finds the chain still running
    if not is_walkable(chain):
        return False
    wiring = Wiring(chain)
    names = {user.step.name for user in users} - wiring.graph.descendants(_waits(network, chain))
    if not names or names & wiring.plain:
        return bool(names)
    with suppress(OverBudgetError):
        outcomes = wiring.outcomes
        none_ran = (-outcomes.ran(name) for name in sorted(names))
        return not outcomes.circuit.can(outcomes.over, outcomes.flawless, outcomes.skipping, *none_ran)
    return False


def _waits(network: Network, chain: Chain) -> list[str]:
    """The steps that wait for an event or a file."""
    names = [step.name for step, _ in network.effects(chain, "waits_for_event")]
    files = (step for step in chain.steps if step.type == "interrupt" and step.params.get("file"))
    return names + [step.name for step in files if not step.skip]

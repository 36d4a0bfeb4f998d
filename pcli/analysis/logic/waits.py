"""Waits for events that cannot come."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from pcli.analysis.logic.codes import Finding
from pcli.analysis.logic.fixpoint import Needs, cycles, explore, unmet
from pcli.analysis.logic.network import Network, User
from pcli.analysis.logic.wiring import Wiring, is_walkable
from pcli.errors import did_you_mean
from pcli.model.chain import ALWAYS, END, ERROR, START, SUCCESS, Chain, Link
from pcli.model.names import spelling
from pcli.model.settings import Settings


def unraised_events(chain: Chain, network: Network, settings: Settings) -> Iterator[Finding]:
    waits = [
        (user.step.name, user.use.name)
        for user in network.own(chain, "waits_for_event")
        if not user.step.skip
    ]
    for step, event in (*((None, event) for event in (*chain.start.event, *chain.start.events)), *waits):
        if "${" in event or spelling(event, settings.external_events) or network.raisers(event):
            continue
        waiter = f"step {step} waits for" if step else f"{chain.name} starts on"
        near = did_you_mean(event, [*network.raised_events, *settings.external_events])
        hint = "If it is raised from outside, list it under `external_events` in pc.yaml."
        message = " ".join(filter(None, (f"{waiter} the event {event}, which no chain raises.", near, hint)))
        yield Finding("event-never-raised", message, chain.name, step, "event" if step else "start")


class _Node(NamedTuple):
    kind: Literal["begins", "succeeds", "reaches", "passes", "event"]
    name: str  # of the chain or the event, in lower case
    step: str = ""


def mutual_waits(network: Network, settings: Settings, wanted: set[str]) -> Iterator[Finding]:
    """`wanted` has the lower-case names of the chains to report on."""
    waits = {
        _Node("passes", name, user.step.name): user
        for name, chain in network.chains.items()
        for user in network.own(chain, "waits_for_event")
        if not user.step.skip
    }
    needs = explore((node for node in waits if node.name in wanted), _Waits(network, settings).needs)
    # A chain that would not begin even if no step waited is one that people start.
    unhindered = needs | {
        node: Needs.all_of([node._replace(kind="reaches")]) for node in waits if node in needs
    }
    needs |= {node: Needs.all_of([]) for node in unmet(unhindered) if node.kind == "begins"}
    for cycle in cycles(needs, unmet(needs)):
        pairs = pairwise([*cycle, cycle[0]])
        stuck = [waits[node] for node, needed in pairs if node in waits and needed.kind == "event"]
        ours = [user for user in stuck if user.chain.name.lower() in wanted]
        if ours:
            place = stuck.index(ours[0])
            yield _mutual_wait(stuck[place:] + stuck[:place], network)


def _mutual_wait(stuck: list[User], network: Network) -> Finding:
    parts = [
        f"{step.name} of {chain.name} waits for {use.name}, which {network.raisers(use.name)[0].chain.name} "
        f"raises only after {then.step.name} of {then.chain.name}"
        for (chain, step, use), then in pairwise([*stuck, stuck[0]])
    ]
    hint = "Raise an event before waiting, or list it under `external_events` if it also comes from outside."
    message = f"this wait can never end: {'; '.join(parts)}. {hint}"
    return Finding("mutual-wait", message, stuck[0].chain.name, stuck[0].step.name, "event")


class _Waits:
    """What has to come first. Where in doubt, nothing does."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self._network, self._settings = network, settings
        self._wirings: dict[str, Wiring | None] = {}
        self._blockers: dict[_Node, list[_Node]] = {}

    def needs(self, node: _Node) -> Needs[_Node]:
        if node.kind == "event":
            raisers = self._network.raisers(node.name)
            if not raisers or spelling(node.name, self._settings.external_events):
                return Needs.all_of([])
            return Needs.one_of(map(_reaching, raisers))
        wiring = self._wiring(node.name)
        if wiring is None:
            return Needs.all_of([])
        if node.kind == "begins":
            return self._start(wiring.chain)
        if node.kind == "passes":
            return Needs.all_of([*self._blockers.get(node, ()), node._replace(kind="reaches")])
        if node.kind == "succeeds":
            steps = (_Node("passes", node.name, name) for name in wiring.graph.steps if name in wiring.sure)
            return Needs.all_of([_Node("begins", node.name), *filter(self._blockers.__contains__, steps)])
        step = wiring.graph.steps[node.step]
        sources = [_source(wiring, link) for link in step.after]
        return Needs.one_of(sources) if step.type in ("or", "xor") else Needs.all_of(sources)

    def _start(self, chain: Chain) -> Needs[_Node]:
        start = chain.start
        callers = [_reaching(user) for user in self._network.users("runs_chain", chain.name)]
        events = [_Node("event", event.lower()) for event in (*start.event, *start.events)]
        if start.kind == "events" and not callers:
            return Needs.all_of(events)
        if start.kind not in ("event", "after_chain") and not (start.kind == "api" and callers):
            return Needs.all_of([])
        links = start.after_chain
        ends = [_Node("succeeds" if link.on == SUCCESS else "begins", link.source.lower()) for link in links]
        return Needs.one_of([*callers, *events, *ends])

    def _wiring(self, name: str) -> Wiring | None:
        if name not in self._wirings:
            chain = self._network.chains.get(name)
            self._wirings[name] = Wiring(chain) if chain and is_walkable(chain) else None
            for _, step, use in self._network.own(chain, "waits_for_event", "runs_chain") if chain else ():
                if not step.skip:
                    blocker = _Node("succeeds" if use.how == "runs_chain" else "event", use.name.lower())
                    self._blockers.setdefault(_Node("passes", name, step.name), []).append(blocker)
        return self._wirings[name]


def _reaching(user: User) -> _Node:
    return _Node("reaches", user.chain.name.lower(), user.step.name)


def _source(wiring: Wiring, link: Link) -> _Node:
    name = wiring.chain.name.lower()
    if link.source in (START, END):  # a wait that gives up still lets the run clean up
        return _Node("begins", name)
    step = wiring.graph.steps[link.source]
    can_give_up = step.timeout or step.params.get("until") or step.type == "chain"
    return _Node("reaches" if link.on in (ERROR, ALWAYS) and can_give_up else "passes", name, link.source)

"""The link rules of `flow` as a circuit, whose solutions are the states that a run can be in.

Each instance that a step can have has a literal for "it exists", and one for each way to end. An instance
with no end is still running, which is how two steps at once, and an `xor` that does not wait, are seen.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pcli.analysis.logic.circuit import FALSE, TRUE, Budget, Circuit
from pcli.flow.graph import Graph, join_of
from pcli.flow.order import Order
from pcli.model.chain import ALWAYS, END, ERROR, START, SUCCESS, Link, Step
from pcli.process_types.registry import process_type

MOST_INSTANCES = 16  # of one step, that are told apart


class _Instance(NamedTuple):
    exists: int
    fires: dict[str, int]  # by what a link can be on


class Outcome(NamedTuple):
    step: str
    on: str  # ERROR, SUCCESS or a branch


class Outcomes:
    def __init__(self, graph: Graph, order: Order, budget: Budget) -> None:
        self.circuit = circuit = Circuit(budget)
        # Conditions that a question may set.
        self.over = circuit.variable()  # every instance has ended
        self.green = circuit.variable()  # only steps with `may_fail` have failed
        self.flawless = circuit.variable()  # no step has failed
        self.skipping = circuit.variable()  # `skip: true` is obeyed
        self.failures: dict[int, Outcome] = {}
        self.branches: dict[int, Outcome] = {}
        self.crowded: list[str] = []  # steps with more instances than are told apart
        self._instances: dict[str, list[_Instance]] = {}
        self._fired: dict[Link, int] = {}
        self._ran: dict[str, int] = {}
        matter = _instances_that_matter(graph, order)
        for step in order.steps:
            existence = self._existence(step, matter[step.name])
            self._instances[step.name] = [self._instance(step, exists) for exists in existence]
        circuit.prefer(-failure for failure in self.failures)

    def ran(self, step: str) -> int:
        """It has started, at least."""
        if step not in self._ran:
            self._ran[step] = self.circuit.any_of(each.exists for each in self._instances[step])
        return self._ran[step]

    def fired(self, link: Link) -> int:
        if link not in self._fired:
            self._fired[link] = self.circuit.any_of(self._firings(link))
        return self._fired[link]

    def ran_twice(self, step: str) -> int:
        return self.circuit.several_of([each.exists for each in self._instances[step]])

    def running(self, step: str) -> int:
        unended = ((each.exists, -each.fires[ALWAYS]) for each in self._instances[step])
        return self.circuit.any_of(map(self.circuit.all_of, unended))

    def _firings(self, link: Link) -> list[int]:
        if link.source in (START, END):
            return [TRUE]
        return [each.fires.get(link.on, FALSE) for each in self._instances[link.source]]

    def _existence(self, step: Step, matter: int) -> list[int]:
        join = join_of(step)
        if join != "each":
            gate = self.circuit.all_of if join == "all" else self.circuit.any_of
            return [gate([self.fired(link) for link in step.after])]
        firings = [literal for link in step.after for literal in self._firings(link)]
        return firings if len(step.after) == 1 else list(self._counted(step, firings, matter))

    def _counted(self, step: Step, firings: list[int], matter: int) -> Iterator[int]:
        """An `or` has a second instance if two of its links fire, and so on, as far as that can happen."""
        for number, enough in enumerate(islice(self.circuit.counts(firings), matter), 1):
            if number > 1 and not self.circuit.can(enough):
                return
            if number > MOST_INSTANCES:
                self.crowded.append(step.name)
                return
            yield enough

    def _instance(self, step: Step, exists: int) -> _Instance:
        circuit, kind = self.circuit, process_type(step.type)
        names, default = _branches(step)
        # An outcome cannot come about by itself, so each is tied to the instance's existence.
        ends = {
            on: circuit.variable() for on in (*(names or [SUCCESS]), *filter(ERROR.__eq__, kind.outcomes))
        }
        for end in ends.values():
            circuit.require(-end, exists)
        circuit.require(-self.over, -exists, *ends.values())
        self._exclude_each_other(list(ends.values()))
        self.branches |= {ends[name]: Outcome(step.name, name) for name in names}
        if ERROR in ends:
            self.failures[ends[ERROR]] = Outcome(step.name, ERROR)
            circuit.require(-self.flawless, -ends[ERROR])
            if not step.may_fail:
                circuit.require(-self.green, -ends[ERROR])
        if step.skip:
            for on in (on for on in ends if on != (default or SUCCESS)):
                circuit.require(-self.skipping, -ends[on])
        passed = circuit.any_of(end for on, end in ends.items() if on != ERROR)
        return _Instance(exists, ends | {SUCCESS: passed, ALWAYS: circuit.any_of(ends.values())})

    def _exclude_each_other(self, ends: list[int]) -> None:
        earlier = ends[0]
        for end in ends[1:]:
            self.circuit.require(-earlier, -end)
            if end != ends[-1]:
                earlier = self.circuit.any_of((earlier, end))


def _branches(step: Step) -> tuple[tuple[str, ...], str | None]:
    kind = process_type(step.type)
    params = kind.read(step)
    return kind.branches(params), kind.default_branch(params)


def _instances_that_matter(graph: Graph, order: Order) -> dict[str, int]:
    """With so many instances a step can fire all its links as often as counts; more change nothing."""
    matter: dict[str, int] = {}
    for step in reversed(order.steps):
        wanted: dict[str, int] = {}
        for follower, link in graph.successors[step.name]:
            count = matter[follower.name] if join_of(follower) == "each" else 1
            wanted[link.on] = max(wanted.get(link.on, 0), count)
        matter[step.name] = min(max(2, sum(wanted.values())), MOST_INSTANCES + 1)
    return matter

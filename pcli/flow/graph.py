"""A chain's links, indexed for walking, and which steps come before which."""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import and_, or_
from typing import Literal

from pcli.model.chain import ALWAYS, END, ERROR, START, SUCCESS, Chain, Link, Step
from pcli.model.run import PASSED, Instance

Join = Literal["each", "all", "first"]


def join_of(step: Step) -> Join:
    """When the step gets an instance: for each link that fires, once all have, or on the first."""
    if step.type == "xor":
        return "first"
    if step.type == "and" or (step.type != "or" and len(step.after) > 1):
        return "all"
    return "each"


def is_collector(step: Step) -> bool:
    return step.type in ("and", "or", "xor")


def needs_one_link(step: Step) -> bool:
    """Whether any one of its links is enough, however many it has."""
    return step.type in ("or", "xor")


def joins_implicitly(step: Step) -> bool:
    """Whether it waits for several links without being an `and`."""
    return join_of(step) == "all" and not is_collector(step)


def multiplies(step: Step) -> bool:
    """Whether it gets an instance for each of several links."""
    return join_of(step) == "each" and len(step.after) > 1


def fires(on: str, instance: Instance) -> bool:
    """Whether a link on that outcome matches the instance as it stands."""
    if instance.status in PASSED:
        return on in (SUCCESS, ALWAYS, instance.branch)
    return instance.status == "failed" and on in (ERROR, ALWAYS)


class Graph:
    def __init__(self, chain: Chain) -> None:
        self.steps = {step.name: step for step in chain.steps}
        self.successors: dict[str, list[tuple[Step, Link]]] = {name: [] for name in (START, END, *self.steps)}
        for step in chain.steps:
            for link in step.after:
                self.successors[link.source].append((step, link))
        self.cleanups = [step for step, _ in self.successors[END]]

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Every step that follows one of these, on any outcome."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            for step, _ in self.successors[pending.pop()]:
                if step.name not in found:
                    found.add(step.name)
                    pending.append(step.name)
        return found


def same_shape(one: Chain, other: Chain) -> bool:
    """Whether a run of one can go on as a run of the other: the same steps and links."""

    def shape(chain: Chain) -> dict[str, tuple[Join, frozenset[Link], bool]]:
        return {
            step.name: (join_of(step), frozenset(step.after), bool(step.for_each)) for step in chain.steps
        }

    return shape(one) == shape(other)


class StepOrder:
    """A set of earlier steps is the bits of a number, so a question takes no walk through the chain."""

    def __init__(self, chain: Chain) -> None:
        self.steps = _sorted(chain)  # without those in or behind a cycle
        self.place = {step.name: place for place, step in enumerate(self.steps)}

    def precedes(self, earlier: str, later: str) -> bool:
        """Whether links lead from one to the other. Every other step precedes those that clean up."""
        return self._holds(self._ancestors, earlier, later) or (
            self._cleans_up(later) and not self._cleans_up(earlier)
        )

    def has_ended_before(self, earlier: str, later: str) -> bool:
        """Whether the links alone show that `later` cannot start until `earlier` has run and ended."""
        return self._holds(self._awaited, earlier, later)

    @cached_property
    def _ancestors(self) -> dict[str, int]:
        return self._gather(lambda step: or_)

    @cached_property
    def _awaited(self) -> dict[str, int]:
        if not any(map(needs_one_link, self.steps)):
            return self._ancestors
        return self._gather(lambda step: and_ if needs_one_link(step) else or_)

    def _gather(self, combine: Callable[[Step], Callable[[int, int], int]]) -> dict[str, int]:
        before: dict[str, int] = {}
        for step in self.steps:
            sources = (link.source for link in step.after)
            each = (before[name] | 1 << self.place[name] if name in before else 0 for name in sources)
            before[step.name] = reduce(combine(step), each) if step.after else 0
        return before

    def _holds(self, before: dict[str, int], earlier: str, later: str) -> bool:
        return earlier in self.place and bool(before.get(later, 0) >> self.place[earlier] & 1)

    def _cleans_up(self, name: str) -> bool:
        return name in self.place and self.steps[self.place[name]].is_cleanup


def _sorted(chain: Chain) -> list[Step]:
    """Each step after those that it follows."""
    followers: dict[str, list[Step]] = {step.name: [] for step in chain.steps}
    waiting: dict[str, int] = {}
    for step in chain.steps:
        sources = [link.source for link in step.after if link.source in followers]
        waiting[step.name] = len(sources)
        for source in sources:
            followers[source].append(step)
    ordered = [step for step in chain.steps if not waiting[step.name]]
    for step in ordered:  # grows as steps become free
        for follower in followers[step.name]:
            waiting[follower.name] -= 1
            if not waiting[follower.name]:
                ordered.append(follower)
    return ordered

"""A chain's links, indexed for walking."""

from collections.abc import Iterable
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

    def shape(chain: Chain) -> dict[str, tuple[Join, frozenset[Link]]]:
        return {step.name: (join_of(step), frozenset(step.after)) for step in chain.steps}

    return shape(one) == shape(other)

"""What a chain's links allow. A question that one pass over them settles is never put to the solver."""

from collections.abc import Callable
from functools import cached_property

from pcli.analysis.logic.circuit import Budget
from pcli.analysis.logic.codes import Finding
from pcli.analysis.logic.outcomes import Outcomes
from pcli.flow.graph import Graph
from pcli.flow.order import Order
from pcli.model.chain import ALWAYS, END, START, SUCCESS, Chain, Link, Step

COLLECTORS = ("and", "or", "xor")


def is_walkable(chain: Chain) -> bool:
    """A chain that is not reported on may have a cycle, or a link to a step that does not exist."""
    known = {START, END, *(step.name for step in chain.steps)}
    linked = all(step.after and all(link.source in known for link in step.after) for step in chain.steps)
    return linked and len(Order(chain).steps) == len(chain.steps)


class Wiring:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.graph = Graph(chain)
        self.order = Order(chain)
        self._budget = Budget()

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.graph, self.order, self._budget)

    @property
    def crowded(self) -> list[str]:
        return self.outcomes.crowded if "outcomes" in vars(self) else []

    @property
    def beyond_the_crowd(self) -> set[str]:
        """Steps that may have more instances than the solver knows of."""
        return self.graph.descendants(self.crowded)

    @cached_property
    def plain(self) -> set[str]:
        """Steps that run whenever no step fails, whatever the branches."""
        return self._reached(lambda link: link.on in (SUCCESS, ALWAYS))

    @cached_property
    def sure(self) -> set[str]:
        """Steps that every green run has run."""
        may_fail = {step.name for step in self.chain.steps if step.may_fail}
        return self._reached(
            lambda link: link.on == ALWAYS or (link.on == SUCCESS and link.source not in may_fail)
        )

    @cached_property
    def behind_or(self) -> set[str]:
        """Steps that may have several instances, and what follows them."""
        ors = [step.name for step in self.chain.steps if step.type == "or" and len(step.after) > 1]
        return {*ors, *self.graph.descendants(ors)}

    def finding(self, code: str, step: Step, message: str, key: str | None = "after") -> Finding:
        return Finding(code, message, self.chain.name, step.name, key)

    def _reached(self, fires: Callable[[Link], bool]) -> set[str]:
        reached = {START, END}
        for step in self.order.steps:
            enough = any if step.type in ("or", "xor") else all
            if enough(link.source in reached and fires(link) for link in step.after):
                reached.add(step.name)
        return reached

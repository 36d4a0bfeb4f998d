"""Walking a chain to its end with given outcomes, by the rules of a real run."""

from collections.abc import Callable

from pcli.flow.graph import Graph
from pcli.flow.machine import Flow
from pcli.model.chain import Step
from pcli.model.run import Instance, StepStatus

Decide = Callable[[Step, Instance], tuple[StepStatus, str | None]]  # gives the status and the branch


def walk(graph: Graph, decide: Decide) -> Flow:
    flow = Flow(graph)
    flow.advance()
    while flow.ready or flow.clean_up():
        instance = flow.ready.popleft()
        flow.finish(instance, *decide(graph.steps[instance.step], instance))
    return flow

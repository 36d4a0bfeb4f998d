"""A run played forward on a clock, by the link rules and within `parallel` and the locks."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import NamedTuple

from pcli.flow.graph import Graph
from pcli.flow.machine import Flow
from pcli.model.chain import Chain, Step
from pcli.model.names import lookup
from pcli.model.run import LIVE, Instance
from pcli.process_types.registry import process_type

# From a step, its instance and when that starts: when it will end, and with which branch.
Expectation = Callable[[Step, Instance, float], tuple[float, str | None]]
_PLACE = ""  # stands for a `parallel` place among the names of locks


class Leg(NamedTuple):
    step: str
    start: float
    end: float


def critical_path(
    chain: Chain, locks: Mapping[str, int], stored: Iterable[Instance], now: float, expect: Expectation
) -> list[Leg]:
    """The instances that decide when the run ends, if all that has yet to end succeeds."""
    return _Projection(chain, locks, [copy(instance) for instance in stored], now, expect).play()


class _Projection:
    def __init__(
        self, chain: Chain, locks: Mapping[str, int], stored: list[Instance], now: float, expect: Expectation
    ) -> None:
        self._flow = Flow(Graph(chain), stored)
        self._now, self._expect = now, expect
        self._room = {_PLACE: chain.parallel} | {
            step.lock.lower(): lookup(locks, step.lock) or 1 for step in chain.steps if step.lock
        }
        self._taken: Counter[str] = Counter()
        self._blocked: dict[str, deque[Instance]] = defaultdict(deque)
        self._ends: list[tuple[float, int, str | None]] = []
        self._freed_by = {each.number: each.cause for each in stored}  # whose end let each instance start
        self._legs = {
            each.number: Leg(each.step, each.started or each.ended, each.ended)
            for each in stored
            if each.ended is not None and each.status not in LIVE and not each.replaced
        }
        self._last = max(self._legs, key=lambda number: (self._legs[number].end, number), default=0)

    def play(self) -> list[Leg]:
        flow = self._flow
        flow.advance()
        for instance in flow.live():
            if instance.status != "queued":
                self._start(instance)
        while flow.ready or self._ends or flow.clean_up():
            while flow.ready:
                self._admit(flow.ready.popleft())
            self._end_next()
        path, number = [], self._last
        while number in self._legs:
            path.append(self._legs.pop(number))
            number = self._freed_by[number]
        return path[::-1]

    def _needs(self, instance: Instance) -> list[str]:
        step = self._flow.graph.steps[instance.step]
        if step.skip or not process_type(step.type).runs_process:
            return []
        return [step.lock.lower(), _PLACE] if step.lock else [_PLACE]

    def _admit(self, instance: Instance) -> None:
        full = next((name for name in self._needs(instance) if self._taken[name] >= self._room[name]), None)
        if full is None:
            self._freed_by[instance.number] = self._last
            self._start(instance)
        else:
            self._blocked[full].append(instance)

    def _start(self, instance: Instance) -> None:
        start = instance.started if instance.status != "queued" and instance.started else self._now
        end, branch = self._expect(self._flow.graph.steps[instance.step], instance, start)
        self._legs[instance.number] = Leg(instance.step, start, max(end, self._now))
        self._taken.update(self._needs(instance))
        heapq.heappush(self._ends, (max(end, self._now), instance.number, branch))

    def _end_next(self) -> None:
        self._now, self._last, branch = heapq.heappop(self._ends)
        instance = self._flow.instances[self._last]
        self._flow.finish(instance, "success", branch)
        self._taken.subtract(self._needs(instance))
        for name in self._needs(instance):
            while self._blocked[name] and self._taken[name] < self._room[name]:
                self._admit(self._blocked[name].popleft())

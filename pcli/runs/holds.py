"""Which rows a run's gates and approvals hold.

A gate or an approval guards the sources of the transfers that follow its success, and a gate also its own
table. It holds what its run loads there. In a run with no such load, it holds what came since it last ran,
and a gate keeps what comes after it from that run's transfers.
"""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pcli.core.chain import SUCCESS, Chain, Step
from pcli.core.flow.machine import Graph
from pcli.core.holds import HeldRows, Hold, Holds
from pcli.core.placeholders import Scope, fill
from pcli.core.process_type import UseKind
from pcli.core.run import Instance, Run
from pcli.errors import PcError, StepError
from pcli.runs.starts import version_to_run
from pcli.steps.registry import subchain_of, type_of
from pcli.store import holds, runs, schedules, versions
from pcli.store.holds import StoredHold, Turn, Way
from pcli.store.state import State

TableName = tuple[str, str]  # the connection and the table, as typed


class _Guard(NamedTuple):
    """A gate or an approval, as it is seen from a chain that has it at some depth."""

    steps: tuple[str, ...]  # the `chain` steps that lead to it, and itself
    step: Step
    chain: str
    sources: set[TableName]  # of the transfers that follow its success

    @property
    def rules(self) -> str | None:
        rules = {key: value for key, value in self.step.params.items() if key != "where"}
        digest = hashlib.sha256(msgspec.json.encode(rules, order="sorted")).hexdigest()[:16]
        return digest if type_of(self.step).is_gate else None

    @property
    def tables(self) -> set[TableName]:
        is_binding = type_of(self.step).is_gate and not self.step.may_fail
        return self.sources.union(_tables(self.step, "reads_table")[:1] if is_binding else ())

    def tests(self, rows: HeldRows) -> bool:
        tested = _tables(self.step, "reads_table")[:1] if self.rules and not self.step.may_fail else []
        return _is_among(rows, map(_filled, tested))


class _Level(NamedTuple):
    """A run, or one of those above it."""

    turns: tuple[Turn, ...]  # that lead to it from the top
    graph: Graph
    guards: list[_Guard]


class RunHolds:
    """For one run's runner. The run's instances must be stored, and a transaction open."""

    def __init__(self, state: State, run: Run, chain: Chain) -> None:
        self._state, self._run, self._chain = state, run, chain
        self._chains: dict[str, Chain | None] = {}

    def begin(self, step: Step, instance: Instance, scope: Scope) -> Holds:
        """Before an attempt of a load, a gate or an approval. Gives the holds that a load must mind."""
        way = Way(self._line[0][0].id, (*self._levels[-1].turns, (step.name, instance.item)))
        for connection, table in _tables(step, "writes_table") if type_of(step).loads else ():
            rows = HeldRows(*_filled((connection, table), scope), runs.instance_id(self._run, instance))
            self._hold_written(rows, way, instance)
        guard = next((each for each in self._levels[-1].guards if each.steps == (step.name,)), None)
        if guard and not self._run.trial:
            self._hold_arrived(guard, way, scope)
        return self._to_mind(self._missed(step, way, scope)) if type_of(step).loads else Holds()

    def _missed(self, step: Step, way: Way, scope: Scope) -> Iterator[Hold]:
        """For a transfer: what has come into its source since each gate before it began."""
        for table in (_filled(each, scope) for each in _tables(step, "reads_table")):
            rows = HeldRows(*table, until=sys.float_info.max)
            for (run, _), level, (name, _) in zip(self._line, self._levels, way.turns, strict=True):
                for gate in level.guards:
                    is_before = name in level.graph.descendants(gate.steps[:1])
                    if not (is_before and gate.tests(rows)) or _is_among(rows, self._own_tables):
                        continue
                    if since := min(holds.attempts_begun(self._state, run.id, gate.steps), default=0):
                        yield Hold(
                            replace(rows, since=since), "missed", run.id, run.chain, gate.steps[0], False
                        )

    @cached_property
    def _own_tables(self) -> list[TableName]:
        """Those that the top run loads, at any depth."""
        return [*map(_filled, self._used([*self._levels[0].graph.steps.values()], "writes_table"))]

    def _to_mind(self, missed: Iterable[Hold]) -> Holds:
        """Within the run that has both the load and the gate, its links decide what moves."""
        top, turns = self._line[0][0].id, self._levels[-1].turns
        others, repaired = [], []
        for hold, at in holds.standing(self._state):
            if hold.way.run != top or hold.way.turns[: hold.shared] != turns[: hold.shared]:
                others.append(as_told(hold, at))
            elif holds.is_repaired(self._state, hold):
                repaired.append(as_told(hold, at))
        as_of = self._state.clock() if any(each.guards for each in self._levels) else None
        return Holds((*others, *missed), as_of, tuple(repaired))

    def _hold_written(self, rows: HeldRows, way: Way, instance: Instance) -> None:
        for level, (name, _) in zip(self._levels, way.turns, strict=True):
            later = level.graph.descendants([name]) if level.guards else set()
            for guard in level.guards:
                if guard.steps[0] in later and _is_among(rows, map(_filled, guard.tables)):
                    onward = Way(way.run, (*level.turns, *((step, None) for step in guard.steps)))
                    writer = (self._run.id, instance.number)
                    holds.save(
                        self._state,
                        StoredHold(rows, onward, len(level.turns), guard.chain, guard.rules, writer),
                    )

    def _hold_arrived(self, guard: _Guard, way: Way, scope: Scope) -> None:
        state, standing = self._state, [hold for hold, _ in holds.standing(self._state)]
        since = holds.last_start(state, guard.chain, guard.step.name, way.run)
        own = [each.rows for each in standing if each.way.run == way.run and _leads_along(each.way, way)]
        for table in {_filled(each, scope) for each in guard.sources}:
            if not any(_is_among(rows, [table]) for rows in own):
                rows = HeldRows(*table, since=since, until=state.clock())
                holds.save(state, StoredHold(rows, way, 0, guard.chain, guard.rules))
        if guard.rules is None or guard.step.params.get("where"):
            return
        tested = _tables(guard.step, "reads_table")[:1]
        # A gate for psa_${params.COUNTRY} says nothing of another country's table.
        tables = [_filled(each, scope) for each in (tested if "${" in str(tested) else guard.tables)]
        for hold in standing:
            is_same_step = (hold.chain, hold.way.turns[-1][0]) == (guard.chain, guard.step.name)
            is_same_gate = hold.rules is not None and (is_same_step or hold.rules == guard.rules)
            if is_same_gate and _is_among(hold.rows, tables) and not holds.is_being_written(state, hold):
                holds.save(state, replace(hold, retest=way))

    @cached_property
    def _line(self) -> list[tuple[Run, Turn | None]]:
        """From the top down to this run, each with the turn that leads to the next."""
        line: list[tuple[Run, Turn | None]] = [(run := self._run, None)]
        while run.trigger == "parent" and (parent := runs.find(self._state, run.parent)):
            step = next(
                each for each in runs.instances(self._state, parent.id) if each.number == run.parent_instance
            )
            line.insert(0, (run := parent, (step.step, step.item)))
        return line

    @cached_property
    def _levels(self) -> list[_Level]:
        levels: list[_Level] = []
        turns: tuple[Turn, ...] = ()
        onward: list[Step] = []
        for run, turn in self._line:
            chain = versions.chain(self._state, run.chain, run.version) if turn else self._chain
            graph = Graph(chain)
            guards = [each for each in self._guards(chain, onward, ()) if each.steps[0] not in run.skips]
            levels.append(_Level(turns, graph, guards))
            if turn:
                turns, onward = (*turns, turn), self._behind(chain, graph, turn[0]) + onward
        return levels

    def _guards(self, chain: Chain, onward: list[Step], callers: tuple[str, ...]) -> Iterator[_Guard]:
        """`onward` are the steps of the chains above that follow this one's success."""
        graph = Graph(chain)
        for step in chain.steps:
            if step.skip or not step.after:
                continue
            if type_of(step).is_gate or type_of(step).needs_answer:
                behind = self._behind(chain, graph, step.name) + onward
                yield _Guard((step.name,), step, chain.name, self._used(behind, "reads_table"))
            elif (
                (inner := self._find(subchain_of(step)))
                and inner.name not in callers
                and self._has_guard(inner)
            ):
                behind = self._behind(chain, graph, step.name) + onward
                for each in self._guards(inner, behind, (*callers, chain.name)):
                    yield each._replace(steps=(step.name, *each.steps))

    def _has_guard(self, chain: Chain) -> bool:
        """Or may have one, further down."""
        return any(
            type_of(each).is_gate or type_of(each).needs_answer or subchain_of(each) for each in chain.steps
        )

    def _behind(self, chain: Chain, graph: Graph, name: str) -> list[Step]:
        """The steps that need this one's success, with those of the chains that start after its chain."""
        first = {step.name for step, link in graph.successors[name] if link.on == SUCCESS}
        behind = [graph.steps[each] for each in first | graph.descendants(first)]
        followers = (
            [] if graph.steps[name].may_fail else schedules.listeners(self._state, "chain", chain.name)
        )
        return behind + [step for each in map(self._find, followers) if each for step in each.steps]

    def _used(self, steps: list[Step], how: UseKind) -> set[TableName]:
        """By the loads and transfers among these steps, and in the chains that they run or start."""
        found, seen = set(), set()
        for step in steps:  # grows as it goes
            if type_of(step).loads:
                found.update(_tables(step, how))
            events = (name for _, name in _tables(step, "raises_event"))
            started = [name for event in events for name in schedules.listeners(self._state, "event", event)]
            if "${" in (typed := subchain_of(step) or "") and not self._find(typed):
                _, pattern = _filled(("", typed))
                started += [name for name in versions.ActiveChains(self._state) if fnmatchcase(name, pattern)]
            for chain in map(self._find, [typed, *started]):
                if chain and chain.name not in seen:
                    seen.add(chain.name)
                    steps += chain.steps
        return found

    def _find(self, typed: str | None) -> Chain | None:
        if typed and typed not in self._chains:
            self._chains[typed] = None
            with suppress(PcError):  # its own step will fail
                name = fill(typed, Scope({}, self._run.params, self._run.values()))
                version = version_to_run(self._state, name, self._run.trial_plan)
                self._chains[typed] = versions.chain(self._state, version.header.name, version.number)
        return self._chains[typed] if typed else None


def as_told(hold: StoredHold, at: holds.Progress) -> Hold:
    return Hold(hold.rows, at.status, at.run, hold.chain, at.step, hold.rules is None)  # type: ignore[arg-type]


def _tables(step: Step, how: UseKind) -> list[TableName]:
    kind = type_of(step)
    if not hasattr(kind, "params"):  # its package is gone
        return []
    return [(use.connection, use.name) for use in kind.uses(kind.read(step)) if use.how == how]


def _filled(table: TableName, scope: Scope | None = None) -> TableName:
    """A placeholder whose value is not known here may stand for anything."""

    def value(found: re.Match[str]) -> str:
        with suppress(StepError):
            return fill(found[0], scope) if scope else "*"
        return "*"

    connection, name = (re.sub(r"\$\{[^{}]*\}", value, each).lower() for each in table)
    return connection, name


def _is_among(rows: HeldRows, tables: Iterable[TableName]) -> bool:
    return any(
        all(
            fnmatchcase(one, other) or fnmatchcase(other, one)
            for one, other in zip((rows.connection, rows.table), each, strict=True)
        )
        for each in tables
    )


def _leads_along(general: Way, way: Way) -> bool:
    pairs = zip(general.turns, way.turns, strict=False)
    return len(general.turns) == len(way.turns) and all(a in (b, (b[0], None)) for a, b in pairs)

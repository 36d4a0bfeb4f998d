"""The SQL of a transfer. Both databases take the same text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pcli.warehouse.database import Column, Table
from pcli.warehouse.specs import ORIGIN, REQUEST, ROW
from pcli.warehouse.sqltext import enclose, quote


class Output(NamedTuple):
    column: Column  # of the target
    expression: str  # over the source


class Check(NamedTuple):
    condition: str
    reason: str  # of rejecting a row for which it is false or null


@dataclass(frozen=True)
class Plan:
    source: Table
    target: Table
    outputs: Sequence[Output]
    picks: Sequence[str]  # conditions that choose the rows to read
    require: Mapping[str, str]
    key: Sequence[str]
    latest: str | None  # a target column

    @cached_property
    def checks(self) -> list[Check]:
        required = [Check(enclose(sql), f"it does not meet `{name}`") for name, sql in self.require.items()]
        return required + [
            Check(
                f"trim(CAST({self._output(name).expression} AS TEXT)) <> ''", f"the key field {name} is empty"
            )
            for name in self.key
        ]

    def count(self) -> str:
        return f"SELECT count(*) {self._rows()}"

    def rejects(self) -> str:
        """The source's rows, each after the position of the first check that it fails."""
        rows = self._rows(f"{self._first_failed} >= 0")
        return f"SELECT {self._first_failed}, {self.source.sql}.* {rows} {_order_by(self._arrival)}"

    def insert(self, request: int) -> str:
        names = [quote(output.column.name) for output in self.outputs]
        into = f"INSERT INTO {self.target.sql} AS present ({', '.join(names)}, {REQUEST}, {ROW})"
        rows = self._rows(f"{self._first_failed} < 0") if self.checks else self._rows()
        position = f"row_number() OVER ({_order_by(self._arrival)})"
        if not self.key:
            expressions = ", ".join(output.expression for output in self.outputs)
            return f"{into} SELECT {expressions}, {request}, {position} {rows}"
        named = ", ".join(
            f"{each.expression} AS {name}" for each, name in zip(self.outputs, names, strict=True)
        )
        key = ", ".join(quote(self._output(name).column.name) for name in self.key)
        latest = self.latest and quote(self._output(self.latest).column.name)
        newest_first = [f"{latest} DESC NULLS LAST"] * bool(latest) + [f"{ROW} DESC"]
        updates = ", ".join(f"{name} = excluded.{name}" for name in (*names, REQUEST, ROW))
        wins = f"present.{latest} IS NULL OR excluded.{latest} >= present.{latest}"
        wins += f" OR present.{ORIGIN} = 0" if self.target.column(ORIGIN) else ""
        return f"""{into} SELECT {", ".join(names)}, {request}, {ROW} FROM (
            SELECT *, row_number() OVER (PARTITION BY {key} {_order_by(newest_first)}) AS _pc_rank
            FROM (SELECT {named}, {position} AS {ROW} {rows}) AS arrived
        ) AS ranked WHERE _pc_rank = 1 ON CONFLICT ({key}) DO UPDATE SET {updates}""" + (
            f" WHERE {wins}" if latest else ""
        )

    def contested(self) -> str:
        """Picks source rows of the keys that arrive now and have a taken-back row in the target."""
        outputs = [self._output(name) for name in self.key]
        new = ", ".join(f"CAST({each.expression} AS TEXT)" for each in outputs)
        old = ", ".join(f"CAST({quote(each.column.name)} AS TEXT)" for each in outputs)
        is_taken_back = f"({new}) IN (SELECT {old} FROM {self.target.sql} WHERE {ORIGIN} = 0)"
        return f"({new}) IN (SELECT {new} {self._rows(is_taken_back)})"

    def _rows(self, *conditions: str) -> str:
        return f"FROM {self.source.sql} WHERE {' AND '.join((*self.picks, *conditions)) or '1 = 1'}"

    def _output(self, name: str) -> Output:
        return next(output for output in self.outputs if output.column.name.lower() == name.lower())

    @property
    def _first_failed(self) -> str:
        cases = (
            f"WHEN ({check.condition}) IS NOT TRUE THEN {place}" for place, check in enumerate(self.checks)
        )
        return f"CASE {' '.join(cases)} ELSE -1 END"

    @property
    def _arrival(self) -> list[str]:
        """The order in which the source's rows were loaded, where it is known."""
        return [
            f"{self.source.sql}.{name} NULLS FIRST" for name in (REQUEST, ROW) if self.source.column(name)
        ]


def _order_by(terms: Sequence[str]) -> str:
    return f"ORDER BY {', '.join(terms)}" if terms else ""

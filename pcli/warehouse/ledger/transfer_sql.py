"""The SQL of a transfer. All databases take the same text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pcli.core.text import spelling
from pcli.errors import StepError, did_you_mean
from pcli.warehouse.db.base import Column, Database, Table, Values
from pcli.warehouse.db.tables import type_change
from pcli.warehouse.ledger.dropped import refuse_dropped
from pcli.warehouse.specs import (
    LATEST,
    ORIGIN,
    OWN_COLUMNS,
    PLACE,
    PLACES_PER_REQUEST,
    REQUEST,
    ROW,
    VALID_FROM,
    VALID_TO,
    Transfer,
)
from pcli.warehouse.sqltext import enclose, quote

# What a column of another type takes with no loss.
_WIDENINGS = {("integer", "decimal"), ("date", "timestamp"), ("integer", "text")}


class Output(NamedTuple):
    column: Column  # of the target
    expression: str  # over the source


class RowCheck(NamedTuple):
    condition: str
    reason: str  # of rejecting a row for which it is false or null


@dataclass(frozen=True)
class TransferSql:
    source: Table
    outputs: Sequence[Output]
    where: str
    require: Mapping[str, str]
    key: Sequence[str]
    latest: str | None  # the target's column of `latest_by`
    limits: Sequence[RowCheck]  # what the target's columns would round, cut or refuse
    values: Values
    tracked: Sequence[str] | None = None  # in lower case, if it keeps a history
    picks: Sequence[str] = ()  # conditions that choose the rows to read
    stand_in: str = ""  # a table that is read in the source's place, under its name
    first_request: int = 0  # that moved these rows before, if a transfer further on must know

    def picking(self, *conditions: str) -> TransferSql:
        return replace(self, picks=[*self.picks, *conditions])

    @cached_property
    def checks(self) -> list[RowCheck]:
        required = [
            RowCheck(enclose(sql), f"it does not meet `{name}`") for name, sql in self.require.items()
        ]
        required += self.limits
        return required + [
            RowCheck(
                f"trim(CAST({self._output(name).expression} AS TEXT)) <> ''", f"the key field {name} is empty"
            )
            for name in self.key
        ]

    def count(self) -> str:
        return f"SELECT count(*) {self._rows()}"

    def rejects(self) -> str:
        """The source's rows, each after the position of the first check that it fails."""
        rows = self._rows(f"{self._first_failed} >= 0")
        return f"SELECT {self._first_failed}, {quote(self.source.name)}.* {rows} {self.order}"

    def insert(self, into: Table, request: int, position: str) -> str:
        """Of the rows that pass. `position` is SQL for their `_row`."""
        names = ", ".join(quote(output.column.name) for output in self.outputs)
        expressions = ", ".join(output.expression for output in self.outputs)
        rows = self._rows(f"{self._first_failed} < 0") if self.checks else self._rows()
        origin = self.origin(f"{request * PLACES_PER_REQUEST} + {position}")
        return (
            f"INSERT INTO {into.sql} ({names}, {REQUEST}, {ROW}, {ORIGIN}) "
            f"SELECT {expressions}, {request}, {position}, {origin} {rows}"
        )

    def left_out(self, names: Sequence[str]) -> str:
        """These columns and the origin of the rows that `where` leaves out, as the target would get them."""
        cells = (
            f"{f'CAST({sql} AS TEXT)' if column.kind == 'text' else sql} AS {quote(column.name)}"
            for column, sql in dict.fromkeys(map(self._output, names))
        )
        own = f"{self.origin('0')} AS {ORIGIN}, 0 AS {REQUEST}, 0 AS {ROW}"
        conditions = " AND ".join([*self.picks, f"{self.where} IS NOT TRUE"])
        return f"SELECT {', '.join(cells)}, {own} FROM {self.source.sql} WHERE {conditions}"

    def origin(self, otherwise: str = "NULL") -> str:
        """SQL for a source row's. `otherwise` is for a row that no load wrote."""
        origins = [ORIGIN] if self.source.column(ORIGIN) else []
        origins += [PLACE] if self.source.column(REQUEST) and self.source.column(ROW) else []
        return f"coalesce({', '.join([*origins, otherwise])}, NULL)"

    @property
    def order(self) -> str:
        """The clause for the order in which the source's rows were loaded, where it is known."""
        table = quote(self.source.name)
        terms = [f"{table}.{name} NULLS FIRST" for name in (REQUEST, ROW) if self.source.column(name)]
        return f"ORDER BY {', '.join(terms)}" if terms else ""

    def _rows(self, *conditions: str) -> str:
        rows = f"{self.stand_in} AS {quote(self.source.name)}" if self.stand_in else self.source.sql
        return f"FROM {rows} WHERE {' AND '.join((*self.picks, self.where, *conditions))}"

    def _output(self, name: str) -> Output:
        return next(output for output in self.outputs if output.column.name.lower() == name.lower())

    @property
    def _first_failed(self) -> str:
        cases = (
            f"WHEN ({check.condition}) IS NOT TRUE THEN {place}" for place, check in enumerate(self.checks)
        )
        return f"CASE {' '.join(cases)} ELSE -1 END"


def existing_source(db: Database, name: str) -> Table:
    if not (source := db.table(name)).columns:
        refuse_dropped(db, source)
        raise StepError(
            f"the source table {source} is not there.", hint="Load it first, or mend its name.", sendable=True
        )
    return source


def selected(db: Database, spec: Transfer, values: Values, source: Table) -> list[Output]:
    """The columns that a transfer brings, with the types that its SQL gives them."""
    by_quoted_name = {quote(column.name): column for column in source.columns}
    outputs = []
    for name, text in _selection(spec, source).items():
        # A column's bare name needs no quotes, even if it is a keyword or has a space.
        if column := by_quoted_name.get(text) or source.column(text):
            outputs.append(Output(Column(name, column.type), quote(column.name)))
            continue
        expression = enclose(db.strict(text))
        probe = f"SELECT {expression} FROM {source.sql} WHERE 1 = 0"
        if db.rows(probe, values):
            raise StepError(f"`select` works row by row, so {name} cannot sum up.", hint="Use an sql step.")
        outputs.append(Output(Column(name, db.type_of(probe, values)), expression))
    if spec.history and not spec.history.since:
        outputs.append(Output(Column(VALID_FROM, db.types["date"]), "CAST(NULL AS DATE)"))
    if spec.history:  # only so that the column gets its type
        outputs.append(Output(Column(VALID_TO, outputs[-1].column.type), outputs[-1].expression))
    return outputs


def misfits(outputs: Sequence[Output], target: Table) -> list[tuple[Column, Column]]:
    """Each column of the target that cannot take its output's type, with that output's."""
    pairs = ((target.column(column.name) or column, column) for column, _ in outputs)
    return [
        (present, brought)
        for present, brought in pairs
        if brought.kind
        and present.kind not in (None, brought.kind)
        and (brought.kind, present.kind) not in _WIDENINGS
    ]


def plan_of(
    db: Database, spec: Transfer, values: Values, source: Table, target: Table, outputs: Sequence[Output]
) -> TransferSql:
    """For those of the outputs that the target has a column for."""
    for present, brought in misfits(outputs, target):
        raise type_change(target, present, brought.kind or "")
    stored, limits = [], []
    for given, expression in outputs:
        if column := target.column(given.name):
            stored.append(Output(column, expression))
            if limit := db.sql_limit_of(column, given, expression):
                limits.append(RowCheck(limit.condition, f"{column.name} {limit.problem}"))
    where = enclose(db.strict(spec.where or "1 = 1"))
    require = {name: db.strict(sql) for name, sql in spec.require.items()}
    latest = LATEST if any(each.column.name == LATEST for each in outputs) else spec.latest_by
    tracked = None
    if history := spec.history:
        others = {name.lower() for name in (*spec.key, history.since or "", VALID_FROM, VALID_TO)}
        tracked = sorted(
            {name.lower() for name in history.track or (e.column.name for e in outputs)} - others
        )
        if history.since:
            latest, limits = VALID_FROM, [*limits, _is_time(history.since, outputs[-1])]
    return TransferSql(source, stored, where, require, spec.key, latest, limits, values, tracked)


def _is_time(name: str, output: Output) -> RowCheck:
    if output.column.kind in ("date", "timestamp"):
        return RowCheck(f"{output.expression} IS NOT NULL", f"{name} is empty")
    if output.column.kind not in ("text", None):
        hint = "Give `from` a date or a timestamp, or leave it out: the day of the delivery then counts."
        raise StepError(f"`from` is {name}, which is {output.column.kind} and no time.", hint=hint)
    return RowCheck(
        f"CAST({output.expression} AS TEXT) LIKE '____-__-__%'", f"{name} is no date like 2027-01-31"
    )


def _selection(spec: Transfer, source: Table) -> dict[str, str]:
    """The target's columns, and the SQL for each."""
    everything = {each.name: quote(each.name) for each in source.columns if each.name not in OWN_COLUMNS}
    chosen = spec.select or everything
    for role, names in (("key", spec.key), ("tracked column", spec.history.track if spec.history else ())):
        for name in names:
            if not spelling(name, chosen):
                hint = did_you_mean(name, chosen) or f"They are {', '.join(chosen)}."
                raise StepError(f"the {role} {name} is not among the target's columns.", hint=hint)
    if spec.history:
        return _with_valid_from(chosen, everything, spec.history.since)
    if not spec.latest_by or spelling(spec.latest_by, chosen):
        return chosen
    if not source.column(spec.latest_by):
        hint = did_you_mean(spec.latest_by, [*chosen, *everything])
        raise StepError(f"`latest_by` is {spec.latest_by}, but there is no such column.", hint=hint)
    return {**chosen, LATEST: spec.latest_by}


def _with_valid_from(chosen: dict[str, str], everything: dict[str, str], since: str | None) -> dict[str, str]:
    """`since` is a column of the target, or else of the source. Its SQL comes last."""
    for name in chosen:
        if name.lower() == VALID_TO or name.lower() == VALID_FROM != (since or "").lower():
            hint = "Give it another name under `select`."
            raise StepError(f"the column {name} is filled in by `history`.", hint=hint)
    if not since:
        return chosen
    for columns in (chosen, everything):
        if found := spelling(since, columns):
            others = {each: sql for each, sql in chosen.items() if each.lower() != VALID_FROM}
            return {**others, VALID_FROM: columns[found]}
    hint = did_you_mean(since, [*chosen, *everything])
    raise StepError(f"`from` is {since}, but there is no such column.", hint=hint)

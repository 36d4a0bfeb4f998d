"""Trying a gate's rules as SQL, and telling of those that are broken. It writes nothing.

`not_null`, `unique`, `values` and `references` agree with dbt's tests: only the first one minds a null.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from pcli.core.connections import take_back_command
from pcli.core.text import first_few
from pcli.core.values import format_duration, plural
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database
from pcli.warehouse.db.registry import column_of, connect_to_read, existing_table, in_snapshot
from pcli.warehouse.formats.values import BadValueError, read_boolean
from pcli.warehouse.progress import as_table, excerpt, say, ticking
from pcli.warehouse.quality.past_parts import PastPart, past_parts
from pcli.warehouse.quality.spec import (
    Baseline,
    QualityGate,
    QualityRules,
    percent_of,
    referenced,
    rows_allow,
)
from pcli.warehouse.specs import OWN_COLUMNS, Caller
from pcli.warehouse.sqltext import enclose, quote

_DAY = timedelta(days=1)


class Measurement(NamedTuple):
    """How one rule is tried."""

    # Takes what was measured and the number of rows. Says what is wrong, or nothing if the rule holds.
    judge: Callable[[Any, int], str]
    aggregate: str = "NULL"  # over the tested rows; all of these are measured in one pass
    query: str = ""  # in its place, for a rule that needs a pass of its own
    samples: str = ""  # a query for the rows that break the rule


class TestedRows:
    """The rows that a gate tests, and its rules over them. `values` has the parameters of all their SQL."""

    def __init__(
        self, db: Database, caller: Caller, gate: QualityGate, baseline: Baseline, part: PastPart | None
    ) -> None:
        self._db, self._baseline = db, baseline
        self._run_date = date.fromisoformat(caller.run_date)
        self._table = existing_table(db, gate.table)
        self._snapshot = f"({part.rows})" if part and part.delivery.series else ""
        self._shown = [quote(each.name) for each in self._table.columns if each.name not in OWN_COLUMNS]
        where = enclose(db.strict(gate.where), db.dialect) if gate.where else "1 = 1"
        rows = f"({part.rows}) AS {quote(self._table.name)}" if part else self._table.sql
        self.clause = f"FROM {rows} WHERE {where}"
        self.values = caller.bound

    def rules(self, rules: QualityRules) -> Iterator[tuple[str, Callable[[], Measurement]]]:
        """Each rule's name, and what plans it. That raises StepError if a table or column is not there."""
        if rules.rows is not None:
            yield f"rows {rules.rows}", partial(self._rows, rules.rows)
        for name in rules.not_null:
            yield f"not_null {name}", partial(self._not_null, name)
        for names in rules.keys:
            yield f"unique {', '.join(names)}", partial(self._unique, names)
        for name, allowed in rules.values.items():
            yield f"values {name}", partial(self._values, name, allowed)
        for name, parent in rules.references.items():
            yield f"references {name}", partial(self._references, name, parent)
        for name, age in rules.fresh.items():
            yield f"fresh {name}", partial(self._fresh, name, age)
        if rules.usual_rows is not None:
            yield f"usual_rows {rules.usual_rows}", partial(self._usual_rows, rules.usual_rows)
        for name, condition in rules.require.items():
            yield f"require {name}", partial(self._require, condition)

    def _column(self, name: str) -> str:
        return quote(column_of(self._table, name).name)

    def _bind(self, value: str) -> str:
        name = f"_pc_{len(self.values)}"
        self.values[name] = value
        return f":{name}"

    def _each_row(self, is_broken: str, words: str) -> Measurement:
        return Measurement(
            _counting("row", words),
            f"count(CASE WHEN {is_broken} THEN 1 END)",
            samples=f"SELECT {', '.join(self._shown)} {self.clause} AND {is_broken}",
        )

    def _rows(self, condition: str) -> Measurement:
        return Measurement(lambda _, rows: "" if rows_allow(condition, rows) else plural(rows, "row"))

    def _not_null(self, name: str) -> Measurement:
        return self._each_row(f"{self._column(name)} IS NULL", "with no value")

    def _require(self, condition: str) -> Measurement:
        sql = enclose(self._db.strict(condition), self._db.dialect)
        return self._each_row(f"CASE WHEN {sql} THEN 0 ELSE 1 END = 1", "where it is not true")

    def _values(self, name: str, typed: Sequence[str | None]) -> Measurement:
        texts = allowed = [each for each in typed if each is not None]
        if not allowed:
            return self._each_row(f"{self._column(name)} IS NOT NULL", "with a value")
        if column_of(self._table, name).kind == "boolean":  # SQLite has 1 and 0
            with suppress(BadValueError):
                texts = [*map(read_boolean, allowed)]
        listed = ", ".join(map(self._bind, texts))
        return self._each_row(f"{self._column(name)} NOT IN ({listed})", f"not among {first_few(allowed, 5)}")

    def _unique(self, names: Sequence[str]) -> Measurement:
        columns = [*map(self._column, names)]
        key, has_value = ", ".join(columns), " OR ".join(f"{each} IS NOT NULL" for each in columns)
        keyed = f"{self.clause} AND ({has_value})"
        repeated, times = f"{keyed} GROUP BY {key} HAVING count(*) > 1", "count(*)"
        if self._is_too_long_to_group():
            # A repeated value has a second row among its equals.
            repeated = (
                f"{keyed} WINDOW by_key AS (ORDER BY {key}) "
                "QUALIFY row_number() OVER by_key = rank() OVER by_key + 1"
            )
            times = "count(*) OVER (by_key RANGE CURRENT ROW)"
        return Measurement(
            _counting("value", "more than once"),
            query=f"SELECT count(*) FROM (SELECT 1 AS one {repeated}) AS repeated",
            samples=f"SELECT {key}, {times} AS times {repeated}",
        )

    def _is_too_long_to_group(self) -> bool:
        most = self._db.most_grouped_rows
        return most is not None and self._db.value(f"SELECT count(*) {self.clause}", self.values) > most

    def _references(self, name: str, typed: str) -> Measurement:
        table_name, column_name = referenced(typed)
        parent = existing_table(self._db, table_name)
        theirs, ours = quote(column_of(parent, column_name).name), self._column(name)
        parents = self._snapshot if self._snapshot and parent == self._table else parent.sql
        # A join, since SQLite would search a parent that has no index anew for each row of a subquery.
        orphans = (
            f"FROM (SELECT * {self.clause} AND {ours} IS NOT NULL) AS child "
            f"LEFT JOIN {parents} AS parent ON child.{ours} = parent.{theirs} "
            f"WHERE parent.{theirs} IS NULL"
        )
        return Measurement(
            _counting("row", f"not in {typed}"),
            query=f"SELECT count(*) {orphans}",
            samples=f"SELECT {', '.join(f'child.{each}' for each in self._shown)} {orphans}",
        )

    def _fresh(self, name: str, age: float) -> Measurement:
        column, zone = column_of(self._table, name), ZoneInfo(self._baseline.zone)
        if column.kind in ("integer", "decimal", "boolean"):
            raise StepError(f"{column.name} is {column.kind}, not a date or timestamp.")
        since, today = self._baseline.now, datetime.fromtimestamp(self._baseline.now, zone).date()
        if self._baseline.is_backfill:
            since = datetime.combine(self._run_date, time(), zone).timestamp()

        def judge(newest: object, rows: int) -> str:
            if newest is None:
                return f"{plural(rows, 'row')}, and none has a time up to now" if rows else ""
            found = since - _last_moment(str(newest), UTC if column.keeps_zone else zone)
            when = "before the run date" if self._baseline.is_backfill else "old"
            words = f"the newest of {plural(rows, 'row')} is more than {format_duration(age)} {when}"
            return words if found > age else ""

        # One stray 9999-12-31 would keep a table fresh for ever.
        horizon, sql = self._bind(str(max(today, self._run_date) + 2 * _DAY)), quote(column.name)
        newest = f"max(CASE WHEN {sql} < {horizon} THEN {sql} END)"
        return Measurement(judge, newest, samples=f"SELECT {newest} AS newest {self.clause}")

    def _usual_rows(self, typed: str) -> Measurement:
        percent, recent = percent_of(typed), self._baseline.recent_rows

        def judge(_: object, rows: int) -> str:
            usual = statistics.median(recent or [rows])
            is_usual = abs(rows - usual) * 100 <= usual * percent
            return "" if is_usual else f"{plural(rows, 'row')}, against the usual {usual:,.0f}"

        return Measurement(judge)


def _counting(noun: str, words: str) -> Callable[[Any, int], str]:
    return lambda count, _: f"{plural(count, noun)} {words}" if count else ""


def _last_moment(text: str, zone: tzinfo) -> float:
    """A date lasts until its day ends."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text) + _DAY, time(), zone).timestamp()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise StepError("its newest value is not a date or timestamp.") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


SAMPLE_ROWS = 5


class GateRule(NamedTuple):
    name: str
    plan: Callable[[], Measurement]
    only_warns: bool


class RuleVerdict(NamedTuple):
    rule: GateRule
    breach: str = ""  # empty if the rule holds
    samples: str = ""

    def __str__(self) -> str:
        return f"{self.rule.name}: {self.breach}"


def run(
    caller: dict[str, Any], spec: dict[str, Any], baseline: dict[str, Any], histories: Sequence[str] = ()
) -> dict[str, int]:
    who, gate = msgspec.convert(caller, Caller), msgspec.convert(spec, QualityGate)
    known = msgspec.convert(baseline, Baseline)
    with connect_to_read(who.url) as db, ticking(lambda: f"testing {gate.table}"):
        rows, verdicts = try_rules(db, who, gate, known)
        parts = in_snapshot(db, lambda: past_parts(db, db.table(gate.table), histories))
        of_past = [(each, try_rules(db, who, gate, known, each)) for each in parts]
    if (gate.expect.usual_rows or gate.warn.usual_rows) and not known.recent_rows:
        say("usual_rows has no earlier green run with these params to compare with")
    breach = _report(gate.table, rows, verdicts)
    bad = [(part, found) for part, tried in of_past if (found := _report(f"{part} in {gate.table}", *tried))]
    if breach:
        raise StepError(breach, sendable=True)
    if bad:
        raise StepError(bad[0][1], hint=_ways_on(who, gate, [part for part, _ in bad]), sendable=True)
    return {"rows": rows}


def try_rules(
    db: Database, caller: Caller, gate: QualityGate, baseline: Baseline, part: PastPart | None = None
) -> tuple[int, list[RuleVerdict]]:
    """The number of rows, and a verdict for each rule. The past is tested as by a backfill of its day."""
    expect, doubt = gate.expect, gate.warn
    if expect.rows is None and not (doubt.rows and rows_allow(doubt.rows, 0)):
        expect = replace(expect, rows="> 0")
    if part:
        caller, baseline = replace(caller, run_date=part.day), replace(baseline, is_backfill=True)
        expect, doubt = part.fitting(expect), part.fitting(doubt)
    tested = TestedRows(db, caller, gate, baseline, part)
    rules = [GateRule(*each, only_warns=False) for each in tested.rules(expect)]
    rules += [GateRule(*each, only_warns=True) for each in tested.rules(doubt)]
    with suppress(StepError):
        return _try_together(db, caller, tested, rules)
    # A rule that cannot be tried must not hide the others. An error ends a transaction, so each gets its own.
    rows, verdicts = _try_together(db, caller, tested, [])
    for rule in rules:
        try:
            verdicts += _try_together(db, caller, tested, [rule])[1]
        except StepError as error:
            verdicts.append(RuleVerdict(rule, f"cannot be tried: {str(error).rstrip('.')}"))
    return rows, verdicts


def _try_together(
    db: Database, caller: Caller, tested: TestedRows, rules: Sequence[GateRule]
) -> tuple[int, list[RuleVerdict]]:
    def measure() -> tuple[int, list[RuleVerdict]]:
        verdicts = []
        plans = [rule.plan() for rule in rules]
        selected = ", ".join(["count(*)", *(plan.aggregate for plan in plans)])
        ((rows, *measured),) = db.rows(f"SELECT {selected} {tested.clause}", tested.values)
        for rule, plan, found in zip(rules, plans, measured, strict=True):
            breach = plan.judge(db.value(plan.query, tested.values) if plan.query else found, rows)
            samples = _samples(db, caller, plan.samples, tested) if breach and plan.samples else ""
            verdicts.append(RuleVerdict(rule, breach, samples))
        return rows, verdicts

    return in_snapshot(db, measure)


def _samples(db: Database, caller: Caller, query: str, tested: TestedRows) -> str:
    result = db.run(f"{query} LIMIT {SAMPLE_ROWS}", tested.values)
    rows = [row for batch in result.batches for row in batch]
    shown = [
        ["NULL" if each is None else excerpt(caller.masked(as_text(each))) for each in row] for row in rows
    ]
    return as_table([result.names, *shown])


def _report(name: str, rows: int, verdicts: Sequence[RuleVerdict]) -> str:
    """Gives a sentence with the broken rules under `expect`, if there are any."""
    say(f"tested {plural(rows, 'row')} of {name}")
    for verdict in sorted(verdicts, key=lambda each: (bool(each.breach), not each.rule.only_warns)):
        if not verdict.breach:
            say(f"holds: {verdict.rule.name}")
        elif verdict.rule.only_warns:
            warn(f"{name} breaks {verdict}", sendable=True)
        else:
            say(f"broken: {verdict}")
        for line in verdict.samples.splitlines():
            say(f"    {line}")
    broken = [str(each) for each in verdicts if each.breach and not each.rule.only_warns]
    return f"{name} breaks {plural(len(broken), 'rule')}: {'; '.join(broken)}." if broken else ""


def _ways_on(caller: Caller, gate: QualityGate, bad: Sequence[PastPart]) -> str:
    first, more = bad[0].delivery, f" The log names {len(bad) - 1:,} more." * (len(bad) > 1)
    leave_out = f"run `{take_back_command(first.request, gate.connection)}`"
    if first.kind == "delta":
        leave_out = f"take back the later loads, newest first, {leave_out}"
    elif first.kind == "file":
        more += " Correct the file, and run the load again."
        leave_out += ", move the file away"
    then = f"`pc repair {caller.run}`" if bad[0].is_alone else "run the load again"
    return (
        f"A history has yet to take those rows.{more} To leave them out, {leave_out}, and then {then}. "
        f"To let them pass, run `pc skip {caller.run} {caller.typed_step}`, "
        "also in each earlier run that has failed here."
    )

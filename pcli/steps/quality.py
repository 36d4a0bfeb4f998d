"""`quality`: tests a table, and stops bad data before it is published."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from pcli.core.chain import Step
from pcli.core.placeholders import Scope, find_placeholders
from pcli.core.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use
from pcli.errors import StepError
from pcli.steps.dtp import readers
from pcli.steps.loading import CATEGORY, sql_flaws, warehouse_call
from pcli.warehouse.quality.spec import (
    Baseline,
    QualityGate,
    QualityRules,
    percent_of,
    referenced,
    rows_allow,
)

USUAL_RUNS = 10
_SECTIONS = ("expect", "warn")


class QualityParams(QualityGate, Params, frozen=True):
    pass


class Quality(ProcessType[QualityParams]):
    name = "quality"
    category = CATEGORY
    summary = "Tests a table's rows, and fails if a rule is broken"
    params = QualityParams
    has_effect = False
    is_gate = True
    code_keys = {"where": "sql"}

    def act(self, params: QualityParams, context: Context) -> Action:
        compares = params.expect.usual_rows or params.warn.usual_rows
        recent = context.recent_outputs("rows", USUAL_RUNS) if compares else []
        now = context.now
        counts = tuple(int(each) for each in recent if each.isdecimal())
        baseline = Baseline(now.timestamp(), str(now.tzinfo), context.is_backfill, counts)
        histories = [
            each.target for each in readers(context, params.connection, params.table) if each.takes_past
        ]
        arguments = {"spec": params, "baseline": baseline, "histories": histories}
        return warehouse_call("quality.gate:run", params.connection, context, **arguments)

    def read(self, step: Step, scope: Scope | None = None) -> QualityParams:
        """`require` is SQL, so it alone of the rules has no placeholders filled in."""
        typed, filled = super().read(step), super().read(step, scope)
        return replace(
            filled,
            expect=replace(filled.expect, require=typed.expect.require),
            warn=replace(filled.warn, require=typed.warn.require),
        )

    def flaws(self, params: QualityParams, site: Site) -> Iterator[Flaw]:
        yield from sql_flaws("where", [params.where], site)
        for key in _SECTIONS:
            rules: QualityRules = getattr(params, key)
            yield from sql_flaws(key, rules.require.values(), site)
            yield from (Flaw("bad-value", mistake, key) for mistake in _mistakes(rules))
            for placeholder in find_placeholders(" ".join(rules.require.values())):
                message = f"{placeholder} is not filled in inside SQL. Write :run_date, :run_id or a :PARAM."
                yield Flaw("placeholder-in-code", message, key)

    def uses(self, params: QualityParams) -> Iterator[Use]:
        yield Use("connects_to", params.connection)
        tables = [params.table]
        for typed in (*params.expect.references.values(), *params.warn.references.values()):
            with suppress(StepError):  # the check has a finding for it
                tables.append(referenced(typed)[0])
        yield from (Use("reads_table", name, params.connection.lower()) for name in dict.fromkeys(tables))


def _mistakes(rules: QualityRules) -> Iterator[str]:
    readers: list[tuple[str | None, Callable[[str], object]]] = [
        (rules.rows, partial(rows_allow, count=0)),
        (rules.usual_rows, percent_of),
        *((typed, referenced) for typed in rules.references.values()),
    ]
    for typed, read in readers:
        try:
            if typed is not None and "${" not in typed:
                read(typed)
        except StepError as error:
            yield str(error)
    if not all(rules.keys):
        yield "an entry of `unique` needs at least one column."
    yield from (f"`values` lists no value for {name}." for name, listed in rules.values.items() if not listed)

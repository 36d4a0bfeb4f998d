"""Users' own SQL: the statements of an `sql` step, committed at most once, and the query of an interrupt.

By default, a step's statements are one transaction.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from pcli.core import limits
from pcli.core.values import NOT_YET, plural
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import (
    BusyError,
    Database,
    DatabaseError,
    InTransactionError,
    QueryResult,
    ReadOnlyError,
    Row,
)
from pcli.warehouse.db.registry import connect, first_row
from pcli.warehouse.ledger.requests import lock_tables
from pcli.warehouse.progress import as_table, say, ticking
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import NO_TRANSACTION_HINT, ScriptPlan, plan_script

SHOWN_ROWS = 200  # of one result, in the step's log
_CONTROL = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release")
_PAST_TENSE = {"insert": "inserted", "update": "updated", "delete": "deleted", "merge": "merged"}


class ScriptOutcome(NamedTuple):
    """What a script gave. Its record holds the outputs alone, unless there were warnings."""

    outputs: dict[str, str]
    warnings: list[str]


def run(caller: dict[str, Any], sql: str, transaction: bool | None) -> dict[str, str]:
    who = msgspec.convert(caller, Caller)
    with connect(who.url) as db:
        return run_script(db, who, sql, transaction)


def try_reading(caller: dict[str, Any], sql: str) -> dict[str, str]:
    """For a trial. Each statement has its own read-only transaction, so none can lift that for the next."""
    who = msgspec.convert(caller, Caller)
    with connect(who.url) as db:
        work = [each for each in plan_script(sql, db.dialect, False).work if each.first_word not in _CONTROL]
        try:
            return _execute(
                db, who, ScriptPlan([], work, True), partial(db.transaction, snapshot=True)
            ).outputs
        except ReadOnlyError as error:
            hint = "The SQL of a trial may only read. Allow it to write with --write."
            raise StepError(str(error), hint=hint) from error


def run_script(db: Database, caller: Caller, sql: str, transaction: bool | None = None) -> dict[str, str]:
    plan = plan_script(sql, db.dialect, transaction)
    for setting in plan.settings:
        db.rows(setting.text)
    words = {statement.first_word for statement in plan.work}
    if words <= {"vacuum", "analyze"} and not plan.is_one_transaction:  # twice does no harm, so no record
        with db.table_lock([]):
            return _execute(db, caller, plan).outputs
    if words <= {"select", "with", "values"} and plan.is_one_transaction:
        # What only reads needs no lock and no record, so it also works for an account that may not write.
        with suppress(ReadOnlyError), db.transaction(snapshot=True):
            return _execute(db, caller, plan).outputs
    # On a server the lock is the instance's own: a killed attempt's session may still be committing.
    whole = db.transaction() if plan.is_one_transaction else nullcontext()
    with lock_tables(db, [f"step {caller.instance}"]), whole:
        if done := _done_before(db, caller):
            say("an earlier attempt has committed this already")
            for warning in done.warnings:
                warn(warning)
        else:
            done = _execute(db, caller, plan)
            db.restore_session()
            _record(db, caller, done)
        return done.outputs


def _done_before(db: Database, caller: Caller) -> ScriptOutcome | None:
    stored = db.value("SELECT outputs FROM _pc_scripts WHERE instance = :id", {"id": caller.instance})
    found: dict[str, str] | ScriptOutcome | None = stored and msgspec.json.decode(
        stored, type=dict[str, str] | ScriptOutcome
    )
    return ScriptOutcome(found, []) if isinstance(found, dict) else found


def _record(db: Database, caller: Caller, done: ScriptOutcome) -> None:
    kept = (
        ScriptOutcome(done.outputs, [*map(caller.masked, done.warnings)]) if done.warnings else done.outputs
    )
    db.insert("_pc_scripts", {"instance": caller.instance, "outputs": msgspec.json.encode(kept).decode()})


def _execute(
    db: Database,
    caller: Caller,
    plan: ScriptPlan,
    around_each: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> ScriptOutcome:
    outputs: dict[str, str] = {}
    warnings: list[str] = []

    def hear(text: str, is_warning: bool) -> None:
        (warn if is_warning else say)(text)
        if is_warning and len(warnings) < limits.WARNINGS_PER_INSTANCE:
            warnings.append(text)

    for number, statement in enumerate(plan.work, 1):
        which = f"statement {number} of {len(plan.work)}"
        try:
            with ticking(which.__str__), db.notices(hear), around_each():
                result = db.run(statement.text, caller.bound)
                rows, count = _first_rows(result)
        except ReadOnlyError:
            raise
        except DatabaseError as error:
            hint = NO_TRANSACTION_HINT if isinstance(error, InTransactionError) else ""
            if not plan.is_one_transaction:
                hint = "What was committed before it stays, and a repair begins at statement 1." * (
                    number > 1
                )
            place = which if len(plan.work) > 1 else ""
            raise StepError(str(error), hint=hint, place=place, sendable=error.sendable) from error
        outputs = dict(zip(result.names, map(as_text, rows[0]), strict=True)) if count == 1 else {}
        if result.names:
            say(_shown_result(result.names, rows, count))
        elif statement.first_word in _PAST_TENSE:
            say(f"{_PAST_TENSE[statement.first_word]} {plural(result.changed, 'row')}")
    if not plan.is_one_transaction and db.is_in_transaction():
        raise StepError(
            "the SQL ends inside a transaction, which is rolled back.", hint="End it with COMMIT."
        )
    return ScriptOutcome(outputs, warnings)


def _first_rows(result: QueryResult) -> tuple[list[Row], int]:
    """And how many there are in all."""
    rows: list[Row] = []
    count = 0
    for batch in result.batches:
        rows += batch[: SHOWN_ROWS - len(rows)]
        count += len(batch)
    return rows, count


def _shown_result(names: list[str], rows: list[Row], count: int) -> str:
    if count == 1:
        return "  ".join(f"{name}={as_text(value)}" for name, value in zip(names, rows[0], strict=True))
    table = as_table([names, *([as_text(value) for value in row] for row in rows)])
    shown = f", of which the first {len(rows)} are shown" if count > len(rows) else ""
    return f"{table}\n{plural(count, 'row')}{shown}"


_FALSE = re.compile(r"|[-+]?(0+([.,]0*)?|[.,]0+)|false|f|no|n|off")


def ask(caller: dict[str, Any], sql: str) -> dict[str, str]:
    """Gives the first row as the outputs if its first value is true. Raises StepError for invalid SQL."""
    who = msgspec.convert(caller, Caller)
    try:
        names, row = first_row(who.url, sql, who.bound)
    except ReadOnlyError as error:
        raise StepError(str(error), hint="The `sql` of an interrupt may only read.") from error
    except BusyError as error:
        return _not_yet(str(error))
    if row is None:
        return _not_yet("no row")
    if row[0] == 0 or _FALSE.fullmatch(as_text(row[0]).strip().lower()):
        return _not_yet(f"it gave {'NULL' if row[0] is None else repr(as_text(row[0]))}")
    return dict(zip(names, map(as_text, row), strict=True))


def _not_yet(why: str) -> dict[str, str]:
    say(why)
    return {NOT_YET: why}

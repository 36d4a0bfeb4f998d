"""The `sql` step: statements in one transaction, at most once."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.database import Database, DatabaseError, ReadOnlyError, Result, Row, connect
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.requests import take_turn
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import first_word, statements
from pcli.warehouse.values import as_text

SHOWN_ROWS = 200  # of one result, in the step's log
_PAST_TENSE = {"insert": "inserted", "update": "updated", "delete": "deleted", "merge": "merged"}


def run(caller: dict[str, Any], sql: str) -> dict[str, str]:
    who = msgspec.convert(caller, Caller)
    with connect(who.url) as db:
        return run_script(db, who, sql)


def run_script(db: Database, caller: Caller, sql: str) -> dict[str, str]:
    script = statements(sql)
    words = set(map(first_word, script))
    if words == {"vacuum"}:  # no database allows it in a transaction, and twice does no harm
        with db.turn([]):
            return _execute(db, caller, script)
    if words <= {"select", "with", "values"}:
        # What only reads needs no turn and no record, so it also works for an account that may not write.
        with suppress(ReadOnlyError), db.transaction(snapshot=True):
            return _execute(db, caller, script)
    # On a server the turn is the instance's own: a killed attempt's session may still be committing.
    with take_turn(db, [f"step {caller.instance}"]), db.transaction():
        if done := db.value("SELECT outputs FROM _pc_scripts WHERE instance = :id", {"id": caller.instance}):
            say("an earlier attempt has committed this already")
            return msgspec.json.decode(done, type=dict[str, str])
        outputs = _execute(db, caller, script)
        db.restore_session()
        db.insert(
            "_pc_scripts", {"instance": caller.instance, "outputs": msgspec.json.encode(outputs).decode()}
        )
        return outputs


def _execute(db: Database, caller: Caller, script: list[str]) -> dict[str, str]:
    outputs: dict[str, str] = {}
    for number, statement in enumerate(script, 1):
        which = f"statement {number} of {len(script)}"
        word = first_word(statement)
        try:
            with ticking(which.__str__):
                result = db.run(statement, caller.bound)
                rows, count = _first_rows(result)
        except ReadOnlyError:
            raise
        except DatabaseError as error:
            raise StepError(str(error), place=which if len(script) > 1 else "") from error
        outputs = dict(zip(result.names, map(as_text, rows[0]), strict=True)) if count == 1 else {}
        if result.names:
            say(_as_table(result.names, rows, count))
        elif word in _PAST_TENSE:
            say(f"{_PAST_TENSE[word]} {plural(result.changed, 'row')}")
    return outputs


def _first_rows(result: Result) -> tuple[list[Row], int]:
    """And how many there are in all."""
    rows: list[Row] = []
    count = 0
    for batch in result.batches:
        rows += batch[: SHOWN_ROWS - len(rows)]
        count += len(batch)
    return rows, count


def _as_table(names: list[str], rows: list[Row], count: int) -> str:
    if count == 1:
        return "  ".join(f"{name}={as_text(value)}" for name, value in zip(names, rows[0], strict=True))
    lines = [names, *([as_text(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    shown = f", of which the first {len(rows)} are shown" if count > len(rows) else ""
    return "\n".join([*table, plural(count, "row") + shown])

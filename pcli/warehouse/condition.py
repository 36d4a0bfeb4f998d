"""One try of an interrupt's `sql`: whether the query gives a true value yet."""

import re
from typing import Any

import msgspec

from pcli.errors import StepError
from pcli.model.job import NOT_YET
from pcli.warehouse.databases.registry import connect
from pcli.warehouse.databases.target import DatabaseError, ReadOnlyError
from pcli.warehouse.parsing.typed_values import as_text
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller

# Classes of SQLSTATE: a lost connection, a deadlock, too few resources, a lock, and a server's shutdown.
_PASSING_STATES = ("08", "40", "53", "55P03", "57")
_FALSE = re.compile(r"|[-+]?(0+([.,]0*)?|[.,]0+)|false|f|no|n|off")


def ask(caller: dict[str, Any], sql: str) -> dict[str, str]:
    """Gives the first row as the outputs if its first value is true. Raises StepError for invalid SQL."""
    who = msgspec.convert(caller, Caller)
    try:
        with connect(who.url) as db, db.transaction(snapshot=True):
            result = db.run(sql, who.bound)
            row = next((batch[0] for batch in result.batches if batch), None)
    except ReadOnlyError as error:
        raise StepError(str(error), hint="The `sql` of an interrupt may only read.") from error
    except DatabaseError as error:
        if not _may_pass(error.__cause__):
            raise
        return _not_yet(str(error))
    if row is None:
        return _not_yet("no row")
    if row[0] == 0 or _FALSE.fullmatch(as_text(row[0]).strip().lower()):
        return _not_yet(f"it gave {'NULL' if row[0] is None else repr(as_text(row[0]))}")
    return dict(zip(result.names, map(as_text, row), strict=True))


def _not_yet(why: str) -> dict[str, str]:
    say(why)
    return {NOT_YET: why}


def _may_pass(cause: BaseException | None) -> bool:
    """Whether the database was away or busy, so that the SQL is not at fault."""
    if name := getattr(cause, "sqlite_errorname", ""):
        return name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    if state := getattr(cause, "sqlstate", ""):
        return state.startswith(_PASSING_STATES)
    return any(kind.__name__ == "OperationalError" for kind in type(cause).__mro__)

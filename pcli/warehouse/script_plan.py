"""Which statements of an `sql` step run inside its transaction, and which cannot run in one at all."""

import re
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.sqltext import Dialect, Statement, statements

NO_TRANSACTION_HINT = "Give it a step of its own, with `transaction: false`."

_BEGIN = re.compile(r"(?:begin|start)(?: (?:deferred|immediate|exclusive|transaction|work))*")
_COMMIT = re.compile(r"(?:commit|end)(?: (?:transaction|work))?")
_CONTROL = re.compile(r"(?:begin|start|commit|end|abort|rollback(?!.*\bto\b))\b")
# Inside a transaction, SQLite refuses these or, worse, does nothing.
_SETTING = re.compile(r"pragma (?:\w+\.)?(?:foreign_keys|journal_mode|synchronous|temp_store)(?= ?[=(])")
_NEEDS_NO_TRANSACTION = re.compile(
    r"""(?: vacuum | detach | pragma\ (?:\w+\.)?wal_checkpoint | discard\ all | alter\ system
          | (?:create|drop)\ (?:database|tablespace) | cluster(?:\ verbose)?$
          | (?:create(?:\ unique)?|drop)\ index\ concurrently
          | reindex\b.*\bconcurrently | reindex\ (?:\(.*\)\ )?(?:schema|database|system)
          | alter\ table\b.*\bdetach\ partition\b.*\bconcurrently
        )\b""",
    re.VERBOSE,
)


class ScriptPlan(NamedTuple):
    settings: list[Statement]  # they run before the transaction begins
    work: list[Statement]
    is_one_transaction: bool


def plan_script(sql: str, dialect: Dialect | None, transaction: bool | None = None) -> ScriptPlan:
    """Raises for a script that cannot do what it says in one transaction, unless it is to have none."""
    work = statements(sql, dialect)
    if transaction is False or (transaction is None and {each.first_word for each in work} == {"vacuum"}):
        return ScriptPlan([], work, False)
    first = next((at for at, each in enumerate(work) if not _is_preamble(each)), len(work))
    settings = [each for each in work[:first] if _SETTING.match(each.bare)]
    work = [each for each in work[:first] if each not in settings and each.first_word == "pragma"] + work[
        first:
    ]
    while work and _SETTING.match(work[-1].bare) and "journal_mode" not in work[-1].bare:
        del work[-1]  # as at the end of a dump: it would last only until the connection closes
    if work and _COMMIT.fullmatch(work[-1].bare):
        del work[-1]
    for statement in work:
        _refuse_in_transaction(statement, dialect)
    return ScriptPlan(settings, work, True)


def _is_preamble(statement: Statement) -> bool:
    return statement.first_word == "pragma" or _BEGIN.fullmatch(statement.bare) is not None


def _refuse_in_transaction(statement: Statement, dialect: Dialect | None) -> None:
    if found := _SETTING.match(statement.bare):
        raise StepError(
            f"{found[0].upper()} has no effect once the step's transaction has begun.",
            hint="Put it before the other statements, or set `transaction: false`.",
        )
    if found := _CONTROL.match(statement.bare):
        raise StepError(
            f"the SQL runs in one transaction, so it cannot hold {found[0].upper()}.",
            hint="Take it out, make two steps, or set `transaction: false`.",
        )
    if found := _NEEDS_NO_TRANSACTION.match(statement.bare):
        raise StepError(f"{found[0].upper()} cannot run in the step's transaction.", hint=NO_TRANSACTION_HINT)
    if dialect != "sqlite" and statement.first_word == "do" and _block_commits(statement):
        raise StepError(
            "a DO block that commits cannot run in the step's transaction.", hint=NO_TRANSACTION_HINT
        )


def _block_commits(statement: Statement) -> bool:
    body = re.search(r"(\$\w*\$)(.*)\1", statement.text, re.DOTALL)
    inner = statements(body[2], "postgres") if body else []
    return any(re.search(r"\b(?:commit|rollback)(?: and(?: no)? chain)?$", each.bare) for each in inner)

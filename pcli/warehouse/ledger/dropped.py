"""A staging table that someone has dropped, though its requests say that it holds rows."""

from collections.abc import Iterable

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.specs import REQUEST
from pcli.warehouse.sqltext import number_list

_NAMED = 10


def refuse_dropped(db: Database, table: Table, made_again: Iterable[int] = ()) -> None:
    """A new and empty table would pass for all that was loaded. `made_again` are requests."""
    if table.column(REQUEST):
        return
    found = db.rows(
        "SELECT number FROM _pc_requests WHERE target = :target AND kind = 'infopackage' "
        "AND status = 'success' "
        "AND number IN (SELECT request FROM _pc_deliveries WHERE status = 'live' AND rows_written > 0) "
        f"AND (number IN {number_list(made_again)}) IS NOT TRUE ORDER BY number DESC",
        {"target": table.id},
    )
    if lost := [str(number) for (number,) in found]:
        listed = ", ".join(lost[:_NAMED]) + " and so on" * (len(lost) > _NAMED)
        raise StepError(
            f"the staging table {table} was dropped, with the rows of {plural(len(lost), 'request')}.",
            hint=f"Restore it, or load them again with `pc table rebuild {table} --reread`. To give them up, "
            f"also in the tables further on, run `pc requests delete` for each: {listed}.",
            sendable=True,
        )

"""Making a feed's rows again, whatever kind of step fills it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pcli.errors import StepError
from pcli.warehouse.db.base import Database
from pcli.warehouse.ledger import versions
from pcli.warehouse.ledger.feeds import Feed
from pcli.warehouse.load import delta, load_redo
from pcli.warehouse.specs import Caller, Load, Transfer
from pcli.warehouse.transfer import transfer_redo


def redo_obstacle(
    db: Database,
    caller: Caller,
    spec: Load | Transfer,
    feeds: Sequence[Feed],
    reread: Collection[str] = (),
    source_url: str | None = None,
) -> str | None:
    """What would stop the step from making the rows of these feeds again, as a sentence. It changes nothing.

    `reread` are the staging tables that are themselves to be read again. A delta asks its source.
    """
    if obstacle := versions.redo_obstacle(db, caller.identity.definition, feeds):
        return obstacle
    if isinstance(spec, Transfer):
        return transfer_redo.redo_obstacle(db, caller, spec, feeds, reread)
    if not spec.delta_by:
        return load_redo.redo_obstacle(db, caller, spec, feeds)
    try:
        if not (obstacle := delta.redo_obstacle(db, caller, spec, feeds)) and source_url:
            delta.rehearse(db, caller, spec, feeds, source_url)
    except StepError as error:
        return caller.masked(str(error))
    return obstacle

"""The steps from an empty database to today's format of the `_pc_` tables. A released step is never edited.

Each module `formatN_…` has `apply(db)`. They run once each, in the order of their names.
"""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table

FORMAT = 3


def stored_format(db: Database) -> int:
    """0 if the database has no `_pc_` tables. Raises StepError if a later pc has written them."""
    if not _has_own(db, "_pc_format"):
        return int(_has_own(db, "_pc_requests"))
    found: int = db.value("SELECT number FROM _pc_format")
    if found > FORMAT:
        message = f"the database's `_pc_` tables have format {found}, but this pc knows only up to {FORMAT}."
        raise StepError(message, hint="Upgrade pc.")
    return found


def migrate(db: Database) -> None:
    """Makes the `_pc_` tables or brings them up to date, in one transaction."""
    if stored_format(db) != FORMAT:
        with db.transaction():
            upgrade(db)


def upgrade(db: Database) -> None:
    """The same, in the caller's transaction."""
    import pkgutil

    db.lock_bookkeeping()
    found = stored_format(db)
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    db.make_replicable(_loaded_tables(db) if found else ())
    for number in range(found + 1, FORMAT + 1):
        for name in names:
            if name.partition("_")[0] == f"format{number}":
                import_module(f"{__name__}.{name}").apply(db)
                db.make_replicable(())
    db.execute(f"UPDATE _pc_format SET number = {FORMAT}")


def _loaded_tables(db: Database) -> Iterator[Table]:
    for (target,) in db.rows("SELECT DISTINCT target FROM _pc_requests"):
        with suppress(StepError):  # its schema has gone
            yield db.table(target)
            yield db.table(f"{target}_errors")


def _has_own(db: Database, name: str) -> bool:
    # Not one of another schema on the search path: that is another warehouse.
    table = db.table(name)
    return bool(table.columns) and not table.schema

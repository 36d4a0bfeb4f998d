"""The state's format. A change to it is a new migration: users' states must open in every later release."""

import sqlite3
from importlib import import_module

from pcli.errors import PcError
from pcli.store import migrations

FORMAT = 2


def stored_format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Call inside a write transaction: sqlite-utils alone does not keep two processes apart."""
    if stored_format(db) > FORMAT:
        raise PcError("the state was written by a newer pc.", hint="Upgrade pc to use it.")
    if stored_format(db) == FORMAT:
        return
    import pkgutil

    from sqlite_utils import Database, Migrations

    steps = Migrations("pc")
    for name in sorted(found.name for found in pkgutil.iter_modules(migrations.__path__)):
        module = import_module(f"{migrations.__name__}.{name}")
        steps(name=getattr(module, "NAME", name))(module.apply)
    steps.apply(Database(db, execute_plugins=False))
    db.execute(f"PRAGMA user_version = {FORMAT}")

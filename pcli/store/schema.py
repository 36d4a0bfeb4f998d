"""The state's format. A change to it is a new migration: users' states must open in every later release."""

import sqlite3
from pathlib import Path

from pcli.errors import PcError

FORMAT = 1  # the number of migrations


def stored_format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Call inside a write transaction: sqlite-utils alone does not keep two processes apart."""
    if stored_format(db) > FORMAT:
        raise PcError("the state was written by a newer pc.", hint="Upgrade pc to use it.")
    if stored_format(db) == FORMAT:
        return
    from sqlite_utils import Database, Migrations

    migrations = Migrations("pc")

    @migrations()
    def create_tables(database: Database) -> None:
        for file in sorted((Path(__file__).parent / "tables").glob("*.sql")):
            for statement in file.read_text().split(";\n"):
                database.execute(statement)

    migrations.apply(Database(db, execute_plugins=False))
    db.execute(f"PRAGMA user_version = {FORMAT}")

"""The limited token that has set each run to work."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    database.table("runs").add_column("share", str, not_null_default="")

"""A step can end with warnings."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    database.table("instances").add_column("warnings", str)
    # sqlite-utils has no call for a partial index.
    database.execute("CREATE INDEX instances_with_warnings ON instances (run) WHERE warnings IS NOT NULL")

"""The tables of format 1."""

from pathlib import Path

from sqlite_utils import Database

NAME = "create_tables"  # as states of format 1 have recorded it


def apply(database: Database) -> None:
    for name in ("alerts", "catalog", "runs", "signals", "trouble", "workers"):
        for statement in (Path(__file__).parent / "format1_sql" / f"{name}.sql").read_text().split(";\n"):
            database.execute(statement)

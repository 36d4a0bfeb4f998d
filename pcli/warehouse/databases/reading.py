"""For steps that only read a warehouse: opening it, and finding what they name."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pcli.errors import StepError, did_you_mean
from pcli.model.text import first_few
from pcli.warehouse.databases.registry import connect, driver_of
from pcli.warehouse.databases.target import Column, Database, DatabaseError, Table

T = TypeVar("T")


@contextmanager
def connect_to_read(url: str, megabytes_per_thread: int = 40) -> Iterator[Database]:
    """It waits for writers as long as it takes, which SQLite does only for a connection that could write."""
    driver = driver_of(url)
    with connect(url, access="write" if driver and driver.dialect == "sqlite" else "source") as db:
        if db.dialect == "duckdb":
            # It would keep all that it reads. Past the limit it uses a folder, which readers must not share.
            threads, folder = db.rows("SELECT current_setting('threads'), current_setting('temp_directory')")[
                0
            ]
            db.execute("SET temp_directory = :folder", {"folder": f"{folder}-{os.getpid()}"})
            db.execute(f"SET memory_limit = '{threads * megabytes_per_thread}MB'")
        yield db


def in_snapshot(db: Database, work: Callable[[], T]) -> T:
    """Does the work once more, with DuckDB's usual memory, if it cannot be done within the small limit."""
    try:
        with db.transaction(snapshot=True):
            return work()
    except DatabaseError as error:
        if db.dialect != "duckdb" or "Out of Memory" not in str(error):
            raise
    db.execute("RESET memory_limit")
    with db.transaction(snapshot=True):
        return work()


def existing_table(db: Database, name: str) -> Table:
    if not (table := db.table(name)).columns:
        raise StepError(f"there is no table {name}.")
    return table


def column_of(table: Table, name: str) -> Column:
    if not (column := table.column(name)):
        names = [each.name for each in table.columns]
        hint = did_you_mean(name, names) or f"It has {first_few(names)}."
        raise StepError(f"{table} has no column {name}.", hint=hint)
    return column

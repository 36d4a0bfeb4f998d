"""The columns that each feed's source has had, so that a new one is told once."""

from pcli.warehouse.db.base import Database


def apply(db: Database) -> None:
    db.execute("CREATE TABLE _pc_columns (feed BIGINT PRIMARY KEY, names TEXT NOT NULL)")

"""The items of `for_each`. The columns are explained in model/run.py."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    for name, kind in (("item_count", int), ("item_of", int), ("item", str), ("item_value", str)):
        database.table("instances").add_column(name, kind)
    database.table("runs").add_column("for_items", str)

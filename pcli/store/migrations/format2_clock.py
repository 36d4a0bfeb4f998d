"""What pc remembers of the clock. The columns are explained in store/clock_jumps.py."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    reading = {"run": int, "wall": float, "boot": str, "uptime": float}
    database.table("clock_readings").create(reading, pk="run", not_null=set(reading))
    jump = {"at": float, "seconds": float, "measured": int, "last_run": int, "cursors": str, "undoes": int}
    database.table("clock_jumps").create({"id": int, **jump}, pk="id", not_null=set(jump))

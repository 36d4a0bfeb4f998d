"""Which run's work a raise stands for, and which files have left their folder."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    # `work` is the same for the raises of one chain, date, file and params. The others are the run's.
    for name, kind in (("work", str), ("date", str), ("slot", float)):
        database.table("raises").add_column(name, kind)
    # The works that each interrupt has passed on, and the `date` of the run in which it did.
    used = {"chain": str, "step": str, "work": str, "slot": float, "date": str, "at": float}
    database.table("used_raises").create(used, not_null=set(used) - {"slot"})
    database.table("used_raises").create_index(["work"])
    # When the file was first missed, and the latest ctime that it is known to have had.
    database.table("seen_files").add_column("gone_at", float)
    database.table("seen_files").add_column("last_touched", float)

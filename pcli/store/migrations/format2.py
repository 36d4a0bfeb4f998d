"""From format 1 to format 2.

A runner of format 1 may be at work meanwhile, and the state may hold millions of steps. So no table is
rebuilt, each new column has a default, and only new tables and columns get constraints. sqlite-utils has no
call for a CHECK or a partial index, so those are SQL.
"""

from sqlite_utils import Database
from sqlite_utils.db import ForeignKey


def apply(database: Database) -> None:
    _clock(database)
    _lost_starts(database)
    _messages(database)
    _signals(database)
    _warnings(database)


def _clock(database: Database) -> None:
    """What pc remembers of the clock. The columns are explained in store/clock_jumps.py."""
    reading = {"run": int, "wall": float, "boot": str, "uptime": float}
    database.table("clock_readings").create(reading, pk="run", not_null=set(reading))
    jump = {"at": float, "seconds": float, "measured": int, "last_run": int, "cursors": str, "undoes": int}
    database.table("clock_jumps").create({"id": int, **jump}, pk="id", not_null=set(jump))


def _lost_starts(database: Database) -> None:
    """Lost starts stay open until they are made up, and so do the windows that closed half full."""
    database.table("closed_windows").create(
        {"chain": str, "closed": float, "missing": str}, pk=("chain", "closed"), not_null=["missing"]
    )
    database.execute("CREATE INDEX runs_by_hand ON runs (chain, date) WHERE trigger = 'manual'")
    database.execute(
        "CREATE INDEX runs_lost ON runs (id) WHERE skip_cause IN ('outage', 'behind') AND NOT acknowledged"
    )


def _messages(database: Database) -> None:
    """A message says what kind of news it is, and a chain's being red is kept until it is green again."""
    database.execute(
        "ALTER TABLE outbox ADD COLUMN kind TEXT NOT NULL DEFAULT 'failure' "
        "CHECK (kind IN ('failure', 'warning', 'success', 'info'))"
    )
    database.table("outbox").add_column("mentions", str, not_null_default="[]")
    # In format 1, only failures had a signature or came from a watchdog.
    database.execute("UPDATE outbox SET kind = 'info' WHERE signature IS NULL AND watchdog IS NULL")
    database.table("red_spells").create(
        {"chain": str, "params": str, "first_run": int, "run": int},
        pk=("chain", "params"),
        not_null={"first_run", "run"},
        # Not `first_run`, which may be pruned while the spell lasts.
        foreign_keys=[ForeignKey("red_spells", "run", "runs", "id", on_delete="CASCADE")],
    )


def _signals(database: Database) -> None:
    """Which run's work a raise stands for, and which files have left their folder."""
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


def _warnings(database: Database) -> None:
    """A step can end with warnings."""
    database.table("instances").add_column("warnings", str)
    database.execute("CREATE INDEX instances_with_warnings ON instances (run) WHERE warnings IS NOT NULL")

"""A run says whether it is a trial or a backfill, and keeps the plan of each."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    runs = database.table("runs")
    for flag in ("trial", "is_backfill"):
        runs.add_column(flag, int, not_null_default=0)
    for plan in ("trial_plan", "range_plan"):
        runs.add_column(plan, str)
    # The day after a stored day of a range takes the flag from it.
    database.execute("UPDATE runs SET is_backfill = 1 WHERE last_date IS NOT NULL")

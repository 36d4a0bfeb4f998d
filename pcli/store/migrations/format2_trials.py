"""Trials and backfills: which runs are such, and what the state must know for each."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    runs = database.table("runs")
    for flag in ("trial", "is_backfill"):
        runs.add_column(flag, int, not_null_default=0)
    for plan in ("trial_plan", "range_plan"):
        runs.add_column(plan, str)
    database.execute("CREATE INDEX runs_trials ON runs (id) WHERE trial")
    database.table("trial_raises").create({"run": int, "event": str}, pk=("run", "event"))
    _pruned_dates(database)


def _pruned_dates(database: Database) -> None:
    """Format 1 did not note what it pruned. If it has, any date before a chain's oldest run may be gone."""
    span = {"chain": str, "first": str, "last": str}
    database.table("pruned_dates").create(span, pk=("chain", "first", "last"))
    database.execute(
        """INSERT INTO pruned_dates (chain, first, last)
           SELECT lower(chain), '0001-01-01', date(min(created), 'unixepoch') FROM runs
           WHERE (SELECT count(*) < max(id) FROM runs) GROUP BY chain"""
    )

"""Lost starts stay open until they are made up, and so do the windows that closed half full."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    database.table("closed_windows").create(
        {"chain": str, "closed": float, "missing": str}, pk=("chain", "closed"), not_null=["missing"]
    )
    # sqlite-utils has no call for a partial index.
    database.execute("CREATE INDEX runs_by_hand ON runs (chain, date) WHERE trigger = 'manual'")
    database.execute(
        "CREATE INDEX runs_lost ON runs (id) WHERE skip_cause IN ('outage', 'behind') AND NOT acknowledged"
    )

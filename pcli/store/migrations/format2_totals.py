"""Each chain's totals, which outlast its runs. The columns are explained in store/totals.py."""

from sqlite_utils import Database


def apply(database: Database) -> None:
    counts = dict.fromkeys(("successes", "failures", "rows_loaded", "rows_rejected"), int)
    database.table("chain_totals").create(
        {"chain": str, **counts, "last_success": float, "last_duration": float},
        pk="chain",
        not_null=set(counts),
        defaults=dict.fromkeys(counts, 0),
    )
    # Rows count from here on: finding the earlier ones would read every step.
    database.execute(
        """INSERT INTO chain_totals (chain, successes, failures, last_success)
           SELECT lower(chain), sum(status = 'success'), sum(status != 'success'),
                  max(CASE status WHEN 'success' THEN ended END)
           FROM runs WHERE status IN ('success', 'failed', 'crashed') AND NOT resumable GROUP BY 1"""
    )
    database.execute(
        """UPDATE chain_totals SET last_duration = (
               SELECT max(ended - started, 0) FROM runs WHERE runs.chain = chain_totals.chain
               AND +status IN ('success', 'failed', 'crashed') AND NOT resumable ORDER BY id DESC LIMIT 1)"""
    )

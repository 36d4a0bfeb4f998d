"""Which rows are erased, and where in its file each row stood."""

from pcli.warehouse.db.base import Database

_SCHEMA = (
    # `kinds` and `digests` are JSON, by column. `texts` lists digests of rejected rows.
    # `row_keys` has the digests of the erased rows' keys.
    """CREATE TABLE _pc_erasures (
        target TEXT NOT NULL, salt TEXT NOT NULL, kinds TEXT NOT NULL, digests TEXT NOT NULL,
        texts TEXT NOT NULL, row_keys TEXT NOT NULL)""",
    "CREATE TABLE _pc_lines (request BIGINT PRIMARY KEY, runs TEXT NOT NULL)",
)


def apply(db: Database) -> None:
    for statement in _SCHEMA:
        db.execute(statement)

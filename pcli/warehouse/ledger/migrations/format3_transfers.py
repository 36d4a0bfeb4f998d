"""Transfers keep how they made their rows, and a keyed table's history only the rows that are hidden.

The requests of format 1 get the records that all others have.
"""

import hashlib
import json
import re

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table

_PLACES = 10**10
_PLACE = f"(_request * {_PLACES} + _row)"
_LANDED = "kind = 'dtp' AND status IN ('success', 'expired')"
_OWN = ("_request", "_row", "_origin")
_SCHEMA = (
    # As JSON: the step, and the values that its SQL named. Null if it is not known, or holds a secret.
    "ALTER TABLE _pc_layouts ADD COLUMN recipe TEXT",
    # As JSON: the columns whose change begins a version, if the step kept a history.
    "ALTER TABLE _pc_layouts ADD COLUMN tracked TEXT",
    # The cells that a retry has edited in a transfer's source row, and a hash of what they were.
    """CREATE TABLE _pc_mends (
        request BIGINT NOT NULL, origin BIGINT NOT NULL, cells TEXT, digest TEXT, made DOUBLE PRECISION)""",
    # Ranges of `_row` that were made again, and the request of the same table that first had those rows.
    """CREATE TABLE _pc_remade (
        request BIGINT NOT NULL, low BIGINT NOT NULL, high BIGINT NOT NULL, first_request BIGINT NOT NULL)""",
    "CREATE INDEX _pc_remade_request ON _pc_remade (request, first_request)",
    # Requests whose rows do not say which source rows they stem from.
    "CREATE TABLE _pc_untraced (request BIGINT PRIMARY KEY)",
    f"INSERT INTO _pc_untraced SELECT number FROM _pc_requests WHERE {_LANDED} "
    "AND number NOT IN (SELECT request FROM _pc_layouts)",
)


def apply(db: Database) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
    _move_recipes(db)
    for (name,) in db.rows("SELECT DISTINCT target FROM _pc_requests WHERE kind = 'dtp' ORDER BY 1"):
        readable, digest = re.sub("[^a-z0-9]", "_", name)[:30], hashlib.sha256(name.encode()).hexdigest()[:10]
        history = db.table(f"_pc_history_{readable}_{digest}")
        try:
            table = db.table(name)
        except StepError:  # its schema has gone
            table = Table(name)
        _give_layouts(db, name, table)
        if table.column("_request") and table.column("_row"):
            table = _give_origins(db, name, table)
            _note_mends(db, name, history if history.columns else table)
        if history.columns:
            _keep_hidden_rows(db, history, table)


def _move_recipes(db: Database) -> None:
    """Only requests that had rejected rows kept theirs."""
    own = "request IN (SELECT number FROM _pc_requests WHERE kind = 'dtp')"
    for request, text in db.rows(f"SELECT request, recipe FROM _pc_recipes WHERE {own}"):
        spec, values, secret = json.loads(text)
        if not secret:
            recipe = {"recipe": json.dumps([spec, values])}
            db.execute(f"UPDATE _pc_layouts SET recipe = :recipe WHERE request = {request}", recipe)
    db.execute(f"DELETE FROM _pc_recipes WHERE {own}")


def _give_layouts(db: Database, name: str, table: Table) -> None:
    """An untraced request counts as having written all columns."""
    written = sorted(each.name.lower() for each in table.columns if each.name not in _OWN)
    db.execute(
        "INSERT INTO _pc_layouts (request, written) SELECT number, :written FROM _pc_requests "
        "WHERE target = :target AND number IN (SELECT request FROM _pc_untraced)",
        {"written": json.dumps(written), "target": name},
    )


def _give_origins(db: Database, name: str, table: Table) -> Table:
    """A row of format 1 is its own origin. It had none, or 0 if it was kept after a take-back.

    Such a kept row leaves with the next transfer, which reads its source again for the rows that it hid.
    """
    if not table.column("_origin"):
        db.execute(f"ALTER TABLE {table.sql} ADD COLUMN _origin {db.types['integer']}")
    kept = f"FROM {table.sql} AS kept JOIN _pc_requests AS r ON r.number = kept._request WHERE _origin = 0"
    if db.execute(f"INSERT INTO _pc_changes SELECT r.source, r.target, r.name, {_PLACE}, {_PLACE} {kept}"):
        db.execute(
            f"INSERT INTO _pc_changes SELECT source, target, name, moved * {_PLACES} + 1, "
            f"moved * {_PLACES} + {_PLACES - 1} FROM _pc_moves JOIN _pc_requests ON number = request "
            "WHERE target = :target AND number IN (SELECT request FROM _pc_untraced) "
            "AND moved IN (SELECT number FROM _pc_requests WHERE status = 'success')",
            {"target": name},
        )
    db.execute(
        f"UPDATE {table.sql} SET _origin = {_PLACE} WHERE coalesce(_origin, 0) = 0 "
        "AND _request IN (SELECT number FROM _pc_requests WHERE kind = 'dtp')"
    )
    return db.table(name)


def _note_mends(db: Database, name: str, rows: Table) -> None:
    """A mended row came after all that its request had read. Its edit was not kept."""
    for number, read in db.rows(
        f"SELECT number, rows_read FROM _pc_requests WHERE target = :target AND {_LANDED} "
        "AND number IN (SELECT request FROM _pc_rejects WHERE fate = 'mended')",
        {"target": name},
    ):
        db.execute(
            f"INSERT INTO _pc_mends (request, origin) SELECT _request, _origin FROM {rows.sql} "
            f"WHERE _request = {number} AND _row > {read}"
        )


def _keep_hidden_rows(db: Database, history: Table, table: Table) -> None:
    db.execute(f"DELETE FROM {history.sql} WHERE _origin = 0")
    db.execute(
        f"INSERT INTO _pc_roots SELECT DISTINCT _request, _origin - _origin % {_PLACES} FROM {history.sql} "
        "WHERE _request IS NOT NULL AND _origin IS NOT NULL ON CONFLICT DO NOTHING"
    )
    # Into a new table, which frees the space of the old one, and since DuckDB alters none that has changed.
    columns = ", ".join(f"{_quoted(each.name)} {each.type}" for each in history.columns)
    hidden = "1 = 1"
    if table.column("_request"):
        shown = f"SELECT {_PLACE} FROM {table.sql} WHERE {_PLACE} IS NOT NULL"
        hidden = f"{_PLACE} IN (SELECT {_PLACE} FROM {history.sql} EXCEPT {shown})"
        key = next((each.columns for each in db.indexes(table) if each.name.startswith("_pc_key_")), ())
        if key and all(map(history.column, key)):  # for rows that were there before any transfer
            keys = ", ".join(map(_quoted, key))
            hidden += (
                f" OR _request IS NULL AND ({keys}) IN (SELECT {keys} FROM {table.sql} WHERE _request > 0)"
            )
    db.execute(f"CREATE TABLE _pc_hidden ({columns}, _pc_is_copy {db.types['integer']})")
    db.execute(f"INSERT INTO _pc_hidden SELECT *, 1 FROM {history.sql} WHERE {hidden}")
    db.execute(f"DROP TABLE {history.sql}")
    db.execute(f"ALTER TABLE _pc_hidden RENAME TO {history.sql}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

"""Deliveries get keys by which a load finds them, and those of format 1 become like all others."""

import hashlib
import json
import re
from contextlib import suppress

from pcli.errors import StepError
from pcli.warehouse.db.base import Database

_TEXTS = ("slot", "scope", "keyed_by", "name_key", "archive", "sample")
_INDEXED = ("name_key", "archive", "digest", "fingerprint", "slot", "scope", "day")
_SCHEMA = (
    *(f"ALTER TABLE _pc_deliveries ADD COLUMN {name} TEXT DEFAULT ''" for name in _TEXTS),
    "ALTER TABLE _pc_deliveries ADD COLUMN fields TEXT DEFAULT '[]'",
    "ALTER TABLE _pc_deliveries ADD COLUMN rows_read BIGINT DEFAULT 0",
    *(f"ALTER TABLE _pc_deliveries ADD COLUMN {name} BIGINT DEFAULT 0" for name in ("series", "is_past")),
    # A load's rejected row, as a retry has landed it.
    "ALTER TABLE _pc_rejects ADD COLUMN mended TEXT",
)
_INDEXES = (
    *(
        f"CREATE INDEX _pc_deliveries_{name} ON _pc_deliveries (target, status, {name}, number)"
        for name in _INDEXED
    ),
    "CREATE INDEX _pc_deliveries_arrival ON _pc_deliveries (target, status, number)",
    "CREATE INDEX _pc_deliveries_parts ON _pc_deliveries (grown_from)",
)
_UPDATES = (
    "SET rows_read = last_row - first_row + 1 WHERE first_row > 0",
    "SET series = request * 1000000 WHERE is_snapshot = 1",
    # Format 1 did not say whether a query used its day, so its result holds both slots.
    "SET slot = day WHERE kind = 'query' AND params <> ''",
    # With `duplicates: skip`, a file that began with another's rows left them there.
    """SET grown_from = (
        SELECT min(coalesce(first.grown_from, first.number)) FROM _pc_deliveries AS first
        WHERE first.target = _pc_deliveries.target AND first.status = 'live'
        AND first.top_row = _pc_deliveries.top_row AND first.number < _pc_deliveries.number)
    WHERE kind = 'file' AND status = 'live' AND grown_from IS NULL AND rows_written < rows_offered""",
)
_LISTED = 500


def apply(db: Database) -> None:
    # DuckDB has no use for an index of several columns, and makes none after an update.
    for statement in _SCHEMA + (_INDEXES if db.dialect != "duckdb" else ()):
        db.execute(statement)
    for update in _UPDATES:
        db.execute(f"UPDATE _pc_deliveries {update}")
    for (target,) in db.rows("SELECT DISTINCT target FROM _pc_deliveries WHERE kind = 'file'"):
        with suppress(StepError):  # its schema has gone
            _note_fields(db, target)
            _count_rejects(db, target)
    db.execute("UPDATE _pc_deliveries SET fingerprint = CAST(rows_read AS TEXT) WHERE kind = 'file'")
    db.execute("UPDATE _pc_deliveries SET params = '{}' WHERE params = ''")
    files = db.rows("SELECT number, name FROM _pc_deliveries WHERE kind = 'file'")
    for start in range(0, len(files), _LISTED):
        some = files[start : start + _LISTED]
        names = " ".join(f"WHEN {number} THEN '{_key(name)}'" for number, name in some)
        archives = " ".join(f"WHEN {number} THEN '{_archive_key(name)}'" for number, name in some)
        db.execute(
            f"UPDATE _pc_deliveries SET name_key = CASE number {names} END, "
            f"archive = CASE number {archives} END WHERE number IN ({', '.join(str(n) for n, _ in some)})"
        )


def _note_fields(db: Database, target: str) -> None:
    names = {each.name.lower() for each in db.table(target).columns} - {"_request", "_row"}
    db.execute(
        "UPDATE _pc_deliveries SET fields = :fields WHERE target = :target AND kind = 'file'",
        {"fields": json.dumps(sorted(names)), "target": target},
    )


def _count_rejects(db: Database, target: str) -> None:
    """In format 1, rejected rows had no places."""
    stack = db.table(f"{target}_errors")
    for number, request, name, rejected, files in db.rows(
        "SELECT d.number, d.request, d.name, r.rows_rejected, "
        "(SELECT count(*) FROM _pc_deliveries WHERE request = r.number) "
        "FROM _pc_deliveries AS d JOIN _pc_requests AS r ON r.number = d.request "
        "WHERE d.target = :target AND d.kind = 'file' AND d.params = '' AND r.rows_rejected > 0",
        {"target": target},
    ):
        if files > 1:
            count = f"SELECT count(*) FROM {stack.sql} WHERE _request = {request} AND source = :name"
            rejected = db.value(count, {"name": name}) if stack.column("source") else 0
        db.execute(f"UPDATE _pc_deliveries SET rows_read = rows_read + {rejected} WHERE number = {number}")


def _key(name: str) -> str:
    plain = re.sub(r"\.(gz|bz2|xz)\Z", "", name.lower())
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:20]


def _archive_key(name: str) -> str:
    found = re.match(r"(?is).*?\.zip(?=/)", name)
    return _key(found[0]) if found else ""

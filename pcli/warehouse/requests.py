"""The warehouse's own record of its requests. It lives beside the rows, so that one commit holds both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from pcli.warehouse.database import NO_VALUES, Database, Values
from pcli.warehouse.sqltext import number_list

RequestKind = Literal["infopackage", "dtp"]
# deleted: by hand. replaced: by a full transfer or a corrected file. expired: by `delete_requests`.
RequestStatus = Literal["running", "success", "failed", "crashed", "deleted", "replaced", "expired"]
LANDED = "status IN ('success', 'expired')"  # committed, and not taken back
CRASH_CAUSE = "the load ended before it committed, so none of its rows landed."

_SCHEMA = (
    """CREATE TABLE _pc_requests (
        number BIGINT PRIMARY KEY, instance TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
        source TEXT NOT NULL, target TEXT NOT NULL, name TEXT NOT NULL,
        chain TEXT NOT NULL, step TEXT NOT NULL, run BIGINT NOT NULL, run_date TEXT NOT NULL,
        started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION,
        rows_read BIGINT NOT NULL DEFAULT 0, rows_written BIGINT NOT NULL DEFAULT 0,
        rows_rejected BIGINT NOT NULL DEFAULT 0, cause TEXT NOT NULL DEFAULT '',
        work TEXT NOT NULL DEFAULT '')""",
    f"CREATE UNIQUE INDEX _pc_requests_once ON _pc_requests (instance) WHERE {LANDED}",
    "CREATE INDEX _pc_requests_instance ON _pc_requests (instance)",
    "CREATE INDEX _pc_requests_target ON _pc_requests (target, status)",
    # The files that stand loaded. A file's rows are those after `rows_before` in its request.
    """CREATE TABLE _pc_files (
        target TEXT NOT NULL, path TEXT NOT NULL, request BIGINT NOT NULL, digest TEXT NOT NULL,
        stamp TEXT NOT NULL, rows_before BIGINT NOT NULL, rows_written BIGINT NOT NULL,
        PRIMARY KEY (target, path, request))""",
    # Which requests of its source each transfer request has moved.
    "CREATE TABLE _pc_moves (moved BIGINT NOT NULL, request BIGINT NOT NULL, PRIMARY KEY (moved, request))",
    "CREATE INDEX _pc_moves_request ON _pc_moves (request)",
    # How far each request of a `delta_by` load has read.
    "CREATE TABLE _pc_marks (request BIGINT PRIMARY KEY, mark TEXT NOT NULL)",
    """CREATE TABLE _pc_dropped_indexes (
        target TEXT NOT NULL, name TEXT NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (target, name))""",
    "CREATE TABLE _pc_scripts (instance TEXT PRIMARY KEY, outputs TEXT NOT NULL)",
)


class Request(Struct, frozen=True):
    number: int
    instance: str
    kind: RequestKind
    status: RequestStatus
    source: str  # files, a connection or a table
    target: str
    name: str
    chain: str
    step: str
    run: int
    run_date: str
    started: float
    ended: float | None
    rows_read: int
    rows_written: int
    rows_rejected: int
    cause: str  # why it failed or was taken back

    @property
    def rows_superseded(self) -> int:
        """Read for a keyed table, in which a later row won."""
        has_landed = self.kind == "dtp" and self.status not in ("failed", "crashed")
        return self.rows_read - self.rows_written - self.rows_rejected if has_landed else 0

    @property
    def outputs(self) -> dict[str, int]:
        return {"request": self.number, "rows": self.rows_written, "rejected": self.rows_rejected}


def has_bookkeeping(db: Database) -> bool:
    # Not one of another schema on the search path: that is another warehouse.
    table = db.table("_pc_requests")
    return bool(table.columns) and not table.schema


def find_requests(
    db: Database, where: str, values: Values = NO_VALUES, *, last: int | None = None
) -> list[Request]:
    """Oldest first."""
    limit = "" if last is None else f"LIMIT {last}"
    columns = ", ".join(Request.__struct_fields__)
    found = db.rows(f"SELECT {columns} FROM _pc_requests WHERE {where} ORDER BY number DESC {limit}", values)
    return [Request(*row) for row in reversed(found)]


def numbered(db: Database, numbers: Iterable[int]) -> list[Request]:
    return find_requests(db, f"number IN {number_list(numbers)}")


def set_status(db: Database, numbers: Iterable[int], status: RequestStatus, cause: str) -> None:
    db.execute(
        f"UPDATE _pc_requests SET status = :status, cause = :cause WHERE number IN {number_list(numbers)}",
        {"status": status, "cause": cause},
    )


@contextmanager
def take_turn(
    db: Database, writes: Iterable[str], reads: Iterable[str] = (), *, downstream: bool = False
) -> Iterator[None]:
    """Waits for these tables and, for work that may take requests back, for all that are fed from them."""
    tables, reads = set(writes), set(reads)
    while True:
        with db.turn(tables, reads):
            _make_bookkeeping(db)
            fed = _fed_from(db, tables) if downstream else set()
            if fed <= tables:
                yield
                return
        tables |= fed


def _make_bookkeeping(db: Database) -> None:
    if not has_bookkeeping(db):
        with db.transaction():
            db.lock_bookkeeping()
            for statement in () if has_bookkeeping(db) else _SCHEMA:
                db.execute(statement)


def _fed_from(db: Database, tables: set[str]) -> set[str]:
    pairs = db.rows(f"SELECT DISTINCT source, target FROM _pc_requests WHERE kind = 'dtp' AND {LANDED}")
    reached = set(tables)
    while more := {target for source, target in pairs if source in reached} - reached:
        reached |= more
    return reached

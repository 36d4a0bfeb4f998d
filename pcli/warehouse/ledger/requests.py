"""The warehouse's own record of its requests. It lives beside the rows, so that one commit holds both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from msgspec import Struct

from pcli.errors import PcError
from pcli.warehouse.db.base import NO_VALUES, Database, Row, Values
from pcli.warehouse.ledger.migrations import FORMAT, migrate, stored_format, upgrade
from pcli.warehouse.sqltext import number_list

RequestKind = Literal["infopackage", "dtp"]
# deleted: by hand. replaced: by a full transfer or a corrected file. expired: by `delete_requests`.
RequestStatus = Literal["running", "success", "failed", "crashed", "deleted", "replaced", "expired"]
LANDED = "status IN ('success', 'expired')"  # committed, and not taken back
CRASH_CAUSE = "the load ended before it committed, so none of its rows landed."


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
    return stored_format(db) > 0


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


def existing_request(db: Database, number: int) -> Request:
    """For a number that someone has typed."""
    if not has_bookkeeping(db) or not (found := numbered(db, [number])):
        raise PcError(f"there is no request {number}.", hint="`pc requests` lists them.")
    return found[0]


def set_status(db: Database, numbers: Iterable[int], status: RequestStatus, cause: str) -> None:
    db.execute(
        f"UPDATE _pc_requests SET status = :status, cause = :cause WHERE number IN {number_list(numbers)}",
        {"status": status, "cause": cause},
    )


@contextmanager
def lock_tables(
    db: Database, writes: Iterable[str], reads: Iterable[str] = (), *, downstream: bool = False
) -> Iterator[None]:
    """Waits for these tables and, for work that may take requests back, for all that are fed from them."""
    tables, reads = set(writes), set(reads)
    while True:
        with db.table_lock(tables, reads):
            migrate(db)
            fed = _reached(tables, _transfer_pairs(db)) if downstream else set()
            if fed <= tables:
                yield
                return
        tables |= fed


class _RollBack(Exception):
    pass


@contextmanager
def rolled_back(db: Database) -> Iterator[None]:
    """A transaction that is never committed."""
    with suppress(_RollBack), db.transaction():
        yield
        raise _RollBack


@contextmanager
def working_on(db: Database, tables: Iterable[str], *, dry_run: bool) -> Iterator[None]:
    """A command's transaction, with the locks on these tables and those further on."""
    if dry_run and stored_format(db) < FORMAT:
        with reading(db):
            yield
        return
    with lock_tables(db, tables, downstream=True), rolled_back(db) if dry_run else db.transaction():
        yield


@contextmanager
def reading(db: Database) -> Iterator[None]:
    """Older `_pc_` tables are upgraded only for the time of the block."""
    if 0 < stored_format(db) < FORMAT:
        with db.table_lock([], []), rolled_back(db):
            upgrade(db)
            yield
    else:
        with db.transaction(snapshot=True):
            yield


def linked_tables(db: Database, table: str) -> set[str]:
    """The table, and all that transfers join it to, in either direction."""
    pairs = _transfer_pairs(db)
    return _reached({table}, pairs + [(target, source) for source, target in pairs])


def _transfer_pairs(db: Database) -> list[Row]:
    return db.rows(f"SELECT DISTINCT source, target FROM _pc_requests WHERE kind = 'dtp' AND {LANDED}")


def _reached(tables: set[str], pairs: list[Row]) -> set[str]:
    reached = set(tables)
    while more := {target for source, target in pairs if source in reached} - reached:
        reached |= more
    return reached

"""Reading requests from outside a load. Nothing here creates or changes a database."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pcli.warehouse.db.base import Database, NoDatabaseError, Values, table_id
from pcli.warehouse.db.registry import connect
from pcli.warehouse.ledger.delta_records import ReadSummary, read_by
from pcli.warehouse.ledger.error_stack import Rejected, count_rejected, rejected_by, stack_of
from pcli.warehouse.ledger.requests import CRASH_CAUSE, Request, find_requests, has_bookkeeping, numbered


def request_of(url: str, root: Path, instance_id: str) -> Request | None:
    """The request of an instance's latest attempt. Raises StepError if the database cannot be read."""
    found = _read(url, root, "instance = :instance", {"instance": instance_id}, last=1)
    return found[0] if found else None


def requests_of(url: str, root: Path, instance_ids: Sequence[str]) -> list[Request]:
    """Of all attempts of these instances, oldest first."""
    values = {f"instance{place}": each for place, each in enumerate(instance_ids)}
    return _read(url, root, f"instance IN ({', '.join(f':{name}' for name in values)})", values, last=None)


def request_numbered(url: str, root: Path, number: int) -> Request | None:
    found = _read(url, root, "number = :number", {"number": number}, last=1)
    return found[0] if found else None


def latest_requests(url: str, root: Path, count: int | None, table: str | None = None) -> list[Request]:
    """Newest first."""
    where = "target = :target" if table else "1 = 1"
    return _read(url, root, where, {"target": table_id(table or "")}, last=count)[::-1]


def detail_of(
    url: str, root: Path, request: Request, limit: int | None
) -> tuple[list[Rejected], ReadSummary | None, str]:
    """Its rejected rows, what it has read if it is a delta load, and the name of its error table."""
    with connect(url, root, "read") as db:
        rejected = rejected_by(db, request.target, request.number, limit)
        return rejected, read_by(db, request.number), str(stack_of(db, request.target))


def rejected_part(
    url: str, root: Path, request: Request, skip: int, limit: int
) -> tuple[list[Rejected], int, str]:
    """Some of its rejected rows, how many are kept in all, and the name of its error table."""
    with connect(url, root, "read") as db:
        rows = rejected_by(db, request.target, request.number, limit, skip)
        return rows, count_rejected(db, request.target, request.number), str(stack_of(db, request.target))


def _read(url: str, root: Path, where: str, values: Values, *, last: int | None) -> list[Request]:
    try:
        with connect(url, root, "read") as db:
            found = find_requests(db, where, values, last=last) if has_bookkeeping(db) else []
            return [_as_it_stands(db, request) for request in found]
    except NoDatabaseError:
        return []


def _as_it_stands(db: Database, request: Request) -> Request:
    """A killed load could not record its own end."""
    if request.status != "running" or db.is_written(request.target):
        return request
    (request,) = numbered(db, [request.number])  # it may have committed since it was read
    return replace(request, status="crashed", cause=CRASH_CAUSE) if request.status == "running" else request

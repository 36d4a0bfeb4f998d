"""The request monitor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from pcli.model.secrets import Masker
from pcli.model.values import format_duration, plural
from pcli.views.console import STATUS_LOOKS, iso_time, plain, say, short_time, show, table
from pcli.warehouse.requests.error_stack import Rejected
from pcli.warehouse.requests.log import Request
from pcli.warehouse.requests.monitor import RequestDetail

if TYPE_CHECKING:
    from pcli.warehouse.requests.retry import Retried

_LOOKS = STATUS_LOOKS | {"deleted": ("−", "magenta"), "replaced": ("»", "dim"), "expired": ("·", "dim")}
_COUNTS = ("Read", "Written", "Rejected")
_SHOWN_FILES = 3  # of one request, in a list


def request_json(request: Request, zone: str, masker: Masker) -> dict[str, Any]:
    return {
        "request": request.number,
        "type": request.kind,
        "status": request.status,
        "source": masker.text(request.source),
        "target": request.target,
        "chain": request.chain,
        "step": request.step,
        "run": request.run,
        "date": request.run_date,
        "started": iso_time(request.started, zone),
        "ended": iso_time(request.ended, zone),
        "read": request.rows_read,
        "rows": request.rows_written,
        "rejected": request.rows_rejected,
        "cause": masker.text(request.cause),
    }


def detail_json(detail: RequestDetail, zone: str, masker: Masker) -> dict[str, Any]:
    errors = _errors_json(detail.rejected, masker)
    read = detail.read
    delta = read and {
        "column": read.column, "from": read.start, "to": read.end,
        "known": read.known, "replaced": read.replaced,
    }  # fmt: skip
    return request_json(detail.request, zone, masker) | {"errors": errors, "delta": delta}


def show_requests(requests: Sequence[Request], zone: str, now: float, masker: Masker) -> None:
    rows: list[list[str | Text]] = [
        [
            str(request.number),
            _status(request),
            short_time(request.started, zone, now),
            f"{_short_source(masker.text(request.source))} → {request.target}",
            *_counts(request),
        ]
        for request in requests
    ]
    headers = ["No.", "Status", "Started", "Source → target", *_COUNTS]
    show(table(headers, rows, right=["No.", *_COUNTS], fold=["Source → target"]))
    if any(each.rows_superseded for each in requests):
        say("Rows that are read, but neither written nor rejected, lost to a later row of their key.", "dim")
    if troubled := next((each for each in requests if each.rows_rejected or each.status == "failed"), None):
        say(f"What went wrong in request {troubled.number}: pc requests {troubled.number}", "dim")


def show_detail(detail: RequestDetail, zone: str, now: float, masker: Masker) -> None:
    request = detail.request
    took = f", took {format_duration(request.ended - request.started)}" if request.ended else ""
    counts = (
        f"{count} {word.lower()}" for count, word in zip(_counts(request), _COUNTS, strict=True) if count
    )
    lost = request.rows_superseded
    facts = {
        "Step": f"{request.step} in run {request.run} of {request.chain}, for {request.run_date}",
        "Source": masker.text(request.source),
        "Range": masker.text(str(detail.read or "")),
        "Target": request.target,
        "Started": short_time(request.started, zone, now) + took,
        "Rows": ", ".join(counts) + (f", {lost:,} superseded by a later row of the same key" if lost else ""),
        "Cause" if request.status == "failed" else "Note": masker.text(request.cause),
    }
    show(Text.assemble((f"Request {request.number}  ", "bold"), _status(request)))
    show(table(["", ""], [[Text(name, "dim"), fact] for name, fact in facts.items() if fact], fold=[""]))
    if detail.rejected:
        _show_rejected(detail.rejected, request.rows_rejected, detail.error_table, masker)
        if request.status == "success":
            say(
                f"Mend their `data` in {detail.error_table}, then run: pc requests retry {request.number}",
                "dim",
            )


def retried_json(retried: Retried, masker: Masker) -> dict[str, Any]:
    counts = {"rows": retried.rows, "rejected": len(retried.errors)}
    errors = _errors_json(retried.errors, masker)
    return {"request": retried.request, "target": retried.target, **counts, "errors": errors}


def show_retried(retried: Retried, most_rows: int, masker: Masker) -> None:
    left = f"{len(retried.errors):,} still rejected" if retried.errors else "none is left rejected"
    show(f"Request {retried.request}: {plural(retried.rows, 'more row')} into {retried.target}, {left}.")
    if retried.errors:
        _show_rejected(retried.errors[:most_rows], len(retried.errors), retried.error_table, masker)
    if retried.rows:
        say(f"Transfers from {retried.target} move them on when they next run.", "dim")


def _errors_json(rejected: Sequence[Rejected], masker: Masker) -> list[dict[str, Any]]:
    return [
        {key: masker.text(value) if isinstance(value, str) else value for key, value in row._asdict().items()}
        for row in rejected
    ]


def _show_rejected(first: Sequence[Rejected], count: int, error_table: str, masker: Masker) -> None:
    rows = [[masker.text(text or "") for text in (row.place, row.reason, row.data)] for row in first]
    headers = ["Place", "Reason", "Row"]
    show("", table(headers, [[place, reason, _cut(data)] for place, reason, data in rows], fold=headers))
    if more := count - len(first):
        say(f"{plural(more, 'more rejected row')}: see the table {error_table}, or --json", "dim")


def _status(request: Request) -> Text:
    symbol, style = _LOOKS[request.status]
    return Text(f"{symbol} {request.status}", style)


def _counts(request: Request) -> list[str]:
    """They are stored with the commit, so a request that has none has no counts."""
    counts = (request.rows_read, request.rows_written, request.rows_rejected)
    return [f"{count:,}" if request.ended else "" for count in counts]


def _short_source(source: str) -> str:
    files = source.split(", ")
    return source if len(files) <= _SHOWN_FILES else f"{files[0]} and {len(files) - 1:,} more"


def _cut(data: str) -> Text:
    return plain(data if len(data) <= 300 else f"{data[:300]}…")

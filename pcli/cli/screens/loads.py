"""The request monitor, and what a rebuild has changed."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from pcli.api.loads import (
    Difference,
    Effect,
    Rebuilt,
    Rejected,
    Request,
    RequestList,
    RequestReport,
    Reread,
    Retried,
    Sample,
)
from pcli.cli.screens.console import plain, say, short_time, show, table
from pcli.core.run import STATUS_LOOKS
from pcli.core.values import format_duration, plural

_LOOKS = STATUS_LOOKS | {"deleted": ("−", "magenta"), "replaced": ("»", "dim"), "expired": ("·", "dim")}
_COUNTS = ("Read", "Written", "Rejected")
_SHOWN_FILES = 3  # of one request, in a list


def show_requests(found: RequestList) -> None:
    requests = found.requests
    rows: list[list[str | Text]] = [
        [
            str(request.number),
            _status(request),
            short_time(request.started, found.zone, found.now),
            f"{_short_source(request.source)} → {request.target}",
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


def show_detail(detail: RequestReport) -> None:
    request = detail.request
    took = f", took {format_duration(request.ended - request.started)}" if request.ended else ""
    counts = (
        f"{count} {word.lower()}" for count, word in zip(_counts(request), _COUNTS, strict=True) if count
    )
    lost = request.rows_superseded
    facts = {
        "Step": f"{request.step} in run {request.run} of {request.chain}, for {request.run_date}",
        "Source": request.source,
        "Range": str(detail.read or ""),
        "Target": request.target,
        "Started": short_time(request.started, detail.zone, detail.now) + took,
        "Rows": ", ".join(counts) + (f", {lost:,} superseded by a later row of the same key" if lost else ""),
        "Cause" if request.status == "failed" else "Note": request.cause,
    }
    show(Text.assemble((f"Request {request.number}  ", "bold"), _status(request)))
    show(table(["", ""], [[Text(name, "dim"), fact] for name, fact in facts.items() if fact], fold=[""]))
    if detail.rejected:
        _show_rejected(detail.rejected, request.rows_rejected, detail.error_table)
        if request.status == "success":
            say(
                f"Mend their `data` in {detail.error_table}, then run: pc requests retry {request.number}",
                "dim",
            )
    if detail.earlier:
        show("", Text("Earlier requests of this step", "bold"))
        show_requests(RequestList([*detail.earlier], None, detail.zone, detail.now))


def show_retried(retried: Retried, most_rows: int) -> None:
    left = f"{len(retried.errors):,} still rejected" if retried.errors else "none is left rejected"
    show(f"Request {retried.request}: {plural(retried.rows, 'more row')} into {retried.target}, {left}.")
    if retried.errors:
        _show_rejected(retried.errors[:most_rows], len(retried.errors), retried.error_table)
    if retried.rows:
        say(f"Transfers from {retried.target} move them on when they next run.", "dim")


def show_effects(effects: Sequence[Effect], for_good: bool = False) -> None:
    show(*map(str, effects))
    again = "The next run takes these rows from their source again, so mend or remove a bad file first."
    say("Its files stay known, and load again only with new content." if for_good else again, "dim")


def show_reread(reread: Reread) -> None:
    show(f"The next load of {reread.step} in {reread.chain} reads {reread.column} from {reread.start}.")
    say(f"Rows that have landed do not land again. Start it with: pc run {reread.chain}", "dim")


def _show_rejected(first: Sequence[Rejected], count: int, error_table: str) -> None:
    rows = [[text or "" for text in (row.place, row.reason, row.data)] for row in first]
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


_DIFFERENCES = ["Rows", "Added", "Changed", "Removed"]


def show_rebuilt(rebuilt: Rebuilt) -> None:
    for remark in () if rebuilt.dry_run else rebuilt.remarks:  # they speak of what has been done
        say(remark, "dim")
    rows = [
        [each.table, *(f"{count:,}" for count in (each.rows, each.added, each.changed, each.removed))]
        for each in rebuilt.tables
    ]
    show(table(["Table", *_DIFFERENCES], rows, right=_DIFFERENCES))
    if not rebuilt.dry_run:
        return
    for each in rebuilt.tables:
        if samples := _samples(each):
            show("", table([each.table, "Row"], samples, fold=["Row"]))
    if rebuilt.differs:
        say("Nothing has changed. To make these changes, leave out --dry-run.", "dim")
    else:
        say("A rebuild would change no row.", "dim")


def _samples(difference: Difference) -> list[list[str]]:
    samples = difference.samples
    return [
        *(["added", _row(row, row)] for row in samples.added),
        *(["changed", _row(each.before, each.after)] for each in samples.changed),
        *(["removed", _row(row, row)] for row in samples.removed),
    ]


def _row(before: Sample, after: Sample) -> str:
    cells = (
        f"{name}={_cell(value)}" + f" → {_cell(after[name])}" * (value != after[name])
        for name, value in before.items()
    )
    return ", ".join(cells)


def _cell(value: str | None) -> str:
    return "null" if value is None else value or "''"

"""What an erasure has removed, and the way that a row has come."""

from __future__ import annotations

from pcli.api.tables import Beginning, Erased, RowTrace, Traced, Undone
from pcli.cli.screens.console import plain, say, show, table
from pcli.core.values import plural

_SHOWN_OF_A_KIND = 10
_ROW_CHARACTERS = 300
_FOR_GOOD = "An erasure is for good: not even --undo restores a history's earlier versions."


def show_erased(erased: Erased) -> None:
    rows = [[name, f"{count:,}"] for name, count in erased.tables.items()]
    rows += [["pc's own records", f"{erased.records:,}"]] * bool(erased.records)
    heading = "To erase" if erased.dry_run else "Erased"
    show(table(["Table", heading], rows, right=[heading]))
    unreached = []
    for kind in dict.fromkeys(each.kind for each in erased.unreached):
        alike = [[each.name, each.why] for each in erased.unreached if each.kind == kind]
        more = len(alike) - _SHOWN_OF_A_KIND
        unreached += alike[:_SHOWN_OF_A_KIND] + [[f"and {more:,} more", "--json lists all"]] * (more > 0)
    show("", table(["Not reached", "What it is"], unreached, fold=["Not reached", "What it is"]))
    if erased.dry_run:
        say(_FOR_GOOD, "yellow")
        say("Nothing has changed. To erase these rows, leave out --dry-run.", "dim")
    else:
        say(f"Loads into {erased.table} leave such rows out, until --undo.", "dim")


def show_undone(undone: Undone) -> None:
    if undone.dry_run:
        show(f"{undone.table} has this erasure. To undo it, leave out --dry-run.")
        return
    show(f"Loads into {undone.table} take such rows again.")
    say("The erased ones are not restored, nor are their earlier versions in a history.", "dim")
    say(f"To load what the current files or source have: pc table rebuild {undone.table} --reread", "dim")


def show_traced(traced: Traced) -> None:
    for at, trace in enumerate(traced.rows):
        show(*[""] * bool(at), plain(_row(trace), "bold"))
        if not trace.beginning:
            show("No load or transfer has written this row.")
            continue
        rows = [
            [
                request.target,
                str(request.number),
                str(request.run),
                request.run_date,
                f"{request.step} in {request.chain}",
                ", ".join(["mended"] * was_mended + ["gone since"] * (not is_there)),
            ]
            for request, is_there, was_mended in trace.stations
        ]
        headers = ["Table", "Request", "Run", "Date", "Step", "Note"]
        show(table(headers, rows, right=["Request", "Run"], fold=["Step"]), _beginning(trace.beginning))
    if not traced.matches:
        say(f"No row of {traced.table} has these values.")
    elif more := traced.matches - len(traced.rows):
        say(f"{plural(more, 'earlier row')} with these values: see --json", "dim")


def _row(trace: RowTrace) -> str:
    text = ", ".join(f"{name}={'null' if value is None else value}" for name, value in trace.row.items())
    return text if len(text) <= _ROW_CHARACTERS else f"{text[:_ROW_CHARACTERS]}…"


def _beginning(start: Beginning) -> str:
    if start.kind == "table":
        return f"From {start.name}, where its trace ends."
    place = f", row {start.row}" * bool(start.row) + f" (line {start.line})" * bool(start.line)
    return f"From {start.name}{place}." if start.kind == "file" else f"From the query on {start.name}{place}."

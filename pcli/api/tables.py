"""Single rows of a warehouse's tables: where they came from, and erasing them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pcli.api.loads import may_use, note, opened_for_loads, url_of
from pcli.api.requester import Requester
from pcli.chains.load_steps import load_steps
from pcli.chains.opening import project_masker
from pcli.core.secrets import Masker
from pcli.core.text import iso_time, listed
from pcli.core.values import plural
from pcli.reports.downstream import downstream
from pcli.runs.erasing import erase_quotes
from pcli.steps.registry import process_type
from pcli.store import versions
from pcli.store.state import State
from pcli.warehouse import trace as tracing
from pcli.warehouse.db.registry import connect
from pcli.warehouse.erase import erasing
from pcli.warehouse.erase.erasing import Unreached
from pcli.warehouse.specs import Transfer
from pcli.warehouse.trace import Beginning, RowTrace

__all__ = ["Beginning", "Erased", "RowTrace", "Traced", "Undone", "erase", "trace", "undo_erasure"]

_ALWAYS_UNREACHED = (
    Unreached("other", "logs and outputs", "of other steps, such as a gate's samples"),
    Unreached("other", "backups", "and the database's free space, until a VACUUM"),
)


class Erased(NamedTuple):
    table: str
    columns: list[str]
    dry_run: bool
    tables: dict[str, int]  # how many rows each loses
    records: int  # of pc's own
    unreached: list[Unreached]

    def as_json(self) -> dict[str, Any]:
        return {
            "table": self.table, "columns": self.columns, "dry_run": self.dry_run,
            "tables": [{"table": name, "rows": rows} for name, rows in self.tables.items()],
            "records": self.records, "not_reached": [each._asdict() for each in self.unreached],
        }  # fmt: skip


class Undone(NamedTuple):
    table: str
    columns: list[str]
    dry_run: bool

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"undone": not self.dry_run}


class Traced(NamedTuple):
    table: str
    matches: int  # of the rows that have the values
    rows: list[RowTrace]
    zone: str
    now: float

    def as_json(self) -> dict[str, Any]:
        return {"table": self.table, "count": self.matches, "rows": list(map(self._row_json, self.rows))}

    def _row_json(self, trace: RowTrace) -> dict[str, Any]:
        tables = [
            {
                "table": request.target, "request": request.number, "run": request.run,
                "chain": request.chain, "step": request.step, "date": request.run_date,
                "ended": iso_time(request.ended, self.zone), "still_there": is_there, "mended": was_mended,
            }
            for request, is_there, was_mended in trace.stations
        ]  # fmt: skip
        return {"row": trace.row, "tables": tables, "source": trace.beginning and trace.beginning._asdict()}


def erase(
    requester: Requester,
    table: str,
    values: Mapping[str, str],
    connection: str = "warehouse",
    *,
    dry_run: bool = False,
) -> Erased:
    """Removes the staging table's rows that have all these values, with their copies, and keeps them out."""
    with opened_for_loads(requester) as state:
        url, chains = url_of(state, connection), list(versions.ActiveChains(state).values())
        steps = (each for each in load_steps(state, chains) if may_use(state, each, connection, url))
        active = [spec for each in steps if isinstance(spec := each.spec(each.scope(state)), Transfer)]
        with (
            connect(url, state.root, "write") as db,
            erasing.erasing(db, table, values, active, dry_run=dry_run) as done,
        ):
            if not dry_run:
                with state.write():
                    for request in done.quoting:
                        erase_quotes(state, request.run, request.instance.partition("/")[0])
        if not dry_run:
            rows = plural(sum(done.tables.values()), "row")
            text = f"erased {rows} by {listed(values)} from {table} in {connection}"
            note(state, requester, text, values.values())
        masker = project_masker(state)
        unreached = [*done.unreached, *_made_by_other_steps(state, table, connection), *_ALWAYS_UNREACHED]
        masked = [each._replace(name=masker.text(each.name)) for each in dict.fromkeys(unreached)]
        return Erased(table, list(values), dry_run, done.tables, done.records, masked)


def undo_erasure(
    requester: Requester,
    table: str,
    values: Mapping[str, str],
    connection: str = "warehouse",
    *,
    dry_run: bool = False,
) -> Undone:
    """Lets later loads bring such rows again."""
    with opened_for_loads(requester) as state:
        with connect(url_of(state, connection), state.root, "write") as db:
            erasing.undo(db, table, values, dry_run=dry_run)
        if not dry_run:
            text = f"undid an erasure by {listed(values)} from {table} in {connection}"
            note(state, requester, text, values.values())
        return Undone(table, list(values), dry_run)


def trace(
    requester: Requester,
    table: str,
    values: Mapping[str, str],
    connection: str = "warehouse",
    most: int | None = None,
) -> Traced:
    """The way that each row with these values has come. The latest is first."""
    with opened_for_loads(requester) as state:
        with connect(url_of(state, connection), state.root, "read") as db:
            count, rows = tracing.trace(db, table, values, most)
        masker = project_masker(state)
        return Traced(
            table, count, [_masked(each, masker) for each in rows], state.zone_name(), state.clock()
        )


def _made_by_other_steps(state: State, table: str, connection: str) -> Iterator[Unreached]:
    found = downstream((), versions.ActiveChains(state).values(), table, connection)
    for each in found.steps:
        step = f"{each.step} in {each.chain}"
        if not process_type(each.type).loads:  # then it writes only files
            yield from (Unreached("export", name, f"written by {step}") for name in each.writes)
        elif each.how != "reads":
            why = f"filled by the SQL of {step}, which names {each.table}"
            yield from (Unreached("table", name, why) for name in each.writes)
    for sql in found.unseen:
        why = f"its SQL names {listed(sql.names)}" if sql.names else "its SQL may read a view"
        yield Unreached("sql", f"{sql.step} in {sql.chain}", why)


def _masked(trace: RowTrace, masker: Masker) -> RowTrace:
    start = trace.beginning
    return trace._replace(
        row={name: value and masker.text(value) for name, value in trace.row.items()},
        beginning=start and start._replace(name=masker.text(start.name)),
    )

"""The InfoPackage: files or a query, appended to a staging table as one request."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse import inbox
from pcli.warehouse.booking import Booking, book, landed_before, outputs_of
from pcli.warehouse.database import Column, Columns, Database, Table, connect, sqlite_path
from pcli.warehouse.fields import Field, Rules
from pcli.warehouse.inbox import File
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.readers.file import read_file
from pcli.warehouse.readers.query import Mark, QueryReader
from pcli.warehouse.renames import follow_rename
from pcli.warehouse.requests import LANDED, take_turn
from pcli.warehouse.rows import Rows
from pcli.warehouse.specs import Caller, Kind, Load
from pcli.warehouse.tables import fit_table, type_change
from pcli.warehouse.values import strftime_format

_ALLOCATIONS_PER_COLLECTION = 100_000  # a batch makes many lists and no cycles


def run(caller: dict[str, Any], spec: dict[str, Any], source_url: str | None) -> dict[str, int]:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    who, load = msgspec.convert(caller, Caller), msgspec.convert(spec, Load)
    with connect(who.url) as db:
        return load_query(db, who, load, source_url) if source_url else load_files(db, who, load)


def load_files(db: Database, caller: Caller, spec: Load) -> dict[str, int]:
    pattern = spec.file or ""
    inbox.settled_files(pattern, spec.settle)  # first without the turn, so that others need not wait too
    with take_turn(db, [db.table(spec.target).id], downstream=spec.changed == "replace"):
        if request := landed_before(db, caller):
            return request.outputs
        target = db.table(spec.target)
        found = inbox.settled_files(pattern, spec.settle)
        follow_rename(db, target)
        begin = partial(book, db, caller, "infopackage", target=target, name="", max_errors=spec.max_errors)
        try:
            with ticking(lambda: f"looking for new files among {pattern}"):
                files = inbox.new_files(db, target, spec, found)
        except StepError:
            with begin(source=pattern):  # a refusal is a failed request too
                raise
        with begin(source=", ".join(file.name for file in files) or pattern) as booking:
            if not files:
                _allow_no_file(db, caller, spec, target, len(found))
            target = _fit(db, target, spec.fields)
            for old in (old for file in files for old in file.replaces):
                inbox.take_back_file(db, target, old, booking.number)
            spans: list[tuple[File, int, int]] = []
            batches = _file_batches(db, spec, target, files, booking, spans)
            db.append(target, _names(target, spec.fields), booking.number, batches)
            for file, rows_before, rows_written in spans:
                inbox.check_unchanged(file)
                inbox.record(db, target, file, booking.number, rows_before, rows_written)
        return outputs_of(db, booking)


def _file_batches(
    db: Database,
    spec: Load,
    target: Table,
    files: list[File],
    booking: Booking,
    spans: list[tuple[File, int, int]],
) -> Iterator[Columns]:
    """Notes in `spans` which rows each file gave."""
    for file in files:
        rows_before = booking.written
        if not file.is_empty:
            read = partial(read_file, Path(file.name), file.name, spec)
            # Fresh fields for each file, since each may come from another country.
            rows = Rows(file.name, _fields(db, spec, spec.fields, target), read, spec.totals)
            with booking.some_rows_passing(file.name):
                yield from rows.typed(read(), booking)
        elif not spec.optional:
            raise StepError(f"{file.name} is empty.", hint="If that can be right, set `optional: true`.")
        spans.append((file, rows_before, booking.written - rows_before))
        say(f"{file.name}: {plural(booking.written - rows_before, 'row')}")


def _allow_no_file(db: Database, caller: Caller, spec: Load, target: Table, matches: int) -> None:
    state = f"no file matches {spec.file}"
    if matches:
        state = (
            f"no new file: all that matches {spec.file} ({plural(matches, 'file')}) is in {target} already"
        )
    done_today = db.value(
        f"SELECT max(number) FROM _pc_requests WHERE target = :target AND {LANDED} AND run_date = :run_date "
        "AND lower(chain) = lower(:chain) AND lower(step) = lower(:step) "
        "AND number IN (SELECT request FROM _pc_files WHERE target = :target)",
        {"target": target.id, "run_date": caller.run_date, "chain": caller.chain, "step": caller.step},
    )
    if not done_today and not spec.optional:
        raise StepError(f"{state}.", hint="If a day without one is fine, set `optional: true`.")
    say(state + (f"; request {done_today} was the load for {caller.run_date}" if done_today else ""))


def load_query(db: Database, caller: Caller, spec: Load, source_url: str) -> dict[str, int]:
    source_name, name = (spec.source or "").lower(), spec.name.lower()
    with take_turn(db, [db.table(spec.target).id]):
        if request := landed_before(db, caller):
            return request.outputs
        target = db.table(spec.target)
        follow_rename(db, target)
        with book(db, caller, "infopackage", source_name, target, name, spec.max_errors) as booking:
            booking.activity = f"waiting for the query on {source_name}"
            last = _last_mark(db, source_name, target, name)
            with ExitStack() as stack:
                source = _open_source(db, caller, source_url, stack)
                reader = QueryReader(source, spec.query or "", caller.bound, spec.delta_by, last)
                kinds = spec.fields or _inferred(reader.kinds(), target)
                target = _fit(db, target, kinds)
                rows = Rows(source_name, _fields(db, spec, kinds, target), reopen=None)
                batches = rows.typed(reader.batches(list(kinds)), booking)
                db.append(target, _names(target, kinds), booking.number, batches)
            if reader.mark:
                db.insert(
                    "_pc_marks",
                    {"request": booking.number, "mark": msgspec.json.encode(reader.mark).decode()},
                )
        return outputs_of(db, booking)


def _open_source(db: Database, caller: Caller, url: str, stack: ExitStack) -> Database:
    if (path := sqlite_path(url, Path())) and path == sqlite_path(caller.url, Path()):
        return db  # a second connection's read could hold up the first one's write for ever
    source = stack.enter_context(connect(url, access="read"))
    stack.enter_context(source.transaction(snapshot=True))
    return source


def _last_mark(db: Database, source: str, target: Table, name: str) -> Mark | None:
    found = db.value(
        "SELECT mark FROM _pc_marks JOIN _pc_requests ON number = request "
        "WHERE source = :source AND target = :target AND name = :name ORDER BY number DESC LIMIT 1",
        {"source": source, "target": target.id, "name": name},
    )
    return msgspec.json.decode(found, type=Mark) if found else None


def _inferred(kinds: Mapping[str, Kind | None], target: Table) -> dict[str, Kind]:
    """A column that is there keeps its type, whatever today's first rows suggest."""
    present = {name: column.kind for name in kinds if (column := target.column(name))}
    return {name: present.get(name) or kind or "text" for name, kind in kinds.items()}


def _fit(db: Database, target: Table, kinds: Mapping[str, Kind]) -> Table:
    for name, kind in kinds.items():
        if (column := target.column(name)) and column.kind not in (kind, None):
            raise type_change(target, column, kind)
    return fit_table(db, target, [Column(name, db.types[kind]) for name, kind in kinds.items()])


def _names(target: Table, kinds: Mapping[str, Kind]) -> list[str]:
    return [column.name for name in kinds if (column := target.column(name))]


def _fields(db: Database, spec: Load, kinds: Mapping[str, Kind], target: Table) -> list[Field]:
    rules = Rules(
        decimal=None if spec.decimal is None else "." if spec.decimal in (".", "point") else ",",
        date_format=spec.date_format and strftime_format(spec.date_format),
        trims=spec.file is not None,
        digits=db.decimal_digits,
        keeps_zone=db.keeps_zone,
        timezone=spec.timezone,
    )
    columns = {name: target.column(name) for name in kinds}
    return [
        Field(name, kinds[name], rules, _places(column), column and db.limit_of(column))
        for name, column in columns.items()
    ]


def _places(column: Column | None) -> int | None:
    scale = column and re.search(r"\(\s*\d+\s*,\s*(\d+)\s*\)", column.type)
    return int(scale[1]) if scale else None

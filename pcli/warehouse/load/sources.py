"""The loaders of files, queries and fetched rows. Each finds its new deliveries, and lands their rows."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from typing import IO, NamedTuple

import msgspec
from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Column, Columns, Database, Row, SourceQuery, Table
from pcli.warehouse.db.tables import fit_table, short_hash
from pcli.warehouse.formats.batch import Batch
from pcli.warehouse.formats.fields import Field, Rules, field_for, typed_row
from pcli.warehouse.formats.query import QueryReader
from pcli.warehouse.formats.registry import read_file
from pcli.warehouse.formats.values import BadValueError, strftime_format
from pcli.warehouse.ledger import deliveries
from pcli.warehouse.ledger.definitions import values_used
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.feeds import Feed, RunValues
from pcli.warehouse.ledger.recipes import note_columns
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.load import inbox
from pcli.warehouse.load.columns import check_types, widen
from pcli.warehouse.load.comparison import Comparison, Earlier
from pcli.warehouse.load.fetching import batches_in, fetched, open_rows
from pcli.warehouse.load.file_names import name_kinds, required_values
from pcli.warehouse.load.new_files import known_members, new_files, store_stamps
from pcli.warehouse.load.own_columns import warn_of_own_column
from pcli.warehouse.load.rows import Rows
from pcli.warehouse.load.sketch import Sketch
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.specs import Caller, Kind, Load
from pcli.warehouse.sqltext import dialect_of_url


class Content(NamedTuple):
    """A delivery's rows, with the table that has been fitted to them."""

    target: Table
    names: list[str]
    batches: Iterator[Columns]


class Loader(ExitStack, ABC):
    """It serves one request. What it has opened closes at the end of its `with` block."""

    name: str  # for the request log, once it has listed what has arrived

    def __init__(self, db: Database, caller: Caller, feed: Feed, spec: Load) -> None:
        super().__init__()
        self._db, self._caller, self._feed, self._spec = db, caller, feed, spec

    @abstractmethod
    def arrived(self) -> list[Delivery]:
        """The new deliveries, in their order. Raises StepError if one is due and there is none."""

    @abstractmethod
    def has_rows(self, delivery: Delivery) -> bool: ...

    def prepare(self) -> None:
        """Makes the table, if its columns are known though nothing has arrived."""

    @abstractmethod
    def read(self, delivery: Delivery, request: RunningRequest) -> AbstractContextManager[Content]:
        """The block appends the rows. After it, the loader may take out those that were known."""

    def land(self, delivery: Delivery, request: RunningRequest, positions: Iterator[int]) -> int:
        """Gives how many of the rows were known. They keep their positions, so they still count as read."""
        with self.read(delivery, request) as content:
            append(self._db, content, delivery, request, positions)
            read, kept = request.read, request.written + request.rejected
        request.read = read
        return kept - request.written - request.rejected

    def _fit(self, target: Table, kinds: Mapping[str, Kind], zoned: Collection[str] = ()) -> Table:
        """A new column for a timestamp among `zoned` keeps the zone."""
        caller = self._caller
        may_widen = not caller.is_trial and (caller.identity.decision == "rebuild" or self._spec.snapshot)
        check_types(target, kinds, may_widen=may_widen)
        target = widen(self._db, target, kinds)
        types = {name: self._db.types[kind] for name, kind in kinds.items()}
        types |= {name: "timestamptz" for name in zoned if kinds[name] == "timestamp"}
        return fit_table(self._db, target, [Column(*each) for each in types.items()])

    def _fields(self, kinds: Mapping[str, Kind], target: Table) -> list[Field]:
        db, spec = self._db, self._spec
        rules = Rules(
            decimal=None if spec.decimal is None else "." if spec.decimal in (".", "point") else ",",
            date_format=spec.date_format and strftime_format(spec.date_format),
            trims=spec.query is None,
            digits=db.decimal_digits,
            keeps_zone=db.keeps_zone,
            timezone=spec.timezone,
        )
        return [field_for(db, target, name, kind, rules) for name, kind in kinds.items()]


def in_file(spec: Load) -> Load:
    """With only those `fields` that stand in the file."""
    named = name_kinds(spec)
    return replace(spec, fields={name: kind for name, kind in spec.fields.items() if name not in named})


class Files(Loader):
    """Deliveries with names. Those from elsewhere differ only in the methods that find and read them."""

    def __init__(self, db: Database, caller: Caller, feed: Feed, spec: Load) -> None:
        super().__init__(db, caller, feed, spec)
        self.name = spec.file or ""
        self._in_file, self._named = in_file(spec), name_kinds(spec)
        self._kinds = self._in_file.kinds | self._named
        self._earlier = Earlier(db, feed, spec)
        self._stamps: dict[int, str] = {}

    def arrived(self) -> list[Delivery]:
        found, target = self._listed(), self._db.table(self._spec.target)
        with ticking(lambda: f"looking for new files among {self.name}"):
            opened = self._opened(found)
            files, self._stamps = new_files(self._db, self._caller, target, self._spec, opened, self._path)
        if not files:
            self._allow_no_file(len(found))
        self.name = ", ".join(file.name for file in files) or self.name
        return files

    def has_rows(self, delivery: Delivery) -> bool:
        path = self._path(delivery.name)
        return inbox.has_rows(path, self._read(delivery.name, path, self._in_file))

    def paths_of(self, name: str) -> list[str]:
        """Where a file that has been loaded may be now."""
        return inbox.forms_of(name)

    def _listed(self) -> dict[str, inbox.Stamp]:
        return inbox.settled_files(self.name, self._spec.settle)

    def _opened(self, found: dict[str, inbox.Stamp]) -> dict[str, inbox.Stamp]:
        known = partial(known_members, self._db, self._db.table(self._spec.target))
        return inbox.with_archives_opened(found, self._spec, known)

    def _path(self, name: str) -> str:
        return name

    def _read(self, name: str, path: str, spec: Load) -> Iterator[Batch]:
        return read_file(path, spec)

    def _check_unchanged(self, path: str, stamp: str) -> None:
        inbox.check_unchanged(path, stamp)

    def prepare(self) -> None:
        store_stamps(self._db, self._stamps)
        self.target = self._fit(self._db.table(self._spec.target), self._spec.kinds | self._named)

    @contextmanager
    def read(self, delivery: Delivery, request: RunningRequest, again_from: str = "") -> Iterator[Content]:
        """`again_from` is the path of a file that has been loaded before, and is compared with no other."""
        spec, path = self._spec, again_from or self._path(delivery.name)
        stamp = inbox.stamp_of(path) if again_from else delivery.stamp
        is_compared = not (spec.snapshot or spec.reload) and (
            spec.changed == "add" or spec.duplicates != "load"
        )
        sketch, batches = Sketch(self._db, self.target, self._kinds), self._batches(delivery, path, request)
        yield Content(
            self.target, self.target.spelled(self._kinds), sketch.noting(batches) if is_compared else batches
        )
        self._check_unchanged(path, stamp)
        delivery.fields = json.dumps(sorted(name.lower() for name in self._kinds))
        delivery.fingerprint, delivery.sample = str(delivery.rows_read), ""
        if is_compared and delivery.rows_read:
            sketch.store_in(delivery)
            if not again_from:
                earlier = self._earlier
                Comparison(
                    self._db, self._caller, earlier, spec, self.target, request, delivery, sketch, path
                ).settle()
                if delivery.status == "live":
                    earlier.add(delivery)

    def _batches(self, delivery: Delivery, path: str, request: RunningRequest) -> Iterator[Columns]:
        spec, name = self._in_file, delivery.name
        if inbox.is_blank(path):
            if not spec.optional:
                raise StepError(
                    f"{name} is empty.", hint="If that can be right, set `optional: true`.", sendable=True
                )
            return iter(())
        read = partial(self._read, name, path)
        # Fresh fields for each file, since each may come from another country.
        rows = Rows(name, self._fields(spec.kinds, self.target), partial(read, spec), spec.totals)
        name_fields = self._fields(self._named, self.target)
        constants = _from_name(name, spec, name_fields)

        def batches() -> Iterator[Columns]:
            written = request.written
            with request.some_rows_passing(name):
                yield from rows.typed(read(spec), request, constants)
            for field in name_fields if spec.header else ():
                warn_of_own_column(name, read, spec, field, constants[field.name])
            if not request.has_too_many_errors:  # no count should stand above "no row landed"
                taken = ", ".join(f"{field}={value}" for field, value in constants.items())
                count = plural(request.written - written, "row")
                say(f"{name}: {count}{taken and f', with {taken} from the name'}")

        return batches()

    def _allow_no_file(self, matches: int) -> None:
        caller, spec, state = self._caller, self._spec, f"no file matches {self.name}"
        if matches:
            files = plural(matches, "file")
            state = f"no new file: all that matches {self.name} ({files}) is in {spec.target} already"
        of_today = f"feed = {self._feed.number} AND {LANDED} AND run_date = :day"
        # What was loaded for another item, or another value of a param, is not this load's file.
        own = json.loads(deliveries.new(caller, Table(spec.target), 0, "file", "").params)
        defaulted = {name.lower() for name in caller.defaulted}

        def is_own(params: str, kept: str) -> bool:
            """Two runs that both left a param to its default are alike, even if that has been edited."""
            differing = {name for name, value in json.loads(params).items() if own.get(name, value) != value}
            return differing <= defaulted.intersection(msgspec.json.decode(kept, type=RunValues).defaulted)

        done_today = [
            request
            for request, params, kept in self._db.rows(
                "SELECT DISTINCT d.request, d.params, r.params FROM _pc_deliveries AS d "
                "JOIN _pc_requests AS r ON r.number = d.request "
                f"WHERE d.request IN (SELECT number FROM _pc_requests WHERE {of_today})",
                {"day": caller.run_date},
            )
            if is_own(params, kept)
        ]
        if not done_today and not spec.optional:
            hint = (
                "A repair needs a new file. To go on without one: "
                f"`pc skip {caller.run} {caller.typed_step}`. If any day may have none, set `optional: true`."
            )
            raise StepError(f"{state}.", hint=hint, sendable=True)
        say(state + (f"; request {max(done_today)} was the load for {caller.run_date}" if done_today else ""))


def _from_name(name: str, spec: Load, fields: Sequence[Field]) -> dict[str, str | None]:
    try:
        values = typed_row(fields, required_values(name, spec))
    except BadValueError as error:
        hint = "Rename the file, or change `from_name` or `date_format`."
        raise StepError(f"in the name {name}, {error}.", hint=hint) from None
    return {field.name: value for field, value in zip(fields, values, strict=True)}


class Query(Loader):
    def __init__(self, db: Database, caller: Caller, feed: Feed, spec: Load, url: str) -> None:
        super().__init__(db, caller, feed, spec)
        self.name, self._url = spec.source_name, url
        self._used = values_used(spec, caller.params, dialect_of_url(url))
        self._since: str | None = None  # where a fetched delta begins
        self._known_keys = set[str]()  # of a web API's pages, as earlier loads have learnt them
        asked, pointer = (spec.path or "").partition("?")[0], spec.pages.pointer if spec.pages else ""
        self._pages_id = deliveries.key_for(self.name.lower(), asked, pointer)
        if pointer:
            values = {"target": db.table(spec.target).id, "like": f"{self._pages_id}[%"}
            for each in deliveries.find(db, "target = :target AND stamp LIKE :like", values, last=1):
                self._known_keys.update(json.loads(each.stamp.removeprefix(self._pages_id)))

    @property
    def _stamp(self) -> str:
        """For its delivery."""
        return self._pages_id + json.dumps(sorted(self._known_keys)) if self._known_keys else ""

    def arrived(self) -> list[Delivery]:
        target = self._db.table(self._spec.target)
        result = deliveries.new(self._caller, target, 0, "query", short_hash(*self._spec.asked.split()))
        result.stamp = self._stamp
        if "run_date" in self._used:
            result.day = result.slot = self._caller.run_date
        return [result]

    def has_rows(self, delivery: Delivery) -> bool:
        return bool(self._result[0])

    @contextmanager
    def read(self, delivery: Delivery, request: RunningRequest) -> Iterator[Content]:
        request.activity = f"waiting for the query on {self.name}"
        yield self._content(chain(*self._result), request)

    def _content(self, found: Iterator[list[Row]], request: RunningRequest) -> Content:
        spec, target = self._spec, self._db.table(self._spec.target)
        reader = QueryReader(self._query.columns, found)
        kinds = spec.kinds or _inferred(reader.kinds(), target)
        target = self._fit(target, kinds, reader.zoned(list(kinds)))
        rows = Rows(self.name, self._fields(kinds, target), reopen=None)
        batches = reader.batches(kinds, target, in_utc=bool(spec.timezone))
        return Content(target, target.spelled(kinds), rows.typed(batches, request))

    @cached_property
    def _query(self) -> SourceQuery:
        opened = open_rows(self._db, self._caller, self._spec, self._url, self._since, self._known_keys)
        return self.enter_context(opened)

    @cached_property
    def _result(self) -> tuple[list[list[Row]], Iterator[list[Row]]]:
        """Its first batch, if it has one, and the others."""
        batches = filter(None, self._query.rows())
        return list(islice(batches, 1)), batches


class Fetched(Query):
    """The rows of a web API or a function, as one result."""

    def arrived(self) -> list[Delivery]:
        _ = self._file  # now, so that no transaction stays open for a slow source
        return super().arrived()

    def has_rows(self, delivery: Delivery) -> bool:
        return bool(os.fstat(self._file.fileno()).st_size)

    @contextmanager
    def read(self, delivery: Delivery, request: RunningRequest) -> Iterator[Content]:
        kinds, read = self._spec.kinds, partial(batches_in, self._file, self._spec)
        target = self._fit(self._db.table(self._spec.target), kinds)
        rows = Rows(self.name, self._fields(kinds, target), read)
        with request.some_rows_passing(self.name):
            yield Content(target, target.spelled(kinds), rows.typed(read(), request))

    @cached_property
    def _file(self) -> IO[str]:
        return self.enter_context(fetched(self._caller, self._spec, None, self._known_keys))


def _inferred(kinds: Mapping[str, Kind | None], target: Table) -> dict[str, Kind]:
    """A column that is there keeps its type, whatever today's first rows suggest."""
    present = {name: column.kind for name in kinds if (column := target.column(name))}
    return {name: present.get(name) or kind or "text" for name, kind in kinds.items()}


def append(
    db: Database, content: Content, delivery: Delivery, request: RunningRequest, positions: Iterator[int]
) -> None:
    """Notes in the delivery which rows are its own."""
    read, written, others = request.read, request.written, request.rejected + request.erased
    db.append(content.target, content.names, request.number, content.batches, positions)
    note_columns(db, request.number, content.names)
    delivery.note_rows(read, request.written - written, request.rejected + request.erased - others)

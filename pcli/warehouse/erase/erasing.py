"""An erasure finds the origins of the chosen rows, and removes all that stems from them, or nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

from pcli.core.text import listed, lookup
from pcli.core.values import plural
from pcli.errors import StepError, did_you_mean
from pcli.warehouse.db.base import NO_VALUES, Database, Table
from pcli.warehouse.db.registry import existing_table
from pcli.warehouse.erase.copies import Copies
from pcli.warehouse.erase.keys import Keys
from pcli.warehouse.erase.records import Records, count_as_left_out
from pcli.warehouse.erase.rejects import Rejects
from pcli.warehouse.formats.choice import Choice, choice_in, choice_of
from pcli.warehouse.ledger import backlog, deliveries, delta_records, erasures, versions
from pcli.warehouse.ledger.backlog import Route
from pcli.warehouse.ledger.erasures import Erasures
from pcli.warehouse.ledger.error_stack import stack_of
from pcli.warehouse.ledger.feeds import params_of
from pcli.warehouse.ledger.recipes import last_recipe, of_requests
from pcli.warehouse.ledger.requests import (
    Request,
    find_requests,
    has_bookkeeping,
    linked_tables,
    numbered,
    working_on,
)
from pcli.warehouse.ledger.revision import Revision
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.ledger.transfer_sql import TransferSql, plan_of, selected
from pcli.warehouse.specs import ORIGIN, OWN_COLUMNS, PLACE, PLACES_PER_REQUEST, REQUEST, Transfer
from pcli.warehouse.sqltext import number_list, quote

ERASED_CAUSE = "its cause is erased, since it may have quoted an erased row."


class Unreached(NamedTuple):
    """Where the rows may still be."""

    kind: Literal["file", "source", "table", "record", "export", "sql", "other"]
    name: str
    why: str


class Outcome(NamedTuple):
    tables: dict[str, int]  # how many rows each has lost
    records: int  # of pc's own
    unreached: list[Unreached]
    quoting: list[Request]  # whose messages may quote the rows


@contextmanager
def erasing(
    db: Database, name: str, typed: Mapping[str, str], active: Sequence[Transfer], *, dry_run: bool
) -> Iterator[Outcome]:
    """It commits after the block, so what the block erases elsewhere is found again if the process dies."""
    with working_on(db, [_staging_id(db, name)], dry_run=dry_run):
        staging = existing_table(db, name)
        for column in (each for each in typed if each.lower() in OWN_COLUMNS):
            raise StepError(f"{column} is filled in by pc, so it cannot keep a row out of later loads.")
        yield _Erasing(db, staging, choice_in(db, staging, typed), active).run()


def undo(db: Database, name: str, typed: Mapping[str, str], *, dry_run: bool) -> None:
    """By the types that the columns had then, as they may have gone or changed."""
    with working_on(db, [table := _staging_id(db, name)], dry_run=dry_run):
        standing = erasures.erasures_of(db, table).all
        for each in standing:
            if each.kinds.keys() == {column.lower() for column in typed}:
                choice = choice_of(db, each.kinds, [lookup(typed, column) or "" for column in each.kinds])
                if erasures.new(db, table, zip(*choice, strict=True)).digests == each.digests:
                    return erasures.remove(db, table, each)
        ways = listed(" with ".join(each.kinds) for each in standing)
        hint = f"It has {plural(len(standing), 'erasure')}, by {ways}." if standing else ""
        raise StepError(f"{table} has no erasure with these values.", hint=hint)


def _staging_id(db: Database, name: str) -> str:
    table, query = db.table(name).id, "SELECT DISTINCT target FROM _pc_requests WHERE kind = 'infopackage'"
    loaded = sorted(target for (target,) in db.rows(query)) if has_bookkeeping(db) else []
    if table not in loaded:
        linked = linked_tables(db, table) if loaded else set()
        before = listed((each for each in loaded if each in linked), "or")
        hint = f"Erase the rows in {before}, and they leave {table} too." if before else ""
        raise StepError(f"no infopackage has loaded {table}.", hint=hint or did_you_mean(table, loaded))
    return table


class _Erasing:
    def __init__(self, db: Database, staging: Table, choice: Choice, active: Sequence[Transfer]) -> None:
        self._db, self._staging, self._choice = db, staging, choice
        self._erasure = erasures.new(db, staging.id, zip(*choice, strict=True))
        self._test = Erasures(staging.id, [self._erasure])
        self._copies = Copies(db, staging, choice.columns, active)
        self._keys = Keys(db, staging, self._copies, choice.columns)
        self._records = Records(db, staging, choice)
        self._rejects = Rejects(db, staging, choice.columns, self._test)
        self._forms = set[int]()  # the places of all rows that have an erased key
        self._further = list(self._copies.tables)[1:]

    def run(self) -> Outcome:
        db, staging, choice, rejects = self._db, self._staging, self._choice, self._rejects
        places = self._numbers(f"SELECT {PLACE} FROM {staging.sql} WHERE {choice.sql(staging)}")
        origins = self._origins(places)
        places |= self._staged(self._forms)
        erasure = self._erasure._replace(keys=list(self._keys.hashed(self._erasure.salt)))
        unreached = [*self._untold_rows(), *self._erase_rejected_further(origins)]
        counts = Counter(
            {str(staging): db.execute(f"DELETE FROM {staging.sql} WHERE {choice.sql(staging)}", choice.bound)}
        )
        counts[str(staging)] += backlog.delete_places(db, staging, backlog.spans_at(places & self._forms))
        records = self._records.erase(origins[staging.id])
        for name in self._further:
            shown, hidden = self._erase_in(name, origins[name])
            counts[str(self._copies.tables[name])] = shown
            records += hidden
        mended = rejects.erase_of_loads(origins[staging.id], Erasures(staging.id, [erasure]))
        rejects.erase_edits(set().union(*origins.values()))
        count_as_left_out(db, origins[staging.id], places, mended)
        erasures.store(db, staging.id, erasure._replace(texts=list(rejects.texts)))
        unreached = [*self._sources(origins[staging.id]), *unreached]
        return Outcome({**counts, **rejects.counts}, records + len(mended), unreached, self._erase_causes())

    def _origins(self, places: set[int]) -> dict[str, set[int]]:
        """By table. Where a row's staging row has other values now, only the tables after it follow."""
        copies, staging = self._copies, self._staging
        by_value = {name: self._by_value(name) for name in self._further}
        others = set[int]().union(*by_value.values()) - places
        others -= self._staged(others)
        common = places | others | self._records.origins(self._test) | self._rejects.mended_places()
        origins = {name: common | by_value.get(name, set()) for name in copies.tables}
        known = -1
        while known < (count := sum(map(len, origins.values()))):
            known = count
            self._forms |= self._keys.forms(origins)
            origins[staging.id] |= self._forms
            for route in copies.routes:
                origins[route.target] |= origins[route.source]
                if versions.is_versioned(self._db, copies.tables[route.target]):
                    origins[route.target] |= self._of_same_keys(route, origins)
        return origins

    def _staged(self, places: set[int]) -> set[int]:
        """Those that the staging table has."""
        picks = backlog.place_conditions(backlog.spans_at(places))
        queries = (f"SELECT {PLACE} FROM {self._staging.sql} WHERE {each}" for each in picks)
        return set[int]().union(*map(self._numbers, queries))

    def _of_same_keys(self, route: Route, origins: Mapping[str, set[int]]) -> set[int]:
        """A history loses all versions of a key. It has no state for a snapshot's unchanged row."""
        db, source, table = self._db, self._copies.tables[route.source], self._copies.tables[route.target]
        if not (key := versions.plain_key(db, table)):
            return set()
        states, keys = shadow_of(db, table.id).sql, ", ".join(map(quote, key))
        before, after = number_list(origins[route.source]), number_list(origins[route.target])
        queries = [(f"SELECT {keys} FROM {states} WHERE {ORIGIN} IN {after}", NO_VALUES)]
        if source.columns and (recipe := last_recipe(db, route)):
            spec, values = recipe
            outputs = selected(db, spec, values, source)
            sql = {each.column.name.lower(): each.expression for each in outputs}
            plan = plan_of(db, spec, values, source, table, outputs)
            rows = f"SELECT {', '.join(sql[name.lower()] for name in key)} FROM {source.sql}"
            queries += (
                (f"{rows} WHERE {' AND '.join([*part.picks, plan.where])}", part.values)
                for part in self._as_moved(route, plan.picking(f"{plan.origin()} IN {before}"))
            )
        same = f"SELECT {ORIGIN} FROM {states} WHERE {ORIGIN} + 0 > 0 AND ({keys}) IN "
        return {origin for query, bound in queries for (origin,) in db.rows(f"{same}({query})", bound)}

    def _as_moved(self, route: Route, plan: TransferSql) -> Iterator[TransferSql]:
        """With another run's params, a row would have another's key. One not yet moved takes its load's."""
        if not (plan.values and plan.source.column(REQUEST)):
            yield plan
            return
        holders = f"SELECT DISTINCT {REQUEST} FROM {plan.source.sql} WHERE {plan.picks[0]}"
        for number in self._numbers(holders):
            loaded = params_of(self._db, number)
            values = {name: loaded.get(name, value) for name, value in plan.values.items()}
            yield from of_requests(self._db, route, replace(plan, values=values), [number], 0)

    def _by_value(self, name: str) -> set[int]:
        queries = (
            f"SELECT {ORIGIN} FROM {table.sql} WHERE {own} AND {self._choice.sql(table, columns)}"
            for table, own, columns in self._parts(name)
            if columns
        )
        return set[int]().union(*map(self._numbers, queries))

    def _parts(self, name: str) -> Iterator[tuple[Table, str, list[str]]]:
        """Rows that SQL picks in the table or its shadow, each with their copies of the chosen columns."""
        for writing in self._copies.writings(name):
            for table in self._copies.holders(name):
                own = self._copies.own_rows(writing, table)
                present = [table.spelled(names) for names in writing.copies if all(map(table.column, names))]
                yield from ((table, own, columns) for columns in present or [[]])

    def _untold_rows(self) -> Iterator[Unreached]:
        """Those of which no table says whether they are among the chosen ones."""
        parts = {name: list(self._parts(name)) for name in self._further}
        told = [f"SELECT {PLACE} FROM {self._staging.sql}", *self._records.searched()]
        told += (
            f"SELECT {ORIGIN} FROM {table.sql} WHERE {own} AND {quote(columns[0])} IS NOT NULL"
            for some in parts.values()
            for table, own, columns in some
            if columns
        )
        for name, some in parts.items():
            untold = " UNION ".join(
                f"SELECT {ORIGIN} FROM {table.sql} WHERE {own}" for table, own, columns in some if not columns
            )
            query = f"SELECT count(*) FROM ({' EXCEPT '.join([untold, *told])}) AS untold"
            if untold and (count := self._db.value(query)):
                yield self._untold(name, count)

    def _untold(self, table: str, count: int) -> Unreached:
        why = f"{plural(count, 'row')} with no {listed(self._choice.columns)}, whose source rows have gone"
        return Unreached("table", table, why)

    def _erase_rejected_further(self, origins: Mapping[str, set[int]]) -> Iterator[Unreached]:
        copies = self._copies
        for route in copies.routes:
            source, target, places = (
                copies.tables[route.source],
                copies.tables[route.target],
                origins[route.source],
            )
            if source is not self._staging:
                places = self._places(copies.holders(route.source), places)
            if count := self._rejects.erase_of_transfer(
                route, source, target, copies.in_table(route.source), places
            ):
                yield self._untold(str(stack_of(self._db, str(target))), count)

    def _places(self, tables: Iterable[Table], origins: set[int]) -> set[int]:
        """Of the rows that have these origins."""
        queries = (
            f"SELECT {PLACE} FROM {each.sql} WHERE {ORIGIN} IN {number_list(origins)}" for each in tables
        )
        return set[int]().union(*map(self._numbers, queries))

    def _erase_in(self, name: str, origins: set[int]) -> tuple[int, int]:
        """Gives how many rows the table has lost, and how many its shadow has."""
        table, holders = self._copies.tables[name], self._copies.holders(name)
        shown = len(self._places([each for each in holders if each is table], origins))
        others = [each for each in holders if each is not table]
        hidden, picked = len(self._places(others, origins)), f"{ORIGIN} IN {number_list(origins)}"
        if versions.is_versioned(self._db, table):
            versions.erase(self._db, table, picked)
            return shown, hidden
        for shadow in others:  # also if the table has been dropped
            self._db.execute(f"DELETE FROM {shadow.sql} WHERE {picked}")
        if shown:
            revision = Revision(self._db, table)
            for route in (each for each in self._copies.routes if each.target == name):
                revision.drop_rows(route, backlog.spans_at(origins))
            revision.finish()
        return shown, hidden

    def _sources(self, origins: set[int]) -> Iterator[Unreached]:
        db, spans, rejected = self._db, backlog.spans_at(origins), self._rejects.sources
        numbers = {each // PLACES_PER_REQUEST for each in origins} | {number for number, _ in rejected}
        files, sources = set[str](), set[str]()
        for request in (each for each in numbered(db, numbers) if each.kind != "dtp"):
            own = [each for each in deliveries.of_request(db, request.number) if each.kind == "file"]
            files.update(
                each.name for each in own if any(each.first_row <= b and a <= each.last_row for a, b in spans)
            )
            if source := db.value(
                "SELECT f.source FROM _pc_feeds AS f JOIN _pc_requests AS r ON r.feed = f.number "
                f"WHERE r.number = {request.number}"
            ):
                sources.add(source)
            else:
                files.update(name for number, name in rejected if number == request.number)
        yield from (Unreached("file", name, "a delivered file") for name in sorted(files))
        unseen = db.rows(
            "SELECT DISTINCT d.name FROM _pc_deliveries AS d JOIN _pc_requests AS r ON r.number = d.request "
            "WHERE d.target = :target AND d.kind = 'file' AND (d.status <> 'live' OR r.status = 'expired')",
            {"target": self._staging.id},
        )
        for name in sorted({name for (name,) in unseen} - files):
            yield Unreached("file", name, "an earlier file, which may have them too")
        yield from (Unreached("source", name, "the source of a query") for name in sorted(sources))
        marks = delta_records.last_loads(db, self._staging.id)
        columns = {last[1].column for number in marks if (last := delta_records.last_mark(db, number))}
        for column in sorted(columns):
            if column.lower() in map(str.lower, self._choice.columns):
                yield Unreached("record", "_pc_delta_rows", f"a delta keeps each {column} that it has read")

    def _erase_causes(self) -> list[Request]:
        db, quoting = self._db, self._rejects.requests
        quoted = [repr(value) for value in self._choice.values]
        for name, table in self._copies.tables.items():
            quoting.update(self._rejects.cleared_requests(table))
            failed = find_requests(db, "target = :target AND status = 'failed'", {"target": name})
            quoting.update(each.number for each in failed if all(value in each.cause for value in quoted))
        db.execute(
            "UPDATE _pc_requests SET cause = :cause "
            f"WHERE status = 'failed' AND number IN {number_list(quoting)}",
            {"cause": ERASED_CAUSE},
        )
        return numbered(db, quoting)

    def _numbers(self, query: str) -> set[int]:
        return {number for (number,) in self._db.rows(query, self._choice.bound) if number is not None}

"""What a load's redo carries over from its old rows: the mends, and which request first had each row."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.formats.fields import Field, field_for, typed_row
from pcli.warehouse.formats.row_text import cells_of
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.ledger import deliveries, error_stack, remade
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.delta_records import Place
from pcli.warehouse.ledger.recipes import reads_run_values
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.load import inbox
from pcli.warehouse.load.comparison import rejects_of
from pcli.warehouse.load.rows import LoadRecipe
from pcli.warehouse.specs import PLACE, PLACES_PER_REQUEST, REQUEST, ROW, Load
from pcli.warehouse.sqltext import number_list, quote

Parts = dict[int, list[Delivery]]  # of each file, by the number of the last


def stored_recipe(db: Database, request: int, source: str) -> LoadRecipe | None:
    query = f"SELECT recipe FROM _pc_recipes WHERE request = {request} AND source = :source"
    text = db.value(query, {"source": source})
    return msgspec.json.decode(text, type=LoadRecipe) if text else None


def fields_of(db: Database, target: Table, recipe: LoadRecipe, names: Iterable[str]) -> list[Field]:
    """As they read the rest of the source, but for the columns as they are now."""
    fields = []
    for name in names:
        state = recipe.fields[name]
        fields.append(field := field_for(db, target, name, state.kind, state.rules))
        field.resume(state)
    return fields


def _values(
    db: Database, table: Table, recipe: LoadRecipe, text: str, names: Sequence[str]
) -> dict[str, str | None]:
    """Of these fields, by their columns. Raises BadValueError."""
    cells = dict(zip(recipe.fields, cells_of(text, recipe.layout, list(recipe.fields)), strict=True))
    typed = typed_row(fields_of(db, table, recipe, names), [cells[name] for name in names])
    return dict(zip(table.spelled(names), typed, strict=True))


def _land(db: Database, table: Table, recipe: LoadRecipe, text: str, place: int) -> bool:
    """A mended row, from its text. False if the table can no longer take it."""
    try:
        values = _values(db, table, recipe, text, [name for name in recipe.fields if table.column(name)])
    except BadValueError:
        return False
    values |= zip(table.spelled(recipe.constants), recipe.constants.values(), strict=True)
    request, row = divmod(place, PLACES_PER_REQUEST)
    db.append(table, list(values), request, [[[each] for each in values.values()]], iter([row]))
    return True


def restore_mended(db: Database, table: Table, requests: Iterable[int]) -> None:
    """For a delta whose table was dropped. Its mended rows return to their own places."""
    for request, source, place, text in db.rows(
        "SELECT request, source, place, mended FROM _pc_rejects AS r "
        f"WHERE mended IS NOT NULL AND request IN {number_list(requests)} AND NOT EXISTS (SELECT 1 "
        "FROM _pc_delta_fates AS f WHERE fate = 'removed' AND f.request = r.request "
        f"AND f.place = r.place % {PLACES_PER_REQUEST})"
    ):
        recipe = stored_recipe(db, request, source)
        if not (recipe and _land(db, table, recipe, text, place)):
            raise StepError(f"a mended row of request {request} no longer fits the columns of {table}.")


class Mended:
    """Rows that a retry has landed. They wait under the negative of their request until it is read again."""

    def __init__(self, db: Database, target: Table, parts: Parts) -> None:
        self._db, self._table = db, target
        # Places and mended texts, by delivery and the digest of the text that was rejected.
        self._waiting: dict[tuple[int, str], list[tuple[int, str | None]]] = defaultdict(list)
        self._had = {number: json.loads(each[-1].fields) for number, each in parts.items()}
        for number, each in parts.items():
            for part in (part for part in each if part.rows_read > part.rows_offered):
                own = f"FROM _pc_rejects WHERE fate = 'mended' AND {rejects_of(part)}"
                for digest, place, text in db.rows(f"SELECT digest, place, mended {own} ORDER BY place"):
                    self._waiting[number, digest].append((place, text))
                if target.column(REQUEST):
                    db.execute(
                        f"UPDATE {target.sql} SET {REQUEST} = -{REQUEST} "
                        f"WHERE {REQUEST} = {part.request} AND {PLACE} IN (SELECT place {own})"
                    )
        self.count = sum(map(len, self._waiting.values()))

    def put_back(self, request: RunningRequest, wholes: Sequence[Delivery]) -> dict[int, str | None]:
        """In the place of each rejected row that has the same text. Stores the deliveries, too.

        Gives the mended texts, by place. Those from before format 3 are not known.
        """
        db, texts = self._db, {}
        table = db.table(str(self._table))
        for trace in request.traces() if self.count else ():
            own = next(each for each in wholes if each.first_row <= trace.place <= each.last_row)
            if waiting := self._waiting[own.number, error_stack.digest_of(trace.row.data)]:
                place, text = waiting.pop(0)
                recipe = msgspec.json.decode(request.recipes[trace.row.source], type=LoadRecipe)
                added = self._new_values(table, recipe, text or trace.row.data, self._had[own.number])
                sets = "".join(f", {quote(name)} = :value{at}" for at, name in enumerate(added))
                old_request, old_row = divmod(place, PLACES_PER_REQUEST)
                if db.execute(
                    f"UPDATE {table.sql} SET {REQUEST} = {request.number}, "
                    f"{ROW} = {trace.place % PLACES_PER_REQUEST}{sets} "
                    f"WHERE {REQUEST} = {-old_request} AND {ROW} = {old_row}",
                    {f"value{at}": value for at, value in enumerate(added.values())},
                ) or (text and _land(db, table, recipe, text, trace.place)):
                    texts[trace.place] = text
                    own.rows_written += 1
        for each in wholes:
            deliveries.update(db, each)
        return texts

    def drop_others(self) -> None:
        """Today's step takes these rows as the file has them."""
        if self.count:
            self._db.execute(f"DELETE FROM {self._table.sql} WHERE {REQUEST} < 0")

    def _new_values(
        self, table: Table, recipe: LoadRecipe, text: str, had: Sequence[str]
    ) -> dict[str, str | None]:
        """Of the fields that the step has gained, as far as the row's text gives them."""
        values = dict(zip(table.spelled(recipe.constants), recipe.constants.values(), strict=True))
        for name in (each for each in recipe.fields if had and each.lower() not in had):
            with suppress(BadValueError):
                values |= _values(self._db, table, recipe, text, [name])
        return values


class Growth:
    """A file that has grown is read again as one, by its last request. This finds each row's first."""

    def __init__(self, db: Database, target: Table, spec: Load, parts: Parts) -> None:
        """Before the old rows are deleted."""
        self._db, self._target = db, target
        self._requests = {part.request for each in parts.values() for part in each}
        redone = remade.first_requests(db, self._requests)
        self._parts = {
            number: [msgspec.structs.replace(part) for part in each]
            for number, each in parts.items()
            if len(each) > 1 or each[0].request in redone
        }
        self._rewritten = {number for number, each in self._parts.items() if not _is_appended(each, spec)}
        self._has_copy = bool(self._rewritten and target.column(REQUEST))
        if self._has_copy:
            own = number_list(part.request for number in self._rewritten for part in parts[number])
            db.execute(
                f"CREATE TEMP TABLE _pc_old_rows AS SELECT *, {deliveries.lookup(db, 'number', PLACE)} "
                f"AS _pc_delivery FROM {target.sql} WHERE {REQUEST} IN {own}"
            )

    def note(self, wholes: Sequence[Delivery]) -> None:
        """Once they have been read again."""
        db, spans = self._db, defaultdict[int, list[list[int]]](list)
        for whole in (each for each in wholes if each.number in self._parts):
            pairs = self._by_value if whole.number in self._rewritten else self._by_position
            spans[whole.request] += remade.first_spans(db, whole.request, pairs(whole))
        remade.forget(db, self._requests)
        for request, own in spans.items():
            remade.note(db, db.table(str(self._target)), request, own)
        if self._has_copy:
            db.execute("DROP TABLE _pc_old_rows")

    def _by_position(self, whole: Delivery) -> Iterator[tuple[int, Place]]:
        done, first_row = 0, whole.first_row % PLACES_PER_REQUEST
        for part in self._parts[whole.number]:
            for at in range(done, min(part.rows_read, whole.rows_read)):
                yield first_row + at, (part.request, part.first_row % PLACES_PER_REQUEST + at)
            done = max(done, part.rows_read)

    def _by_value(self, whole: Delivery) -> list[tuple[int, Place]]:
        """Pairs off equal rows, by the columns that all its forms have filled."""
        db, parts, pairs = self._db, self._parts[whole.number], []
        shared = set.intersection(*(set(json.loads(each.fields)) for each in (whole, *parts)))
        if self._has_copy and (columns := ", ".join(map(quote, self._target.spelled(sorted(shared))))):
            copy = f"{columns}, row_number() OVER (PARTITION BY {columns} ORDER BY {PLACE}) AS _pc_copy"
            old = f"_pc_delivery IN {number_list(each.number for each in parts)}"
            pairs = db.rows(
                f"SELECT max(_pc_new), max(_pc_old) FROM (SELECT {ROW} AS _pc_new, 0 AS _pc_old, {copy} "
                f"FROM {self._target.sql} WHERE {REQUEST} = {whole.request} "
                f"AND {PLACE} BETWEEN {whole.first_row} AND {whole.last_row} "
                f"UNION ALL SELECT 0, {PLACE}, {copy} FROM _pc_old_rows WHERE {old}) AS sides "
                f"GROUP BY {columns}, _pc_copy HAVING count(*) = 2"
            )
        known = min(sum(each.rows_written for each in parts), whole.rows_written)
        if len(pairs) < known and reads_run_values(db, self._target.id):
            raise StepError(
                f"{whole.name} was rewritten as it grew, so it is open on which day each of its rows came. "
                "A transfer further on needs that for the run's date or params.",
                hint="Nothing has changed. Keep the old rows with `pc activate --keep-rows`.",
            )
        return [(row, divmod(place, PLACES_PER_REQUEST)) for row, place in pairs]


def _is_appended(parts: Sequence[Delivery], spec: Load) -> bool:
    paths = inbox.forms_of(parts[-1].name)
    return all(paths and inbox.begins_with(paths[0], each, spec) for each in parts[:-1])

"""The keys by which rows of a staging table are forms of one row: a delta's, and that of each history.

To choose one form is to choose them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.erase.copies import Copies, Names
from pcli.warehouse.ledger import delta_forms, delta_records, versions
from pcli.warehouse.ledger.backlog import Route
from pcli.warehouse.ledger.definitions import words_of
from pcli.warehouse.ledger.erasures import ErasedKeys, digests_of, scopes_of
from pcli.warehouse.ledger.recipes import last_recipe
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.specs import ORIGIN, OWN_COLUMNS, PLACE, PLACES_PER_REQUEST, REQUEST
from pcli.warehouse.sqltext import number_list, parameter_names


class _Read(NamedTuple):
    columns: Names = ()
    params: Names = ()


class _Key(NamedTuple):
    columns: Sequence[str]  # of the staging table
    loads: frozenset[int]  # the requests in which the same values mean the same row
    history: str = ""  # the table whose key it is, if it is not a delta's
    params: Names = ()  # that are part of it


class Keys:
    def __init__(self, db: Database, staging: Table, copies: Copies, chosen: Sequence[str]) -> None:
        self._db, self._staging, self._copies = db, staging, copies
        found = db.rows("SELECT number FROM _pc_requests WHERE target = :id", {"id": staging.id})
        self._loads = frozenset(number for (number,) in found)
        # If the choice is by parts of a key, all its forms have the chosen values anyway.
        self._texts: dict[_Key, set[str]] = {
            key: set()
            for key in (*self._of_deltas(), *self._of_histories())
            if not {*map(str.lower, chosen)} <= {*map(str.lower, key.columns)}
            and all(map(staging.column, key.columns))
        }

    def forms(self, origins: Mapping[str, Collection[int]]) -> set[int]:
        """The places of all rows that share a key with one of these origins, which are given by table."""
        found = set[int]()
        for key, texts in self._texts.items():
            staged, moved = (
                [each for each in origins.get(name, ()) if each // PLACES_PER_REQUEST in key.loads]
                for name in (self._staging.id, key.history)
            )
            if not (staged or moved):
                continue
            rows = self._rows(key)
            for query, places in [(rows, staged), *((each, moved) for each in self._states(key))]:
                picked = f"place IN {number_list(places)}"  # all at once, as each query reads the whole table
                chosen = f"SELECT key_text FROM ({query}) AS s WHERE {picked} AND key_text IS NOT NULL"
                texts.update(text for (text,) in self._db.rows(chosen))
                same = f"SELECT place FROM ({rows}) AS forms WHERE key_text IN ({chosen})"
                found.update(place for (place,) in self._db.rows(same))
        return found

    def hashed(self, salt: str) -> Iterator[ErasedKeys]:
        """Those that `forms` has met."""
        for key, texts in self._texts.items():
            columns = filter(None, map(self._staging.column, key.columns))
            kinds = {each.name.lower(): each.kind or "text" for each in columns}
            if digests := [digests_of(salt, kinds, delta_forms.parts_of(text)) for text in sorted(texts)]:
                is_scoped = bool(key.params or not key.history)
                yield ErasedKeys(max(key.loads) * is_scoped, kinds, digests, key.params)

    def _rows(self, key: _Key) -> str:
        """A query for the `key_text` and `place` of each row that pc has, or has the key of."""
        db, own, text = self._db, number_list(key.loads), delta_forms.key_text(key.columns)
        queries = [
            f"SELECT {text} AS key_text, {PLACE} AS place FROM {each.sql} WHERE {REQUEST} IN {own}"
            for each in (self._staging, *delta_forms.tables(db))
            if all(map(each.column, key.columns))
        ]
        cleared = (
            f"SELECT key_text, request * {PLACES_PER_REQUEST} + place FROM _pc_delta_keys "
            f"WHERE request IN {own} AND key_text LIKE '{delta_forms.key_prefix(key.columns)}%'"
        )
        return " UNION ALL ".join([*queries, cleared])

    def _states(self, key: _Key) -> Iterator[str]:
        """The same for a history that has copies of the columns, since it outlives the staging rows."""
        if key.history:
            states, prefix = shadow_of(self._db, key.history), delta_forms.key_prefix(key.columns)
            for names in Copies(self._db, self._staging, key.columns, ()).in_table(key.history):
                if all(map(states.column, names)):
                    text = f"'{prefix}' || substr({delta_forms.key_text(states.spelled(names))}, 5)"
                    own = number_list(n for each in self._copies.writings(key.history) for n in each.requests)
                    yield (
                        f"SELECT {text} AS key_text, {ORIGIN} AS place FROM {states.sql} "
                        f"WHERE {REQUEST} IN {own}"
                    )

    def _of_deltas(self) -> Iterator[_Key]:
        for request in delta_records.last_loads(self._db, self._staging.id):
            if (last := delta_records.last_read(self._db, request)) and last[1].key:
                yield from (_Key(last[1].key, each) for each in self._scopes(()) if request in each)

    def _of_histories(self) -> Iterator[_Key]:
        for name, table in self._copies.tables.items():
            if versions.is_versioned(self._db, table):
                for columns, params in self._deciding(name, _Read(), ()):
                    scopes = self._scopes(params) if params else [self._loads]
                    yield from (_Key(columns, each, name, params) for each in scopes)

    def _scopes(self, params: Names) -> Iterable[frozenset[int]]:
        alike = defaultdict(list)
        for number, scope in scopes_of(self._db, f"number IN {number_list(self._loads)}", params).items():
            alike[scope].append(number)
        return map(frozenset, alike.values())

    def _deciding(self, table: str, wanted: _Read, below: Names) -> Iterator[_Read]:
        """What decides these columns of a table, or else its key, and whether a staging row gets there."""
        if table == self._staging.id:
            yield wanted
            return
        for route in self._copies.routes:
            if route.target == table and table not in below and (read := self._read_for(route, wanted)):
                yield from self._deciding(route.source, read, (*below, table))

    def _read_for(self, route: Route, wanted: _Read) -> _Read | None:
        if not (recipe := last_recipe(self._db, route)):
            return None
        spec, source = recipe.spec, self._copies.tables[route.source]
        select = {name.lower(): sql for name, sql in spec.select.items()}

        def columns_in(sql: str) -> list[str]:
            return source.spelled([word.strip('"`') for word in words_of(sql)])

        def is_known(sql: str) -> bool:
            """Not a column that the source has lost, or that this route does not write."""
            return bool(columns_in(sql)) or any(word[0] in "':0123456789" for word in words_of(sql))

        parts = [
            select.get(name.lower(), "") if select else f'"{name}"' for name in wanted.columns or spec.key
        ]
        read = {name for sql in (*parts, spec.where or "") for name in columns_in(sql)}
        if not all(map(is_known, parts)) or not any(map(columns_in, parts)) or read & {*OWN_COLUMNS}:
            return None
        return _Read(tuple(sorted(read)), tuple(sorted({*wanted.params, *parameter_names(*parts)})))

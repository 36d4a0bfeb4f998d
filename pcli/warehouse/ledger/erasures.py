"""The erasures of a staging table, by which a load knows the rows to leave out. They hold only hashes."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from pcli.errors import StepError
from pcli.warehouse.db.base import Database
from pcli.warehouse.formats.values import BadValueError, read_boolean
from pcli.warehouse.ledger.feeds import RunValues
from pcli.warehouse.specs import Kind
from pcli.warehouse.sqltext import number_list

# In place of the reason and the text of a row that cannot be split into its fields.
MAY_BE_ERASED = "it cannot be split into its fields, and may be an erased row"
WITHHELD = "(erased)"
_CELL_ENDS = (r"[,;\t|\n]", r"[;\t|\n]", '"', r"[,:{}\[\]]")


class ErasedKeys(NamedTuple):
    """The keys of erased rows. Their other forms need not have the values that chose them."""

    request: int  # they hold for the loads of its scope; with 0, for the whole table
    kinds: dict[str, Kind]
    digests: list[tuple[str, ...]]
    params: tuple[str, ...] = ()  # that are part of the key


class Erasure(NamedTuple):
    salt: str  # the same for all of a table, so that a load hashes each value once
    kinds: dict[str, Kind]  # by lower-case column, in the order of the names
    digests: tuple[str, ...]  # of their values
    texts: Sequence[str] = ()  # digests of rejected rows that had other values before they were mended
    keys: Sequence[ErasedKeys] = ()


class Erasures:
    def __init__(self, table: str = "", found: Sequence[Erasure] = ()) -> None:
        self._table, self.all = table, found
        self.texts = {text for each in found for text in each.texts}
        self._digests = defaultdict[tuple[tuple[str, Kind], ...], set[tuple[str, ...]]](set)
        for each in found:
            self._digests[tuple(each.kinds.items())].add(each.digests)
            for keys in each.keys:
                self._digests[tuple(keys.kinds.items())].update(keys.digests)
        self.columns = {name for kinds in self._digests for name, _ in kinds}

    def for_request(self, db: Database, number: int) -> Erasures:
        """Without the keys of other scopes."""
        scoped = [keys for each in self.all for keys in each.keys if keys.request]
        if not scoped:
            return self
        where = f"number IN {number_list([number, *(keys.request for keys in scoped)])}"
        scopes = {params: scopes_of(db, where, params) for params in {keys.params for keys in scoped}}

        def holds(keys: ErasedKeys) -> bool:
            return not keys.request or scopes[keys.params][keys.request] == scopes[keys.params][number]

        return Erasures(self._table, [each._replace(keys=[*filter(holds, each.keys)]) for each in self.all])

    def among(self, columns: Mapping[str, Sequence[str | None]]) -> set[int]:
        """The positions of the erased rows. `columns` has typed values, by lower-case name."""
        found = set[int]()
        for kinds, erased in self._digests.items():
            if missing := [name for name, _ in kinds if name not in columns]:
                raise StepError(
                    f"rows of {self._table} are erased by {missing[0]}, which this step does not load.",
                    hint="Load it, even as an optional field. Or erase those rows by another column, "
                    "and then undo the first erasure.",
                    sendable=True,
                )
            salt = self.all[0].salt
            hashed = ([_digest(salt, kind, each) for each in columns[name]] for name, kind in kinds)
            found.update(at for at, row in enumerate(zip(*hashed, strict=True)) if row in erased)
        return found

    def may_be_in(self, text: str) -> bool:
        """Whether the values of an erasure stand anywhere in a row whose fields cannot be told."""
        cells = {cell.strip(' "\r') for ends in _CELL_ENDS * bool(self.all) for cell in re.split(ends, text)}
        for kinds, erased in self._digests.items():
            present = {_digest(self.all[0].salt, kind, cell) for _, kind in kinds for cell in cells}
            if any(map(present.issuperset, erased)):
                return True
        return False


def scopes_of(db: Database, where: str, params: Sequence[str]) -> dict[int, Hashable]:
    """By request: something that is equal for the loads in which the same key means the same row.

    That is their feed, or the values of the key's `params`. A load that lacks these may have passed them on
    under other names, so all that it was given counts.
    """
    found: dict[int, Hashable] = {}
    for number, feed, text in db.rows(f"SELECT number, feed, params FROM _pc_requests WHERE {where}"):
        run = msgspec.json.decode(text, type=RunValues) if params else RunValues()
        given = frozenset(each for each in run.values.items() if each[0] not in run.defaulted)
        has_all = params and run.values.keys() >= {*params}
        found[number] = tuple(map(run.values.get, params)) if has_all else (feed, given)
    return found


def erasures_of(db: Database, table: str) -> Erasures:
    query = "SELECT salt, kinds, digests, texts, row_keys FROM _pc_erasures WHERE target = :id"
    rows = db.rows(query, {"id": table})
    found = [msgspec.convert([salt, *map(json.loads, texts)], Erasure) for salt, *texts in rows]
    return Erasures(table, found)


def new(db: Database, table: str, values: Iterable[tuple[str, Kind, str]]) -> Erasure:
    """Each value comes after its column and that column's type."""
    salt = db.value("SELECT salt FROM _pc_erasures WHERE target = :id", {"id": table}) or os.urandom(16).hex()
    ordered = sorted((name.lower(), kind, value) for name, kind, value in values)
    digests = tuple(_digest(salt, kind, value) for _, kind, value in ordered)
    return Erasure(salt, {name: kind for name, kind, _ in ordered}, digests)


def digests_of(salt: str, kinds: Mapping[str, Kind], values: Iterable[str]) -> tuple[str, ...]:
    return tuple(_digest(salt, kind, value) for kind, value in zip(kinds.values(), values, strict=True))


def store(db: Database, table: str, erasure: Erasure) -> None:
    same = [each for each in erasures_of(db, table).all if each[:3] == erasure[:3]]
    texts = {*erasure.texts, *(text for each in same for text in each.texts)}
    remove(db, table, erasure)
    keys = [keys for each in (*same, erasure) for keys in each.keys]
    more = {"salt": erasure.salt, "texts": json.dumps(sorted(texts)), "row_keys": json.dumps(keys)}
    db.insert("_pc_erasures", _row(table, erasure) | more)


def remove(db: Database, table: str, erasure: Erasure) -> None:
    own = "target = :target AND kinds = :kinds AND digests = :digests"
    db.execute(f"DELETE FROM _pc_erasures WHERE {own}", _row(table, erasure))


def _row(table: str, erasure: Erasure) -> dict[str, str]:
    return {"target": table, "kinds": json.dumps(erasure.kinds), "digests": json.dumps(erasure.digests)}


def _digest(salt: str, kind: Kind, value: str | None) -> str:
    if value is None:
        return ""
    return blake2b(f"{salt}{_plain(kind, value)}".encode(errors="replace"), digest_size=16).hexdigest()


def _plain(kind: Kind, value: str) -> str:
    """One text for all ways to write a value, also once its column has a wider type."""
    if kind == "text" or (kind == "integer" and value.isascii() and value.isdigit() and value[0] != "0"):
        return value
    with suppress(ArithmeticError, ValueError, BadValueError):
        if kind == "boolean":
            return read_boolean(value)
        if kind in ("date", "timestamp"):
            moment = datetime.fromisoformat(value)
            return str(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
        if abs((number := Decimal(value)).adjusted()) < 1000:
            digits = f"{number:f}" if number else "0"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return value

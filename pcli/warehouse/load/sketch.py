"""A sketch of a file's rows, in any order: a hash of them all, and the lowest hashes as a sample.

It finds copies, spares most files a full comparison, and still serves when the rows have left their table.
"""

from __future__ import annotations

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import mul
from typing import NamedTuple
from zlib import crc32

from pcli.warehouse.cells import PackedCells, is_full
from pcli.warehouse.db.base import Columns, Database, RowHashes, Table
from pcli.warehouse.ledger.deliveries import Delivery, key_for
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW, Kind

_STORED = 256  # hashes of a file, for the later ones
_HELD = 20_000  # of the file at hand, so that a much smaller one is found in it too
_HIGHEST = 2**32


class Estimate(NamedTuple):
    """From a random sample of an earlier file's rows."""

    sampled: int
    found: int  # of those, in the new file
    is_exact: bool  # the sample is the whole file
    is_within: bool  # the earlier file has all of a sample of the new one

    @property
    def may_be_half(self) -> bool:
        """Four standard deviations allow for an unlucky sample."""
        return bool(self.found >= self.sampled / 2 - (0 if self.is_exact else 2 * self.sampled**0.5))


class Sketch:
    """A database that can hash rows does so once they have landed. Otherwise they are hashed on their way."""

    def __init__(self, db: Database, target: Table, kinds: Mapping[str, Kind]) -> None:
        self._db, self._target = db, target
        self._kinds = {name.lower(): kind for name, kind in kinds.items()}
        self._passed = _PassedRows()
        self._lowest: list[int] = []

    def noting(self, batches: Iterable[Columns]) -> Iterator[Columns]:
        for columns in batches:
            if not self._db.hashes_rows:
                named = dict(zip(self._kinds, columns, strict=True))
                self._passed.add([_plain(named[name], self._kinds[name]) for name in sorted(named)])
            yield columns

    def store_in(self, delivery: Delivery) -> None:
        if not delivery.rows_written:
            return
        hashes = self._landed(delivery) if self._db.hashes_rows else self._passed.hashes()
        self._lowest = hashes.lowest
        delivery.sample = "".join(f"{each:08x}" for each in hashes.lowest[:_STORED])
        whole = key_for(*sorted(self._kinds), hashes.whole)
        delivery.fingerprint = f"{delivery.rows_read} {whole} {hashes.method}".rstrip()

    def against(self, earlier: Delivery) -> Estimate:
        """After `store_in`, for a file that is comparable."""
        mine = self._lowest
        theirs = [int(earlier.sample[at : at + 8], 16) for at in range(0, len(earlier.sample), 8)]
        # Below the limit, both have all their hashes.
        limit = min(
            mine[-1] if len(mine) == _HELD else _HIGHEST, theirs[-1] if len(theirs) == _STORED else _HIGHEST
        )
        sampled = theirs[: bisect_left(theirs, limit)]
        found = sum(
            min(count, bisect_right(mine, each) - bisect_left(mine, each))
            for each, count in Counter(sampled).items()
        )
        return Estimate(len(sampled), found, limit == _HIGHEST, 0 < found == bisect_left(mine, limit))

    def _landed(self, delivery: Delivery) -> RowHashes:
        first, last = (place % PLACES_PER_REQUEST for place in (delivery.first_row, delivery.last_row))
        where = f"{REQUEST} = {delivery.request} AND {ROW} BETWEEN {first} AND {last}"
        return self._db.row_hashes(
            self._target, sorted(self._kinds), where, min(_HELD, delivery.rows_written)
        )


def method_of(delivery: Delivery) -> str:
    """How a database has hashed its rows. Empty if pc has, or nobody."""
    return "".join(delivery.fingerprint.split()[2:])


def outdated_fingerprint(delivery: Delivery) -> str:
    """What it has once rows of it are erased. Its sample may then have rows that a copy would lack."""
    return f"{delivery.rows_read} - {method_of(delivery)}".rstrip()


def are_comparable(earlier: Delivery, new: Delivery) -> bool:
    """By their sketches. One misleads once more than a tenth of its rows are erased."""
    if (
        earlier.fingerprint == outdated_fingerprint(earlier)
        and earlier.rows_offered < 0.9 * earlier.rows_read
    ):
        return False
    return bool(earlier.sample) and (earlier.fields, method_of(earlier)) == (new.fields, method_of(new))


class _PassedRows:
    def __init__(self) -> None:
        self._lowest: list[int] = []
        self._limit = _HIGHEST  # all hashes below it are among the lowest
        self._rows = self._sum = self._squares = 0
        self._texts: list[bytes] = []  # of a short file, whose few hashes would be a weak fingerprint

    def add(self, columns: Sequence[Sequence[str]]) -> None:
        rows = list(map(str.encode, map("\0".join, zip(*columns, strict=True))))
        hashes = list(map(crc32, rows))
        self._rows += len(rows)
        self._sum += sum(hashes)
        self._squares += sum(map(mul, hashes, hashes))
        self._texts = self._texts + rows if self._rows <= _STORED else []
        limit = self._limit
        self._lowest += [each for each in hashes if each < limit]
        if len(self._lowest) > 2 * _HELD:
            self._lowest.sort()
            del self._lowest[_HELD:]
            self._limit = self._lowest[-1]

    def hashes(self) -> RowHashes:
        texts = hashlib.sha256(b"\1".join(sorted(self._texts))).hexdigest()
        return RowHashes(f"{self._sum}\0{self._squares}\0{texts}", sorted(self._lowest)[:_HELD])


def _plain(values: Sequence[str | None], kind: Kind) -> list[str]:
    """A spreadsheet saves 10.50 as 10.5."""
    if isinstance(values, PackedCells):
        values = values.joined("\0").split("\0")[:-1]
    if kind == "decimal":
        return [each.rstrip("0").rstrip(".") if each and "." in each else each or "" for each in values]
    return values if is_full(values) else [each or "" for each in values]  # type: ignore[return-value]

"""Reading PostgreSQL's values with no loss. The driver's own way rounds some, and fails on others."""

from __future__ import annotations

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.types.string import TextLoader

from pcli.warehouse.postgres import Postgres
from pcli.warehouse.sources import OutOfRange

# Floats would round the numbers in JSON, and Python's durations know no months.
_KEPT_AS_TEXT = ("json", "jsonb", "interval")


class PostgresSource(Postgres):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        # Whatever the database or the role has set.
        self.execute("SET IntervalStyle = postgres; SET extra_float_digits = 3")
        for name in _KEPT_AS_TEXT:
            self._connection.adapters.register_loader(name, TextLoader)
        for name in ("date", "timestamp", "timestamptz", "time", "timetz"):
            self._connection.adapters.register_loader(name, _MomentLoader)


class _MomentLoader(Loader):
    """A value like infinity costs only its own row."""

    def __init__(self, oid: int, context: psycopg.abc.AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert usual
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> object:
        try:
            return self._load(data)
        except psycopg.DataError:
            return OutOfRange(bytes(data).decode())

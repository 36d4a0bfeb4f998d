"""Writing Parquet.

A file states its types before its rows, but SQLite's columns and PostgreSQL's `numeric` show theirs only by
all their values. So the rows wait in a temporary file until the types are known.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from pcli.warehouse.databases.target import Column
from pcli.warehouse.export.rows import ExportedRows, exact_text, plain_value
from pcli.warehouse.export.spec import FileExport

_GROUP_BYTES = 16 * 2**20
_SIMPLE = {bool: pa.bool_(), float: pa.float64(), date: pa.date32(), bytes: pa.binary()}
_WITHOUT_VALUES = {
    "integer": pa.int64(), "decimal": pa.decimal128(38, 9), "boolean": pa.bool_(),
    "date": pa.date32(), "timestamp": pa.timestamp("us"),
}  # fmt: skip


def write(rows: ExportedRows, spec: FileExport, path: Path) -> None:
    surveys = [_ColumnSurvey(column) for column in rows.columns]
    with TemporaryFile(dir=path.parent) as waiting:
        for columns in rows.batches(with_dates=True):
            pickle.dump([survey.add(cells) for survey, cells in zip(surveys, columns, strict=True)], waiting)
        end = waiting.tell()
        waiting.seek(0)
        schema = pa.schema(zip(rows.names, (each.arrow_type() for each in surveys), strict=True))
        with ParquetWriter(path, schema) as writer:
            while waiting.tell() < end:
                group, size = [], 0
                while waiting.tell() < end and size < _GROUP_BYTES:
                    arrays = list(map(_array, pickle.load(waiting), schema.types))
                    group.append(pa.record_batch(arrays, schema=schema))
                    size += group[-1].nbytes
                writer.write_table(pa.Table.from_batches(group))


def _array(cells: Sequence[Any], kind: Any) -> Any:
    if kind == pa.string():
        cells = [cell if cell is None or type(cell) is str else exact_text(cell) for cell in cells]
    return pa.array(cells, kind)


class _ColumnSurvey:
    """Finds the type that holds all of a column's values unchanged. Text holds any."""

    def __init__(self, column: Column) -> None:
        self._declared = column.kind or ""
        self._is_float = column.kind == "decimal" and not column.type.lower().startswith(("num", "dec"))
        self._types: set[type] = set()
        self._zoned: set[bool] = set()
        self._largest, self._places = 0, 0  # of its exact numbers

    def add(self, cells: Sequence[Any]) -> Sequence[Any]:
        """Gives the cells as they are to be written."""
        if not set(map(type, cells)) <= {type(None), str, int, *_SIMPLE}:
            cells = [*map(plain_value, cells)]
        types = set(map(type, cells)) - {type(None)}
        self._types |= types
        if types & {int, Decimal}:
            exact = (abs(int(each)) for each in cells if type(each) in (int, Decimal))
            self._largest = max(self._largest, *exact)
        if Decimal in types:
            places = (-int(each.as_tuple().exponent) for each in cells if type(each) is Decimal)
            self._places = max(self._places, *places)
        if datetime in types:
            self._zoned |= {bool(each.tzinfo) for each in cells if type(each) is datetime}
        return cells

    def arrow_type(self) -> Any:
        types = self._types
        if not types:
            return pa.float64() if self._is_float else _WITHOUT_VALUES.get(self._declared, pa.string())
        if types == {int} and self._largest < 2**63:
            return pa.int64()
        if types == {int, float} and self._largest <= 2**53:
            return pa.float64()
        if types <= {int, Decimal}:
            for digits, decimal in (38, pa.decimal128), (76, pa.decimal256):
                if self._places <= digits and self._largest < 10 ** (digits - self._places):
                    return decimal(digits, self._places)
        if types == {datetime} and len(self._zoned) == 1:
            return pa.timestamp("us", "UTC" if True in self._zoned else None)
        return _SIMPLE.get(next(iter(types)), pa.string()) if len(types) == 1 else pa.string()

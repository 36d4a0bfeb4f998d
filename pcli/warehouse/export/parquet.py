"""Writing Parquet. A column's type follows from its type in the database, so each day's file has the same."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Column, Database
from pcli.warehouse.export.rows import ExportedRows, exact_text
from pcli.warehouse.export.spec import FileExport
from pcli.warehouse.ledger.recipes import recipe_of
from pcli.warehouse.progress import excerpt
from pcli.warehouse.specs import Transfer

_GROUP_BYTES = 16 * 2**20
_BY_KIND = {"integer": pa.int64(), "decimal": pa.float64(), "boolean": pa.bool_(), "date": pa.date32()}
_BY_NAME = {
    "ubigint": pa.uint64(), "hugeint": pa.decimal128(38, 0), "uhugeint": pa.decimal128(38, 0),
    "numeric": pa.decimal128(38, 18),  # PostgreSQL's has no limit. Few programs read more than 38 digits.
    "timestamp_ns": pa.string(), "timestamptz_ns": pa.string(),
}  # fmt: skip
_EXACT = re.compile(r"(?:numeric|decimal)\((\d+)(?:,(-?\d+))?\)")


def write(rows: ExportedRows, spec: FileExport, path: Path) -> None:
    untyped = {each.name: at for at, each in enumerate(rows.columns) if not each.type}
    numbers = rows.db.computed_numbers(rows.sql, untyped, _transfers(rows.db)) if untyped else set()
    texts = {name: at for name, at in untyped.items() if name not in numbers}
    schema = pa.schema(
        (each.name, pa.float64() if each.name in numbers else _arrow_type(rows, each))
        for each in rows.columns
    )
    with ParquetWriter(path, schema) as writer:
        group, size = [], 0
        for columns in rows.batches(with_dates=True):
            for name in [name for name, at in texts.items() if {int, float} & set(map(type, columns[at]))]:
                del texts[name]
                warn(
                    f"{name} has no type, so its numbers are text in this file. Cast it in the query.",
                    sendable=True,
                )
            arrays = [_column(rows, *each) for each in zip(schema, columns, strict=True)]
            group.append(pa.record_batch(arrays, schema=schema))
            if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _transfers(db: Database) -> list[Transfer]:
    """Those that have filled the database's tables, each as it last ran."""
    if not db.table("_pc_layouts").columns:
        return []
    last = db.rows(
        "SELECT max(number) FROM _pc_layouts JOIN _pc_requests ON number = request "
        "WHERE recipe IS NOT NULL GROUP BY feed"
    )
    return [recipe.spec for (request,) in last if (recipe := recipe_of(db, request))]


def _arrow_type(rows: ExportedRows, column: Column) -> Any:
    declared = column.type.lower()
    if rows.db.has_strict_types and declared in _BY_NAME:
        return _BY_NAME[declared]
    if rows.db.has_strict_types and (exact := _EXACT.fullmatch(declared)):
        scale = int(exact[2] or 0)
        digits = max(int(exact[1]) - min(scale, 0), scale)
        decimal = pa.decimal128 if digits <= 38 else pa.decimal256
        return decimal(digits, max(scale, 0)) if digits <= 76 else pa.string()
    if column.kind == "timestamp":
        return pa.timestamp("us", "UTC" if column.keeps_zone else None)
    return pa.binary() if declared in ("blob", "bytea") else _BY_KIND.get(column.kind or "", pa.string())


def _column(rows: ExportedRows, field: Any, cells: Sequence[Any]) -> Any:
    if (array := _array(cells, field.type)) is not None:
        return array
    place = next(at for at, cell in enumerate(cells) if _array([cell], field.type) is None)
    shown = excerpt(rows.caller.masked(exact_text(cells[place])))
    raise StepError(
        f"{field.name} in row {rows.count + place + 1:,} has {shown!r}, "
        f"which its type in Parquet, {field.type}, cannot hold.",
        hint="In the export's query, round it, or cast the column to another type, such as text.",
    )


def _array(cells: Sequence[Any], kind: Any) -> Any:
    """None if a value would not stay as it is."""
    if kind == pa.string():
        return pa.array(
            [each if each is None or type(each) is str else exact_text(each) for each in cells], kind
        )
    if not set(map(type, cells)) <= {type(None), *_python_types(kind)}:
        return None
    if kind == pa.timestamp("us") and any(each and each.tzinfo for each in cells):
        return None
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(cells, kind)
    return None


def _python_types(kind: Any) -> tuple[type, ...]:
    """Arrow would take others too, and make a date of a number or a whole number of a fraction."""
    if pa.types.is_decimal(kind):
        return int, Decimal
    if pa.types.is_timestamp(kind):
        return (datetime,)
    simple = {pa.float64(): (int, float), pa.bool_(): (bool,), pa.date32(): (date,), pa.binary(): (bytes,)}
    return simple.get(kind, (int,))

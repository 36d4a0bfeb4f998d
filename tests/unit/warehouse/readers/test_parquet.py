"""Parquet files, whose plain columns never become Python's values."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from pcli.errors import StepError
from pcli.warehouse.parsing.fields import Field
from pcli.warehouse.readers import parquet

NOON = datetime(2027, 1, 4, 12)
# For each field: its type, its type in the file, a plain value, and odd ones.
COLUMNS = {
    "id": ("integer", "uint64", 7, [None, 0, 2**63 - 1, 2**63]),
    "whole": ("integer", "float64", 7.0, [7.5, 1e15, -0.0]),
    "exact": ("decimal", pyarrow.decimal128(38, 12), Decimal("1.25"), [0, Decimal("1e-12"), 10**20, None]),
    "float": ("decimal", "float64", 1.125, [0.1 + 0.2, 1e-7, 1e22, float("nan"), float("inf"), -1.5]),
    "name": ("text", "string", "a b", ["", None, " a", "a\n", "a\nb", "e\u0301", "a\0b", "4.00638E+12"]),
    "code": ("text", "int32", 5, [None]),
    "day": ("date", "date32", date(2027, 1, 4), [None, date.min, 4_000_000]),
    "seen": ("timestamp", pyarrow.timestamp("us"), NOON, [None, NOON.replace(microsecond=10)]),
    "flag": ("boolean", "bool", True, [False, None]),
}


def write(**arrays):
    pyarrow.parquet.write_table(pyarrow.table(arrays), "a.parquet")


def test_values_arrive_as_the_file_has_them(warehouse):
    write(
        Amount=pyarrow.array([Decimal("1.125")]),
        small=pyarrow.array([0.1], "float32"),
        zoned=pyarrow.array([NOON.replace(tzinfo=UTC)], pyarrow.timestamp("ns", "Asia/Tokyo")),
        tags=pyarrow.array([[1, 2]]),
        shop=pyarrow.array(["Total"]).dictionary_encode(),
        unused=pyarrow.array([1]),
    )
    fields = {"amount": "decimal", "small": "decimal", "zoned": "timestamp", "tags": "text", "shop": "text"}
    warehouse.load("a.parquet", fields, decimal=",")
    assert warehouse.rows(f"select {', '.join(fields)} from psa") == [
        ("1.125", "0.1", "2027-01-04 12:00:00", "[1, 2]", "Total")
    ]
    with pytest.raises(StepError, match=r"b\.parquet"):
        warehouse.load("b.parquet", fields, b"PAR1\x15 cut short")


def test_the_quick_way_gives_what_the_careful_one_gives(warehouse, monkeypatch):
    """Each odd value has a batch of two rows to itself."""
    cases = [(name, odd) for name, (*_, odds) in COLUMNS.items() for odd in odds]
    write(
        **{
            name: pyarrow.array(
                [v for of, odd in cases for v in (plain, odd if of == name else plain)], stored
            )
            for name, (_, stored, plain, _) in COLUMNS.items()
        }
    )
    monkeypatch.setattr(parquet, "_MOST_ROWS", 2)

    def landed(target):
        fields = {name: kind for name, (kind, *_) in COLUMNS.items()}
        warehouse.load("a.parquet", fields, target=target, max_errors=20)
        return (
            warehouse.rows(
                f"select {', '.join(f'{target}.{name}' for name in [*fields, '_row'])} from {target}"
            ),
            warehouse.rows(f"select line, reason, data from {target}_errors"),
        )

    quick = landed("quick")
    assert len(quick[0]) > 50 and len(quick[1]) >= 6
    monkeypatch.setattr(Field, "_packed_at_once", lambda *_: None)
    monkeypatch.setattr(Field, "_all_at_once", lambda *_: None)
    assert landed("careful") == quick

"""Parquet files. A member of a struct is a column too, under its path."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import IO, Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet
from pyarrow import types

from pcli.errors import StepError
from pcli.warehouse.parsing.cells import PackedCells
from pcli.warehouse.parsing.typed_values import as_text
from pcli.warehouse.readers.batch import Batch, match_header
from pcli.warehouse.specs import Load

BATCH_BYTES = 1_000_000  # as the file stores them, before compression
_MOST_ROWS = 30_000  # in a batch


def read_parquet(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
    """A batch's `lines` count the rows from 1."""
    try:
        source = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=BATCH_BYTES)
        present, about = list(_paths(source.schema_arrow)), source.metadata
        header = match_header([".".join(path) for path in present], spec.fields)
        paths = [present[at] for at in header.positions(name)]
        names = [path[0] for path in paths]
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        rows = max(1, min(_MOST_ROWS, BATCH_BYTES * about.num_rows // max(size, 1)))
        done = 0
        for batch in source.iter_batches(rows, columns=list(dict.fromkeys(names)), use_threads=False):
            yield _batch([_cells(_column(batch, path)) for path in paths], done)
            done += batch.num_rows
    except (pyarrow.ArrowException, OverflowError) as error:
        raise _unreadable(name, error) from error


def parquet_columns(file: IO[bytes], name: str, spec: Load) -> list[str]:
    try:
        paths = list(_paths(pyarrow.parquet.read_schema(file)))
    except pyarrow.ArrowException as error:
        raise _unreadable(name, error) from error
    structs = {path[:-1] for path in paths}
    return [".".join(path) for path in paths if path not in structs]


def _unreadable(name: str, error: Exception) -> StepError:
    return StepError(f"{name} cannot be read as Parquet: {str(error).rstrip('.')}.")


def _paths(members: Iterable[Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for member in members:
        yield (path := (*above, member.name))
        if types.is_struct(member.type):
            yield from _paths(member.type, path)


def _column(batch: Any, path: Sequence[str]) -> Any:
    top = batch.column(path[0])
    return pyarrow.compute.struct_field(top, list(path[1:])) if path[1:] else top


def _batch(columns: list[Sequence[Any]], done: int) -> Batch:
    lines = range(done + 1, done + len(columns[0]) + 1)
    return Batch(
        columns, lines, lambda at: " | ".join(as_text(cells[at]) for cells in columns), writer="program"
    )


def _cells(array: Any) -> Sequence[Any]:
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if types.is_integer(kind) or types.is_floating(kind):
        return ArrowCells(array.cast("string"), Decimal)
    if types.is_decimal(kind):
        zero = f"0E-{kind.scale}"  # as Arrow writes it from seven places on
        texts = array.cast("string")
        return ArrowCells(_replaced(texts, zero, f"{Decimal(zero):f}") if kind.scale > 6 else texts, Decimal)
    if types.is_timestamp(kind):
        # As text, since Python's own type has neither nanoseconds nor years past 9999.
        texts = array.cast(pyarrow.timestamp(kind.unit, "UTC" if kind.tz else None)).cast("string")
        return ArrowCells(pyarrow.compute.replace_substring_regex(texts, r"\.0+(Z?)$", r"\1"))
    if types.is_date(kind):
        days = array.dictionary_encode()  # they repeat, and are slow to write
        return ArrowCells(days.dictionary.cast("string").take(days.indices))
    if types.is_boolean(kind) or types.is_string(kind) or types.is_large_string(kind):
        return ArrowCells(_replaced(array.cast("string"), "", None))
    return list(array.to_pylist())


def _replaced(texts: Any, old: str, new: str | None) -> Any:
    is_old = pyarrow.compute.equal(texts, old)
    return (
        pyarrow.compute.if_else(is_old, pyarrow.scalar(new, "string"), texts) if is_old.true_count else texts
    )


class ArrowCells(PackedCells):
    def __init__(self, array: Any, make: Callable[[str], object] | None = None) -> None:
        """`array` holds text. `make` gives the number that one stands for."""
        self.array, self._make = array, make
        self.holds_numbers = make is not None

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        return ArrowCells(self.array[at], self._make) if isinstance(at, slice) else self._values[at]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    @cached_property
    def _values(self) -> list[Any]:
        texts: list[Any] = self.array.to_pylist()
        return [text and self._make(text) for text in texts] if self._make else texts

    def joined(self, end: str) -> str:
        texts = self.array.fill_null("") if self.array.null_count else self.array
        whole = pyarrow.ListArray.from_arrays([0, len(texts)], texts)
        return str(pyarrow.compute.binary_join(whole, end)[0].as_py()) + end

    def as_texts(self) -> PackedCells:
        return ArrowCells(self.array)

    def distinct(self) -> list[Any]:
        return list(ArrowCells(self.array.unique(), self._make))

    def mapped(self, values: Sequence[str | None]) -> PackedCells:
        places = pyarrow.compute.index_in(self.array, self.array.unique())
        return ArrowCells(pyarrow.array(values, "string").take(places))

"""Parquet files. A member of a struct is a column too, under its path."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice, pairwise, repeat
from typing import IO, Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet
from pyarrow import types

from pcli.errors import StepError
from pcli.warehouse.cells import PackedCells, UnreadableCell, as_text
from pcli.warehouse.formats.batch import Batch, match_header
from pcli.warehouse.specs import Load

BATCH_BYTES = 2_000_000  # unpacked
_MOST_ROWS = 30_000  # in a batch
_PROBED_ROWS = 16  # that show how wide the texts of a column are, where its stored size may not
_DICTIONARY_BYTES = 4_000_000
_BYTES = (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())
_TEXTS = (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())


def read_parquet(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
    """A batch's `lines` count the rows from 1."""
    try:
        present = list(_paths(pyarrow.parquet.read_schema(file)))
        header = match_header([".".join(path) for path in present], spec.fields)
        paths = [() if at is None else present[at] for at in header.places_in(name)]
        done, names = 0, [path[0] for path in present if not path[1:]]
        for rows, nanos in _record_batches(file, list(dict.fromkeys(path[0] for path in paths if path))):
            cells = [
                _cells(_column(rows, path), _column(nanos, path), spec.encoding)
                if path
                else [""] * rows.num_rows
                for path in paths
            ]
            yield _batch(cells, done)._replace(names=names)
            done += rows.num_rows
    except (pyarrow.ArrowException, OSError) as error:  # the latter for a page that is damaged
        raise _unreadable(name, error) from error


def _record_batches(file: IO[bytes], names: list[str]) -> Iterator[tuple[Any, Any]]:
    """These columns, in batches that take about BATCH_BYTES once they are unpacked.

    Arrow reads an INT96 time either without its nanoseconds, or wrongly outside 1678 to 2261. So such columns
    are read both ways, and a second batch has them in nanoseconds.
    """
    about = pyarrow.parquet.read_metadata(file)
    leaves = {
        at: leaf
        for at, leaf in enumerate(about.schema)
        if any(f"{leaf.path}.".startswith(f"{name}.") for name in names)
    }
    opened = partial(
        pyarrow.parquet.ParquetFile,
        file, metadata=about, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True,
    )  # fmt: skip
    has_int96 = any(leaf.physical_type == "INT96" for leaf in leaves.values())
    for group in range(about.num_row_groups):
        chunks = {at: about.row_group(group).column(at) for at in leaves}
        packed = [at for at, chunk in chunks.items() if _can_stay_packed(chunk)]
        source = opened(read_dictionary=packed, coerce_int96_timestamp_unit="us")
        size = sum(
            max(chunk.total_uncompressed_size, chunk.num_values * max(leaves[at].length, 4))
            for at, chunk in chunks.items()
        )
        width = size / max(about.row_group(group).num_rows, 1)
        if unsure := [
            chunk.path_in_schema
            for at, chunk in chunks.items()
            if at not in packed and chunk.physical_type == "BYTE_ARRAY"
        ]:
            for first in islice(source.iter_batches(_PROBED_ROWS, [group], unsure, use_threads=False), 1):
                width = max(width, first.nbytes / first.num_rows)
        chosen = max(1, min(_MOST_ROWS, int(BATCH_BYTES / max(width, 1)))), [group], names, False
        finer = opened(read_dictionary=packed).iter_batches(*chosen) if has_int96 else repeat(None)
        for batch, nanos in zip(source.iter_batches(*chosen), finer, strict=False):
            yield from _portions(batch, nanos)


def _can_stay_packed(chunk: Any) -> bool:
    """As a dictionary, of which a few bytes can stand for very many.

    Not if most values stand outside it, since Arrow would add them all to it.
    """
    ways = " ".join(chunk.encodings)
    size = chunk.total_uncompressed_size - 4 * chunk.num_values  # without its references
    return "DICTIONARY" in ways and "DELTA" not in ways and bool(size < _DICTIONARY_BYTES)


def _portions(batch: Any, nanos: Any) -> Iterator[tuple[Any, Any]]:
    if batch.num_rows < 2 or sum(map(_unpacked_bytes, batch.columns)) <= BATCH_BYTES:
        yield batch, nanos
        return
    half = batch.num_rows // 2
    for part in slice(half), slice(half, None):
        yield from _portions(batch[part], None if nanos is None else nanos[part])


def _unpacked_bytes(array: Any) -> int:
    """Of the dictionary-coded values in it."""
    if types.is_dictionary(array.type) and array.type.value_type in (*_TEXTS, *_BYTES):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return int(pyarrow.compute.sum(lengths).as_py() or 0)
    return sum(map(_unpacked_bytes, _members(array)))


def _members(array: Any) -> list[Any]:
    """Of a struct its fields, of a list its items, of a map its entries. Other types have none."""
    if types.is_struct(array.type):
        return list(array.flatten())
    if types.is_map(array.type):
        return [array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()]]
    return [array.flatten()] if types.is_nested(array.type) else []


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
    if batch is None:
        return None
    top = batch.column(path[0])
    return pyarrow.compute.struct_field(top, list(path[1:])) if path[1:] else top


def _batch(columns: list[Sequence[Any]], done: int) -> Batch:
    lines = range(done + 1, done + len(columns[0]) + 1)
    return Batch(
        columns, lines, lambda at: " | ".join(as_text(cells[at]) for cells in columns), writer="program"
    )


def _cells(array: Any, nanos: Any, encoding: str) -> Sequence[Any]:
    """`nanos` is the same column with its INT96 times in nanoseconds, if the file has any."""
    if isinstance(array.type, pyarrow.BaseExtensionType):
        if array.type.extension_name == "arrow.uuid":
            return [each and str(each) for each in array.to_pylist()]
        array = array.storage
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if types.is_integer(kind) or types.is_floating(kind) or types.is_duration(kind):
        return ArrowCells(
            (array.cast("float32") if types.is_float16(kind) else array).cast("string"), Decimal
        )
    if types.is_decimal(kind):
        zero = f"0E-{kind.scale}"  # as Arrow writes it from seven places on
        texts = array.cast("string")
        return ArrowCells(_replaced(texts, zero, f"{Decimal(zero):f}") if kind.scale > 6 else texts, Decimal)
    if types.is_timestamp(kind) or types.is_time(kind):
        # As text, since Python's own types have neither nanoseconds nor years past 9999.
        is_zoned = types.is_timestamp(kind) and kind.tz
        texts = (array.cast(pyarrow.timestamp(kind.unit, "UTC")) if is_zoned else array).cast("string")
        if nanos is not None and nanos.type != kind:
            texts = _with_nanos(texts, array, nanos)
        return ArrowCells(pyarrow.compute.replace_substring_regex(texts, r"\.0+(Z?)$", r"\1"))
    if types.is_date(kind):
        days = array.dictionary_encode()  # they repeat, and are slow to write
        return ArrowCells(days.dictionary.cast("string").take(days.indices))
    if kind in _TEXTS or kind in _BYTES:
        return _decoded(array.cast("binary"), "utf-8" if kind in _TEXTS else encoding)
    if types.is_nested(kind):
        return _as_json(array, nanos, encoding)
    if types.is_fixed_size_binary(kind):
        return list(array.to_pylist())
    return ArrowCells(array.cast("string"))


def _with_nanos(texts: Any, micros: Any, nanos: Any) -> Any:
    """What wraps around in the nanoseconds does so in this product too, so the difference is exact."""
    compute = pyarrow.compute
    rest = compute.subtract(nanos.cast("int64"), compute.multiply(micros.cast("int64"), 1000))
    digits = compute.utf8_lpad(rest.cast("string"), 3, "0")
    bare = compute.utf8_rtrim(texts, "Z")
    exact = compute.binary_join_element_wise(bare, digits, "Z" if micros.type.tz else "", "")
    return compute.if_else(compute.equal(rest, 0), texts, exact)


def _decoded(array: Any, encoding: str) -> Sequence[Any]:
    """Hive and Impala do not mark their text as such, so all bytes are text in the load's encoding."""
    if encoding == "hex":
        return list(array.to_pylist())
    if encoding == "utf-8":
        with suppress(pyarrow.ArrowInvalid):
            return ArrowCells(array.cast("string"))
    cells: list[object] = []
    for cell in array.to_pylist():
        try:
            cells.append(None if cell is None else cell.decode(encoding))
        except UnicodeError:
            problem = f"is not text in {encoding}; set `encoding`, for binary data to hex"
            cells.append(UnreadableCell(cell.hex(), problem))
    return cells


def _as_json(array: Any, nanos: Any, encoding: str) -> list[Any]:
    """Each list, struct or map as the text of JSON, or as the first cell in it that is unreadable."""
    kind, members = array.type, _members(array)
    finer: list[Any] = [None] * len(members) if nanos is None else _members(nanos)
    if types.is_map(kind):
        members, finer = members[0].flatten(), [None, None] if nanos is None else finer[0].flatten()
    parts = [_json_values(*each, encoding) for each in zip(members, finer, strict=True)]
    rows: Iterable[Iterable[Any]]
    if types.is_struct(kind):
        keys = [_json_text(each.name) for each in kind]
        rows = (map(_json_entry, keys, row) for row in zip(*parts, strict=True))
    elif types.is_map(kind):
        entries = map(_json_entry, *parts)
        rows = (islice(entries, end - start) for start, end in pairwise(array.offsets.to_pylist()))
    else:
        items = iter(parts[0])
        rows = (islice(items, count or 0) for count in pyarrow.compute.list_value_length(array).to_pylist())
    form = "{{{}}}" if types.is_struct(kind) or types.is_map(kind) else "[{}]"
    cells = []
    for row, is_there in zip(map(list, rows), array.is_valid().to_pylist(), strict=True):
        unreadable = next((each for each in row if isinstance(each, UnreadableCell)), None)
        cells.append((unreadable or form.format(", ".join(row))) if is_there else None)
    return cells


def _json_values(array: Any, nanos: Any, encoding: str) -> list[Any]:
    is_json = types.is_nested(array.type) or types.is_boolean(array.type)
    return [
        "null" if cell is None
        else cell if is_json or isinstance(cell, UnreadableCell)
        else as_text(cell) if isinstance(cell, Decimal) and cell.is_finite()
        else _json_text(as_text(cell))
        for cell in _cells(array, nanos, encoding)
    ]  # fmt: skip


def _json_entry(key: Any, value: Any) -> Any:
    if unreadable := [each for each in (key, value) if isinstance(each, UnreadableCell)]:
        return unreadable[0]
    return f"{key if key.startswith(chr(34)) else _json_text(key)}: {value}"


def _json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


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
        return ArrowCells(_replaced(self.array, "", None))

    def distinct(self) -> list[Any]:
        return list(ArrowCells(self.array.unique(), self._make))

    def mapped(self, values: Sequence[str | None]) -> PackedCells:
        places = pyarrow.compute.index_in(self.array, self.array.unique())
        return ArrowCells(pyarrow.array(values, "string").take(places))

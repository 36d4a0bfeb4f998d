"""xlsx workbooks."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import IO, Any, NamedTuple

from pcli.errors import StepError, did_you_mean
from pcli.warehouse.database import BATCH_ROWS
from pcli.warehouse.readers.batch import HEADER_ROWS, Batch, Header, match_header, total_labels
from pcli.warehouse.values import Unreadable, as_text

try:
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL
    from openpyxl.utils.escape import unescape
except ImportError as error:
    raise StepError(
        "reading xlsx files needs openpyxl.", hint="In a clone of pc, run: pip install '.[xlsx]'"
    ) from error


class _Place(NamedTuple):
    sheet: Any
    line: int
    header: Header


def read_workbook(file: IO[bytes], name: str, fields: Sequence[str], sheet: str | None) -> Iterator[Batch]:
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it skips
    try:
        with closing(load_workbook(file, read_only=True, data_only=True)) as book:
            place = _find_table(book.worksheets, name, fields, sheet)
            yield from _batches(place, name, _Formulas(file, place.sheet.title))
    except StepError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the zip and XML readers
        hint = "Save it again as xlsx, with no password."
        raise StepError(f"{name} cannot be read as a workbook: {error}.", hint=hint) from error


def _find_table(sheets: list[Any], name: str, fields: Sequence[str], wanted: str | None) -> _Place:
    titles = [sheet.title for sheet in sheets]
    if wanted:
        sheets = [sheet for sheet in sheets if sheet.title.strip().lower() == wanted.strip().lower()]
        if not sheets:
            hint = did_you_mean(wanted, titles) or f"It has {', '.join(titles)}."
            raise StepError(f"{name} has no sheet {wanted}.", hint=hint)
    places = [_find_header(sheet, fields) for sheet in sheets if wanted or sheet.sheet_state == "visible"]
    whole = [place.sheet.title for place in places if place.header.is_whole]
    if len(whole) > 1:
        raise StepError(f"in {name}, the sheets {', '.join(whole)} all have the fields.", hint="Set `sheet`.")
    return max(places, key=lambda place: place.header.found)


def _find_header(sheet: Any, fields: Sequence[str]) -> _Place:
    sheet.reset_dimensions()  # some programs state a smaller size than they write
    rows = enumerate(islice(sheet.iter_rows(values_only=True), HEADER_ROWS), 1)
    places = [
        _Place(sheet, line, match_header([as_text(cell) for cell in row], fields)) for line, row in rows
    ]
    return max(
        places, key=lambda place: place.header.found, default=_Place(sheet, 0, match_header([], fields))
    )


def _batches(place: _Place, name: str, formulas: _Formulas) -> Iterator[Batch]:
    positions = place.header.positions(name)
    numbered = islice(enumerate(place.sheet.iter_rows(), 1), place.line, None)
    rows = ((line, [_value(cell, formulas) for cell in row]) for line, row in numbered)
    filled = ((line, row) for line, row in rows if not _is_filler(row, place.header.names))
    while chunk := list(islice(filled, BATCH_ROWS)):
        yield _batch(chunk, positions)


def _is_filler(row: list[object], header: list[str]) -> bool:
    """An empty row, or the header again."""
    return (len(header) > 1 and [value or "" for value in row] == header) or not any(
        as_text(value).strip() for value in row
    )


def _batch(rows: list[tuple[int, list[object]]], positions: list[int]) -> Batch:
    return Batch(
        [[row[position] if position < len(row) else None for _, row in rows] for position in positions],
        [line for line, _ in rows],
        lambda position: " | ".join(map(as_text, rows[position][1])),
        total_labels=total_labels(row for _, row in rows),
    )


def _value(cell: Any, formulas: _Formulas) -> object:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(str(value), "is a spreadsheet error")
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if value is None and cell is not EMPTY_CELL and cell.data_type == "n" and (formula := formulas.at(cell)):
        return Unreadable(
            formula, "is a formula with no saved result; open the file in a spreadsheet and save it"
        )
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a postcode, shown with its leading zeros
    return value


class _Formulas:
    """A sheet's formulas, which the library reads apart from their results. Read only as far as asked."""

    def __init__(self, file: IO[bytes], title: str) -> None:
        self._rows = self._read(file, title)
        self._line = 0
        self._row: Sequence[Any] = ()

    @staticmethod
    def _read(file: IO[bytes], title: str) -> Iterator[Sequence[Any]]:
        sheet: Any = load_workbook(file, read_only=True)[title]
        sheet.reset_dimensions()
        yield from sheet.iter_rows()

    def at(self, cell: Any) -> str | None:
        while self._line < cell.row:
            self._line, self._row = self._line + 1, next(self._rows)
        twin = self._row[cell.column - 1]
        return str(twin.value) if twin.data_type == "f" else None

"""A rejected row as the text that people mend in the error table, and its cells from that text."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from decimal import Decimal

import msgspec

from pcli.core.values import plural
from pcli.warehouse.cells import as_text
from pcli.warehouse.formats.batch import RowLayout, without_nulls
from pcli.warehouse.formats.csv import unwrapped
from pcli.warehouse.formats.json import FieldFinder, json_cells
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.specs import FieldSpec

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def as_json_row(fields: Sequence[str], cells: Sequence[object]) -> str:
    """For a source whose rows are not text, such as a workbook or a query."""
    row = dict(zip(fields, map(_json_value, cells), strict=True))
    return msgspec.json.format(_ENCODER.encode(row), indent=0).decode()


def cells_of(text: str, layout: RowLayout | None, fields: Sequence[str]) -> list[object]:
    """One for each field. Raises BadValueError if the text is not one whole row."""
    if layout and layout.separator:
        cells = _split(text, layout)
    else:
        keys = layout.keys if layout else {}
        finder = FieldFinder({name: FieldSpec("text", tuple(keys.get(name, ()))) for name in fields})
        cells = json_cells(text, finder)
    if all(cell is None or cell == "" for cell in cells):
        raise BadValueError("it has none of the `fields`")
    return list(without_nulls(cells, layout.nulls)) if layout else cells


def _split(text: str, layout: RowLayout) -> list[object]:
    quote = '"' if layout.has_quotes else None
    lines = text.strip("\r\n").replace("\r\n", "\n").splitlines(keepends=True) if "\n" in text else [text]
    try:
        rows = list(
            csv.reader(lines, delimiter=layout.separator, quotechar=quote, skipinitialspace=True, strict=True)
        )
    except csv.Error as error:
        raise BadValueError(f"it cannot be split into fields: {error}") from None
    if len(rows) != 1:
        raise BadValueError(f"it has {plural(len(rows), 'row')}, not one")
    (cells,) = rows
    if len(cells) not in layout.widths or "".join(cells[min(layout.widths) :]).strip():
        raise BadValueError(f"it has {plural(len(cells), 'field')}, but its file has {min(layout.widths)}")
    return ["" if at is None else unwrapped(cells[at]) for at in layout.positions]


def _json_value(cell: object) -> object:
    if cell is None or isinstance(cell, bool | int):
        return cell
    if isinstance(cell, float | Decimal) and (number := Decimal(as_text(cell))).is_finite():
        return number
    return as_text(cell).encode(errors="replace").decode()

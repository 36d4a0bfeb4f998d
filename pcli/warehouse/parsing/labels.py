"""Finding the cells that have a word for total. What such a row is, its numbers decide."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pcli.warehouse.parsing.cells import as_lines, is_full

_WORD = re.compile(
    r"(?i)\b(?:(?:sub|sous|grand)?tota(?:l|ls|le|li|les|al|ux)|sum|suma|summa|somme|results?|итого|всего)\b"
    r"|summe\b|gesamt|ergebnis|合[计計]|小[计計]|总计|^\s*\*+\s*$"  # SAP marks its totals with stars
)
_STEMS = ("tota", "sum", "somme", "result", "gesamt", "ergebnis", "*", "итого", "всего", "计", "計")
_PLAIN = re.compile(
    r"(?i)\W*(?:(?:.+ )?totals?|sum|(?:gesamt)?summe|gesamt|(?:gesamt)?ergebnis"
    r"|(?:sub[- ]?totals?|zwischensumme)\b.*)\W*"
)
_LONGEST_LABEL = 100


class TotalLabel(NamedTuple):
    text: str
    is_plain: bool  # like `Total` or `North Total`, not `Total Energies`
    leads: bool  # it is the first filled cell of its row


def total_label(row: Iterable[object]) -> TotalLabel | None:
    filled = (cell for cell in row if cell is not None and str(cell).strip())
    labels = [
        TotalLabel(cell.strip(), bool(_PLAIN.fullmatch(cell)), place == 0)
        for place, cell in enumerate(filled)
        if isinstance(cell, str) and len(cell) <= _LONGEST_LABEL and _WORD.search(cell)
    ]
    return max(labels, key=lambda label: label.is_plain, default=None)


def total_labels(columns: Sequence[Sequence[object]]) -> dict[int, TotalLabel]:
    """By the position of the row."""
    positions: set[int] = set()
    could_lead = True
    for cells in columns:
        # A column that begins and ends in a figure is taken for one of figures, unless a row can begin in it.
        if cells and (could_lead or not (_is_figure(cells[0]) and _is_figure(cells[-1]))):
            try:
                text = as_lines(cells).lower()
            except TypeError:  # a workbook's cells come typed
                text = "".join(map(str, cells)).lower()
            # One letter is found far quicker than a word, and most columns lack some.
            if any(all(map(text.__contains__, stem)) and stem in text for stem in _STEMS):
                found = {cell for cell in set(cells) if isinstance(cell, str) and _WORD.search(cell)}
                positions.update(at for at, cell in enumerate(cells) if cell in found)
        could_lead = could_lead and not is_full(cells)
    labels = ((at, total_label(cells[at] for cells in columns)) for at in sorted(positions))
    return {at: label for at, label in labels if label}


def _is_figure(cell: object) -> bool:
    return bool(cell) and (not isinstance(cell, str) or bool(re.fullmatch(r"[-\d.,:/ ]*\d[-. ]*", cell)))

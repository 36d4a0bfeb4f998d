"""What stands below a header: rows, empty lines, the header again, page titles and footnotes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from pcli.warehouse.cells import as_lines, as_text, is_full, is_trimmed
from pcli.warehouse.formats.batch import Batch, Filler, Malformed, picked
from pcli.warehouse.formats.labels import is_plain_label, total_labels

_RULED_LINE = re.compile(r"(?=.*(?:---|===))[-=+|: ]+")
_NOTE_WORDING = re.compile(
    r"(?i)(?:sources?|notes?|quelle|hinweis|stand) ?:|(?:page|seite) \d|[#*©] |\(?\d+ (?:rows?|records?)\b"
    r"|(?:printed|generated|exported|created) (?:on|at|by)\b|end of (?:report|file|list)"
)
_PROSE = re.compile(r"\*|.*\w: |(?:\S+ +){5}")  # too common in data to count anywhere but beside the table
_LONGEST_NOTE = 100  # rows
_UNCLEAR_NOTE = (
    "it may be a footnote or a title; set `notes: skip` if it is one, or `notes: load` if it is data"
)


class RawRow(NamedTuple):
    line: int
    cells: Sequence[Any]
    text: str | None = None  # as it came, if that is not just its cells
    problem: str | None = None  # why it cannot be a row

    def shown(self) -> str:
        return " | ".join(map(as_text, self.cells)) if self.text is None else self.text


class Body:
    """Sorts records into batches.

    Only a line with one text, at the start of a table of several columns, can be a note. It has up to three
    signs of one: its place, its wording, and that it cannot be a row. With two it is passed over, and with
    one it is rejected.
    """

    def __init__(self, header: Sequence[str], positions: Sequence[int | None], notes: str | None) -> None:
        self._names, self._header = header, _filled(header)
        self._first, self._width = min(self._header, default=0), max(self._header, default=0) + 1
        self._positions, self._notes = positions, notes
        self._held: list[tuple[RawRow, bool]] = []  # possible notes, and whether each is set apart
        self._above: Sequence[Any] = ()
        self._gap = False  # an empty line since the last row
        self._is_spaced = False  # that row had one above it too

    def whole(self, columns: Sequence[Sequence[str]], first_line: int, text: str) -> Batch | None:
        """The quick way, for lines of equal width. None if any of them needs a closer look."""
        last = [cells[-1] for cells in columns]
        firsts = as_lines(first := columns[self._first])
        is_ruled = any(mark in firsts and mark * 3 in firsts.replace("\n", "") for mark in "-=")
        if self._held or is_ruled or self._may_be_note(_filled(last)):
            return None
        name = self._header[self._first]
        marks = {"", name, f"\ufeff{name}", f"\f{name}"}
        suspects: Iterable[Sequence[str]] = ()
        has_lone_cells = not any(map(is_full, columns[self._first + 1 :])) and len(self._header) > 1
        has_blank = not (is_full(first) if is_trimmed(first) else all(map(str.strip, first)))
        if has_lone_cells or name in firsts or has_blank:
            rows = zip(*columns, strict=True)
            suspects = (r for r in rows if r[self._first].strip() in marks or not any(r[self._first + 1 :]))
        for filled in map(_filled, suspects):
            if not filled or filled == self._header or _NOTE_WORDING.match(filled.get(self._first, "")):
                return None
        self._above, self._gap, self._is_spaced = last, False, False
        lines = cache(lambda: text.split("\n"))
        numbers = range(first_line, first_line + len(first))
        return self._with_table(Batch([], numbers, lambda position: lines()[position]), columns)

    def sift(self, records: Iterable[RawRow]) -> Batch:
        kept: list[RawRow] = []
        passed: list[RawRow] = []
        fillers: dict[int, Filler] = {}
        is_table = len(self._header) > 1  # in a single column, any text can be a value
        for record in records:
            filled = _filled(record.cells)
            if record.text == '""' and not is_table:  # how a file of one column writes a row with no value
                kept.append(record)
            elif not filled or (is_table and _RULED_LINE.fullmatch("".join(filled.values()))):
                self._gap = True
                if filled or not is_table or record.text:
                    fillers[record.line] = "a line of dashes" if filled else "an empty line"
            elif is_table and filled == self._header:
                self._release(kept, passed, "above header")
                self._gap = False
                fillers[record.line] = "the header again"
            elif self._may_be_note(filled) and len(self._held) < _LONGEST_NOTE:
                is_below_total = any(map(is_plain_label, _filled(self._above).values()))
                self._held.append((record, (self._gap and not self._is_spaced) or is_below_total))
            else:
                self._release(kept, passed, "among rows")
                kept.append(record)
                self._is_spaced, self._gap = self._gap and bool(self._above), False
                self._above = record.cells
        return self._batch(kept, passed)._replace(fillers=fillers)

    def as_rows(self, records: Iterable[RawRow]) -> Batch:
        """For a file that is known to hold nothing but rows."""
        return self._batch(list(records), [])._replace(total_labels=None, table=())

    def end(self) -> Iterable[Batch]:
        """What was held back to see if more rows follow."""
        kept: list[RawRow] = []
        passed: list[RawRow] = []
        self._release(kept, passed, "at end")
        return [self._batch(kept, passed)] if kept or passed else []

    def _may_be_note(self, filled: dict[int, str]) -> bool:
        if self._notes == "load" or len(self._header) < 2 or len(filled) != 1 or min(filled) > self._first:
            return False
        (text,) = filled.values()
        return any(map(str.isalpha, text)) and not is_plain_label(text)

    def _release(
        self, kept: list[RawRow], passed: list[RawRow], place: Literal["above header", "among rows", "at end"]
    ) -> None:
        for record, is_apart in self._held:
            (text,) = _filled(record.cells).values()
            is_placed = place == "above header" or (place == "at end" and is_apart)
            signs = is_placed + bool(_NOTE_WORDING.match(text) or (is_placed and _PROSE.match(text)))
            if signs and (signs > 1 or record.problem or self._notes == "skip"):
                passed.append(record)
            else:
                kept.append(record._replace(problem=_UNCLEAR_NOTE) if signs else record)
        self._held.clear()

    def _batch(self, kept: list[RawRow], passed: list[RawRow]) -> Batch:
        rows = [record for record in kept if not record.problem]
        columns = list(zip_longest(*(row.cells[: self._width] for row in rows)))
        malformed = [
            Malformed(each.line, each.problem, each.shown(), "notes" if each.problem is _UNCLEAR_NOTE else "")
            for each in kept
            if each.problem
        ]
        notes = {record.line: " ".join(_filled(record.cells).values()) for record in passed}
        batch = Batch([], [row.line for row in rows], lambda at: rows[at].shown(), malformed, notes=notes)
        return self._with_table(batch, columns + [(None,) * len(rows)] * (self._width - len(columns)))

    def _with_table(self, batch: Batch, columns: Sequence[Sequence[Any]]) -> Batch:
        table = columns[: self._width]
        return batch._replace(
            columns=picked(table, self._positions),
            total_labels=total_labels(table),
            table=table,
            places=self._positions,
            names=self._names,
        )


def _filled(cells: Sequence[Any]) -> dict[int, str]:
    """The cells that show anything, by their place."""
    return {
        at: text
        for at, cell in enumerate(cells)
        if cell is not None and (text := str(cell).strip(" \t\xa0\x1a\0\n\f\ufeff"))
    }

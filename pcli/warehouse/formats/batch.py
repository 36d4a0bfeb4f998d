"""What a reader gives, and finding the declared fields among a source's column names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pcli.core.values import plural
from pcli.errors import StepError, did_you_mean
from pcli.warehouse.cells import as_lines, as_text
from pcli.warehouse.formats.labels import TotalLabel
from pcli.warehouse.specs import Fields, Load, column_names, optional_fields

HEADER_ROWS = 100  # the header is looked for among this many
Filler = Literal["a line of dashes", "the header again", "an empty line"]
Writer = Literal["anyone", "program"]  # no spreadsheet has shortened a program's text


class Malformed(NamedTuple):
    """A row that could not be split into its fields."""

    line: int
    reason: str
    data: str
    key: str = ""  # of the load, if one would settle it


class UndecidedError(StepError):
    """A file can be read in two ways, and a key of the load must say which."""

    def __init__(self, key: str, message: str, *, hint: str, place: str) -> None:
        super().__init__(message, hint=hint, place=place)
        self.key = key


class RowLayout(NamedTuple):
    """How the text of a row splits into cells. With no separator, it is a JSON object."""

    separator: str = ""
    has_quotes: bool = True
    positions: Sequence[int | None] = ()  # of the fields; None for an optional one that is not there
    widths: Sequence[int] = ()  # the counts of cells that a row may have
    nulls: Sequence[str] = ()
    keys: Mapping[str, Sequence[str]] = {}  # of a JSON object, for the fields that have `from`


class Batch(NamedTuple):
    columns: list[Sequence[Any]]  # one for each field; a cell is text, or a value that came typed
    lines: Sequence[int]
    data: Callable[[int], str]  # the row at a position, as it came
    malformed: Sequence[Malformed] = ()
    # The rows with a word for total, by position. None for a source that has no totals, such as a query.
    total_labels: Mapping[int, TotalLabel] | None = None
    table: Sequence[Sequence[Any]] = ()  # if it may have totals: all columns of the file
    places: Sequence[int | None] = ()  # of the fields among those
    notes: Mapping[int, str] = {}  # the footnotes and page titles that were passed over, by line
    fillers: Mapping[int, Filler] = {}  # the other lines that were passed over and could be rows
    writer: Writer = "anyone"
    layout: RowLayout | None = None  # None if the source's rows are not text
    text: str = ""  # the lines that the columns were cut from, if each line is one row and has no quote
    names: Sequence[str] = ()  # of all the source's columns, as far as they have been seen

    def only(self, positions: Sequence[int]) -> Batch:
        """With just these of its rows."""
        labels = self.total_labels
        return self._replace(
            columns=[[cells[position] for position in positions] for cells in self.columns],
            table=[[cells[position] for position in positions] for cells in self.table],
            text="",
            lines=[self.lines[position] for position in positions],
            data=lambda position: self.data(positions[position]),
            total_labels=labels and {new: labels[old] for new, old in enumerate(positions) if old in labels},
        )

    def with_nulls(self, nulls: Sequence[str]) -> Batch:
        """With no value in the cells that have one of these texts."""
        table = [without_nulls(cells, nulls) for cells in self.table]
        columns = (
            picked(table, self.places) if table else [without_nulls(each, nulls) for each in self.columns]
        )
        layout = self.layout and self.layout._replace(nulls=nulls)
        return self._replace(columns=columns, table=table, layout=layout, text="")

    def data_columns(self) -> Sequence[Sequence[Any]]:
        """Without the rows that begin with just a word for total. That needs no types."""
        labels = (self.total_labels or {}).items()
        totals = {
            at
            for at, label in labels
            if label.is_plain and not any(c[at] for c in self.table[: label.column])
        }
        return (
            self.only([at for at in range(len(self.lines)) if at not in totals]) if totals else self
        ).columns


def picked(table: Sequence[Sequence[Any]], places: Iterable[int | None]) -> list[Sequence[Any]]:
    """An empty column stands for one that is not there."""
    return [[""] * len(table[0]) if at is None else table[at] for at in places]


def without_nulls(cells: Sequence[Any], nulls: Sequence[str]) -> Sequence[Any]:
    try:
        lines = as_lines(cells)
    except TypeError:  # some came typed
        return [None if as_text(cell).strip() in nulls else cell for cell in cells]
    return (
        ["" if cell.strip() in nulls else cell for cell in cells]
        if any(map(lines.__contains__, nulls))
        else cells
    )


class Header(NamedTuple):
    names: list[str]
    places: dict[str, list[int]]  # the columns that each field matches
    optional: Collection[str] = ()
    sought: Mapping[str, Sequence[str]] = {}  # the names by which each field was looked for

    @property
    def found(self) -> int:
        return sum(map(bool, self.places.values()))

    @property
    def is_whole(self) -> bool:
        return not self._missing

    @property
    def _missing(self) -> list[str]:
        """A row that names no field at all is no header, even if all are optional."""
        spared = self.optional if self.found else ()
        return [field for field, places in self.places.items() if not places and field not in spared]

    def positions(self, source: str) -> list[int]:
        """Of the fields that are there."""
        return [at for at in self.places_in(source) if at is not None]

    def places_in(self, source: str, parts: Literal["columns", "keys"] = "columns") -> list[int | None]:
        """Raises StepError unless each field is there exactly once. An optional one may be None."""
        if missing := self._missing:
            names = [name.strip() for name in self.names if name.strip()]
            listed = f"Its {parts} are {', '.join(names[:30])[:400]}."
            listed = listed if self.found or parts == "keys" else _NO_HEADER
            taken = {at for places in self.places.values() for at in places}
            free = [name.strip() for at, name in enumerate(self.names) if at not in taken and name.strip()]
            hint = did_you_mean(self.sought[missing[0]][0], free)
            raise StepError(
                f"{source} has no column for the field{'s' * (len(missing) > 1)} {', '.join(missing)}.",
                hint=f"{listed} {hint}".strip(),
                sendable=True,
            )
        for field, places in self.places.items():
            if len(places) > 1:
                raise StepError(
                    f"{source} has {len(places)} columns named {field}.", hint="Rename all but one."
                )
        return [places[0] if places else None for places in self.places.values()]


_NO_HEADER = (
    f"None of its first {HEADER_ROWS} rows names any of the `fields`. "
    "If it has no header, set `header: false`."
)


def match_header(names: Sequence[str], fields: Fields | Iterable[str]) -> Header:
    """A field's first name wins, then the nearest spelling. So `amount` and `Amount` can both be there."""
    given: Fields = fields if isinstance(fields, Mapping) else dict.fromkeys(fields, "text")
    spellings = [(spell, [spell(name) for name in names]) for spell in (str.strip, _folded, squeezed)]
    places, sought = {}, column_names(given)
    for field, wanted in sought.items():
        matches = (
            [at for at, name in enumerate(spelled) if name == spell(each)]
            for each in wanted
            for spell, spelled in spellings
        )
        places[field] = next(filter(None, matches), [])
    return Header(list(names), places, optional_fields(given), sought)


def table_likeness(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many rows have the same count of several cells, and that count. One row among many is chance."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    rows_alike, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    is_chance = len(rows[0] if rows else ()) < 2 and rows_alike < min(2, len(rows))
    return (0, 1) if is_chance else (rows_alike, width)


def likely_header(rows: Sequence[Sequence[str]]) -> list[str | None]:
    """With no `fields` to go by: the first row that is nearly as full as the fullest. A title is not.

    None stands for a column that has values, but no name.
    """
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    counts = list(map(len, filled))
    most, usual = max(counts, default=0), Counter(filter(None, counts)).most_common(1)
    least = max(min(most - most // 4, usual[0][0]), min(most, 2)) if usual else 1
    line = next((at for at, count in enumerate(counts) if count >= least), None)
    if line is None:
        return []
    unnamed = set[int]().union(*filled[line:]) - filled[line]
    return [None if at in unnamed else name for at, name in enumerate(rows[line])]


def wrong_width(found: int, wanted: int, spec: Load) -> str:
    return f"it has {plural(found, 'field')}, but {'the header' if spec.header else '`fields`'} has {wanted}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def squeezed(name: str) -> str:
    return re.sub(r"^#|[\s_.:\ufeff\u200b-]", "", _folded(name)) or name

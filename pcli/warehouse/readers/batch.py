"""What a reader gives, and finding the declared fields among a source's column names."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pcli.errors import StepError, did_you_mean

HEADER_ROWS = 100  # the header is looked for among this many
_TOTAL = re.compile(r"(?i)\W*(?:(?:grand |sum )?totals?|sum|(?:gesamt)?summe|gesamt|(?:gesamt)?ergebnis)\W*")


class Malformed(NamedTuple):
    """A row that could not be split into its fields."""

    line: int
    reason: str
    data: str


class Batch(NamedTuple):
    columns: list[Sequence[Any]]  # one for each field; a cell is text, or a value that came typed
    lines: Sequence[int]
    data: Callable[[int], str]  # the row at a position, as it came
    malformed: Sequence[Malformed] = ()
    last_says_total: bool = False


class Header(NamedTuple):
    names: list[str]
    places: dict[str, list[int]]  # the columns that each field matches

    @property
    def found(self) -> int:
        return sum(map(bool, self.places.values()))

    @property
    def is_whole(self) -> bool:
        return self.found == len(self.places)

    def positions(self, source: str) -> list[int]:
        """Raises StepError unless each field is there exactly once."""
        if missing := [field for field, places in self.places.items() if not places]:
            names = [name.strip() for name in self.names if name.strip()]
            listed = f"Its columns are {', '.join(names[:30])[:400]}." if self.found else _NO_HEADER
            raise StepError(
                f"{source} has no column for the field{'s' * (len(missing) > 1)} {', '.join(missing)}.",
                hint=f"{listed} {did_you_mean(missing[0], names)}".strip(),
            )
        for field, places in self.places.items():
            if len(places) > 1:
                raise StepError(
                    f"{source} has {len(places)} columns named {field}.", hint="Rename all but one."
                )
        return [places[0] for places in self.places.values()]


_NO_HEADER = f"None of its first {HEADER_ROWS} rows names any of the `fields`."


def match_header(names: Sequence[str], fields: Iterable[str]) -> Header:
    """The nearest spelling wins, so `amount` and `Amount` can both be there."""
    spellings = [(spell, [spell(name) for name in names]) for spell in (str.strip, _folded, _squeezed)]
    places = {}
    for field in fields:
        matches = (
            [at for at, name in enumerate(spelled) if name == spell(field)] for spell, spelled in spellings
        )
        places[field] = next(filter(None, matches), [])
    return Header(list(names), places)


def says_total(row: Iterable[object]) -> bool:
    label = next((cell for cell in row if cell is not None and str(cell).strip()), None)
    return isinstance(label, str) and _TOTAL.fullmatch(label) is not None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _squeezed(name: str) -> str:
    return re.sub(r"^#|[\s_.:\ufeff\u200b-]", "", _folded(name)) or name

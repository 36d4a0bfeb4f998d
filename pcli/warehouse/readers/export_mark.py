"""The mark of a CSV file in which each line is a row, as an `export` wrote it.

The mark is a pair of quotes around the header's plainest name, while the others stay bare. To any CSV reader
that is the same header. No other writer quotes so, since each quotes all names or the odd ones first. And a
spreadsheet that saves the file, perhaps with a row of totals, drops the mark.
"""

import csv
import string
from collections.abc import Sequence
from contextlib import suppress


def marked_header(names: Sequence[str], separator: str) -> str | None:
    """With its line end. None if no name would stay bare, or the header would not be one line."""
    bare = [at for at, name in enumerate(names) if name and separator not in name and '"' not in name]
    if len(bare) < 2 or any("\n" in name or "\r" in name for name in names):
        return None
    bare.remove(min(reversed(bare), key=lambda at: _oddness(names[at])))
    fields = (name if at in bare else '"' + name.replace('"', '""') + '"' for at, name in enumerate(names))
    return separator.join(fields) + "\n"


def marked_separator(line: str) -> str | None:
    """The separator of a header that has the mark."""
    for separator in f"\t{string.punctuation}".replace('"', "") if '"' in line else ():
        with suppress(csv.Error):
            if line == marked_header(next(csv.reader([line], delimiter=separator)), separator):
                return separator
    return None


def _oddness(name: str) -> tuple[bool, ...]:
    """The reasons for which writers quote a name: it is no number, or has a space or another sign."""
    return any(map(str.isalpha, name)), " " in name, not (name.isascii() and name.replace("_", "").isalnum())

"""Giving a CSV file the mark of an export, if a load could otherwise take it for a report."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from pcli.errors import StepError
from pcli.warehouse.readers.export_mark import marked_header
from pcli.warehouse.specs import Load

_TRIED_BYTES = 1_000_000  # a longer file takes longer to try than to write, so it is marked untried
_BLOCK_BYTES = 2**20
_NUMBERS = re.compile(r"(?:(?:-?\d+(?:[.,]\d+)?)?\n)*+")


def mark_if_needed(path: Path, separator: str) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        names = next(csv.reader(file, delimiter=separator))
    if (header := marked_header(names, separator)) and (
        path.stat().st_size > _TRIED_BYTES or not _loads_as_it_is(path.read_bytes(), names, separator)
    ):
        _replace_first_line(path, header.encode())


def _loads_as_it_is(content: bytes, names: Sequence[str], separator: str) -> bool:
    """Reads it as a load with no further keys would."""
    from pcli.warehouse.parsing.fields import AmbiguousError, Field, Rules
    from pcli.warehouse.parsing.totals import judge_totals
    from pcli.warehouse.readers.delimited import read_delimited

    spec = Load(target="trial", fields=dict.fromkeys(names, "text"))
    try:
        batches = list(read_delimited(io.TextIOWrapper(io.BytesIO(content), "utf-8"), "trial", spec))
    except StepError:
        return False
    _, *written = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator)
    read = [row for batch in batches for row in zip(*batch.columns, strict=True)]
    # What a word for total means depends on the fields that a load picks.
    if _trimmed(read) != _trimmed(written) or any(batch.total_labels for batch in batches):
        return False
    fields = []
    for name, cells in zip(names, zip(*read, strict=True), strict=False):  # with no rows, no columns
        is_numeric = _NUMBERS.fullmatch("\n".join(cells) + "\n")
        fields.append(Field(name, "decimal" if is_numeric else "text", Rules()))
        fields[-1].survey(cells)
    try:
        typed = [list(map(Field.convert, fields, batch.columns)) for batch in batches]
    except AmbiguousError:
        return False
    has_problems = any(column.problems for column in chain(*typed))
    return not has_problems and not judge_totals(fields, zip(batches, typed, strict=True))


def _trimmed(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in rows]


def _replace_first_line(path: Path, line: bytes) -> None:
    """In place, so that it takes no more disk space. The reading stays a block ahead of the writing."""
    with path.open("rb") as old, path.open("r+b") as new:
        old.readline()
        held = line
        while len(block := old.read(_BLOCK_BYTES)) == _BLOCK_BYTES:
            new.write(held)
            held = block
        new.write(held + block)
        new.truncate()

"""The line of its file in which each row of a request stood. Most files need three numbers for that."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pcli.warehouse.db.base import Database

_MOST_RUNS = 100_000  # keeps memory flat; the lines of later rows are then unknown


class LineRuns:
    """Each run has a `_row`, its line, and by how many lines the following rows lie apart."""

    def __init__(self) -> None:
        self._runs: list[list[int]] = []

    def add(self, first_row: int, lines: Sequence[int]) -> None:
        runs = self._runs
        for row, line in enumerate(lines[:2] if isinstance(lines, range) else lines, first_row):
            start, first_line, step = runs[-1] if runs else (-1, 0, 0)
            if len(runs) > _MOST_RUNS or line == first_line + (row - start) * step:
                continue
            if row == start + 1:
                runs[-1][2] = line - first_line
            else:
                runs.append([row, line, 1] if len(runs) < _MOST_RUNS else [row, 0, 0])

    def store(self, db: Database, request: int) -> None:
        if self._runs:
            db.execute(f"DELETE FROM _pc_lines WHERE request = {request}")
            db.insert("_pc_lines", {"request": request, "runs": json.dumps(self._runs)})


def line_of(db: Database, request: int, row: int) -> int | None:
    runs = json.loads(db.value(f"SELECT runs FROM _pc_lines WHERE request = {request}") or "[]")
    start, line, step = max((each for each in runs if each[0] <= row), default=(0, 0, 0))
    return int(line + (row - start) * step) or None

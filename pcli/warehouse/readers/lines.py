"""A text file's lines, in chunks that keep memory flat however long the lines are."""

from __future__ import annotations

import io
from typing import IO

from pcli.errors import StepError

LINE_CHARACTERS = 20_000_000
_CHUNK_CHARACTERS = 100_000  # small enough to stay in the processor's cache


class Lines:
    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name = file, name
        self._count = 0

    def chunk(self, characters: int = _CHUNK_CHARACTERS) -> list[str]:
        """The next whole lines, about that much text; none at the end of the file."""
        text = self._file.read(characters)
        end = self._file.readline(LINE_CHARACTERS)
        if len(end) == LINE_CHARACTERS and not end.endswith("\n"):
            raise StepError(
                f"a line has more than {LINE_CHARACTERS:,} characters.",
                hint="The file may be damaged, or not a table.",
                place=f"{self._name}:{self._count + text.count(chr(10)) + 1}",
            )
        lines = io.StringIO(text).readlines()
        if end:
            lines.append(lines.pop() + end if lines and not text.endswith("\n") else end)
        self._count += len(lines)
        return lines

    def line(self) -> str:
        return "".join(self.chunk(0))

"""Where each part of a YAML text begins and ends, so that an edit can leave every other character alone."""

from __future__ import annotations

from itertools import accumulate
from typing import Any, Literal, NamedTuple

import yaml

from pcli.definition.nodes import LOADER, lines_of


class Span(NamedTuple):
    shape: Literal["scalar", "alias", "list", "mapping"]
    start: int
    end: int
    column: int
    text: str = ""  # of a scalar
    parts: tuple[Span, ...] = ()  # a list's items, or a mapping's keys and values in turn
    bracketed: bool = False

    @property
    def pairs(self) -> list[tuple[Span, Span]]:
        return list(zip(self.parts[::2], self.parts[1::2], strict=True)) if self.shape == "mapping" else []

    def entry(self, key: str) -> tuple[Span, Span] | None:
        return next((pair for pair in self.pairs if pair[0].text.lower() == key.lower()), None)


class Document(NamedTuple):
    start: int  # of the first line after any `---`
    end: int  # where the next `---` or the end of the text is
    root: Span


def outline(text: str) -> list[Document]:
    """The text must have been read without an error, and end in a line break."""
    offsets = [0, *accumulate(len(line) + 1 for line in lines_of(text))]
    events = yaml.parse(text, LOADER)

    def at(mark: Any) -> int:
        return min(offsets[mark.line] + int(mark.column), len(text))

    def span(event: Any) -> Span:
        start, column = at(event.start_mark), event.start_mark.column
        if isinstance(event, yaml.ScalarEvent):
            return Span("scalar", start, at(event.end_mark), column, event.value)
        if isinstance(event, yaml.AliasEvent):
            return Span("alias", start, at(event.end_mark), column)
        parts = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            parts.append(span(inner))
        # The `a: b` in `[a: b]` has the flow style, but no brackets of its own.
        bracketed = (
            bool(event.flow_style) and text[at(event.end_mark) - 1] in "[{" and at(event.end_mark) > start
        )
        end = at(inner.end_mark) if bracketed else parts[-1].end
        shape: Literal["list", "mapping"] = (
            "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
        )
        return Span(shape, start, end, column, "", tuple(parts), bracketed)

    documents = []
    for event in events:
        if isinstance(event, yaml.DocumentStartEvent):
            root = span(next(events))
            start = min(line_end(text, at(event.end_mark)), root.start) if event.explicit else 0
            documents.append(Document(start, at(next(events).start_mark), root))
    return documents


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    """Where the next line starts. A block scalar's end is there already."""
    return offset if offset == line_start(text, offset) else text.index("\n", offset) + 1


def entry_end(text: str, end: int, column: int) -> int:
    """Where the lines of a block entry end. Comments that are indented deeper than its key belong to it."""
    offset = line_end(text, end)
    while (line := text[offset : text.find("\n", offset) + 1]).lstrip().startswith("#"):
        if line.index("#") <= column:
            break
        offset += len(line)
    return offset

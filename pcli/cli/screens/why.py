"""The reasons as a tree, and the command that would help."""

import re
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from pcli.api.why import Explanation, Traced
from pcli.cli.screens.console import plain

_DEEPEST_INDENT = 10  # levels; deeper ones would leave no room for the words


class ReasonLine:
    """Folds under its own first word, so that the tree keeps its shape."""

    def __init__(self, traced: Traced, is_chosen: bool) -> None:
        depth = min(traced.depth, _DEEPEST_INDENT)
        self._prefix = "  " * (depth - 1) + "└ " if depth else ""
        text = " ".join(traced.reason.text.split())
        is_name = text.startswith("pc") or re.split(r"[^\w-]", text)[0] == traced.reason.chain
        text = text if is_name else text[0].upper() + text[1:]
        self._text = plain(
            text if text.endswith((".", "?", "!")) else f"{text}.", "bold" if is_chosen else ""
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        prefix = self._prefix
        for line in self._text.wrap(console, max(options.max_width - len(prefix), 1), overflow="fold"):
            line.rstrip()
            yield Text.assemble((prefix, "dim"), line)
            prefix = " " * len(prefix)


def why_screen(explanation: Explanation) -> Iterator[RenderableType]:
    root = explanation.root
    yield from (ReasonLine(each, each is root) for each in explanation.reasons)
    if remedy := root.reason.remedy:
        yield Text()
        yield Text.assemble(f"{remedy.purpose}: ", plain(remedy.line(), "bold cyan"))

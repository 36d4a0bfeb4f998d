"""Problems, differences, activations and versions.

Problems are grouped by file on a screen, and take one line each in a pipe.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import wrap

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text

from pcli.api.versions import Activated, ChainDiff, ChangedStep, Checked, VersionRow
from pcli.cli.screens.console import out, plain, say, short_time, table
from pcli.core.problem import Problem
from pcli.core.text import harmless
from pcli.core.values import plural

_LOOKS = {"error": ("✘", "bold red"), "warning": ("!", "bold yellow")}
_INDENT = "    "
_WIDEST = 110  # columns of prose
_QUOTED = re.compile(r"'([^']+)'")
_WORD = re.compile(r"[\w$][\w.${}-]*[\w}]|\w")
_PROSE = frozenset({"a", "after", "and", "chain", "in", "is", "not", "of", "on", "or", "run", "step", "type"})


def problem_lines(problems: Sequence[Problem], excerpts: Mapping[str, str]) -> Iterator[Text]:
    """`excerpts` has the files' lines, by place."""
    if not out().is_terminal:
        yield from map(_one_line, problems)
        return
    width = shutil.get_terminal_size().columns
    in_order = sorted(problems, key=lambda each: (each.file or "", each.line or 0))
    for file, of_file in groupby(in_order, lambda each: each.file):
        yield plain(file or "The project", "bold underline")
        for problem in of_file:
            yield from _told(problem, width)
            if line := excerpts.get(problem.place):
                yield from _underlined(problem, harmless(line).expandtabs(1), width)
            yield Text()


def _one_line(problem: Problem) -> Text:
    parts = (problem.place, problem.severity, problem.chain, " ".join(problem.message.splitlines()))
    return plain(f"{': '.join(filter(None, parts))} [{problem.code}]")


def _told(problem: Problem, width: int) -> Iterator[Text]:
    symbol, style = _LOOKS[problem.severity]
    where = (f" in {problem.chain}" if problem.chain else "") + (
        f", line {problem.line}" if problem.line else ""
    )
    yield Text.assemble(
        (f"  {symbol} {problem.severity}", style), plain(where), (f"  [{problem.code}]", "dim")
    )
    room = max(min(width, _WIDEST) - len(_INDENT), 20)
    for line in wrap(harmless(problem.message), room, break_long_words=False, break_on_hyphens=False):
        yield Text(_INDENT + line)


def _underlined(problem: Problem, line: str, width: int) -> Iterator[Text]:
    margin = f"{_INDENT}{problem.line} │ "
    begin, end = _place_in(line, problem)
    room = max(width - len(margin), 20)
    if end > room - 1 and begin > room // 3:
        cut = begin - room // 3
        line, begin, end = "…" + line[cut + 1 :], begin - cut, end - cut
    shown = Text(line)
    shown.truncate(room, overflow="ellipsis")
    yield Text.assemble((margin, "dim"), shown)
    mark = " " * cell_len(line[:begin]) + "^" * max(cell_len(shown.plain[begin:end]), 1)
    yield Text.assemble(("│ ".rjust(len(margin)), "dim"), (mark, _LOOKS[problem.severity][1]))


def _place_in(line: str, problem: Problem) -> tuple[int, int]:
    """The one word that the message objects to, else the step's name, else the whole line."""
    objection = re.split(r"\.\s", problem.message, maxsplit=1)[0]
    choices = [[problem.step] if problem.step else []]
    if problem.code.startswith(("unknown-", "bad-", "duplicate-")):
        words = set(_WORD.findall(objection)) - _PROSE - {problem.step}
        choices = [_QUOTED.findall(objection), list(words)]
    for choice in choices:
        spans = [
            hit.span() for word in choice for hit in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", line)
        ]
        if len(spans) == 1:
            return spans[0]
    return 0, len(line)


_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def say_verdict(checked: Checked, chosen: Sequence[str]) -> None:
    if checked.errors:
        say(f"✘ {plural(checked.errors, 'error')}, {plural(checked.warnings, 'warning')}.", "red")
    elif checked.chains:
        found = plural(checked.warnings, "warning") if checked.warnings else "no problems"
        following = "Nothing to activate." if checked.is_active else " ".join(["Next: pc activate", *chosen])
        say(f"✔ {plural(checked.chains, 'chain')} checked, {found}. {following}", "green")
    else:
        say("There are no chains yet. `pc create NAME` makes one.")


def diff_lines(changed: ChainDiff) -> list[Text]:
    if not changed.diff:
        return [plain(f"{changed.chain} is modified only in a secret.")]
    return [plain(line, _DIFF_STYLES.get(line[:1], "")) for line in changed.diff.split("\n")]


def activation_lines(done: Activated) -> Iterator[RenderableType]:
    problems, activated, deactivated, _, changes = done.result
    yield from problem_lines(done.errors or [each for each in problems if each.chain in activated], {})
    yield from (f"✔ {name} is active, as version {number}" for name, number in activated.items())
    yield from (f"- {name} is deactivated, since its definition is gone" for name in deactivated)
    yield from (f"  {each.chain}: {each.outcome}" for each in changes if not done.errors)


def say_changes(changes: Sequence[ChangedStep]) -> None:
    for each in changes:
        say(f"{each.step} in {each.chain}: {each}.", "yellow")


def say_what_follows(done: Activated) -> None:
    if done.errors:
        say("✘ Nothing was activated.", "red")
    elif done.needs_scheduling:
        say("Next: pc schedule")
    elif done.unscheduled:
        say(f"Next: pc run {done.unscheduled[0]}")
    elif not (done.result.activated or done.result.deactivated or done.result.changes):
        say("Nothing has changed since the last activation.")


def versions_table(history: Sequence[VersionRow]) -> RenderableType:
    rows = [
        (str(number), "✔ active" if is_active else "", short_time(at, zone, 0), user, reason or "")
        for number, is_active, at, user, reason, zone in history
    ]
    return table(
        ("Version", "State", "Activated", "By", "Reason"), rows, right=("Version",), fold=("Reason",)
    )

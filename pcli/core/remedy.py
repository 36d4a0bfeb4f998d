"""What pc suggests, as data. Sentences, JSON and buttons are made from it, and nothing parses them."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple


class Command(NamedTuple):
    verb: str  # such as `repair`, or `daemon start`
    arguments: Sequence[str] = ()
    options: Sequence[tuple[str, str | None]] = ()  # each with its value, if it takes one
    params: Mapping[str, str | None] = {}  # None for a value that is secret or unknown

    def line(self, project: str | None = None) -> str:
        """For a shell, which refuses it until a variable gives each value that pc cannot."""
        words = ["pc", *self.verb.split(), *self.arguments]
        words += [word for option in self.options for word in option if word is not None]
        params = (
            f'-p {name}="${{{name}:?}}"' if value is None else f"-p {shlex.quote(f'{name}={value}')}"
            for name, value in self.params.items()
        )
        return " ".join(
            [*map(_quoted, words), *params, *([f"--project {shlex.quote(project)}"] if project else [])]
        )

    def option(self, name: str) -> str | None:
        return dict(self.options).get(name)


def _quoted(word: str) -> str:
    """A file's name may have control characters, or bytes that are not UTF-8."""
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode(errors="surrogateescape")
    spelt = (chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in data)
    return f"$'{''.join(spelt)}'"


class Remedy(NamedTuple):
    purpose: str  # such as "To go on"
    commands: Sequence[Command]  # one after the other

    def line(self, project: str | None = None) -> str:
        return " && ".join(command.line(project) for command in self.commands)

    def masked(self, mask: Callable[[str], str]) -> Remedy:
        def without_secrets(command: Command) -> Command:
            params = {
                name: value if value is None or mask(value) == value else None
                for name, value in command.params.items()
            }
            options = [(name, value and mask(value)) for name, value in command.options]
            return Command(command.verb, list(map(mask, command.arguments)), options, params)

        return self._replace(commands=list(map(without_secrets, self.commands)))


def remedy(purpose: str, verb: str, *arguments: object, option: str | None = None) -> Remedy:
    """Of one plain command."""
    return Remedy(purpose, [Command(verb, list(map(str, arguments)), [(option, None)] if option else [])])


def in_words(remedies: Iterable[Remedy], project: str | None = None) -> str:
    return " ".join(f"{each.purpose}: `{each.line(project)}`." for each in remedies)


def making_up(
    chain: str,
    dates: Iterable[str],
    params: Mapping[str, str | None],
    skips: Sequence[str] = (),
    file: str | None = None,
) -> Remedy:
    """A range has `--every-day`, since the schedule may have changed since the dates were lost."""
    spans = date_spans(dates)
    others = [("--skip", step) for step in skips] + ([("--file", file)] if file else [])
    commands = [
        Command(
            "run", [chain], [("--date", span), *[("--every-day", None)] * (".." in span), *others], params
        )
        for span in spans
    ]
    return Remedy("To make them up" if spans[1:] or ".." in spans[0] else "To make it up", commands)


def date_spans(dates: Iterable[str]) -> list[str]:
    """As `--date` takes them: days that follow each other become FIRST..LAST."""
    found: list[list[date]] = []
    for day in sorted(map(date.fromisoformat, set(dates))):
        if found and found[-1][1] + timedelta(1) == day:
            found[-1][1] = day
        else:
            found.append([day, day])
    return [str(first) if first == last else f"{first}..{last}" for first, last in found]


START_DAEMON = remedy("To start it", "daemon start")
RESTART_DAEMON = Remedy("To restart it", [Command("daemon stop"), Command("daemon start")])


def ending_pause(user: str, chains: Iterable[str]) -> Command:
    """It names the user, so that it does the same for whoever types it. An empty name means all chains."""
    return Command("resume", list(filter(None, chains)), [("--by", user)])

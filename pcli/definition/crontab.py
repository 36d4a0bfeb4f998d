"""Reading a crontab as cron does."""

from __future__ import annotations

import re
from typing import NamedTuple

from pcli.definition import scalars
from pcli.errors import PcError

_ASSIGNMENT = re.compile(r"""(["']?)([A-Za-z_][\w.-]*)\1\s*=\s*(.*?)\s*""")
_JOB = re.compile(r"(@\S+|(?:\S+\s+){4}\S+)(?:\s+(.*))?")
_LOOKS_LIKE_JOB = re.compile(r"@\w+\s|(?:[\d*][\w*,/-]*\s+){3}|m\s+h\s+dom|\w+=")


class Job(NamedTuple):
    line: int
    times: str
    command: str
    input: str  # what cron would write to its standard input
    variables: dict[str, str]  # those set above it
    comment: str  # the line right above it
    has_double_backslash: bool  # the one thing that crons read differently


class Skipped(NamedTuple):
    line: int
    reason: str


def parse_crontab(text: str, user: str | None = None) -> tuple[list[Job], list[Skipped]]:
    """With a `user`, each line names one, as in /etc/crontab, and the lines of others are skipped."""
    jobs: list[Job] = []
    skipped: list[Skipped] = []
    variables: dict[str, str] = {}
    comment = ""
    for number, typed in enumerate(text.split("\n"), 1):
        line = typed.strip()
        if assignment := _ASSIGNMENT.fullmatch(line):
            variables = variables | {assignment[2]: re.sub(r"""^(["'])(.*)\1$""", r"\2", assignment[3])}
        elif line and not line.startswith("#"):
            try:
                times, command = _split(line, user)
                jobs.append(
                    Job(number, times, *_command_and_input(command), variables, comment, "\\\\" in command)
                )
            except PcError as error:
                skipped.append(Skipped(number, str(error)))
        comment = line.strip("#-= \t") if line.startswith("#") else ""
        comment = "" if _LOOKS_LIKE_JOB.match(comment) else comment
    return jobs, skipped


def _split(line: str, user: str | None) -> tuple[str, str]:
    match = _JOB.fullmatch(line)
    if not match:
        raise PcError("it is neither NAME=value nor five time fields and a command.")
    times, command = scalars.cron(match[1]), match[2] or ""
    first, rest = [*command.split(maxsplit=1), "", ""][:2]
    if user is None and first == "root":
        raise PcError("it seems to name the user root.", hint="For /etc/crontab and its kin, add --system.")
    if user is not None and first != user:
        raise PcError(f"it runs as {first}, and this project's steps run as {user}.")
    command = command if user is None else rest
    if not command or command.startswith("%"):
        raise PcError("it has no command.")
    if re.match(r"-[nqs]\s|[*?]\s", command):
        raise PcError(f"its command begins with {command.split()[0]}, which only some schedulers understand.")
    return times, command


def _command_and_input(typed: str) -> tuple[str, str]:
    r"""The first % ends the command, each later one is a line break, and \% is a percent sign."""
    match = re.fullmatch(r"((?:\\.?|[^\\%])*)(?:%(.*))?", typed, re.S)
    assert match
    command = re.sub(r"\\([%\\])", r"\1", match[1])
    text = re.sub(r"\\.|%", lambda each: {"%": "\n", "\\%": "%"}.get(each[0], each[0]), match[2] or "")
    return command, text if text.endswith("\n") or not text else f"{text}\n"

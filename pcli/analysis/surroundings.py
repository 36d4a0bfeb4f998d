"""The rules for what a chain needs from pc.yaml and .env."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pcli.analysis.subject import Subject
from pcli.definition.dotenv import read_dotenv
from pcli.definition.text import BadFile
from pcli.errors import PcError, did_you_mean
from pcli.model.names import lookup
from pcli.model.problem import Problem
from pcli.model.settings import Settings
from pcli.project import DOTENV_FILE, SETTINGS_FILE
from pcli.timing.calendar import calendar_for

_ADDRESS = re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+|[^@<>]*<[^\s@,;<>]+@[^\s@,;<>]+>")


def check_surroundings(subject: Subject, settings: Settings) -> None:
    chain = subject.chain
    if chain.calendar is not None and (fault := _calendar_fault(chain.calendar, settings)):
        subject.report("unknown-calendar", fault, None, "calendar")
    for code, message in _recipient_faults((to for each in chain.notify for to in each.to), settings):
        is_own = "notify" in subject.definition.lines[None]
        subject.report(code, message if is_own else f"`chain_defaults`: {message}", None, "notify")
    for step in chain.steps:
        if step.notify:
            for code, message in _recipient_faults((to for each in step.notify for to in each.to), settings):
                subject.report(code, message, step, "notify")
        if step.params.get("queue") and step.type in ("command", "python") and not settings.broker:
            subject.report("missing-setting", f"`queue` needs a `broker` in {SETTINGS_FILE}.", step, "queue")
    for step, to in subject.using("sends_to"):
        for code, message in _recipient_faults([to], settings):
            subject.report(code, message, step, "to")
    known = settings.all_connections
    for step, name in subject.using("connects_to"):
        if name.lower() not in known:
            hint = did_you_mean(name, known) or f"Add it under `connections` in {SETTINGS_FILE}."
            key = next((key for key in ("connection", "source") if step.params.get(key) == name), None)
            shown = "of that name: a step names a connection, not its URL" if "://" in name else name
            subject.report("unknown-connection", f"there is no connection {shown}. {hint}", step, key)


def project_problems(root: Path, settings: Settings) -> Iterator[Problem]:
    """What is wrong in pc.yaml and .env beyond what reading pc.yaml finds."""
    try:
        read_dotenv(root)
    except BadFile as error:
        yield Problem(code=error.code, file=DOTENV_FILE, line=error.line or 1, message=error.message)
    faults: list[tuple[tuple[str, ...], str, str]] = [
        (("calendars", name), "unknown-calendar", fault)
        for name in settings.calendars
        if (fault := _calendar_fault(name, settings))
    ]
    for name, watchdog in settings.watchdogs.items():
        faults += [(("watchdogs", name, "to"), *fault) for fault in _recipient_faults(watchdog.to, settings)]
    for keys, code, message in faults:
        from pcli.definition.settings_file import settings_line

        yield Problem(code=code, file=SETTINGS_FILE, line=settings_line(root, *keys), message=message)


def _calendar_fault(name: str, settings: Settings) -> str:
    try:
        calendar_for(name, settings)
    except PcError as error:
        return str(error)
    return ""


def _recipient_faults(recipients: Iterable[str], settings: Settings) -> Iterator[tuple[str, str]]:
    pending, seen = list(recipients), set()
    for to in pending:
        if to.lower() in seen or "${" in to or "://" in to:
            continue
        seen.add(to.lower())
        if (members := lookup(settings.recipients, to)) is not None:
            pending += members
        elif re.search("[,;]", to) and not _ADDRESS.fullmatch(to):
            pending += filter(None, map(str.strip, re.split("[,;]", to)))
        elif not _ADDRESS.fullmatch(to.strip()):
            hint = did_you_mean(to, settings.recipients) or "Write an e-mail address, a URL or such a name."
            yield "unknown-recipient", f"{to!r} is no name under `recipients` in {SETTINGS_FILE}. {hint}"
        elif settings.mail is None:
            yield "missing-setting", f"mail to {to} needs a server. Set `mail` in {SETTINGS_FILE}."
            return

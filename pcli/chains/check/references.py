"""The rules for what a chain needs from pc.yaml and .env."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path

from pcli.chains.check.connections import check_connections, connection_mistake
from pcli.chains.check.subject import Subject
from pcli.chains.text_files import read_dotenv
from pcli.core.chain import RECOVERY
from pcli.core.placeholders import Scope, fill_url
from pcli.core.problem import Problem
from pcli.core.settings import Settings
from pcli.core.text import lookup
from pcli.core.timing.calendar import calendar_for
from pcli.errors import PcError, did_you_mean
from pcli.project import SETTINGS_FILE
from pcli.steps.registry import is_remote
from pcli.system import caller, extras

_ADDRESS = re.compile(r"[^\s@,;<>]+@[^\s@,;<>]+|[^@<>]*<[^\s@,;<>]+@[^\s@,;<>]+>")


def check_references(subject: Subject, root: Path, settings: Settings) -> None:
    _check_calendar(subject, settings)
    _check_recipients(subject, root, settings)
    check_connections(subject, root, settings)
    for step in subject.chain.steps:
        if is_remote(step) and not settings.broker:
            subject.report("missing-setting", f"`queue` needs a `broker` in {SETTINGS_FILE}.", step, "queue")
        if is_remote(step) and (lack := extras.lack("workers", "`queue`")):
            subject.report("missing-extra", lack, step, "queue")


def _check_calendar(subject: Subject, settings: Settings) -> None:
    if (name := subject.chain.calendar) is None:
        return
    if mistake := _calendar_mistake(name, settings):
        subject.report("unknown-calendar", mistake, None, "calendar")
        return
    for gap in calendar_for(name, settings).gaps(date.today().year):
        subject.report("calendar-gap", gap, None, "calendar", "warning")


def _check_recipients(subject: Subject, root: Path, settings: Settings) -> None:
    has_own_rules = "notify" in subject.modified.lines[None]
    for code, message in _recipient_mistakes(
        (to for each in subject.chain.notify for to in each.to), root, settings
    ):
        subject.report(code, message if has_own_rules else f"`chain_defaults`: {message}", None, "notify")
    for step in (each for each in subject.chain.steps if each.notify):
        for code, message in _recipient_mistakes(
            (to for each in step.notify for to in each.to), root, settings
        ):
            subject.report(code, message, step, "notify")
        if any(rule.when == RECOVERY for rule in step.notify):
            message = "only a chain can recover. Move this rule to the chain's `notify`."
            subject.report("bad-value", message, step, "notify")
    for step, use in subject.uses:
        for code, message in _recipient_mistakes([use.name], root, settings) if use.how == "sends_to" else ():
            subject.report(code, message, step, "to")


def project_problems(root: Path, settings: Settings) -> Iterator[Problem]:
    """What is wrong in pc.yaml beyond what reading it finds."""
    mistakes: list[tuple[tuple[str, ...], str, str]] = [
        (("calendars", name), "unknown-calendar", _calendar_mistake(name, settings))
        for name in settings.calendars
    ]
    for name in settings.connections:
        mistake = connection_mistake(name, settings.connection_keys(name), root)
        mistakes.append((("connections", name), "bad-value", mistake))
    for name, members in settings.recipients.items():
        mistakes += [(("recipients", name), "unknown-recipient", _url_mistake(to, root)) for to in members]
    for name, watchdog in settings.watchdogs.items():
        mistakes += [
            (("watchdogs", name, "to"), *each) for each in _recipient_mistakes(watchdog.to, root, settings)
        ]
    mistakes.append((("mail", "sender"), "bad-value", _sender_mistake(root, settings)))
    for keys, code, message in mistakes:
        if message:
            from pcli.chains.settings_file import settings_line

            yield Problem(code=code, file=SETTINGS_FILE, line=settings_line(root, *keys), message=message)


def _filled(text: str, root: Path) -> str | None:
    """None if it names a value that only a run will have."""
    if "${" not in text:
        return text.strip()
    with suppress(PcError):
        return fill_url(text, Scope(read_dotenv(root) | caller.environment())).strip()
    return None


def _sender_mistake(root: Path, settings: Settings) -> str:
    sender = _filled(settings.mail.sender or "", root) if settings.mail else None
    if not sender or (_ADDRESS.fullmatch(sender) and not re.search("[,;\n]", re.sub('".*"', "", sender))):
        return ""
    return (
        'the `sender` of `mail` is not one address. Write pc@example.com or "Night loads" <pc@example.com>.'
    )


def _url_mistake(typed: str, root: Path) -> str:
    """It shows only the scheme, since the rest is secret."""
    scheme, is_url, _ = (url := _filled(typed, root) or "").partition("://")
    if not is_url or _is_known_url(url):
        return ""
    hint = "For a plain webhook write https://HOST/PATH."
    shown = f"{scheme}:// URL" if scheme.isalnum() else "URL"
    return f"Apprise does not know a recipient's {shown}, or finds it incomplete. {hint}"


@cache
def _is_known_url(url: str) -> bool:
    # Loading Apprise's plug-ins takes longer than the rest of the check.
    if re.match(r"(?i)(http|json)s?://[\w\[]", url):
        return True
    from apprise import Apprise

    return Apprise.instantiate(url) is not None


def _calendar_mistake(name: str, settings: Settings) -> str:
    try:
        calendar_for(name, settings)
    except PcError as error:
        return str(error)
    return ""


def _recipient_mistakes(
    recipients: Iterable[str], root: Path, settings: Settings
) -> Iterator[tuple[str, str]]:
    pending, seen = list(recipients), set()
    for to in pending:
        if to.lower() in seen:
            continue
        seen.add(to.lower())
        if "${" in to or "://" in to:
            if mistake := _url_mistake(to, root):
                yield "unknown-recipient", mistake
        elif (members := lookup(settings.recipients, to)) is not None:
            pending += members
        elif re.search("[,;]", to) and not _ADDRESS.fullmatch(to):
            pending += filter(None, map(str.strip, re.split("[,;]", to)))
        elif not _ADDRESS.fullmatch(to.strip()):
            hint = did_you_mean(to, settings.recipients) or "Write an e-mail address, a URL or such a name."
            yield "unknown-recipient", f"{to!r} is no name under `recipients` in {SETTINGS_FILE}. {hint}"
        elif settings.mail is None:
            yield "missing-setting", f"mail to {to} needs a server. Set `mail` in {SETTINGS_FILE}."
            return
        elif mistake := _sender_mistake(root, settings):
            yield "bad-value", f"in {SETTINGS_FILE}, {mistake}"
            return

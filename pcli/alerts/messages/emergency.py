"""Messages about pc's own trouble. They go out at once, since the outbox needs a state and new processes."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pcli.alerts.findings.health import Fault
from pcli.alerts.findings.run_findings import Finding
from pcli.alerts.messages import trackers
from pcli.alerts.messages.message import Message
from pcli.alerts.messages.recipients import Address
from pcli.chains.opening import ProjectSite, environment, project_masker
from pcli.errors import PcError
from pcli.store.outbox import FindingKey
from pcli.store.state import State
from pcli.system import caller
from pcli.system.tasks import TimedCall

REPEAT = 3600.0  # seconds before an address hears of one thing again
_RETRY = 300.0  # seconds after a message that was not taken
_SEND_LIMIT = 60.0  # seconds
_MOST_LINES = 50


class DirectSending(NamedTuple):
    address: Address
    problem: str  # empty if the message was taken


def as_finding(fault: Fault) -> Finding:
    opening = " ".join(re.findall(r"[a-z]+", fault.message)[:4])  # a locked state is not a deleted one
    identity = FindingKey(f"unhealthy:{fault.kind}:{fault.chain}:{fault.run}:{opening}")
    return Finding(
        "unhealthy", fault.chain, None, fault.message, identity, remedies=fault.remedies, hint=fault.hint
    )


def variables(site: ProjectSite | State) -> dict[str, str]:
    """A broken .env must not keep the message from those whose address needs none of it."""
    try:
        return environment(site.root)
    except (PcError, OSError):
        return caller.environment()


class Messenger:
    """Tells each address of each finding at most once an hour.

    The record is the time of an empty file, which even a full disk usually has room for. It lies in
    the state folder, or failing that among the temporary files, and in any case in memory.
    """

    def __init__(self) -> None:
        self._told: dict[str, float] = {}

    def tell(
        self, site: ProjectSite, news: Mapping[Address, Sequence[Finding]], now: float
    ) -> list[DirectSending]:
        deliveries = []
        for address, findings in news.items():
            due = [(_name(address, each), each) for each in findings]
            due = [(name, each) for name, each in due if not self._was_told(site, name, now)]
            if not due:
                continue
            self._record(site, dict(due), now)  # first, so that a pass beside this one stays silent
            problems = (_send(site, address, each) for each in trackers.batches(address, [x for _, x in due]))
            if problem := next(filter(None, problems), ""):
                self._record(site, dict(due), now - REPEAT + _RETRY)
            deliveries.append(DirectSending(address, problem))
        return deliveries

    def _was_told(self, site: ProjectSite, name: str, now: float) -> bool:
        moments = [self._told[name]] if name in self._told else []
        for folder in _record_folders(site):
            with suppress(OSError):
                if folder.lstat().st_uid == os.geteuid():
                    moments.append((folder / name).stat().st_mtime)
        return any(abs(now - moment) < REPEAT for moment in moments)  # abs: the clock may have been set back

    def _record(self, site: ProjectSite, names: Iterable[str], moment: float) -> None:
        for name in names:
            self._told[name] = moment
            for folder in _record_folders(site):
                with suppress(OSError):
                    folder.mkdir(mode=0o700, exist_ok=True)
                    if folder.lstat().st_uid == os.geteuid():  # anyone can make it among the temporary files
                        (folder / name).touch()
                        os.utime(folder / name, (moment, moment))
                        break


def _record_folders(site: ProjectSite) -> list[Path]:
    folders = [site.folder / "told"]
    with suppress(FileNotFoundError):  # no temporary folder takes a file
        folders.append(Path(tempfile.gettempdir(), f"pc-told-{_digest(str(site.folder))}"))
    return folders


def _name(address: Address, finding: Finding) -> str:
    return _digest(f"{address.id} {finding.identity.key}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def _send(site: ProjectSite, address: Address, findings: Sequence[Finding]) -> str:
    """Gives the problem, if there is one."""
    try:
        from pcli.alerts.messages.sending import send

        message = _message(site, findings).fit_to_send(project_masker(site))
        call = partial(send, site.settings, variables(site), address, message)
        TimedCall.start(("send", address.id, message.text), call).result(_SEND_LIMIT)
    except (PcError, OSError, ImportError) as error:
        return str(error)
    return ""


def _message(site: ProjectSite, findings: Sequence[Finding]) -> Message:
    lines = []
    for each in findings[:_MOST_LINES]:
        whose = f"{each.kind}: {each.chain} run {each.run.id}: " if each.run else ""
        lines.append(f"- {whose}{each.sendable_message.rstrip('.')}. {each.advice}".rstrip())
    if len(findings) > _MOST_LINES:
        lines.append(f"- and {len(findings) - _MOST_LINES:,} more")
    where = f"Host:     {os.uname().nodename}\nProject:  {site.root}"
    text = "\n\n".join(
        ["pc needs attention.", "\n".join(lines), where, "This repeats each hour while it lasts.\n"]
    )
    subject = f"[pc] {site.root.name} needs attention: {findings[0].sendable_message}"
    return Message(subject, text, incident=trackers.incident_key(site.folder, findings[0].identity.key))

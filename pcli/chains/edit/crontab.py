"""Reading a crontab as cron does, and turning its jobs into chains that run alike at the same times."""

from __future__ import annotations

import re
import shlex
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from msgspec.structs import replace

from pcli.chains.edit.commands import Draft, program_of
from pcli.chains.edit.transport import Package, Part
from pcli.chains.text_files import read_dotenv
from pcli.chains.yaml import scalars
from pcli.chains.yaml.nodes import Mapping, parse_source
from pcli.chains.yaml.rendering import TypedValue, render
from pcli.chains.yaml.scalars import ProblemList
from pcli.core.placeholders import find_placeholders
from pcli.core.secrets import has_secret, is_secret, passwords_in
from pcli.core.settings import Mail
from pcli.errors import PcError
from pcli.project import CHAINS_FOLDER, DOTENV_FILE, SETTINGS_FILE

_ASSIGNMENT = re.compile(r"""(["']?)([A-Za-z_][\w.-]*)\1\s*=\s*(.*?)\s*""")
_JOB = re.compile(r"(@\S+|(?:\S+\s+){4}\S+)(?:\s+(.*))?")
_LOOKS_LIKE_JOB = re.compile(r"@\w+\s|(?:[\d*][\w*,/-]*\s+){3}|m\s+h\s+dom|\w+=")
_CRON_VARIABLES = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}  # what cron sets unless the crontab does
_FOR_CRON_ITSELF = (
    "MAILTO",
    "MAILFROM",
    "CRON_TZ",
    "CONTENT_TYPE",
    "CONTENT_TRANSFER_ENCODING",
    "RANDOM_DELAY",
)
_POSIX_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "ash", "mksh")
_DEBIANS_CRON = (Path("/etc/debian_version"), Path("/usr/sbin/cron"))  # cronie's program is crond
_LOCAL_MAIL = "mail: {host: localhost, security: none}  # this machine's mail server, which cron used\n"


class _CronJob(NamedTuple):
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


def _parse_crontab(text: str, user: str | None = None) -> tuple[list[_CronJob], list[Skipped]]:
    """With a `user`, each line names one, as in /etc/crontab, and the lines of others are skipped."""
    jobs: list[_CronJob] = []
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
                    _CronJob(
                        number, times, *_command_and_input(command), variables, comment, "\\\\" in command
                    )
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


class Converted(NamedTuple):
    package: Package
    skipped: list[Skipped]
    notes: list[str]


def has_debians_cron() -> bool:
    """Debian's cron ignores CRON_TZ."""
    return all(path.exists() for path in _DEBIANS_CRON)


def convert_crontab(
    draft: Draft, text: str, prefix: str, zone: str, user: str | None, *, ignores_cron_tz: bool
) -> Converted:
    """`zone` is the machine's, which cron goes by. Changes to pc.yaml and .env are left in the draft."""
    jobs, skipped = _parse_crontab(text, user)
    package, notes, secrets = Package(), [], _Secrets(draft)
    for job in jobs:
        asked_zone = job.variables.get("CRON_TZ")
        if ignores_cron_tz:
            job = job._replace(variables=job.variables | {"CRON_TZ": ""})
        try:
            name = _name(job, scalars.name(prefix), package, draft.settings.max_name_length)
            chain = _chain(job, name, zone if draft.settings.timezone not in (None, zone) else None, secrets)
        except PcError as error:
            skipped.append(Skipped(job.line, str(error)))
            continue
        package.chains[name] = Part(f"{CHAINS_FOLDER}/crontab/{name.lower()}.yaml", render(chain))
        if asked_zone and asked_zone != zone:
            notes.append(_zone_note(name, asked_zone, zone, ignores_cron_tz))
        if job.has_double_backslash:
            notes.append(f"{name}: \\\\ became \\, as in the cron of Debian and BSD. Red Hat's keeps both.")
        if chain.get("notify") and _add_local_mail(draft):
            notes.append(f"{SETTINGS_FILE} had no `mail`, so it now names this machine's mail server.")
    return Converted(package, sorted(skipped), [*notes, *secrets.notes])


def _zone_note(name: str, asked: str, machine: str, is_ignored: bool) -> str:
    if is_ignored:
        return (
            f"{name} starts by {machine}, as the job did: this machine's cron ignores CRON_TZ. "
            f"For the times of {asked}, set `timezone: {asked}`."
        )
    return (
        f"{name} starts by {asked}, as CRON_TZ says. The cron of Debian and Ubuntu ignores CRON_TZ: "
        "if the job ran there, set `timezone` to that machine's zone."
    )


def _chain(job: _CronJob, name: str, zone: str | None, secrets: _Secrets) -> dict[str, Any]:
    variables = _CRON_VARIABLES | job.variables
    script = _script(job, variables["SHELL"])
    env = {
        key: secrets.stand_in(key, value) for key, value in variables.items() if key not in _FOR_CRON_ITSELF
    }
    if stand_in := secrets.command_stand_in(name, script):
        script, env = 'eval "$CRON_COMMAND"', env | {"CRON_COMMAND": stand_in}
    step = {
        "run": TypedValue(script),
        "shell": _literal(f"{shlex.quote(variables['SHELL'])} -c"),
        "dir": _literal(variables["HOME"]) if variables.get("HOME") else "${env.HOME}",
        "env": env,
    }
    chain = {
        "chain": name,
        "description": job.comment or None,
        "component": "Crontab",
        "start": {"cron": job.times, "missed": "skip"},
        "timezone": scalars.zone(variables["CRON_TZ"]) if variables.get("CRON_TZ") else zone,
        "overlap": "allow",
        "notify": _notify(variables["MAILTO"]) if "MAILTO" in variables else None,
        "steps": {"JOB": step},
    }
    return {key: value for key, value in chain.items() if value is not None}


def _literal(text: str) -> str:
    """cron expands nothing in a variable's value."""
    return TypedValue(text.replace("${", "$${"))


def _script(job: _CronJob, shell: str) -> str:
    if any(
        each.root in ("params", "steps", "run", "env") for each in find_placeholders(job.command + job.input)
    ):
        raise PcError("its command holds text that pc would take for a placeholder.")
    if not job.input:
        return job.command
    if PurePosixPath(shell).name not in _POSIX_SHELLS:
        raise PcError(f"it gives its command input with %, which cannot be written for {shell}.")
    end = next(word for n in range(len(job.input) + 1) if (word := "INPUT" + "_" * n) not in job.input)
    return f"exec <<'{end}'\n{job.input}{end}\n{job.command}\n"


def _notify(mailto: str) -> Any:
    to = [_literal(each if "@" in each else f"{each}@localhost") for each in re.findall(r"[^\s,]+", mailto)]
    return {"to": to} if to[1:] else to[0] if to else []


def _name(job: _CronJob, prefix: str, package: Package, limit: int) -> str:
    stem = program_of(job.command)
    endings = (f"_{n}" if n > 1 else "" for n in range(1, len(package.chains) + 2))
    names = (f"{prefix}{stem}"[: max(1, limit - len(ending))].rstrip("_") + ending for ending in endings)
    return next(name for name in names if name not in package.chains)


def _add_local_mail(draft: Draft) -> bool:
    if draft.settings.mail or SETTINGS_FILE in draft.texts:
        return False
    old = draft.text(SETTINGS_FILE)
    text, problems = f"{old.rstrip()}\n{_LOCAL_MAIL}".lstrip("\n"), ProblemList(SETTINGS_FILE)
    found = parse_source(text, problems).documents
    if problems.found or len(found) != 1 or not isinstance(found[0], Mapping):
        return False
    if sum(key.text.lower() == "mail" for key, _ in found[0].pairs) > 1:
        return False
    draft.texts[SETTINGS_FILE] = text
    draft.settings = replace(draft.settings, mail=Mail("localhost", security="none"))
    return True


class _Secrets:
    """A crontab is private and a chain file is not, so secret values go to .env."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._known = read_dotenv(draft.root)
        self.notes: dict[str, None] = {}

    def stand_in(self, name: str, value: str) -> str:
        listed = name.lower() in map(str.lower, self._draft.settings.secrets)
        if not value or not (listed or is_secret(name, value) or passwords_in(value)):
            return _literal(value)
        stand_in = self._moved(name, value)
        self.notes[f"{name} looks secret, so its value is in {DOTENV_FILE}. Jobs get it as {stand_in}."] = (
            None
        )
        return stand_in

    def command_stand_in(self, chain: str, script: str) -> str | None:
        """The whole command moves, since only a shell could tell how a part of it is quoted."""
        if not has_secret(script, self._draft.settings.secrets):
            return None
        self.notes[f"{chain}: its command seems to hold a secret, so the command is in {DOTENV_FILE}."] = None
        return self._moved(chain.replace("-", "_"), script)

    def _moved(self, name: str, value: str) -> str:
        """Under a name of its own, since .env reaches every chain."""
        keys = (f"CRON_SECRET_{name}" + (f"_{n}" if n > 1 else "") for n in range(1, len(self._known) + 2))
        key = next(each for each in keys if self._known.get(each, value) == value)
        if key not in self._known:
            self._known[key] = value
            quoted = re.sub(r"['\\]", r"\\\g<0>", value)
            self._draft.texts[DOTENV_FILE] = (
                f"{self._draft.text(DOTENV_FILE).rstrip()}\n{key}='{quoted}'\n".lstrip()
            )
        return f"${{env.{key}}}"

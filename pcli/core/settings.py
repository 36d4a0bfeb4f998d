"""What pc.yaml holds. `${env.X}` stays unfilled here, so that no secret is stored; it is filled on use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pcli.core.chain import Record
from pcli.core.connections import (
    Connection,
    ConnectionKeys,
    Purpose,
    connection_secrets,
    purpose_of,
    resolved,
    wrong_purpose,
)
from pcli.core.placeholders import Scope, fill_url, find_placeholders
from pcli.core.problem import Problem
from pcli.core.secrets import recipient_secrets, secrets_in
from pcli.core.text import lookup
from pcli.core.values import Count, Cron, Day, Duration, Name, ServerUrl, TimeOfDay, Zone, doc
from pcli.errors import StepError, did_you_mean

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DEFAULT_CONNECTIONS = {"warehouse": "sqlite:///warehouse.db"}


class Mail(Record, frozen=True):
    host: Annotated[str, doc("The name or address of the SMTP server.")]
    port: Annotated[
        Count | None, doc("The server's port. Default: 587 for starttls, 465 for tls, 25 for none.")
    ] = None
    security: Annotated[Literal["starttls", "tls", "none"], doc("How the connection is encrypted.")] = (
        "starttls"
    )
    sender: Annotated[str | None, doc("The From address. Default: pc@ and the machine's name.")] = None
    user: Annotated[str | None, doc("The login name.")] = None
    password: Annotated[
        str | None, doc("The login's password. Keep it in .env, and write `${env.NAME}` here.")
    ] = None


class CalendarSettings(Record, frozen=True):
    country: Annotated[
        str | None,
        doc(
            "The country whose public holidays are days off, like `DE`. When a law changes, upgrade the "
            "package `holidays`."
        ),
    ] = None
    subdivision: Annotated[str | None, doc("The state or province whose holidays count too, like `BY`.")] = (
        None
    )
    weekend: Annotated[
        tuple[Weekday, ...] | None,
        doc("The days off in each week. Default: the country's, else sat and sun."),
    ] = None
    holidays: Annotated[tuple[Day, ...], doc("More dates that are days off.")] = ()
    workdays: Annotated[tuple[Day, ...], doc("Dates that are workdays, whatever the other keys say.")] = ()


class Watchdog(Record, frozen=True):
    every: Annotated[Duration | None, doc("The watchdog runs at this interval.")] = None
    cron: Annotated[
        tuple[Cron, ...], doc("It runs as these crontab times would, in the project's time zone.")
    ] = ()
    daily: Annotated[
        tuple[TimeOfDay, ...], doc("It runs at these times of day, in the project's time zone.")
    ] = ()
    days: Annotated[Count, doc("How many days it looks back.")] = 2
    chains: Annotated[
        tuple[str, ...], doc("The chains that it watches, as names or patterns. Default: every chain.")
    ] = ()
    to: Annotated[
        tuple[str, ...], doc("Who gets its digest, which is one message with all new findings.")
    ] = ()
    subject: Annotated[str | None, doc("Replaces the digest's subject.")] = None
    text: Annotated[str | None, doc("A text that stands above the findings in the digest.")] = None


class Settings(Record, frozen=True):
    timezone: Annotated[Zone | None, doc("The chains' time zone. Default: the machine's.")] = None
    state_dir: Annotated[
        str,
        doc("The folder for active versions, runs and logs: on a local disk, and new or empty at first."),
    ] = ".pc"
    shell: Annotated[
        str, doc("The shell for commands. A step's `run` text is added as its last argument.")
    ] = "bash -eo pipefail -c"
    max_runs: Annotated[
        Count,
        doc(
            "How many runs may work at once, not counting subchains. The others queue, by priority and "
            "then by age."
        ),
    ] = 16
    max_name_length: Annotated[Count, doc("The longest name that a chain may have.")] = 64
    autostart: Annotated[bool, doc("With true, pc starts the daemon whenever something needs the clock.")] = (
        True
    )
    suggest: Annotated[bool, doc("With true, `pc add` suggests the steps that usually go with a load.")] = (
        True
    )
    keep_logs: Annotated[
        Duration | None, doc("Runs older than this are deleted with their logs. By default, all are kept.")
    ] = None
    secrets: Annotated[tuple[str, ...], doc("More variables and params whose values pc masks.")] = ()
    locks: Annotated[
        dict[Name, Count], doc("For each lock, how many steps may hold it at once. Default: one.")
    ] = {}
    external_events: Annotated[
        tuple[Name, ...],
        doc("Events that are raised from outside, so that `pc check` expects no step to raise them."),
    ] = ()
    # Merged into each chain when its file is read, so nothing reads it from here.
    chain_defaults: Annotated[
        dict[str, Any],
        doc("Keys for every chain that does not set them. A change needs `pc activate`."),
    ] = {}
    mail: Annotated[Mail | None, doc("The server through which pc sends e-mail.")] = None
    recipients: Annotated[
        dict[Name, tuple[str, ...]], doc("Names for lists of e-mail addresses, URLs and other such names.")
    ] = {}
    calendars: Annotated[
        dict[Name, CalendarSettings], doc("Calendars of workdays, each under its name.")
    ] = {}
    connections: Annotated[
        dict[Name, str | ConnectionKeys],
        doc(
            "Other systems by name, each a URL or a mapping. `warehouse` defaults to "
            "`sqlite:///warehouse.db`."
        ),
    ] = {}
    watchdogs: Annotated[
        dict[Name, Watchdog], doc("The watchdogs that the daemon runs, each under its name.")
    ] = {}
    ping: Annotated[str | None, doc("A URL that the daemon calls each minute while all is healthy.")] = None
    url: Annotated[
        ServerUrl | None,
        doc("Where people reach `pc serve`, like `https://pc.example.com`. Messages then link to their run."),
    ] = None
    broker: Annotated[
        str | None, doc("The URL of the Redis server that carries steps with a `queue` to their workers.")
    ] = None
    worker_timeout: Annotated[
        Duration, doc("A worker that is silent for this long counts as lost. The least is 2s.")
    ] = 60.0

    @property
    def all_connections(self) -> dict[str, str]:
        """Their URLs as typed, by lower-case name, with the default warehouse."""
        return DEFAULT_CONNECTIONS | {
            name.lower(): each if isinstance(each, str) else each.url
            for name, each in self.connections.items()
        }

    def connection_keys(self, name: str) -> ConnectionKeys:
        """As typed. Raises StepError if there is none of that name."""
        typed = lookup(self.connections, name) or DEFAULT_CONNECTIONS.get(name.lower())
        if typed is None:
            hint = did_you_mean(name, self.all_connections) or "Add it under `connections` in pc.yaml."
            shown = "of that name: a step names a connection, not its URL" if "://" in name else name
            raise StepError(f"there is no connection {shown}.", hint=hint)
        return ConnectionKeys(typed) if isinstance(typed, str) else typed

    def connection(self, name: str, scope: Scope, root: Path, purpose: Purpose | None = None) -> Connection:
        """Ready for use. Raises StepError if it is unknown, cannot work, or serves another purpose."""
        found = resolved(name, self.connection_keys(name), scope, root)
        if purpose and (actual := purpose_of(found.scheme)) != purpose:
            raise wrong_purpose(name, actual, purpose)
        return found

    def file_connections(self, scope: Scope, root: Path) -> Callable[[str], Connection]:
        """Gives each by its name."""
        return lambda name: self.connection(name, scope, root, "files")


def project_secrets(settings: Settings, env: Mapping[str, str]) -> set[str]:
    """The secrets in an environment and in pc.yaml."""
    values = {"broker": settings.broker or ""}
    with suppress(StepError):  # a URL's password is secret, whatever its variable is called
        values["broker"] = fill_url(values["broker"], Scope(env))
    if settings.mail and (password := settings.mail.password):
        names = [each.path for each in find_placeholders(password)]
        values["password"] = env.get(names[0], "") if names else password
    groups = [*settings.recipients.values(), *(watchdog.to for watchdog in settings.watchdogs.values())]
    recipients = [recipient for group in groups for recipient in group]
    recipients += [settings.ping] if settings.ping else []  # whoever knows that URL can silence the alarm
    found = secrets_in(env, settings.secrets) | secrets_in(values) | recipient_secrets(recipients, env)
    keys = map(settings.connection_keys, settings.connections)
    return found.union(*(connection_secrets(each, env) for each in keys))


class SettingsReading(NamedTuple):
    settings: Settings
    problems: list[Problem]
    text: bytes | None = None  # of pc.yaml, if the settings stem from nothing else

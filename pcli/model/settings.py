"""What pc.yaml holds. `${env.X}` stays unfilled here, so that no secret is stored; it is filled on use."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pcli.model.chain import Record
from pcli.model.values import Count, Cron, Day, Duration, Name, Origin, TimeOfDay, Zone, doc

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DEFAULT_CONNECTIONS = {"warehouse": "sqlite:///warehouse.db"}


class Mail(Record, frozen=True):
    host: Annotated[str, doc("The SMTP server.")]
    port: Annotated[Count | None, doc("Default: 587 for starttls, 465 for tls, 25 for none.")] = None
    security: Annotated[Literal["starttls", "tls", "none"], doc("How the line is encrypted.")] = "starttls"
    sender: Annotated[str | None, doc("The From address. Default: pc@ and the machine's name.")] = None
    user: Annotated[str | None, doc("The login name.")] = None
    password: Annotated[str | None, doc("The login's password, best as ${env.NAME}.")] = None


class CalendarSettings(Record, frozen=True):
    country: Annotated[str | None, doc("Whose public holidays count, like DE.")] = None
    subdivision: Annotated[str | None, doc("The state or province, like BY.")] = None
    weekend: Annotated[
        tuple[Weekday, ...] | None, doc("Days off in each week. Default: the country's, else sat and sun.")
    ] = None
    holidays: Annotated[tuple[Day, ...], doc("More days off.")] = ()
    workdays: Annotated[tuple[Day, ...], doc("Days that are worked, whatever else says.")] = ()


class Watchdog(Record, frozen=True):
    every: Annotated[Duration | None, doc("Runs at this interval.")] = None
    cron: Annotated[tuple[Cron, ...], doc("Runs as these crontab lines would.")] = ()
    daily: Annotated[tuple[TimeOfDay, ...], doc("Runs at these times of day.")] = ()
    days: Annotated[Count, doc("How many days it looks back.")] = 2
    chains: Annotated[tuple[str, ...], doc("Names or patterns. Default: every chain.")] = ()
    to: Annotated[tuple[str, ...], doc("Who gets the digest.")] = ()
    subject: Annotated[str | None, doc("Replaces the digest's subject.")] = None
    text: Annotated[str | None, doc("Stands above the findings.")] = None


class Settings(Record, frozen=True):
    timezone: Annotated[Zone | None, doc("The zone of all times. Default: the machine's.")] = None
    state_dir: Annotated[str, doc("Where active versions, runs and logs are kept.")] = ".pc"
    shell: Annotated[str, doc("A `run` string is appended as the last argument.")] = "bash -eo pipefail -c"
    max_runs: Annotated[Count, doc("How many top-level runs work at once.")] = 16
    max_name_length: Annotated[Count, doc("The longest name that a chain may have.")] = 20
    autostart: Annotated[bool, doc("Start the daemon when something needs the clock.")] = True
    suggest: Annotated[bool, doc("`pc add` suggests default chains.")] = True
    keep_logs: Annotated[Duration | None, doc("Older runs are pruned. Default: kept for ever.")] = None
    secrets: Annotated[tuple[str, ...], doc("More variables and params to mask.")] = ()
    locks: Annotated[dict[Name, Count], doc("How many steps may hold each lock at once.")] = {}
    external_events: Annotated[tuple[Name, ...], doc("Events that no step is expected to raise.")] = ()
    # Merged into each chain when its file is read, so nothing reads it from here.
    chain_defaults: Annotated[dict[str, Any], doc("Chain keys for every chain that does not set them.")] = {}
    mail: Annotated[Mail | None, doc("The mail server.")] = None
    recipients: Annotated[dict[Name, tuple[str, ...]], doc("Names for lists of addresses and URLs.")] = {}
    calendars: Annotated[dict[Name, CalendarSettings], doc("Named calendars of workdays.")] = {}
    connections: Annotated[dict[Name, str], doc("Database URLs, by name.")] = {}
    watchdogs: Annotated[dict[Name, Watchdog], doc("Watchdogs that the daemon runs.")] = {}
    ping: Annotated[str | None, doc("A URL that the daemon calls each minute while all is healthy.")] = None
    url: Annotated[Origin | None, doc("Where people reach `pc serve`. Messages link to it.")] = None
    broker: Annotated[str | None, doc("The Redis URL for remote steps.")] = None
    worker_timeout: Annotated[Duration, doc("A worker that is silent for so long is lost.")] = 60.0

    @property
    def all_connections(self) -> dict[str, str]:
        """By lower-case name, with the default warehouse."""
        return DEFAULT_CONNECTIONS | {name.lower(): url for name, url in self.connections.items()}

"""What a runner and a worker tell each other. Each says all it knows at every beat, so a broker may forget.

The runner offers a `Task`. Every delivery of it makes up a claim and posts `Report`s. The runner stores one
claim durably and names it in its `Instruction`, the order; only that delivery starts the step.

An order also repeats the time of the last report heard, and the step may run only for a while from that time.
So a step has ended, whatever was cut off or killed, before its runner takes the worker for lost.
"""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import NamedTuple

from msgspec import Struct

from pcli.core.chain import Step
from pcli.core.placeholders import Scope, checked_url, fill_url
from pcli.core.settings import Settings
from pcli.errors import PcError, StepError
from pcli.project import SETTINGS_FILE

BEAT = 0.25  # seconds between reports, and between orders, when nothing happens


class BrokerError(PcError):
    """It may pass, so callers try again."""


class Limits(NamedTuple):
    """In seconds. All follow from the scheduler's `worker_timeout`."""

    silence: float  # the runner takes the worker for lost

    @property
    def lease(self) -> float:
        """The worker ends a step of whose runner it hears nothing."""
        return self.silence * 3 / 4

    @property
    def guard_delay(self) -> float:
        """Past the lease, the guard acts for a worker that is frozen."""
        return self.silence / 30

    @property
    def last_grace(self) -> float:
        """The most that `kill_after` may then be."""
        return self.silence / 6


class Task(Struct, frozen=True):
    attempt: str  # its id
    number: int  # of the attempt
    step: Step  # unfilled
    chain_env: dict[str, str]  # unfilled
    params: dict[str, str]
    run: dict[str, str]
    outputs: dict[str, dict[str, str]]  # those that placeholders name, by step in lower case
    withheld: list[str]  # the variables that a local step would get, and that are secret
    worker_timeout: float
    secret_names: list[str] = []  # the scheduler's `secrets` setting
    label: str = ""  # the step's name, with its item if it has one

    @property
    def title(self) -> str:
        return f"{self.run['chain']} run {self.run['id']}, {self.label or self.step.name}"


class TaskResult(Struct, frozen=True):
    succeeded: bool
    reason: str = ""
    exit_code: int | None = None
    outputs: dict[str, str] = {}
    seconds: float = 0.0  # that the step took
    warnings: list[str] = []


class Report(Struct, frozen=True):
    claim: str
    at: float  # by the worker's clock, which only the worker compares with
    offset: int = 0  # in the step's output, of the bytes that come with this report
    result: TaskResult | None = None  # no output follows
    is_last: bool = False  # the worker has left, so nothing can be sent again
    heard: float = 0.0  # as in the last order that renewed the lease
    secret_spans: list[tuple[int, int]] = []  # offset and length of output that has since proved secret


class Instruction(Struct, frozen=True):
    claim: str | None = None
    heard: float = 0.0  # `at` of that claim's latest report
    received: int = 0  # bytes of output
    has_gap: bool = False  # that report began past `received`
    stop: str | None = None  # the reason to end the step
    is_over: bool = False


def broker_url(settings: Settings, env: Mapping[str, str]) -> str:
    if not (find_spec("rq") and find_spec("redis")):
        raise StepError(
            "remote steps need the `workers` extra.", hint="In a clone of pc: pip install '.[workers]'"
        )
    if not settings.broker:
        raise StepError(f"remote steps need a `broker` in {SETTINGS_FILE}.")
    try:
        url = fill_url(settings.broker, Scope(env)).strip()
    except StepError as error:
        raise StepError(f"`broker`: {error}", hint="Set it in .env.") from error
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise StepError("`broker` must begin with redis://, rediss:// or unix://.")
    checked_url(url, "the `broker`")
    if not re.match(r"unix:|\w+://[^/?]*(/[0-9]*/?)?(\?|$)", url):  # the library would take it for 0
        raise StepError(
            "the database in `broker` is not a number.", hint="End the URL in /0, /1 or the like."
        )
    return url

"""An attempt that takes a `parallel` place, as the runner sees it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

NOT_YET = "pc: not yet"  # the output by which a probe's Call says why the wait goes on


class Outcome(NamedTuple):
    succeeded: bool
    reason: str = ""
    exit_code: int | None = None
    outputs: Mapping[str, str] = {}
    branch: str | None = None
    ended: float | None = None  # where it was learnt late
    warnings: Sequence[str] = ()  # they count only if it succeeded
    was_stopped: bool = False  # pc ended its process, as at a timeout
    is_final: bool = False  # a failure that `retry` must leave alone


class Job(Protocol):
    def start(self) -> None:
        """Called once the attempt is committed."""

    def stop(self, reason: str) -> None:
        """Begins to end it, and `poll` tells when that is done. It may be called more than once."""

    def poll(self, now: float) -> Outcome | None:
        """Never blocks. Once it gives an outcome, the log is masked."""

    def next_look(self, now: float) -> float | None:
        """When to poll, if no child's end or wake-up comes first."""

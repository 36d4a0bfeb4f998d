"""APScheduler's part: it rings the daemon's bell on time. What is due always comes from the state."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

_MICROSECOND = 1e-6  # a datetime's grain: rounding to it must not ring before the moment


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Over `timing`, because APScheduler's own cron trigger misreads weekdays and clock changes."""

    def __init__(self, first: float, next_slot: Callable[[float], float | None]) -> None:
        self._first, self._next_slot = first, next_slot

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        slot = self._first if previous_fire_time is None else self._next_slot(now.timestamp())
        return None if slot is None else datetime.fromtimestamp(slot + _MICROSECOND, UTC)


class Nudges:
    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._moments: dict[str, float] = {}
        # Ringing takes no time, so it needs no thread of its own; and no nudge is ever too late.
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    def follow(self, key: str, name: str, trigger: SlotTrigger) -> None:
        self._scheduler.add_job(self._ring, trigger, id=key, name=name, replace_existing=True)

    def once(self, key: str, moment: float | None) -> None:
        """Replaces the earlier nudge with that key."""
        if moment is not None and moment != self._moments.get(key):
            self._moments[key] = moment
            self.follow(key, key, SlotTrigger(moment, lambda _: None))

    def drop(self, key: str) -> None:
        with suppress(JobLookupError):
            self._scheduler.remove_job(key)

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)

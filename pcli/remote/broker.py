"""Every call to Redis. RQ carries the tasks; an attempt's reports are a stream, and its order is a key."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import msgspec
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.job import Job
from rq.serializers import JSONSerializer

from pcli.errors import PcError
from pcli.remote.protocol import BEAT, Instruction, Report, Task
from pcli.store.schema import from_json, to_json

_SOCKET_TIMEOUT = 5.0  # seconds
_PRESENCE = 10  # seconds for which a worker's sign of life counts
_KEEP_REPORTS = 7 * 86_400  # seconds; a repair of a crashed run can still learn how its step ended
_REPORTS_AT_ONCE = 32


class BrokerError(PcError):
    """It may pass, so callers try again."""


class StreamEntry(NamedTuple):
    id: bytes
    report: Report
    output: bytes


@cache
def broker_at(url: str) -> Broker:
    """One pool of connections for all threads."""
    return Broker(url)


class Broker:
    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = Redis.from_url(
                url,
                protocol=2,
                socket_timeout=_SOCKET_TIMEOUT,
                socket_connect_timeout=_SOCKET_TIMEOUT,
                retry=Retry(NoBackoff(), 0),
            )
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option, without connecting
        except (ValueError, TypeError, RedisError) as error:
            # The library's message may quote a part of the password.
            raise PcError(
                "`broker` is not a Redis URL.",
                hint="Write redis://HOST:PORT/0, with :PASSWORD@ before the host if it needs one.",
            ) from error

    def offer(self, queue: str, task: Task, seconds: float) -> None:
        """Unless `renew_offer` is called, it is gone after that time."""
        with _calling():
            tasks = self._queue(queue)
            tasks.remove(task.attempt)
            # The function is only a label: a worker never imports what the broker names.
            tasks.enqueue_call(
                "pc.step", [to_json(task)], job_id=task.attempt, description=task.attempt,
                timeout=-1, result_ttl=0, ttl=math.ceil(seconds),
            )  # fmt: skip

    def renew_offer(self, attempt: str, queue: str, seconds: float) -> bool:
        """False if the task is not in the queue."""
        with _calling():
            is_kept = self._redis.expire(Job.key_for(attempt), math.ceil(seconds))
            return bool(is_kept) and self._redis.lpos(self._queue(queue).key, attempt) is not None

    def take(self, queues: Sequence[str]) -> Task | None:
        """Waits for a second. Raises PcError for a task that cannot be read."""
        with _calling():
            try:
                taken = Queue.dequeue_any(
                    [self._queue(name) for name in queues], 1, self._redis, serializer=JSONSerializer
                )
            except DequeueTimeout:
                return None
            if taken is None:
                return None
            job, queue = taken
            queue.intermediate_queue.remove(job.id)
            self._redis.delete(job.key)
        try:
            return from_json(job.args[0], Task)
        except (DeserializationError, LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise PcError(
                "passed over a task that cannot be read.", hint="Run the same pc here as on the scheduler."
            ) from error

    def show_presence(self, queues: Sequence[str]) -> None:
        with _calling():
            for queue in queues:
                self._redis.set(_presence(queue), 1, ex=_PRESENCE)

    def has_worker(self, queue: str) -> bool:
        with _calling():
            return bool(self._redis.exists(_presence(queue)))

    def post(self, attempt: str, report: Report, output: bytes = b"") -> None:
        with _calling(), self._redis.pipeline() as together:
            together.xadd(_reports(attempt), {"report": to_json(report), "output": output})
            together.expire(_reports(attempt), _KEEP_REPORTS).execute()

    def reports(self, attempt: str) -> list[StreamEntry]:
        """The oldest that have not been dropped. Waits a beat for one."""
        with _calling():
            found = self._redis.xread({_reports(attempt): 0}, _REPORTS_AT_ONCE, int(BEAT * 1000))
            return [
                StreamEntry(entry_id, from_json(fields[b"report"], Report), fields[b"output"])
                for _, entries in found or ()
                for entry_id, fields in entries
            ]

    def last_report(self, attempt: str, claim: str) -> tuple[Report, float] | None:
        """With its age in seconds. It is there only while no runner reads the reports."""
        with _calling():
            for entry_id, fields in self._redis.xrevrange(_reports(attempt), count=_REPORTS_AT_ONCE):
                if (report := from_json(fields[b"report"], Report)).claim == claim:
                    return report, self._redis.time()[0] - int(entry_id.partition(b"-")[0]) / 1000
        return None

    def drop(self, attempt: str, entries: Sequence[StreamEntry]) -> None:
        with _calling():
            self._redis.xdel(_reports(attempt), *(entry.id for entry in entries))

    def drop_all(self, attempt: str) -> None:
        with _calling():
            self._redis.delete(_reports(attempt))

    def give(self, attempt: str, order: Instruction, seconds: float) -> None:
        with _calling():
            self._redis.set(_order(attempt), to_json(order), ex=math.ceil(seconds))

    def order(self, attempt: str) -> Instruction | None:
        with _calling():
            text = self._redis.get(_order(attempt))
            return from_json(text, Instruction) if text else None

    def withdraw(self, attempt: str, queue: str) -> None:
        with _calling(), self._redis.pipeline() as together:
            self._queue(queue).remove(attempt, pipeline=together)
            together.delete(Job.key_for(attempt), _reports(attempt)).execute()

    def _queue(self, name: str) -> Queue:
        return Queue(f"pc-{name.lower()}", self._redis, serializer=JSONSerializer)


@contextmanager
def _calling() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        raise BrokerError(f"the broker cannot be used: {str(error).rstrip('.')}") from error
    except (LookupError, ValueError, msgspec.ValidationError) as error:
        raise BrokerError("the broker holds a message that this pc cannot read") from error


def _presence(queue: str) -> str:
    return f"pc:worker:{queue.lower()}"


def _reports(attempt: str) -> str:
    return f"pc:reports:{attempt}"


def _order(attempt: str) -> str:
    return f"pc:order:{attempt}"

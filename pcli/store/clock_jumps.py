"""Queries on the readings and jumps of the clock, and on the times that a wrong clock has stored."""

import json
from typing import NamedTuple

from pcli.core.timing.wall import DAY_SECONDS
from pcli.store import runs
from pcli.store.state import State
from pcli.system import machine

LEAST_JUMP = 60.0  # seconds
LEAP = 7.0 * DAY_SECONDS
TRUSTED_AFTER = 3600.0  # seconds for which a new time must hold
_PROJECT = 0  # the project's own reading; the others are those of waiting runs


class Reading(NamedTuple):
    wall: float
    boot: str
    uptime: float

    def step_since(self, earlier: "Reading") -> float | None:
        """By how much the clock was set in between. None if a restart of the machine hides that."""
        if self.boot != earlier.boot or self.uptime < earlier.uptime:
            return None
        return (self.wall - earlier.wall) - (self.uptime - earlier.uptime)


class Jump(NamedTuple):
    at: float  # by the new time
    seconds: float  # ahead if positive
    measured: bool  # if not, the machine may only have been off for so long
    last_run: int  # the runs after this one were made under the new time
    cursors: dict[str, float]  # of the schedules, before it
    undoes: bool = False  # it puts earlier jumps right
    id: int | None = None

    @property
    def is_leap(self) -> bool:
        return self.seconds > LEAP and not self.undoes

    @property
    def left_at(self) -> float:
        """By the old time."""
        return self.at - self.seconds


def read(state: State) -> Reading:
    return Reading(state.clock(), *machine.uptime())


def last_reading(state: State, run_id: int = _PROJECT) -> Reading | None:
    row = state.db.execute("SELECT wall, boot, uptime FROM clock_readings WHERE run = ?", [run_id]).fetchone()
    return Reading(*row) if row else None


def save_reading(state: State, reading: Reading, run_id: int = _PROJECT) -> None:
    state.db.execute("INSERT OR REPLACE INTO clock_readings VALUES (?, ?, ?, ?)", [run_id, *reading])


def take_step_while_waiting(state: State, run_id: int) -> float | None:
    """By how much the clock was set since the run's last runner left. It is given only once."""
    if (then := last_reading(state, run_id)) is None:
        return None
    state.db.execute("DELETE FROM clock_readings WHERE run = ?", [run_id])
    now = read(state)
    step = now.step_since(then)
    return min(now.wall - then.wall, 0.0) if step is None else step


def jump_between(then: Reading | None, now: Reading) -> Jump | None:
    """Across a restart of the machine, only a time that goes back or leaps shows a jump."""
    if then is None:
        return None
    if (step := now.step_since(then)) is not None:
        return Jump(now.wall, step, True, 0, {}) if abs(step) > LEAST_JUMP else None
    gap = now.wall - then.wall
    return None if -LEAST_JUMP <= gap <= LEAP else Jump(now.wall, gap, False, 0, {})


def add(state: State, jump: Jump) -> None:
    columns = ", ".join(Jump._fields)
    row = [*jump[:4], json.dumps(jump.cursors), *jump[5:]]
    state.db.execute(f"INSERT INTO clock_jumps ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def remove_from(state: State, first: Jump) -> None:
    state.db.execute("DELETE FROM clock_jumps WHERE id >= ? AND NOT undoes", [first.id])


def newest_first(state: State) -> list[Jump]:
    rows = state.db.execute(f"SELECT {', '.join(Jump._fields)} FROM clock_jumps ORDER BY id DESC LIMIT 100")
    return [
        Jump(at, seconds, bool(measured), last_run, json.loads(cursors), bool(undoes), number)
        for at, seconds, measured, last_run, cursors, undoes, number in rows
    ]


def unsettled(state: State) -> Jump | None:
    """The latest jump, until the clock is put right or its new time has held for an hour."""
    latest = next((jump for jump in newest_first(state) if not jump.undoes), None)
    return latest if latest and abs(state.clock() - latest.at) < TRUSTED_AFTER else None


def untrusted_seconds(state: State) -> float:
    """How far the clock has leapt ahead in the last hour. Nothing counts as that much older yet."""
    now = read(state)
    unrecorded, seconds = jump_between(last_reading(state), now), 0.0
    for jump in (unrecorded, *newest_first(state)):
        if jump and jump.is_leap and abs(now.wall - seconds - jump.at) < TRUSTED_AFTER:
            seconds += jump.seconds
    return seconds


def spans_behind(state: State, since: float) -> list[tuple[float, float]]:
    """The times that a clock may have shown from then on, while it was behind."""
    put_right = (
        jump for jump in newest_first(state) if jump.undoes and jump.seconds > 0 and jump.at >= since
    )
    return [(since - jump.seconds, jump.left_at) for jump in put_right]


def unstarted_slots(state: State, after_run: int) -> list[tuple[int, str, float]]:
    """Number, chain and first slot of the later records of skipped slots, and of all slots still queued."""
    query = """SELECT id, chain, slot FROM runs WHERE trigger = 'clock' AND slot IS NOT NULL
               AND (status = 'skipped' AND id > ? OR status = 'queued' AND started IS NULL)"""
    return state.db.execute(query, [after_run]).fetchall()


def move_live_runs(state: State, wrong: tuple[float, float], seconds: float) -> None:
    """So that a run that was made in this interval, and has not ended, is late when it really is.

    A deadline before the interval stems from a slot, and is right.
    """
    state.db.execute(
        f"""UPDATE runs SET created = created + ?1,
                deadline = CASE WHEN deadline < ?2 THEN deadline ELSE deadline + ?1 END
            WHERE {runs.IS_LIVE} AND created BETWEEN ?2 AND ?3""",
        [seconds, *wrong],
    )


def move_signals_back(state: State, seconds: float) -> None:
    """After a clock that was ahead: its raises, pauses and resumptions count, and its news can come again."""
    now = state.clock()
    for table, which in (("raises", "1"), ("pauses", "1"), ("notes", "run IS NULL")):
        query = f"UPDATE {table} SET at = min(at + ?2, ?1) WHERE at > ?1 AND {which}"
        state.db.execute(query, [now, seconds])
    state.db.execute("DELETE FROM heard WHERE run IS NULL AND at > ?", [now + DAY_SECONDS])


def release_raises(state: State) -> None:
    """A time in the future would keep a raise from counting, or let one count for ever."""
    now = state.clock()
    state.db.execute("UPDATE collected SET at = ?1 WHERE at > ?1", [now])
    query = "UPDATE raise_marks SET reserved_until = 0 WHERE reserved_until > ?"
    state.db.execute(query, [now + 2 * DAY_SECONDS])


def release_queued_messages(state: State, longest_wait: float) -> None:
    """Makes the messages due that wait longer than any can by a right clock."""
    now = state.clock()
    limit = now + longest_wait + LEAST_JUMP
    if state.db.execute("SELECT 1 FROM outbox WHERE due > ?", [limit]).fetchone():
        with state.write():
            state.db.execute("DELETE FROM deliveries WHERE at > ?", [now])
            state.db.execute(
                """UPDATE outbox SET due = ?1, created = min(created, ?1), tried = min(tried, ?1)
                   WHERE due > ?2""",
                [now, limit],
            )

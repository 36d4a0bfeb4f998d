"""The holds on rows. One is stored before its rows are written, and outlives its run.

Whether it has ended follows from the run's instances, so no repair, skip or answer needs to know of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pcli.core.holds import HeldRows, HoldStatus
from pcli.core.run import PASSED, REPAIRABLE, Run, item_label
from pcli.store import liveness, runs
from pcli.store.state import State

Turn = tuple[str, str | None]  # a step, and its item; None stands for all items


class Way(NamedTuple):
    """From a run through its subchains to a step."""

    run: int
    turns: tuple[Turn, ...]


class StoredHold(Struct, frozen=True):
    rows: HeldRows
    way: Way  # to the gate or approval
    shared: int  # so many turns lead to the run whose own links say which transfers must wait
    chain: str  # of the gate or approval
    rules: str | None  # a hash of a gate's rules; None for an approval
    writer: tuple[int, int] | None = None  # the run and the instance
    retest: Way | None = None  # to the same gate, which has since begun to test the whole table

    @property
    def key(self) -> str:
        return msgspec.json.encode([self.rows.writer, self.rows.table, self.way]).decode()


class Progress(NamedTuple):
    """How far a run has come on a way, and where that shows."""

    status: HoldStatus | Literal["success", "skipped"]
    run: int
    step: str


def save(state: State, hold: StoredHold) -> None:
    record = msgspec.json.encode(hold).decode()
    state.db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?)", [hold.key, record])


def standing(state: State) -> list[tuple[StoredHold, Progress]]:
    """Deletes the holds that have ended, so call it in a transaction, and before runs are deleted."""
    found, progress_on = [], cache(partial(_progress_on, state))
    for key, record in state.db.execute("SELECT key, record FROM holds ORDER BY rowid").fetchall():
        hold = stored = msgspec.json.decode(record, type=StoredHold)
        while (run := runs.find(state, hold.way.run)) and run.status == "superseded" and run.other_run:
            hold = replace(hold, way=hold.way._replace(run=run.other_run))
        progress = progress_on(hold.way)
        has_ended = progress.status in PASSED or (
            hold.retest and progress_on(hold.retest).status == "success"
        )
        if has_ended or hold != stored:
            state.db.execute("DELETE FROM holds WHERE key = ?", [key])
        if not has_ended:
            found.append((hold, progress))
            if hold != stored:
                save(state, hold)
    return found


def is_being_written(state: State, hold: StoredHold) -> bool:
    query = "SELECT 1 FROM instances WHERE run = ? AND number = ? AND status = 'running'"
    if not hold.writer or not state.db.execute(query, hold.writer).fetchone():
        return False
    return _is_at_work(state, runs.get(state, hold.writer[0]))


def is_repaired(state: State, hold: StoredHold) -> bool:
    """Whether a repair has put another instance in the place of its writer, or of a step that called that."""
    if not hold.writer or not (run := runs.find(state, hold.writer[0])):
        return False
    callers = [(each.parent, each.parent_instance) for each in (run, *runs.ancestors(state, run))]
    query = "SELECT 1 FROM instances WHERE run = ? AND number = ? AND replaced"
    return any(state.db.execute(query, each).fetchone() for each in (hold.writer, *callers))


def last_start(state: State, chain: str, step: str, before: int) -> float:
    """When the step began in the latest real run that is older than this one; 0 if there is none."""
    found = state.db.execute(
        f"""SELECT (SELECT max(started) FROM instances WHERE run = runs.id AND step = ?) AS began FROM runs
            WHERE chain = ? AND id < ? AND {runs.IS_REAL} AND began IS NOT NULL ORDER BY id DESC LIMIT 1""",
        [step, chain, before],
    ).fetchone()
    return float(found[0]) if found else 0.0


def attempts_begun(state: State, run: int, steps: Sequence[str]) -> Iterator[float]:
    """When the last attempt began, for each item of a step. `chain` steps lead to it."""
    found = state.db.execute(
        """SELECT child, (SELECT max(started) FROM attempts WHERE run = ?1 AND instance = instances.number)
           FROM instances WHERE run = ?1 AND step = ?2 AND NOT replaced""",
        [run, steps[0]],
    ).fetchall()
    for child, started in found:
        if steps[1:]:
            yield from attempts_begun(state, child, steps[1:]) if child else ()
        elif started:
            yield started


def _progress_on(state: State, way: Way) -> Progress:
    if not (run := runs.find(state, way.run)):
        return Progress("gone", way.run, way.turns[-1][0])
    return _progress(state, run, way.turns)


def _progress(state: State, run: Run, turns: Sequence[Turn]) -> Progress:
    (step, item), rest, last = turns[0], turns[1:], turns[-1][0]
    instances = state.db.execute(
        """SELECT status, item, child, item_count FROM instances
           WHERE run = ?1 AND step = ?2 AND NOT replaced AND (?3 IS NULL OR item = ?3)""",
        [run.id, step, item],
    ).fetchall()
    undecided = Progress("ahead" if _is_at_work(state, run) else "unreached", run.id, last)
    if not instances:  # a run that has succeeded without the step had no need of it
        return undecided._replace(status="skipped") if run.status == "success" else undecided
    found = []
    for status, own_item, child, item_count in instances:
        if item_count and status not in PASSED:
            continue  # its items tell
        if rest and status != "skipped" and (inner := runs.find(state, child)):
            found.append(_progress(state, inner, rest))
        elif status in PASSED or (not rest and status in {*REPAIRABLE, "waiting"}):
            label = item_label(step, own_item)
            found.append(
                Progress(status, run.id, label)
                if status not in REPAIRABLE
                else Progress("failed", run.id, label)
            )
        else:
            found.append(undecided)
    worst_first = ["failed", "waiting", "unreached", "ahead", "skipped", "success"]
    return min(found, key=lambda each: worst_first.index(each.status), default=undecided)


def _is_at_work(state: State, run: Run) -> bool:
    return any(liveness.is_working(state, each) for each in (run, *runs.ancestors(state, run)))

"""What runs tell: which have warnings, which need a person's attention, and which dates have had theirs.

No trial needs attention, and each query for attention has an index of its own. A step that is repaired, run
afresh or skipped loses the warnings that it had.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.run import Run, StepWarning, as_sent
from pcli.store import clock_jumps, runs
from pcli.store.runs import IS_REAL
from pcli.store.state import State, to_json

_RED = f"status IN ('failed', 'crashed') AND NOT acknowledged AND {IS_REAL}"
_PASSED_OVER = "(status = 'superseded' OR skip_cause IN ('outage', 'behind')) AND NOT acknowledged"
_LOST_SLOTS = """SELECT id FROM runs INDEXED BY runs_lost WHERE skip_cause IN ('outage', 'behind')
                AND NOT acknowledged
                AND (trigger <> 'clock' OR (SELECT active FROM chains WHERE name = chain) IS NOT NULL)"""
# A run that was superseded by one of the same date has lost nothing.
_LOST_DAYS = f"""SELECT id FROM runs lost INDEXED BY runs_passed_over
                WHERE {_PASSED_OVER} AND +status = 'superseded' AND +parent IS NULL
                AND date IS NOT (SELECT date FROM runs WHERE id = lost.other_run)
                AND (SELECT active FROM chains WHERE name = chain) IS NOT NULL"""
_PAUSED_SLOTS = """SELECT id FROM runs INDEXED BY runs_paused WHERE skip_cause = 'paused'
                AND NOT acknowledged AND (SELECT active FROM chains WHERE name = chain) IS NOT NULL"""
_STOPPED = "range_stopped AND status = 'success' AND NOT acknowledged"
_STOPPED_RANGES = f"SELECT id FROM runs INDEXED BY runs_stopped_ranges WHERE {_STOPPED} AND {IS_REAL}"
LOST_STARTS = " UNION ALL ".join((_LOST_SLOTS, _PAUSED_SLOTS, _LOST_DAYS, _STOPPED_RANGES))
_IS_SEEN = "chain NOT IN (SELECT value FROM json_each(?))"
_WARNED = """instances INDEXED BY instances_with_warnings
             WHERE warnings IS NOT NULL AND NOT replaced AND instances.status IN ('success', 'failed')"""


def with_failed_steps(state: State, first: int, last: int) -> set[int]:
    """Of the runs with these numbers and those between, the ones in which a step stands failed."""
    query = (
        "SELECT DISTINCT run FROM instances WHERE run BETWEEN ? AND ? AND status = 'failed' AND NOT replaced"
    )
    return {run_id for (run_id,) in state.db.execute(query, [first, last])}


def red_runs(state: State, failing: Iterable[int], hidden: Sequence[str] = ()) -> dict[str, list[int]]:
    """The numbers of the red runs that nobody has acknowledged, by chain.

    One whose parent is red too, or is among the live runs that are `failing`, is left to that parent,
    unless the parent's chain is `hidden` from the reader.
    """
    rows = state.db.execute(
        f"""SELECT chain, group_concat(id) FROM runs child INDEXED BY runs_red
            WHERE {_RED} AND NOT EXISTS (
                SELECT 1 FROM runs WHERE id = child.parent AND {_IS_SEEN}
                AND (id IN ({",".join(map(str, failing))}) OR {_RED}))
            GROUP BY chain""",
        [json.dumps(hidden)],
    )
    return {chain: list(map(int, ids.split(","))) for chain, ids in rows}


def last_superseded(state: State, since: float) -> list[Run]:
    """Of each chain, the latest run that was superseded and is not acknowledged. None of `lost_slots`."""
    latest = f"""SELECT max(id) FROM runs INDEXED BY runs_passed_over
                 WHERE {_PASSED_OVER} AND +status = 'superseded' AND ended >= ?
                 AND id NOT IN ({_LOST_DAYS}) GROUP BY chain"""
    return runs.select(state, f"id IN ({latest}) ORDER BY id DESC", since)


def lost_slots(state: State) -> list[Run]:
    """The records of starts that did not run, the runs that another date's superseded, and stopped ranges.

    Newest first, and without those that are acknowledged. The slots of an inactive chain are left out.
    """
    return runs.select(state, f"id IN ({LOST_STARTS}) ORDER BY id DESC")


def redone_by_hand(state: State, failed: Run) -> int | None:
    """A green run that a person has started since, for the same work."""
    if failed.trial or failed.trigger == "parent":
        return None
    by_hand = f"""SELECT id FROM runs INDEXED BY runs_by_hand WHERE trigger = 'manual' AND {IS_REAL}
                  AND chain = ? AND date = ? AND status = 'success' AND started >= ?"""
    for run in runs.select(state, f"id IN ({by_hand}) ORDER BY id", failed.chain, failed.date, failed.ended):
        if (run.params, run.file) == (failed.params, failed.file) and {*run.skips} <= {*failed.skips}:
            return run.id
    return None


def dates_run_by_hand(
    state: State,
    chain: str,
    first: str,
    since: float,
    wanted: Mapping[str, str | None] | None = None,
    needed: Iterable[str] = (),
    file: str | None = None,
) -> set[str]:
    """The run dates, from `first` on. A run that failed counts, as it has a finding of its own.

    With `wanted`, a run does not count if it differs in a param that it was given, or in a `needed` one.
    With `file`, only a run for that file counts.
    """
    query = f"""SELECT date, params, given, file FROM runs INDEXED BY runs_by_hand
               WHERE trigger = 'manual' AND {IS_REAL} AND chain = ? AND date >= ? AND created > ?
               AND status NOT IN ('skipped', 'cancelled', 'superseded')"""
    return {
        day
        for day, params, given, its_file in state.db.execute(query, [chain, first, since])
        if file is None or its_file == to_json(file)
        if wanted is None
        or all(json.loads(params).get(name) == wanted.get(name) for name in (*json.loads(given), *needed))
    }


def dates_run_by_clock(state: State, chain: str, begin: float, end: float) -> set[str]:
    """Of the slots in that time."""
    query = """SELECT DISTINCT date FROM runs WHERE chain = ? AND trigger = 'clock' AND slot BETWEEN ? AND ?
               AND +status <> 'skipped'"""
    return {day for (day,) in state.db.execute(query, [chain, begin, end])}


def never_scheduled(state: State) -> list[tuple[Chain, int, float]]:
    """The active clock chains that nobody has scheduled or unscheduled, with version and activation."""
    query = """SELECT head, number, activated FROM chains
               JOIN versions ON versions.chain = name AND number = active
               WHERE NOT EXISTS (SELECT 1 FROM schedules WHERE chain = name AND (scheduled OR withdrawn))
               AND json_extract(head, '$.start.kind') IN (SELECT value FROM json_each(?))"""
    rows = state.db.execute(query, [json.dumps(list(CLOCK_STARTS))])
    return [(msgspec.json.decode(header, type=Chain), number, at) for header, number, at in rows]


def scheduled_headers(state: State, kind: str) -> list[Chain]:
    """Of the scheduled chains with that kind of start."""
    query = """SELECT head FROM schedules JOIN chains ON name = schedules.chain
               JOIN versions ON versions.chain = name AND number = active WHERE scheduled AND kind = ?"""
    return [msgspec.json.decode(header, type=Chain) for (header,) in state.db.execute(query, [kind])]


def was_any_chain_active(state: State) -> bool:
    return state.db.execute("SELECT 1 FROM chains").fetchone() is not None


def suspects(state: State, since: float) -> list[Run]:
    """The runs that may have a finding: the live, and those that ended badly or late from then on."""
    is_bad = f"{_RED} OR {_PASSED_OVER} OR (ended > deadline OR skip_cause = 'paused') AND NOT acknowledged"
    is_bad += f" OR {_STOPPED}"
    # A clock that was behind may have dated the end before the start, or the whole run long ago.
    newly_red = f"SELECT id FROM runs INDEXED BY runs_red WHERE {_RED} AND created >= ?"
    spans = [(since, math.inf), *clock_jumps.spans_behind(state, since)]
    in_reach = " OR ".join(["ended BETWEEN ? AND ?"] * len(spans))
    condition = f"(ended IS NULL OR id IN ({newly_red}) OR ({in_reach}) AND ({is_bad})) AND {IS_REAL}"
    return runs.select(state, f"{condition} ORDER BY +id", since, *(end for span in spans for end in span))


def lost_slots_before(state: State, record: Run, since: float) -> bool:
    """Whether the chain has lost slots behind an earlier run than the one that this record names."""
    query = """SELECT 1 FROM runs WHERE status = 'skipped' AND chain = ? AND id < ? AND created >= ?
               AND skip_cause = 'behind' AND other_run IS NOT ? ORDER BY id DESC"""
    return state.db.execute(query, [record.chain, record.id, since, record.other_run]).fetchone() is not None


def repairs_in_family(state: State, run_id: int) -> int:
    """The repair rounds of the run and of all runs below it."""
    query = """WITH RECURSIVE family (id, round) AS (
                   SELECT id, round FROM runs WHERE id = ?
                   UNION ALL SELECT runs.id, runs.round FROM runs JOIN family ON runs.parent = family.id)
               SELECT sum(round) FROM family"""
    return int(state.db.execute(query, [run_id]).fetchone()[0])


def rejecting_below(state: State, run_id: int) -> list[tuple[int, str, int, str, str | None, int]]:
    """In the run's subchains, what has failed or has the output `rejected`.

    Each is its run, chain, version, step and item, and that number.
    """
    query = """WITH RECURSIVE below (id, chain, version) AS (
                   SELECT id, chain, version FROM runs WHERE parent = ?
                   UNION ALL
                   SELECT runs.id, runs.chain, runs.version FROM runs JOIN below ON parent = below.id)
               SELECT id, chain, version, step, item,
                      CAST(coalesce(json_extract(outputs, '$.rejected'), 0) AS integer) AS rejected
               FROM below JOIN instances ON run = id
               WHERE NOT replaced AND item_count IS NULL AND (rejected OR status = 'failed')
               ORDER BY id, number"""
    return state.db.execute(query, [run_id]).fetchall()


def warnings_of_run(state: State, run_id: int, *, to_send: bool = False) -> list[StepWarning]:
    """In the order of the run's instances. Those of a subchain are among them, under its `chain` step."""
    return warnings_of_runs(state, [run_id], to_send=to_send).get(run_id, [])


def warnings_of_runs(
    state: State, run_ids: Iterable[int], *, to_send: bool = False
) -> dict[int, list[StepWarning]]:
    """By run, for those that have any. `to_send` gives each in the form that may leave the machine."""
    rows = state.db.execute(
        f"""SELECT run, step, item, warnings, sendable FROM {_WARNED}
            AND run IN (SELECT value FROM json_each(?)) ORDER BY run, number""",
        [json.dumps(list(run_ids))],
    )
    found: dict[int, list[StepWarning]] = {}
    for run_id, step, item, messages, sendable in rows:
        forms = json.loads(sendable) if to_send and sendable else None
        start = "" if item is None else f"item {item}: "
        found.setdefault(run_id, []).extend(
            StepWarning(step, start + as_sent(each, forms)) for each in json.loads(messages)
        )
    return found


def green_runs_with_warnings(state: State, since: float, hidden: Sequence[str]) -> list[Run]:
    """Those that have succeeded with warnings since then, newest first.

    A caller stands for its subchain, unless its chain is `hidden` from the reader, or a repair has run
    the subchain again since the calling step ended.
    """
    step_end = "SELECT ended FROM instances WHERE run = runs.parent AND number = runs.parent_instance"
    is_unseen = f"SELECT NOT {_IS_SEEN} FROM runs caller WHERE id = runs.parent"
    condition = f"""ended >= ? AND +status = 'success' AND {IS_REAL}
                    AND (trigger != 'parent' OR ({is_unseen}) OR round AND ended > ({step_end}))
                    AND EXISTS (SELECT 1 FROM {_WARNED} AND run = runs.id) ORDER BY +id DESC"""
    return runs.select(state, condition, since, json.dumps(hidden))


_IN_RANGE = "chain = ? AND id > ? AND json_extract(range_plan, '$.first_run') = ?"


def runs_after(state: State, run: Run) -> list[Run]:
    """The runs of the same range that were stored after this one, oldest first."""
    return runs.select(state, f"{_IN_RANGE} ORDER BY id", run.chain, run.id, run.later_days().first_run)


def numbers_after(state: State, run: Run) -> list[int]:
    """As `runs_after`, but quick enough for a progress bar."""
    values = [run.chain, run.id, run.later_days().first_run]
    rows = state.db.execute(f"SELECT id FROM runs WHERE {_IN_RANGE} ORDER BY id", values)
    return [number for (number,) in rows]


def green_or_live(state: State, chain: str, first: str, last: str, after_run: int = 0) -> list[Run]:
    condition = f"""chain = ? AND id > ? AND date BETWEEN ? AND ? AND {runs.IS_REAL}
                    AND (+status = 'success' OR +{runs.IS_LIVE} OR resumable)"""
    return runs.select(state, condition, chain, after_run, first, last)


def pruned_spans(state: State, chain: str) -> list[tuple[str, str]]:
    """The first and last date of each span in which a green run may have been pruned."""
    return state.db.execute("SELECT first, last FROM pruned_dates WHERE chain = lower(?)", [chain]).fetchall()


def remember_pruned(state: State, run_id: int) -> None:
    """Call it before the run is deleted."""
    state.db.execute(
        f"""INSERT OR IGNORE INTO pruned_dates (chain, first, last)
            SELECT lower(chain), date, date FROM runs
            WHERE id = ? AND status = 'success' AND {runs.IS_REAL}""",
        [run_id],
    )

"""Queries on runs: their instances, attempts, environments and the `lock` of their steps.

Statuses are as stored: see `standing`. An environment is kept only while it is needed. A lock is held by
running attempts, and waited for in order.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from msgspec import Struct

from pcli.core.process_type import Wait
from pcli.core.run import Attempt, Instance, RangePlan, Run, RunStatus, SkipCause
from pcli.core.trial import TrialPlan
from pcli.errors import PcError, did_you_mean
from pcli.store import versions
from pcli.store.state import RecordRows, State, to_json

_RUNS = RecordRows(
    Run,
    dict.fromkeys(("params", "shown_params", "given", "skips", "file", "for_items", "item_params"))
    | {"trial_plan": TrialPlan, "range_plan": RangePlan},
)
_INSTANCES = RecordRows(
    Instance,
    {
        "outputs": None,
        "shown_outputs": None,
        "wait": Wait,
        "warnings": None,
        "sendable": None,
        "item_value": None,
    },
)
_ATTEMPTS = RecordRows(Attempt)
_SAVE_INSTANCE = (
    f"INSERT OR REPLACE INTO instances (run, {_INSTANCES.columns}) VALUES (?, {_INSTANCES.marks})"
)
_SAVE_ATTEMPT = f"INSERT OR REPLACE INTO attempts (run, {_ATTEMPTS.columns}) VALUES (?, {_ATTEMPTS.marks})"
IS_LIVE = "status IN ('queued', 'running', 'waiting')"
IS_REAL = "NOT trial"  # a trial counts in no finding, forecast, metric or "latest run"


class RunChanges(TypedDict, total=False):
    """The fields of a stored run that can change, besides its status."""

    version: int
    params: dict[str, str]
    shown_params: dict[str, str]
    overlap: str
    priority: str
    deadline: float | None
    slot: float | None
    keep_going: bool
    range_stopped: bool
    range_plan: RangePlan
    trial_plan: TrialPlan
    started: float | None
    ended: float | None
    expires: float | None
    reason: str
    skip_cause: SkipCause | None
    skipped_slots: int
    other_run: int | None
    stopping: Literal["cancelled", "failed"] | None
    runner: str | None
    holds_chain: bool
    revision: int
    round: int
    resumes: int
    resumable: bool
    wake_at: float | None
    awaits_signal: bool
    acknowledged: bool
    for_items: list[list[int]]
    item_places: int | None
    item_params: list[str]
    share: str


def select(state: State, condition: str, *values: object) -> list[Run]:
    """For the store's own modules: `condition` is SQL."""
    rows = state.db.execute(f"SELECT {_RUNS.columns} FROM runs WHERE {condition}", values)
    return [_RUNS.read(row) for row in rows]


def find(state: State, run_id: int | None) -> Run | None:
    return next(iter(select(state, "id = ?", run_id)), None)


def get(state: State, run_id: int) -> Run:
    if (run := find(state, run_id)) is None:
        raise PcError(f"there is no run {run_id}.", hint="`pc log --week` lists runs.")
    return run


def resolve(state: State, reference: str) -> Run:
    """RUN as users type it: a number, or a chain's name for its latest run that started and is no trial."""
    number = reference.removeprefix("#")
    if number.isdecimal() and len(number) < 19:
        return get(state, int(number))
    for condition in ("chain = ? AND started IS NOT NULL", "chain = ?"):
        if found := select(state, f"{condition} AND {IS_REAL} ORDER BY id DESC LIMIT 1", reference):
            return found[0]
    for trial in select(state, "chain = ? ORDER BY id DESC LIMIT 1", reference):
        hint = f"Name a trial by its number; the latest is {trial.id}."
        raise PcError(f"{trial.chain} has had only trials.", hint=hint)
    if name := versions.known_name(state, reference):
        raise PcError(f"{name} has not run yet.", hint=f"Run it with `pc run {name}`.")
    hint = did_you_mean(reference, versions.known_names(state)) or "`pc log --week` lists runs."
    raise PcError(f"{reference} is neither a run's number nor a chain that has run.", hint=hint)


def with_status(state: State, status: str) -> list[Run]:
    return select(state, "status = ? ORDER BY id", status)


def any_with_status(state: State, status: str) -> bool:
    return state.db.execute("SELECT 1 FROM runs WHERE status = ? LIMIT 1", [status]).fetchone() is not None


def due_to_wake(state: State, now: float) -> list[Run]:
    return select(state, "status = 'waiting' AND wake_at <= ?", now)


def next_wake(state: State) -> float | None:
    moment: float | None = state.db.execute(
        "SELECT min(wake_at) FROM runs WHERE status = 'waiting'"
    ).fetchone()[0]
    return moment


def live(state: State, chain: str | None = None) -> list[Run]:
    """All of them or, for one chain, those that a start can meet: not its trials."""
    if chain is None:
        return select(state, f"{IS_LIVE} ORDER BY +id")
    return select(state, f"{IS_LIVE} AND chain = ? AND {IS_REAL} ORDER BY +id", chain)


def waiting(state: State, chain: str) -> list[Run]:
    return select(state, "status = 'waiting' AND chain = ? ORDER BY +id", chain)


def not_begun(state: State, chain: str | None = None) -> list[Run]:
    condition = "status = 'queued' AND started IS NULL AND (?1 IS NULL OR chain = ?1) ORDER BY +id"
    return select(state, condition, chain)


def live_at_front(state: State, places: int) -> list[Run]:
    """The live runs, but of a line of starts that all meet the same obstacles only the first few."""
    is_new = "status = 'queued' AND started IS NULL AND parent IS NULL AND stopping IS NULL"
    front = f"""SELECT id FROM (SELECT id, row_number() OVER (
                    PARTITION BY chain, trial, trigger, overlap, priority, particular, previous, share
                    ORDER BY id) AS place
                FROM runs WHERE {is_new}) WHERE place <= ?"""
    others = f"SELECT id FROM runs WHERE {IS_LIVE} AND NOT ({is_new})"
    return select(state, f"id IN ({front} UNION ALL {others}) ORDER BY id", places)


def resumable(state: State) -> list[Run]:
    return select(state, "resumable ORDER BY id")


def children(state: State, run_id: int) -> list[Run]:
    return select(state, "parent = ? ORDER BY id", run_id)


def family(state: State, run: Run) -> list[Run]:
    """The run and those below it, at any depth."""
    return [run, *(each for child in children(state, run.id) for each in family(state, child))]


def ancestors(state: State, run: Run) -> Iterator[Run]:
    """From its parent upwards."""
    while run.parent is not None and (parent := find(state, run.parent)):
        yield (run := parent)


def top_of(state: State, run: Run) -> Run:
    """Its highest ancestor, or the run itself."""
    return [run, *ancestors(state, run)][-1]


def next_in_range(state: State, run_id: int) -> Run | None:
    return next(iter(select(state, "previous = ?", run_id)), None)


def started_after(state: State, run: Run) -> list[Run]:
    """The chain's newer runs that have started."""
    return select(state, "chain = ? AND id > ? AND started IS NOT NULL ORDER BY id", run.chain, run.id)


def of_slot(state: State, chain: str, slot: float) -> Run | None:
    return next(iter(select(state, "chain = ? AND trigger = 'clock' AND slot = ?", chain, slot)), None)


def of_slot_before(state: State, chain: str, slot: float) -> Run | None:
    """The chain's clock run, or record of skipped slots, that comes directly before the slot."""
    condition = "chain = ? AND trigger = 'clock' AND slot < ? ORDER BY slot DESC LIMIT 1"
    return next(iter(select(state, condition, chain, slot)), None)


def page(
    state: State,
    chains: Iterable[str] | None,
    statuses: Iterable[str],
    before: int | None,
    count: int,
    date: str | None = None,
) -> list[Run]:
    """The newest runs with a number below `before`. None stands for every chain, and no statuses for all."""
    condition, values = "id < ?", list[object]([before or next_number(state)])
    for column, wanted in (("chain", chains), ("+status", statuses or None), ("+date", date and [date])):
        if wanted is not None:
            condition += f" AND {column} IN (SELECT value FROM json_each(?))"
            values.append(to_json(list(wanted)))
    return select(state, f"{condition} ORDER BY id DESC LIMIT ?", *values, count)


def next_number(state: State) -> int:
    """What `insert` will give, in this transaction."""
    row = state.db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'").fetchone()
    return int(row[0]) + 1 if row else 1


def insert(state: State, run: Run) -> None:
    """Gives the run its number. Only `runs.lifecycle` calls it."""
    values = [None, *_RUNS.row(run)[1:]]
    cursor = state.db.execute(f"INSERT INTO runs ({_RUNS.columns}) VALUES ({_RUNS.marks})", values)
    run.id = cursor.lastrowid or 0


def stored_status(state: State, run_id: int) -> RunStatus:
    status: RunStatus = state.db.execute("SELECT status FROM runs WHERE id = ?", [run_id]).fetchone()[0]
    return status


def set_status(state: State, run: Run, status: RunStatus, **changes: Unpack[RunChanges]) -> None:
    """Only `runs.lifecycle` calls it."""
    _write(state, run, {**changes, "status": status})


def update(state: State, run: Run, **changes: Unpack[RunChanges]) -> None:
    assert "status" not in changes, "a status changes through runs.lifecycle"
    _write(state, run, changes)


def _write(state: State, run: Run, fields: Mapping[str, object]) -> None:
    """Changes the record and its row. Other columns keep what another process may have written."""
    for name, value in fields.items():
        setattr(run, name, value)
    assignments = ", ".join(f"{name} = ?" for name in fields)
    values = [
        to_json(value) if isinstance(value, dict | list | Struct) else value for value in fields.values()
    ]
    state.db.execute(f"UPDATE runs SET {assignments} WHERE id = ?", [*values, run.id])


def rewrite(state: State, run: Run) -> None:
    """Replaces the run of that number. Only `runs.lifecycle` calls it."""
    state.db.execute(f"INSERT OR REPLACE INTO runs ({_RUNS.columns}) VALUES ({_RUNS.marks})", _RUNS.row(run))


def revision(state: State, run_id: int) -> int:
    return int(state.db.execute("SELECT revision FROM runs WHERE id = ?", [run_id]).fetchone()[0])


def instances(state: State, run_id: int, status: str | None = None) -> list[Instance]:
    rows = state.db.execute(
        f"SELECT {_INSTANCES.columns} FROM instances WHERE run = ?1 AND (?2 IS NULL OR status = ?2)",
        [run_id, status],
    )
    return [_INSTANCES.read(row) for row in rows]


def has_instances(state: State, run_id: int) -> bool:
    return state.db.execute("SELECT 1 FROM instances WHERE run = ?", [run_id]).fetchone() is not None


def unsuccessful_instances(state: State, run_id: int) -> list[Instance]:
    """Those that have begun and have not passed."""
    query = f"""SELECT {_INSTANCES.columns} FROM instances WHERE run = ?
                AND status IN ('failed', 'crashed', 'cancelled', 'running', 'waiting')"""
    return [_INSTANCES.read(row) for row in state.db.execute(query, [run_id])]


def save_instances(state: State, run_id: int, changed: Iterable[Instance]) -> None:
    state.db.executemany(_SAVE_INSTANCE, [(run_id, *_INSTANCES.row(instance)) for instance in changed])


def attempts(state: State, run_id: int, status: str | None = None) -> list[Attempt]:
    rows = state.db.execute(
        f"SELECT {_ATTEMPTS.columns} FROM attempts WHERE run = ?1 AND (?2 IS NULL OR status = ?2)",
        [run_id, status],
    )
    return [_ATTEMPTS.read(row) for row in rows]


def open_attempts(state: State, run_id: int) -> list[Attempt]:
    return attempts(state, run_id, "running")


def save_attempts(state: State, run_id: int, changed: Iterable[Attempt]) -> None:
    state.db.executemany(_SAVE_ATTEMPT, [(run_id, *_ATTEMPTS.row(attempt)) for attempt in changed])


def item_of(state: State, run_id: int, number: int) -> str:
    """The instance's item of `for_each`, as it is shown."""
    row = state.db.execute(
        "SELECT item FROM instances WHERE run = ? AND number = ?", [run_id, number]
    ).fetchone()
    return str(row[0]) if row else ""


def instance_id(run: Run, instance: Instance) -> str:
    """Unique across projects, and the same for every attempt."""
    return f"{run.token}-{instance.number}"


def log_folder(state: State, run_id: int) -> Path:
    return state.folder / "logs" / str(run_id)


def log_name(instance: int, attempt: int) -> str:
    return f"{instance}.{attempt}.log"


def log_path(state: State, run_id: int, instance: int, attempt: int) -> Path:
    return log_folder(state, run_id) / log_name(instance, attempt)


def variables_of(state: State, run_id: int) -> dict[str, str]:
    row = state.db.execute("SELECT variables FROM environments WHERE run = ?", [run_id]).fetchone()
    return dict(json.loads(row[0])) if row else {}


def secrets_of(state: State, run_id: int) -> set[str]:
    row = state.db.execute("SELECT secrets FROM environments WHERE run = ?", [run_id]).fetchone()
    return set(json.loads(row[0])) if row else set()


def keep_environment(state: State, run_id: int, env: Mapping[str, str], new_secrets: Iterable[str]) -> None:
    """Earlier secrets stay: a crashed attempt's log may still hold them."""
    known = secrets_of(state, run_id).union(new_secrets)
    values = [run_id, to_json(dict(env)), to_json(sorted(known))]
    state.db.execute("INSERT OR REPLACE INTO environments VALUES (?, ?, ?)", values)


def forget_environment_if_done(state: State, run_id: int) -> None:
    state.db.execute(
        """DELETE FROM environments WHERE run = ?1
           AND EXISTS (SELECT 1 FROM runs WHERE id = ?1 AND ended IS NOT NULL AND NOT resumable)
           AND NOT EXISTS (SELECT 1 FROM attempts WHERE run = ?1 AND status = 'running' AND has_process)""",
        [run_id],
    )


def with_open_processes(state: State, chain: str | None) -> list[int]:
    """The runs whose attempts may have processes. All of them still have their environment."""
    rows = state.db.execute(
        """SELECT run FROM environments CROSS JOIN runs ON id = run WHERE (?1 IS NULL OR chain = ?1)
           AND started IS NOT NULL AND EXISTS (
               SELECT 1 FROM attempts WHERE run = runs.id AND attempts.status = 'running' AND has_process)""",
        [chain],
    )
    return [run_id for (run_id,) in rows]


def lock_holders(state: State, lock: str) -> list[tuple[int, int]]:
    """The run and the instance of each attempt that holds the lock."""
    query = "SELECT run, instance FROM attempts WHERE lock = ? AND lock IS NOT NULL AND status = 'running'"
    return state.db.execute(query, [lock]).fetchall()


def lock_waiters(state: State, lock: str) -> list[Run]:
    rows = state.db.execute("SELECT run FROM lock_waits WHERE lock = ? ORDER BY id", [lock]).fetchall()
    return [run for (run_id,) in rows if (run := find(state, run_id))]


def wait_for_lock(state: State, lock: str, run_id: int) -> None:
    state.db.execute("INSERT OR IGNORE INTO lock_waits (lock, run) VALUES (?, ?)", [lock, run_id])


def stop_waiting_for_locks(state: State, run_id: int, lock: str | None = None) -> bool:
    """False if the run was not in line."""
    query = "DELETE FROM lock_waits WHERE run = ?1 AND (?2 IS NULL OR lock = ?2)"
    return state.db.execute(query, [run_id, lock]).rowcount > 0

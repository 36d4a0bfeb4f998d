"""How long runs and steps take, and a few other facts of many runs. Trials are left out.

A run's time is `Run.seconds`: from its start to its end, with every wait. What is usual comes from green
runs. No backfill counts for that, nor a repaired run: it waited for a person.
"""

from collections import defaultdict
from typing import NamedTuple

from pcli.core.run import Run, RunStatus, seconds_between
from pcli.store import runs
from pcli.store.runs import IS_REAL
from pcli.store.state import State

RECENT_RUNS = 20
LEAST_GREEN_RUNS = 5  # fewer are no ground for a warning
_USUAL = f"{runs.IS_REAL} AND NOT is_backfill"
_RECENT = (
    f"FROM runs WHERE status = 'success' AND chain = ? AND {_USUAL} ORDER BY id DESC LIMIT {RECENT_RUNS}"
)
_LATELY = 3  # runs
_LEAST_GROWTH, _LEAST_GROWTH_SHARE = 0.5, 0.2  # seconds, and of the earlier time
_LONGEST_START_UP = 1.0  # seconds; a first step that starts later than this has waited for something


class RunTime(NamedTuple):
    run: int
    chain: str
    date: str
    started: float
    seconds: float


class Sample(NamedTuple):
    run: int
    seconds: float
    branch: str | None


def recent_times(state: State, chain: str, before: int | None = None) -> list[float]:
    """Of the chain's last green runs, or of those before that run. Newest first."""
    condition = f"status = 'success' AND chain = ?1 AND id < ?2 ORDER BY id DESC LIMIT {RECENT_RUNS}"
    found = _green_runs(state, "runs_by_status", condition, chain, before or runs.next_number(state))
    return [each.seconds for each in found]


def usual_seconds(state: State, chain: str, before: int | None = None) -> float | None:
    return usual(recent_times(state, chain, before))


def times_between(state: State, begin: float, end: float) -> list[RunTime]:
    """Of all chains' green runs that started in that time."""
    condition = "+status = 'success' AND ended >= ?1 AND started >= ?1 AND started < ?2"
    return _green_runs(state, "runs_by_end", condition, begin, end)


def usual(seconds: list[float]) -> float | None:
    """The median, so that one odd night does not count."""
    from statistics import median

    return median(seconds) if seconds else None


def _green_runs(state: State, index: str, condition: str, *values: object) -> list[RunTime]:
    query = f"""SELECT id, chain, date, started, ended FROM runs INDEXED BY {index}
                WHERE round = 0 AND started IS NOT NULL AND {_USUAL} AND {condition}"""
    return [
        RunTime(number, chain, date, started, seconds_between(started, ended))
        for number, chain, date, started, ended in state.db.execute(query, values)
    ]


def has_enough_green_runs(state: State, chain: str) -> bool:
    query = f"SELECT count(*) FROM (SELECT 1 {_RECENT})"
    return bool(state.db.execute(query, [chain]).fetchone()[0] >= LEAST_GREEN_RUNS)


def step_samples(
    state: State, chain: str, count: int = RECENT_RUNS, before: int | None = None
) -> dict[str, list[Sample]]:
    """By lower-case name, the successes that needed no repair, newest first.

    A backfill counts here. Failed runs, which may be long past, speak only for steps that no green run has.
    """
    query = f"""SELECT lower(step), run, max(ended - started, 0), branch FROM instances
                WHERE run IN (SELECT id FROM runs WHERE status = ? AND chain = ? AND {runs.IS_REAL}
                              AND id < ? ORDER BY id DESC LIMIT ?)
                AND status = 'success' AND attempts_before = 0 AND started IS NOT NULL AND ended IS NOT NULL
                AND item_of IS NULL ORDER BY run DESC"""
    by_step: dict[str, list[Sample]] = {}
    before = before or runs.next_number(state)
    for status in ("failed", "success"):
        found = defaultdict(list)
        for step, run, seconds, branch in state.db.execute(query, [status, chain, before, count]):
            found[step].append(Sample(run, seconds, branch))
        by_step |= found
    return by_step


class StepTimes(NamedTuple):
    seconds: tuple[float, ...]  # oldest first
    earlier: float | None  # what was usual in the first half; None if there are too few to compare
    lately: float  # and in the last few

    @property
    def growth(self) -> float:
        """The seconds that it has gained, or 0 if that is no more than noise."""
        gained = self.lately - (self.lately if self.earlier is None else self.earlier)
        return gained if gained >= max(_LEAST_GROWTH, _LEAST_GROWTH_SHARE * (self.earlier or 0)) else 0.0


def step_times(samples: list[Sample]) -> StepTimes:
    """Of one step. One odd run is no growth, also if it is the last."""
    seconds = [each.seconds for each in reversed(samples)]
    earlier = usual(seconds[: len(seconds) // 2]) if len(seconds) >= LEAST_GREEN_RUNS else None
    return StepTimes(tuple(seconds), earlier, usual(seconds[-_LATELY:]) or 0.0)


def longest_attempts(state: State, chain: str) -> dict[str, float]:
    """By lower-case name, for the steps that have succeeded in enough of the recent green runs."""
    query = f"""SELECT lower(step), max(attempts.ended - attempts.started) FROM attempts
                JOIN instances ON instances.run = attempts.run AND instances.number = attempts.instance
                WHERE attempts.run IN (SELECT id {_RECENT}) AND attempts.status = 'success'
                GROUP BY 1 HAVING count(DISTINCT attempts.run) >= ?"""
    return dict(state.db.execute(query, [chain, LEAST_GREEN_RUNS]))


def start_up_seconds(state: State) -> float:
    """How long a runner usually needs on this machine before it starts a step."""
    query = """SELECT instances.started - latest.started
               FROM (SELECT id, started FROM runs ORDER BY id DESC LIMIT 200) latest
               JOIN instances ON run = id AND number = 1"""
    rows = state.db.execute(query)
    found = [each for (each,) in rows if each is not None and 0 <= each <= _LONGEST_START_UP]
    return usual(found) or 0.0


def still_red(state: State, since: float, *, dealt_with: bool = False) -> list[Run]:
    """The runs that have ended red since then, and that no other of their chain has followed.

    With `dealt_with`, also those that are acknowledged or cancelled.
    """
    red = "('failed', 'crashed', 'cancelled')" if dealt_with else "('failed', 'crashed') AND NOT acknowledged"
    condition = f"""id IN (SELECT id FROM runs INDEXED BY runs_by_end WHERE ended >= ?
                           AND +status IN {red} AND {_USUAL})
                    AND NOT EXISTS (SELECT 1 FROM runs later INDEXED BY runs_by_chain
                                    WHERE later.chain = runs.chain AND later.id > runs.id
                                    AND +status != 'skipped' AND {_USUAL}) ORDER BY id"""
    return runs.select(state, condition, since)


def followers_with_deadline(state: State) -> list[str]:
    """The scheduled chains that another can start, and whose deadline is a time of day."""
    query = """SELECT name FROM chains JOIN versions ON versions.chain = name AND number = active
               WHERE name IN (SELECT chain FROM listeners) AND instr(head, '"deadline":"')"""
    return [name for (name,) in state.db.execute(query)]


def pass_on_news(state: State, key: str, also: str) -> None:
    """Whoever has heard of `key` now counts as having heard of `also`."""
    query = "INSERT OR IGNORE INTO heard SELECT ?, address, at, run, letter FROM heard WHERE key = ?"
    state.db.execute(query, [also, key])


class RunFacts(NamedTuple):
    """Far quicker to read than a whole run."""

    id: int
    chain: str
    status: RunStatus
    date: str
    started: float | None
    ended: float | None

    @property
    def seconds(self) -> float | None:
        return (
            None if self.started is None or self.ended is None else seconds_between(self.started, self.ended)
        )


def latest(state: State, chain: str, count: int) -> list[RunFacts]:
    """Newest first, without the starts that still stand in the queue."""
    query = f"""SELECT {", ".join(RunFacts._fields)} FROM runs INDEXED BY runs_by_chain
                WHERE chain = ? AND {IS_REAL} AND (status <> 'queued' OR started IS NOT NULL)
                ORDER BY id DESC LIMIT ?"""
    return list(map(RunFacts._make, state.db.execute(query, [chain, count])))


def last_ended(state: State, chain: str) -> Run | None:
    """The chain's newest run that is over, which may be a record of skipped starts."""
    condition = f"chain = ? AND +ended IS NOT NULL AND {IS_REAL} ORDER BY id DESC LIMIT 1"
    return next(iter(runs.select(state, condition, chain)), None)

"""How the nights went, in figures for a manager. A night is a run date."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from statistics import median
from typing import Any, Literal, NamedTuple, get_args

from pcli.alerts.findings import due
from pcli.alerts.findings.due import Due
from pcli.chains.opening import project_masker
from pcli.chains.selection import is_chosen
from pcli.core.chain import Chain
from pcli.core.run import DueOutcome
from pcli.core.text import iso_time
from pcli.core.timing.nights import is_in_future
from pcli.core.timing.wall import day_of
from pcli.store import past_runs, runs, schedules, timings, versions
from pcli.store.state import State

# The worst first. A night shows the worst that any of its runs came to.
Verdict = Literal[
    "failed", "missed", "cancelled", "late", "repaired", "warning", "live", "success", "skipped"
]
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
# Each outcome's verdict, and the figure that counts it.
_LOOKS: dict[DueOutcome, tuple[Verdict, str | None]] = {
    "on_time": ("success", "on_time"),
    "late": ("late", "late"),
    "failed": ("failed", "failed"),
    "cancelled": ("cancelled", "cancelled"),
    "never_started": ("missed", "missed"),
    "skipped": ("skipped", "skipped"),
    "open": ("live", None),
}
MOST_NIGHTS = 62  # in the grid; the figures cover the whole interval
_FEWEST_FOR_TREND = 4  # nights


class Figures(NamedTuple):
    runs: int = 0
    due: int = 0  # the sum of the next five
    on_time: int = 0
    late: int = 0
    failed: int = 0
    cancelled: int = 0
    missed: int = 0  # never started
    skipped: int = 0  # by a pause or `overlap: skip`, and so not due
    repairs: int = 0  # the runs that needed any
    warnings: int = 0

    @property
    def share_on_time(self) -> float | None:
        return self.on_time / self.due if self.due else None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"share_on_time": self.share_on_time}


class _Counted(NamedTuple):
    due: Due
    verdict: Verdict
    figures: Figures


class ChainNight(NamedTuple):
    verdict: Verdict
    tally: dict[Verdict, int]
    seconds: float | None  # the median of its green runs that needed no repair


class ChainSummary(NamedTuple):
    chain: str
    component: str
    figures: Figures
    nights: dict[str, ChainNight]  # by run date, oldest first
    usual_seconds: float | None
    trend: float | None  # 0.25 if the later half of the nights took a quarter longer than the earlier

    def as_json(self) -> dict[str, Any]:
        nights = {day: night._asdict() for day, night in self.nights.items()}
        facts = {"chain": self.chain, "component": self.component, **self.figures.as_json()}
        return facts | {"usual_seconds": self.usual_seconds, "trend": self.trend, "nights": nights}


class Summary(NamedTuple):
    project: str
    zone: str
    begin: float
    end: float
    patterns: Sequence[str]
    nights: list[date]  # the grid's columns
    nights_left_out: int
    figures: Figures
    chains: list[ChainSummary]  # by component, and then by name

    def as_json(self) -> dict[str, Any]:
        times = {"from": iso_time(self.begin, self.zone), "to": iso_time(self.end, self.zone)}
        return times | self.figures.as_json() | {"chains": [each.as_json() for each in self.chains]}


def summary_of(
    state: State, begin: float, end: float, patterns: Sequence[str], most_nights: int = MOST_NIGHTS
) -> Summary:
    now, masker, zone = state.clock(), project_masker(state), state.zone()
    by_chain = defaultdict(list)
    for each in _counted(state, begin, end, patterns):
        by_chain[each.due.chain.lower()].append(each)
    headers = {name: _header(state, found[-1].due) for name, found in by_chain.items()}
    for schedule in schedules.scheduled(state):  # one that has never started must not be overlooked
        if schedule.since < end and is_chosen(schedule.chain, patterns):
            headers[schedule.chain.lower()] = versions.active(state, schedule.chain).header
    times = {each.run: each.seconds for each in timings.times_between(state, begin, now + 1)}
    chains = [
        _chain_summary(header.name, masker.text(header.component), by_chain[name], times)
        for name, header in headers.items()
    ]
    end = min(end, now)
    first = min((each.due.at for found in by_chain.values() for each in found), default=end)
    first_day, last_day = day_of(max(begin, first), zone), day_of(max(end - 1, first), zone)
    days = {first_day + timedelta(count) for count in range((last_day - first_day).days + 1)}
    days.update(date.fromisoformat(day) for chain in chains for day in chain.nights)
    return Summary(
        project=state.root.name,
        zone=zone.key,
        begin=first if begin == float("-inf") else begin,
        end=end,
        patterns=patterns,
        nights=sorted(days)[-most_nights:],
        nights_left_out=max(len(days) - most_nights, 0),
        figures=_total(chain.figures for chain in chains),
        chains=sorted(
            chains, key=lambda each: (each.component.casefold(), each.component, each.chain.lower())
        ),
    )


def _header(state: State, latest: Due) -> Chain:
    if latest.run:
        return versions.header(state, latest.chain, latest.run.version)
    return (versions.find_active(state, latest.chain) or versions.all_of(state, latest.chain)[-1]).header


def _counted(state: State, begin: float, end: float, patterns: Sequence[str]) -> list[_Counted]:
    """Oldest first. A subchain's run is part of its caller's, unless the patterns leave the caller out."""
    is_wanted = cache(lambda chain: is_chosen(chain, patterns))
    entries = [each for each in due.between(state, begin, end) if not _is_early(state, each)]
    found = {each.run.id: each.run for each in entries if each.run}

    @cache
    def top_of(run_id: int | None) -> int | None:
        """The outermost wanted run that it is part of."""
        run = (found.get(run_id) or runs.find(state, run_id)) if run_id else None
        return top_of(run.parent) or (run.id if is_wanted(run.chain) else None) if run else None

    repaired = {top_of(run.id) for run in found.values() if run.round}
    warnings: Counter[int | None] = Counter()
    for run_id, listed in past_runs.warnings_of_runs(state, found).items():
        if top_of(run_id) == run_id or found[run_id].trigger != "parent":  # a `chain` step has passed them on
            warnings[top_of(run_id)] += len(listed)
    return [
        _count(each, each.run.id in repaired, warnings[each.run.id]) if each.run else _count(each)
        for each in entries
        if (top_of(each.run.id) == each.run.id if each.run else is_wanted(each.chain))
    ]


def _is_early(state: State, entry: Due) -> bool:
    """A run that somebody has started for a future date counts once that night has come."""
    now, zone, run = state.clock(), state.zone(entry.zone), entry.run
    if run is None or run.slot or entry.night <= day_of(now, zone).isoformat():
        return False
    return is_in_future(_header(state, entry), entry.night, now, zone)


def _count(entry: Due, is_repaired: bool = False, warnings: int = 0) -> _Counted:
    verdict, figure = _LOOKS[entry.outcome]
    if verdict == "success":
        verdict = "repaired" if is_repaired else "warning" if warnings else verdict
    counts = {"runs": int(bool(entry.run and entry.run.status != "skipped")), "repairs": int(is_repaired)}
    if figure and not entry.is_for_past_day:
        counts |= {figure: entry.starts, "due": 0 if figure == "skipped" else entry.starts}
    return _Counted(entry, verdict, Figures(**counts, warnings=warnings))


def _total(parts: Iterable[Figures]) -> Figures:
    return Figures(*map(sum, zip(*parts, strict=True)))


def _chain_summary(
    chain: str, component: str, counted: list[_Counted], seconds: Mapping[int, float]
) -> ChainSummary:
    by_date = defaultdict(list)
    for each in counted:
        by_date[each.due.night].append(each)
    nights = {day: _night(by_date[day], seconds) for day in sorted(by_date)}
    times = [night.seconds for night in nights.values() if night.seconds is not None]
    half, trend = len(times) // 2, None
    if len(times) >= _FEWEST_FOR_TREND and (earlier := median(times[:half])):
        trend = median(times[-half:]) / earlier - 1
    figures = _total(each.figures for each in counted)
    return ChainSummary(chain, component, figures, nights, median(times) if times else None, trend)


def _night(counted: list[_Counted], seconds: Mapping[int, float]) -> ChainNight:
    tally: Counter[Verdict] = Counter()
    for each in counted:
        tally[each.verdict] += each.due.starts
    green = (each.due.run.id for each in counted if each.due.run and not each.figures.repairs)
    times = [seconds[run_id] for run_id in green if run_id in seconds]
    return ChainNight(min(tally, key=_VERDICTS.index), dict(tally), timings.usual(times))

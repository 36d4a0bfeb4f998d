"""`pc forecast --schedule`: all scheduled chains, played forward together."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pcli.alerts.findings import due
from pcli.alerts.findings.due import Due
from pcli.alerts.forecast.chains import ActiveSchedule, DraftSchedule
from pcli.alerts.forecast.player import Player
from pcli.alerts.forecast.steps import Delays, PlayedRun
from pcli.chains.changes import modified_among
from pcli.core.chain import CLOCK_STARTS
from pcli.core.run import LIVE
from pcli.core.text import first_few, iso_time, spelling
from pcli.core.timing.wall import DAY_SECONDS, Period, first_occurrence, parse_moment
from pcli.core.values import format_duration, parse_duration, plural
from pcli.errors import PcError, did_you_mean
from pcli.reports.doubts import Doubt, Doubts
from pcli.reports.forecast import of_chain, trigger_of
from pcli.steps.registry import type_of
from pcli.store import deadlines, runs, schedules, standing, timings, versions
from pcli.store.state import State

_LONGEST_LEAD = 2 * DAY_SECONDS  # what is live now has no bearing on an interval that begins later than this
_LONGEST_INTERVAL = 366  # days
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?")


class ScheduleQuestion(NamedTuple):
    """As typed."""

    since: str | None = None
    until: str | None = None
    what_if: Sequence[str] = ()  # each CHAIN.STEP=+30m
    draft: bool = False


class PathStep(NamedTuple):
    chain: str
    step: str
    start: float
    end: float
    waits_for: str  # such as "lock ERP"; empty if it only follows the step before it

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def as_json(self, zone: str) -> dict[str, Any]:
        times = {"start": iso_time(self.start, zone), "end": iso_time(self.end, zone)}
        return {"chain": self.chain, "step": self.step, **times, "waits_for": self.waits_for or None}


class ExpectedRun(NamedTuple):
    chain: str
    zone: str
    run: int | None  # of one that is live already
    trigger: str
    parent: str | None  # the chain that runs it as a subchain
    due: float  # when it joins the queue
    start: float | None
    end: float | None  # None if it would not come to its end
    deadline: float | None
    is_missed: bool
    problem: str  # why it has no end
    unknown: list[str]  # steps with no past time, counted as instant
    path: list[PathStep] = []  # only if it misses its deadline
    has_hidden_steps: bool = False  # its path goes through chains that the reader may not see

    @property
    def margin(self) -> float | None:
        return None if self.end is None or self.deadline is None else round(self.deadline - self.end, 3)

    def as_json(self) -> dict[str, Any]:
        times = {key: iso_time(getattr(self, key), self.zone) for key in ("start", "end", "deadline")}
        return {
            "chain": self.chain,
            **times,
            "margin": self.margin,
            "run": self.run,
            "trigger": self.trigger,
            "parent": self.parent,
            "due": iso_time(self.due, self.zone),
            "problem": self.problem or None,
            "unknown_steps": self.unknown,
        }


class OpenDeadline(NamedTuple):
    """Of a chain that has no run for it yet, and waits for something that cannot be foretold."""

    chain: str
    zone: str
    deadline: float
    waits_for: str

    def as_json(self) -> dict[str, Any]:
        deadline = iso_time(self.deadline, self.zone)
        return {"chain": self.chain, "deadline": deadline, "waits_for": self.waits_for}


class ScheduleForecast(NamedTuple):
    now: float
    zone: str
    begin: float
    end: float
    runs: list[ExpectedRun]  # in the order in which they are due
    path: list[PathStep]  # to the worst missed deadline; else to the closest deadline, or to the last end
    skipped: dict[str, int]  # by chain, the starts that `overlap` would drop
    unforeseen: list[str]  # scheduled chains that wait for a file or event, and get none from a played chain
    open_deadlines: list[OpenDeadline]
    doubts: list[Doubt]
    in_doubt: list[str]  # the chains with a deadline that a doubt affects
    modified: list[str]  # scheduled chains whose files differ from the active versions, which were played

    @property
    def is_green(self) -> bool:
        return not (self.at_risk or self.in_doubt)

    @property
    def verdict(self) -> str:
        """Empty if there is no deadline to judge."""
        if self.at_risk:
            return f"{plural(len(self.at_risk), 'deadline')} at risk"
        if self.in_doubt:
            whose = (
                f"deadline of {self.in_doubt[0]} is"
                if len(self.in_doubt) == 1
                else f"deadlines of {first_few(self.in_doubt, 3)} are"
            )
            return f"The {whose} in doubt"
        if not any(each.deadline for each in self.runs):
            return ""
        is_whole = not (self.unforeseen or self.open_deadlines)
        return "Every deadline would be met" if is_whole else "The runs shown would meet their deadlines"

    def within(self, covers: Callable[[str], bool]) -> "ScheduleForecast":
        """For a reader who may see only some chains. Of the others it says only that they are in the way."""
        kept = [
            each._replace(
                parent=None,
                path=_own_steps(each.path, covers),
                has_hidden_steps=not all(covers(step.chain) for step in each.path),
                problem=each.problem and "it would not come to its end",
            )
            for each in self.runs
            if covers(each.chain)
        ]
        in_doubt = list(filter(covers, self.in_doubt))
        doubts = (
            each.within(covers)
            for each in self.doubts
            if each.chain is None or covers(each.chain) or each.bears_on(in_doubt)
        )
        is_own_path = all(covers(step.chain) and not step.waits_for for step in self.path)
        return self._replace(
            runs=kept,
            path=self.path if is_own_path else [],
            skipped={name: count for name, count in self.skipped.items() if covers(name)},
            unforeseen=list(filter(covers, self.unforeseen)),
            open_deadlines=[
                each._replace(waits_for="") for each in self.open_deadlines if covers(each.chain)
            ],
            doubts=list(dict.fromkeys(doubts)),
            in_doubt=in_doubt,
            modified=list(filter(covers, self.modified)),
        )

    @property
    def pressing_doubts(self) -> list[Doubt]:
        """Those about a deadline, or about all chains."""
        return [each for each in self.doubts if each.chain is None or each.bears_on(self.in_doubt)]

    @property
    def other_doubts(self) -> list[Doubt]:
        pressing = set(self.pressing_doubts)
        return [each for each in self.doubts if each not in pressing]

    @property
    def at_risk(self) -> list[ExpectedRun]:
        return [each for each in self.runs if each.is_missed]

    def by_chain(self) -> list[tuple[ExpectedRun, list[ExpectedRun]]]:
        """For each chain, the run that stands for it in a timeline, and all its runs."""
        grouped: dict[str, list[ExpectedRun]] = {}
        for each in self.runs:
            grouped.setdefault(each.chain, []).append(each)
        return [(_most_pressing(its), its) for its in grouped.values()]

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.is_green,
            "from": iso_time(self.begin, self.zone),
            "to": iso_time(self.end, self.zone),
            "runs": [each.as_json() for each in self.runs],
            "at_risk": [
                each.as_json() | {"critical_path": [step.as_json(self.zone) for step in each.path]}
                for each in self.at_risk
            ],
            "critical_path": [step.as_json(self.zone) for step in self.path],
            "skipped": self.skipped,
            "unforeseen": self.unforeseen,
            "open_deadlines": [each.as_json() for each in self.open_deadlines],
            "doubts": [each.as_json() for each in self.doubts],
            "in_doubt": self.in_doubt,
            "modified": self.modified,
        }


def _own_steps(path: Sequence[PathStep], covers: Callable[[str], bool]) -> list[PathStep]:
    """What a step waits for may name another's chain."""
    return [
        step._replace(waits_for="a wait" if step.waits_for or not covers(before.chain) else "")
        for before, step in zip([*path[:1], *path], path, strict=False)
        if covers(step.chain)
    ]


def of_schedule(state: State, question: ScheduleQuestion) -> ScheduleForecast:
    now = state.clock()
    begin, end = _interval(question, now, state.zone())
    schedule = _drafts(state) if question.draft else ActiveSchedule(state)
    from_state = now <= begin <= now + _LONGEST_LEAD
    delays = _delays(schedule, question.what_if)
    player = Player(state, schedule, now if from_state else begin, end, delays, from_state=from_state)
    unended = [standing.of(state, run) for run in runs.live(state) if from_state and not run.trial]
    names = schedule.scheduled()
    player.play([run for run in unended if run.status in LIVE], names)
    found, skipped = _runs_asked_for(state, player, begin, end)
    finder = Doubts(state, schedule)
    deadlines_due = due.open_deadlines(state, end) if from_state else []
    doubts = [*finder.present(deadlines_due)] if from_state else []
    doubts += finder.lasting({*names, *(each.run.chain for each in player.played)})
    doubts += [finder.broken(*each) for each in player.unplanned.items()]
    planned = {(each.run.chain, each.run.deadline) for each in player.played if each.run.status != "skipped"}
    ahead = [
        each
        for each in (*deadlines_due, *(_of_red_runs(state) if from_state else ()))
        if each.outcome == "open" and (each.deadline or 0) >= begin
        and (each.chain, each.deadline) not in planned
    ]  # fmt: skip
    unplayed = list(_unplayed(state, schedule, ahead, doubts))
    still_open = [each for each in unplayed if isinstance(each, OpenDeadline)]
    expected = [each for each in (*unplayed, *(pair[0] for pair in found)) if isinstance(each, ExpectedRun)]
    expected.sort(key=lambda each: each.due)
    shown = {each.chain for each in expected}
    scheduled = [timed.chain for name in names if (timed := schedule.find(name))]
    unforeseen = [
        chain.name
        for chain in scheduled
        if chain.name not in shown and chain.start.kind not in (*CLOCK_STARTS, "immediate")
        and not schedules.is_paused(state, chain.name)
    ]  # fmt: skip
    affected = {name for each in doubts for name in each.affects}
    bound = {each.chain for each in expected if each.deadline}
    bound |= {each.name for each in scheduled if each.deadline}
    in_doubt = sorted(name for name in bound if name.lower() in affected)
    return ScheduleForecast(
        now, state.zone_name(), begin, end, expected, _decisive_path(found), skipped, unforeseen,
        still_open, doubts, in_doubt, [] if question.draft else sorted(modified_among(state, names)),
    )  # fmt: skip


def _runs_asked_for(
    state: State, player: Player, begin: float, end: float
) -> tuple[list[tuple[ExpectedRun, PlayedRun]], dict[str, int]]:
    """With the count of each chain's skipped starts."""
    found: list[tuple[ExpectedRun, PlayedRun]] = []
    skipped: dict[str, int] = {}
    met: set[tuple[str, float | None]] = set()
    for played in sorted(player.played, key=lambda each: each.run.created):
        run = played.run
        if run.status == "success" and run.deadline and (run.ended or 0) <= run.deadline:
            met.add((run.chain, run.deadline))
        if not played.is_asked_for or (run.ended or end) < begin:
            continue
        if run.status == "skipped":
            skipped[run.chain] = skipped.get(run.chain, 0) + 1
        else:
            found.append((_expected(state, played, (run.chain, run.deadline) in met), played))
    return found, skipped


def _unplayed(
    state: State, schedule: ActiveSchedule, ahead: Sequence[Due], doubts: Sequence[Doubt]
) -> Iterator[ExpectedRun | OpenDeadline]:
    """For each deadline that no played run is for: a run that misses it, unless it may yet be met."""
    now = state.clock()
    for each in (each for each in ahead if each.run or not schedules.is_paused(state, each.chain)):
        chain, deadline = each.chain, each.deadline or 0
        if run := each.run:
            problem = f"run {run.id} has {run.status}, and is not repaired"
            start = run.id, run.trigger, None, run.created, run.started
            yield ExpectedRun(chain, each.zone, *start, None, deadline, True, problem, [])
            continue
        problem = next((doubt.message for doubt in doubts if doubt.stops(each)), "")
        if not problem and now + (seconds := of_chain(state, chain, schedule).seconds or 0) > deadline:
            problem = f"it has not started yet, and takes {format_duration(seconds)}"
        if problem:
            trigger = trigger_of(versions.active(state, chain).header)
            yield ExpectedRun(
                chain, each.zone, None, trigger, None, now, None, None, deadline, True, problem, []
            )
        else:
            yield OpenDeadline(chain, each.zone, deadline, each.awaited)


def _of_red_runs(state: State) -> Iterator[Due]:
    """A repair may still meet their deadlines."""
    for run in timings.still_red(state, state.clock() - DAY_SECONDS, dealt_with=True):
        if run.status != "cancelled":
            yield Due(run.chain, run.date, "open", run.created, run.zone, run.deadline, run)


def _decisive_path(found: Sequence[tuple[ExpectedRun, PlayedRun]]) -> list[PathStep]:
    ended = [pair for pair in found if pair[0].end is not None]
    bound = [pair for pair in ended if pair[0].is_missed or (pair[0].margin or -1) >= 0]
    decisive = min(bound, key=lambda pair: pair[0].margin or 0, default=None)
    decisive = decisive or max(ended, key=lambda pair: pair[0].end or 0, default=None)
    return _path(decisive[1]) if decisive else []


def _expected(state: State, played: PlayedRun, was_met: bool) -> ExpectedRun:
    """As for the finding `late`, a further run on a day whose deadline was met misses nothing."""
    run = played.run
    has_end = run.status == "success"
    end, problem = (run.ended, "") if has_end else (None, _hindrance(played))
    is_missed = run.deadline is not None and (end is None or end > run.deadline)
    if is_missed and run.deadline and run.created > run.deadline:
        is_missed = not (was_met or deadlines.was_met(state, run.chain, run.deadline))
    if run.started is None and schedules.is_paused(state, run.chain):
        is_missed, problem = False, "it is paused"
    return ExpectedRun(
        run.chain, run.zone, run.id if played.is_stored else None, run.trigger,
        played.caller[0].run.chain if played.caller else None, run.created, run.started, end, run.deadline,
        is_missed, problem, list(played.unknown), _path(played) if is_missed and has_end else [],
    )  # fmt: skip


def _most_pressing(its: Sequence[ExpectedRun]) -> ExpectedRun:
    """The first run that is late; else the one closest to its deadline; else the first."""
    in_time = (each for each in its if each.margin is not None and each.margin >= 0)
    closest = min(in_time, key=lambda each: each.margin or 0, default=its[0])
    return next((each for each in its if each.is_missed), closest)


def _hindrance(played: PlayedRun) -> str:
    if played.run.status in ("failed", "cancelled"):
        return "it is being ended" if played.run.stopping else "a step of it is red, and is not repaired"
    for event in played.events_awaited.values():
        return f"it waits for the event {event}, which no run raises in time"
    for child in played.subchains.values():
        return f"in {child.run.chain}, {_hindrance(child)}"
    return "a later start supersedes it" if played.run.status == "superseded" else "it never gets its turn"


def _path(played: PlayedRun) -> list[PathStep]:
    return [
        PathStep(step.played.run.chain, step.name, step.start, step.end, step.cause.wait)
        for step in played.critical_path()
    ]


def _interval(question: ScheduleQuestion, now: float, zone: ZoneInfo) -> tuple[float, float]:
    """A time of day is its next occurrence."""
    begin, since, until = now, question.since, question.until
    if since:
        begin = (
            first_occurrence(since, now, zone) if _TIME_OF_DAY.fullmatch(since) else parse_moment(since, zone)
        )
    if not until:
        return begin, begin + DAY_SECONDS
    if _TIME_OF_DAY.fullmatch(until):
        return begin, first_occurrence(until, begin + 1, zone)
    end = Period(until=until).interval(now, zone).end
    if end <= begin:
        raise PcError(f"--to {until} is not after {f'--from {since}' if since else 'now'}.")
    if end - begin > _LONGEST_INTERVAL * DAY_SECONDS:
        raise PcError(f"the interval is longer than {_LONGEST_INTERVAL} days, the limit.")
    return begin, end


def _drafts(state: State) -> DraftSchedule:
    from pcli.chains.check.project import structural_problems
    from pcli.chains.modified import read_project_files
    from pcli.store.versions import ActiveChains

    project_files = read_project_files(state.root, state.settings)
    for problem in structural_problems(state.root, state.settings, project_files, None, ActiveChains(state)):
        if problem.severity == "error":
            raise PcError(problem.message, place=problem.place, hint="`pc check` shows all that is wrong.")
    return DraftSchedule(state, {key: each.chain for key, each in project_files.chains.items()})


def _delays(schedule: ActiveSchedule, typed: Sequence[str]) -> Delays:
    delays: dict[tuple[str, str], float] = {}
    for each in typed:
        if not (parts := re.fullmatch(r"\s*([\w-]+)\.([\w-]+)\s*=\s*([+-])(.+)", each)):
            raise PcError(
                f"--what-if takes CHAIN.STEP=+DURATION, and got {each!r}.",
                hint="Write it like Z_SALES.LOAD=+30m.",
            )
        chain, step, sign, duration = parts.groups()
        if (timed := schedule.find(chain)) is None:
            hint = (
                did_you_mean(chain, schedule.names()) or "With --draft, chains that are not active count too."
            )
            raise PcError(f"--what-if: there is no active chain {chain}.", hint=hint)
        if (name := spelling(step, timed.steps)) is None:
            raise PcError(
                f"--what-if: {timed.chain.name} has no step {step}.", hint=did_you_mean(step, timed.steps)
            )
        if sign == "-" and not type_of(timed.graph.steps[name]).runs_process:
            raise PcError(f"--what-if: {name} runs no process of its own, so it cannot be made quicker.")
        key = chain.lower(), step.lower()
        delays[key] = delays.get(key, 0) + parse_duration(duration) * (-1 if sign == "-" else 1)
    return delays

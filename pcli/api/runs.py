"""Starting a run, waiting for it, answering its approvals, and repairing, skipping in or cancelling it.

A `run` is a run's number, or a chain's name for its latest run.
"""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from pcli.alerts.findings.repairs import what_failed
from pcli.api.access import actor, opened, reopened
from pcli.api.requester import Requester
from pcli.chains.opening import ProjectSite, site_of
from pcli.core.run import LIVE, Continuation, ManualStart, Run
from pcli.errors import PcError
from pcli.reports.run import OpenApproval, RunReport, RunSummary, open_approval, report_of
from pcli.runs import approvals as answering
from pcli.store import approvals, liveness, past_runs, runs, standing
from pcli.store.state import State

if TYPE_CHECKING:
    from pcli.runs.manual import Started

__all__ = [
    "OpenApproval",
]  # fmt: skip


_POLL = 0.05  # seconds between looks at the run, at first
_SLOW_POLL = 0.5
_CANCEL_PATIENCE = 30.0  # seconds that `cancel` stays to see the end


class RunProgress(NamedTuple):
    report: RunReport
    days_done: int
    days: int  # of a range of dates; otherwise 0


# A watcher is entered for as long as the waiting lasts. Any thread may call the function that it is given.
Watcher = Callable[[Callable[[], RunProgress]], AbstractContextManager[object]]


class DateRange(NamedTuple):
    """The runs of a range of dates."""

    reports: list[RunReport]
    causes: dict[int, str]  # by run, for those that did not succeed
    now: float

    def as_json(self) -> list[dict[str, Any]]:
        return [report.as_json() for report in self.reports]


class DateList(NamedTuple):
    """The dates that a start would run."""

    dates: list[str]

    def as_json(self) -> list[str]:
        return self.dates


class Cancellation(NamedTuple):
    report: RunReport
    step: str | None  # if only this one was cancelled

    def as_json(self) -> dict[str, Any]:
        return self.report.as_json()


def start(requester: Requester, chain: str, options: ManualStart) -> RunSummary | DateList:
    """Starts the chain in the background. Gives an empty list of dates if `missing` leaves none."""
    with opened(requester, strict=options.draft) as state:
        started, _ = _start(state, requester, chain, options, foreground=False)
        return RunSummary(runs.get(state, started.id).masked()) if started else DateList([])


def list_dates(requester: Requester, chain: str, options: ManualStart) -> DateList:
    """The dates that a start would run. It starts nothing."""
    from pcli.runs import manual, trials

    with opened(requester, strict=options.draft) as state:
        header = trials.read(state, chain, options.draft).chain
        return DateList(manual.dates_of(state, header, options, requester.notice))


def run_in_foreground(
    requester: Requester, chain: str, options: ManualStart, watcher: Watcher = nullcontext
) -> RunReport | DateRange | DateList:
    """Makes this process the run's runner, until the run or the range of dates is over.

    Call it only in the main thread. It takes over the process's signals for good: INT cancels the run, and
    TERM fails it.
    """
    from pcli.runner.driver import be_runner

    with opened(requester, strict=options.draft) as state:
        foreground = _Foreground(state, requester)
        first, claim = _start(state, requester, chain, options, foreground=True)
        if first is None:
            return DateList([])
        ids = foreground.follow(first)
        days = 1 + len(list(first.later_days().dates())) if first.last_date else 0
        with watcher(partial(_progress, site_of(state), ids, days)):
            if claim:
                be_runner(state, claim, foreground.cancel_if_interrupted)
            for run_id in ids:  # grows as it goes
                _wait_for_end(state, run_id, meanwhile=foreground.cancel_if_interrupted)
                foreground.look_for_days()
        reports = [_report(state, run_id) for run_id in ids]
        if not days:
            return reports[0]
        red = [each.run for each in reports if each.run.status != "success"]
        return DateRange(reports, {run.id: what_failed(state, run) for run in red}, state.clock())


class _Foreground:
    """The runs that `pc run` answers for, and the signals that end them."""

    def __init__(self, state: State, requester: Requester) -> None:
        self._state, self._requester = state, requester
        self._ids: list[int] = []
        self._signals: list[int] = []
        self._answered: dict[int, int] = {}  # by run, the signals that it has been cancelled for
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._count_signal)
        signal.signal(signal.SIGHUP, lambda *_: None)

    def follow(self, first: Run) -> list[int]:
        """The list grows as the days of a range start."""
        self._ids.append(first.id)
        self.look_for_days()
        return self._ids

    def look_for_days(self) -> None:
        if (newest := runs.get(self._state, self._ids[-1])).last_date:
            self._ids += [run.id for run in past_runs.runs_after(self._state, newest)]

    def cancel_if_interrupted(self) -> None:
        if not self._signals:
            return
        from pcli.runs import ending

        self.look_for_days()
        for run_id in self._ids:
            if self._answered.get(run_id) != len(self._signals):
                self._answered[run_id] = len(self._signals)
                if self._signals[0] == signal.SIGTERM:
                    ending.terminate(self._state, run_id)
                else:
                    with suppress(PcError):  # that run is over
                        ending.cancel(self._state, run_id, actor(self._state, self._requester))

    def _count_signal(self, number: int, _: object) -> None:
        self._signals.append(number)


def wait(
    requester: Requester, run: str, timeout: float = math.inf, watcher: Watcher = nullcontext
) -> RunReport:
    """The run once it is over, or as it stands after `timeout` seconds or a KeyboardInterrupt."""
    with opened(requester) as state:
        run_id = runs.resolve(state, run).id
        with suppress(KeyboardInterrupt), watcher(partial(_progress, site_of(state), [run_id], 0)):
            _wait_for_end(state, run_id, timeout)
        return _report(state, run_id)


def repair(
    requester: Requester, run: str, steps: Sequence[str] = (), afresh_from: str | None = None
) -> Continuation:
    """Tries the failed steps again, and lets the run go on in the background."""
    from pcli.runs import repair as repairing

    with opened(requester) as state:
        broken = runs.resolve(state, run)
        if broken.trial:
            from pcli.runs import environment, trials

            trials.plan_again(state, broken, environment.of_caller(state).variables, actor(state, requester))
        if not (broken.trial_plan and broken.trial_plan.draft):
            _tell_if_modified(state, requester, broken.chain)
        return repairing.repair(state, broken.id, steps, afresh_from, actor(state, requester))


def skip(requester: Requester, run: str, step: str) -> Continuation:
    """Counts a failed or waiting step as a success, and lets the run go on in the background."""
    from pcli.runs import repair as repairing

    with opened(requester) as state:
        return repairing.skip(state, runs.resolve(state, run).id, step, actor(state, requester))


def cancel(requester: Requester, run: str, step: str | None = None) -> Cancellation:
    """Ends the run, or fails one step of it, and waits a while to see the end."""
    from pcli.alerts.findings.health import continue_stopped_runners
    from pcli.runs import ending

    with opened(requester) as state:
        run_id = runs.resolve(state, run).id
        continue_stopped_runners(state, run_id)
        if step:
            step, instance = ending.cancel_step(state, run_id, step, actor(state, requester))
            wait_for_step(state, run_id, instance, _CANCEL_PATIENCE)
        else:
            ending.cancel(state, run_id, actor(state, requester))
            _wait_for_end(state, run_id, _CANCEL_PATIENCE)
        return Cancellation(_report(state, run_id), step)


def _start(state: State, requester: Requester, chain: str, options: ManualStart, foreground: bool) -> Started:
    from pcli.chains.selection import active_chain
    from pcli.runs import manual

    who = actor(state, requester)
    manual.require_remote_file(state, options.file or "")
    if options.draft:
        return manual.start_trial(state, chain, options, who, foreground, requester.notice)
    version = active_chain(state, chain)
    _tell_if_modified(state, requester, version.header.name)
    if options.is_trial:
        return manual.start_trial(state, version.header.name, options, who, foreground, requester.notice)
    return manual.start(state, version, options, who, foreground, requester.notice)


def _tell_if_modified(state: State, requester: Requester, chain: str) -> None:
    from pcli.chains.changes import file_differs

    if file_differs(state, chain):
        requester.notice(
            f"{chain} is modified: its file differs from the active version, which is what runs. "
            f"See `pc diff {chain}`, then `pc activate {chain}`."
        )


def _report(state: State, run_id: int) -> RunReport:
    return report_of(state, runs.get(state, run_id))


def _progress(site: ProjectSite, ids: Sequence[int], days: int) -> RunProgress:
    with reopened(site) as state:
        first = runs.get(state, ids[0])
        begun = [first.id, *past_runs.numbers_after(state, first)] if days else [first.id]
        live = sorted({run.id for run in runs.live(state, first.chain)}.intersection(begun))
        return RunProgress(_report(state, (live or begun[-1:])[0]), len(begun) - len(live), days)


def _wait_for_end(
    state: State, run_id: int, timeout: float = math.inf, meanwhile: Callable[[], None] = lambda: None
) -> Run:
    """A crash is not the end while the daemon is about to resume the run."""
    give_up, pause = time.monotonic() + timeout, _POLL
    while True:
        meanwhile()
        run = standing.get(state, run_id)
        has_daemon = liveness.daemon_lives(state)
        if not (run.status in LIVE or (run.resumable and has_daemon)) or time.monotonic() >= give_up:
            return run
        if not has_daemon:
            _stand_in_for_daemon(state, run)
        time.sleep(min(pause, max(give_up - time.monotonic(), 0)))
        pause = min(pause * 1.1, _SLOW_POLL)


def wait_for_step(state: State, run_id: int, instance: int, timeout: float) -> None:
    give_up = time.monotonic() + timeout
    while time.monotonic() < give_up and any(
        each.instance == instance for each in runs.open_attempts(state, run_id)
    ):
        time.sleep(_POLL)


def _stand_in_for_daemon(state: State, run: Run) -> None:
    """Whoever watches a run keeps its clock, and admits it if what stood before it has died."""
    from pcli.runs.lifecycle import admit, obstacle
    from pcli.runs.waits import wake_due_runs

    wake_due_runs(state, within=run.id)
    if any(
        not obstacle(state, each) for each in [run, *runs.children(state, run.id)] if each.status == "queued"
    ):
        with state.write():
            admit(state)


_PATIENCE = 3.0  # seconds that an answer stays to see its step end


class Answered(NamedTuple):
    report: RunReport  # of the run that has the step, which may be a subchain's
    step: str

    def as_json(self) -> dict[str, Any]:
        return self.report.as_json()


def waiting(requester: Requester, run: str | None = None) -> list[OpenApproval]:
    """Those of the project, or of one run and its subchains."""
    with opened(requester) as state:
        found = approvals.in_family(state, runs.resolve(state, run)) if run else approvals.in_project(state)
        return [open_approval(state, each) for each in found]


def approve(requester: Requester, run: str, step: str | None = None, wait_id: str | None = None) -> Answered:
    """With an `OpenApproval.id`, it is refused if the step has asked anew since."""
    return _answer(requester, run, step, wait_id, approves=True)


def reject(requester: Requester, run: str, step: str | None = None, wait_id: str | None = None) -> Answered:
    """As `approve`, but the step fails."""
    return _answer(requester, run, step, wait_id, approves=False)


def _answer(
    requester: Requester, run: str, step: str | None, wait_id: str | None, approves: bool
) -> Answered:
    with opened(requester) as state:
        asked, instance = answering.answer(state, run, step, approves, actor(state, requester), wait_id)
        wait_for_step(state, asked.id, instance.number, _PATIENCE)
        return Answered(report_of(state, runs.get(state, asked.id)), instance.step)

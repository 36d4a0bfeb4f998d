"""`pc run` in the foreground: it is the run's runner, and INT or TERM cancels."""

from __future__ import annotations

import signal
from datetime import date

from rich.console import RenderableType
from rich.text import Text

from pcli.cli.watching import live_table, lost_terminal_ignored, show_result, wait_for_end
from pcli.errors import PcError
from pcli.model.run import Actor
from pcli.reports.run import report_of, what_failed
from pcli.runner.driver import be_runner
from pcli.runs import ending, manual
from pcli.runs.manual import ManualStart
from pcli.store import runs
from pcli.store.state import State
from pcli.store.versions import Version
from pcli.views.console import say, show, show_json
from pcli.views.runs import account, run_json, runs_table

_BAR_WIDTH = 30  # columns


class Foreground:
    def __init__(self, state: State, actor: Actor) -> None:
        self._state, self._actor = state, actor
        self._is_interrupted = False
        self._runs: list[int] = []
        self._days = 0
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        signal.signal(signal.SIGHUP, lambda *_: None)

    def run(self, version: Version, order: ManualStart, as_json: bool) -> int:
        state = self._state
        run, ticket = manual.start(state, version, order, self._actor, foreground=True)
        self._runs, last_date = [run.id], run.last_date
        if last_date:
            self._days = (date.fromisoformat(last_date) - date.fromisoformat(run.date)).days + 1
        with live_table(state, lambda: self._runs[-1], as_json, self._bar if last_date else None):
            if ticket:
                be_runner(state, ticket, self._cancel_if_interrupted)
            while True:
                wait_for_end(state, self._runs[-1], meanwhile=self._cancel_if_interrupted)
                if (following := runs.next_in_range(state, self._runs[-1])) is None:
                    break
                self._runs.append(following.id)
        if last_date:
            return self._show_range(as_json)
        return show_result(state, run.id, as_json)

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _cancel_if_interrupted(self) -> None:
        if self._is_interrupted:
            try:
                ending.cancel(self._state, self._runs[-1], self._actor)
                self._is_interrupted = False
            except PcError:
                pass  # that run is over; in a range of dates, the next one is cancelled

    def _bar(self) -> RenderableType:
        done = len(self._runs) - 1
        filled = _BAR_WIDTH * done // self._days
        bar = ("█" * filled, "green"), ("░" * (_BAR_WIDTH - filled), "dim")
        return Text.assemble(*bar, f" {done} of {self._days} days\n")

    def _show_range(self, as_json: bool) -> int:
        state = self._state
        reports = [report_of(state, runs.get(state, run_id)) for run_id in self._runs]
        days = [report.run for report in reports]
        red = [report for report in reports if report.run.status != "success"]
        with lost_terminal_ignored():
            if as_json:
                show_json([run_json(report) for report in reports])
            else:
                remarks = {
                    each.run.id: f"for {each.run.date}: {what_failed(state, each.run)}" for each in red
                }
                warned = {each.run.id: each.warnings for each in reports if each.warnings}
                show(runs_table(days, remarks, warned, state.clock()))
            for report in reports:
                if report.run.range_stopped or (red and report is red[0]):
                    for line in account(report):
                        say(line)
        return int(bool(red or days[-1].range_stopped))

"""Following a run on the screen until it is over."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pcli.model.run import LIVE, Run
from pcli.reports.run import RunReport, report_of
from pcli.store import liveness, runs
from pcli.views.console import Screen, out, say, show, show_json
from pcli.views.runs import MOST_STEPS, account, progress, run_json, run_screen

if TYPE_CHECKING:
    from collections.abc import Callable

    from rich.console import RenderableType

    from pcli.store.state import State

NOT_OVER = 3
_POLL = 0.05  # seconds between looks at the run, at first
_SLOW_POLL = 0.5
_REFRESH = 0.25  # seconds between pictures
_DRAWING_SHARE = 10  # a large run is drawn less often, so that drawing takes a tenth of the time at most
_OTHER_LINES = 8  # of the screen, beside the steps


def exit_code_of(run: Run) -> int:
    return NOT_OVER if run.status in LIVE else int(run.status != "success")


def watch(state: State, run_id: int, as_json: bool, timeout: float = math.inf) -> int:
    """Ctrl-C only stops the watching. Gives the exit code."""
    with suppress(KeyboardInterrupt), live_table(state, lambda: run_id, as_json):
        wait_for_end(state, run_id, timeout)
    return show_result(state, run_id, as_json)


def wait_for_end(
    state: State, run_id: int, timeout: float = math.inf, meanwhile: Callable[[], None] = lambda: None
) -> Run:
    """A crash is not the end while the daemon is about to resume the run."""
    give_up, pause = time.monotonic() + timeout, _POLL
    while True:
        meanwhile()
        run = liveness.as_it_stands(state, runs.get(state, run_id))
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


def show_result(state: State, run_id: int, as_json: bool) -> int:
    report = report_of(state, runs.get(state, run_id))
    with lost_terminal_ignored():
        if as_json:
            show_json(run_json(report))
            for line in account(report):
                say(line)
        else:
            show(run_screen(report, obstacle=_obstacle(state, report)))
        if report.run.status in LIVE:
            say(f"Run {run_id} goes on. `pc wait {run_id}` follows it, and `pc cancel {run_id}` ends it.")
    return exit_code_of(report.run)


@contextmanager
def live_table(
    state: State,
    current: Callable[[], int],
    as_json: bool,
    heading: Callable[[], RenderableType] | None = None,
) -> Iterator[None]:
    """On a terminal, a thread draws the run from the state, so that the caller is free to be its runner."""
    if as_json or not out().is_terminal:
        yield
        return
    from threading import Event, Thread

    done = Event()
    painter = Thread(target=_paint, args=(state, current, heading, done.wait), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


@contextmanager
def lost_terminal_ignored() -> Iterator[None]:
    try:
        yield
    except OSError:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _paint(
    shared: State,
    current: Callable[[], int],
    heading: Callable[[], RenderableType] | None,
    is_done: Callable[[float], bool],
) -> None:
    from rich.live import Live

    state, pause = shared.for_thread(), 0.1
    live = Live(
        console=out(), auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    with lost_terminal_ignored(), live:
        while not is_done(pause):
            begin = time.monotonic()
            report = report_of(state, runs.get(state, current()))
            rows = max(1, min(MOST_STEPS, out().height - _OTHER_LINES))
            parts = progress(report, obstacle=_obstacle(state, report), most_rows=rows)
            live.update(Screen([*([heading()] if heading else []), *parts]), refresh=True)
            pause = max(_REFRESH, (time.monotonic() - begin) * _DRAWING_SHARE)


def _obstacle(state: State, report: RunReport) -> str:
    if report.run.status != "queued":
        return ""
    from pcli.runs.admission import obstacle

    return obstacle(state, report.run)


def _stand_in_for_daemon(state: State, run: Run) -> None:
    """Whoever watches a run keeps its clock, and admits it if what stood before it has died."""
    from pcli.runs.admission import obstacle
    from pcli.runs.lifecycle import admit
    from pcli.runs.waits import wake_due_runs

    wake_due_runs(state, within=run.id)
    if any(
        not obstacle(state, each) for each in [run, *runs.children(state, run.id)] if each.status == "queued"
    ):
        with state.write():
            admit(state)

"""Drives one run: each turn stores what has ended and what starts in one commit, and then acts."""

from __future__ import annotations

import errno
import os
import signal
import sqlite3
import time
from collections.abc import Callable

from pcli.chains.opening import catch_up_settings
from pcli.core.flow.admission import Places, step_obstacle
from pcli.core.run import LIVE, Instance, Job, Outcome
from pcli.core.values import format_duration
from pcli.errors import PcError
from pcli.runner import actions, waits
from pcli.runner.concurrency import Concurrency
from pcli.runner.items import Items
from pcli.runner.remote.attempts import RemoteAttempts
from pcli.runner.run_state import RunState, ends_without_running
from pcli.runner.waits import CHECK_ON_OTHERS, LONGEST_SLEEP, Waiting
from pcli.runs import ending, lifecycle
from pcli.runs.ending import complete, park
from pcli.runs.lifecycle import RunClaim
from pcli.steps.registry import is_remote, type_of
from pcli.store import clock_jumps, liveness, runs
from pcli.store.state import State
from pcli.system import forks
from pcli.system.locks import Wakeup

_FULL_DISK_PAUSE = 1.0  # seconds before a commit is tried again
_LEAST_CLOCK_STEP = 2.0  # seconds


class Driver:
    run_state: RunState
    places: Concurrency
    waiting: Waiting
    items: Items

    def __init__(self, state: State, run_id: int, wakeup: Wakeup) -> None:
        self._state, self._run_id, self._wakeup = state, run_id, wakeup
        self._log_folder = str(runs.log_folder(state, run_id))
        self._jobs: dict[int, Job] = {}  # by instance
        self._ended: dict[int, Outcome] = {}  # jobs whose end is not yet committed
        self._new_jobs: dict[int, Job] = {}  # jobs whose attempt is not yet committed
        self._remote = RemoteAttempts()
        self._is_loaded = False
        self._is_draining = False  # the container is about to end, so no further process starts
        self._clock_lead = state.clock() - time.monotonic()  # as the run's stored times have it

    def drive(self, between_turns: Callable[[], None]) -> None:
        """Returns when the run has ended, or only waits."""
        run = runs.get(self._state, self._run_id)
        ending.end_leftovers(self._state, [run, *ending.with_leftovers(self._state, run.chain)])
        is_woken = True
        while True:
            if self._state.is_deleted():
                raise PcError("the state has been deleted, so no further step starts.")
            between_turns()
            now = self._state.clock()
            for number, job in list(self._jobs.items()):
                if outcome := job.poll(now):
                    self._ended[number] = outcome
                    del self._jobs[number]
            try:
                if self._commit_turn(is_woken):
                    self._remote.leave()
                    return
            except (sqlite3.OperationalError, OSError) as error:
                if not _may_pass(error):
                    raise
                self._is_loaded = False
                self._wakeup.wait(_FULL_DISK_PAUSE)
                continue
            self._start_jobs()
            is_woken = self._wakeup.wait(self._sleep_time())

    def _commit_turn(self, is_woken: bool) -> bool:
        self._new_jobs = {}
        if not os.access(self._log_folder, os.F_OK):  # each turn, since people delete logs to make room
            os.makedirs(self._log_folder, exist_ok=True)
        if self._is_loaded:
            self.waiting.search()
            self.items.read_lists()
        with self._state.write():
            if not self._is_loaded or runs.revision(self._state, self._run_id) != self.run_state.run.revision:
                self._load()
            lead = self._state.clock() - time.monotonic()
            if abs(lead - self._clock_lead) >= _LEAST_CLOCK_STEP:
                self.run_state.move_times(lead - self._clock_lead)
                self.waiting.move_times(lead - self._clock_lead)
                is_woken = True
            if is_woken:
                self.waiting.look_soon()
            is_over = self._turn()
            self.run_state.flush()
        self._clock_lead = lead
        self._ended.clear()
        self._remote.confirm(self.run_state)
        return is_over

    def _start_jobs(self) -> None:
        for number, job in self._new_jobs.items():
            self._jobs[number] = job
            job.start()
        if self.places.dead_holders:
            dead, self.places.dead_holders = self.places.dead_holders, []
            ending.end_leftovers(self._state, dead)
            self._remote.free_locks(self.run_state, dead)

    def _load(self) -> None:
        """Takes the run up from the state, at the start and whenever somebody else has changed it."""
        self.run_state = run_state = RunState(self._state, self._run_id)
        for planned in run_state.chain.steps:
            type_of(planned)  # imports it now: an upgrade may move its module before its turn
        self.places = Concurrency(self._state, run_state.run)
        self.items = Items(run_state)
        runs.stop_waiting_for_locks(self._state, self._run_id)
        self._is_loaded = True
        if (step := clock_jumps.take_step_while_waiting(self._state, self._run_id)) is not None:
            self._clock_lead = self._state.clock() - time.monotonic() - step
        jobs = self._jobs | self._new_jobs
        idle = [
            each
            for number, each in run_state.open.items()
            if number not in jobs and number not in self._ended
        ]
        self.waiting = Waiting(run_state, (each.instance for each in idle if not each.queue))
        for number in waits.resume_after_crash(run_state):
            self.waiting.add(run_state.flow.instances[number])
        run_state.advance()
        self._new_jobs |= self._remote.take_over(run_state, self.places, idle)
        for instance in run_state.flow.live():
            attempt = run_state.open.get(instance.number)
            if attempt is None and instance.status == "running":
                run_state.end(instance, Outcome(False, liveness.CRASH_REASON))
            elif attempt and attempt.stop_reason and instance.number in self._jobs:
                self._jobs[instance.number].stop(attempt.stop_reason)
        for number in self._jobs.keys() & run_state.open.keys():
            if run_state.flow.instances[number].status not in LIVE:  # a wait that was skipped during a try
                self._jobs[number].stop("given up")

    def _turn(self) -> bool:
        now, self._is_draining = self._state.clock(), liveness.is_draining(self._state)
        for number, outcome in self._ended.items():
            if attempt := self.run_state.open.get(number):
                self._end_job(self.run_state.flow.instances[number], outcome)
                if attempt.lock:
                    self.places.release(attempt.lock)
        self._remote.record(self.run_state, self.places)
        if (expires := self.run_state.run.expires) is not None and now >= expires:
            self._stop_run(f"the run timed out after {format_duration(self.run_state.chain.timeout or 0)}")
            return False
        self.items.store_lists()
        while True:
            self._start_what_can()
            if self._must_stop():
                self._stop_run(self.run_state.overflow)
                return False
            look_at = self.waiting.next_look(now)
            if look_at is not None and (look_at <= now or not self._is_busy()):
                self.waiting.look(now)
            for instance in self.waiting.take_due_tries(self._has_place):
                if job := waits.begin_try(self.run_state, instance):
                    self._new_jobs[instance.number] = job
            self.items.release()
            if not (self.run_state.flow.ready or self._must_stop() or self._begins_cleanup()):
                return self._leave_if_idle()

    def _end_job(self, instance: Instance, outcome: Outcome) -> None:
        if not (instance.is_tried or instance.status not in LIVE):
            self.run_state.end(instance, outcome)
        elif waits.end_try(self.run_state, instance, outcome):
            self.waiting.add(instance)

    def _start_what_can(self) -> None:
        flow = self.run_state.flow
        flow.ready.extend(self.run_state.due_retries())
        while True:
            while flow.ready:
                self._route(flow.ready.popleft())
            for instance in self.places.take(self._has_place):
                self._attempt(instance)
            if not (flow.ready or self.items.release()):
                return

    def _route(self, instance: Instance) -> None:
        run_state = self.run_state
        step = run_state.step_of(instance)
        if instance.number in run_state.open or instance.status != "queued":
            return  # it was queued for a worker when the run was loaded
        if run_state.run.stopping and not step.is_cleanup:
            run_state.finish(instance, "cancelled")
        elif ends_without_running(run_state, instance) or self.items.take_over(instance):
            return
        elif actions.takes_place(step):
            if step.lock:
                run_state.show(instance, "queued", f"for lock {step.lock}")
            self.places.add(instance, step.lock)
        else:
            self._attempt(instance)

    def _attempt(self, instance: Instance) -> None:
        if is_remote(self.run_state.step_of(instance)):
            if dispatch := self._remote.begin(self.run_state, instance):
                self._new_jobs[instance.number] = dispatch
        elif job := actions.attempt(self.run_state, instance, self._log_folder):
            self._new_jobs[instance.number] = job
        elif instance.number in self.run_state.open:
            self.waiting.add(instance)

    def _must_stop(self) -> bool:
        return bool(self.run_state.overflow) and not self.run_state.run.stopping

    def _has_place(self) -> bool:
        taken = len(self._jobs) + len(self._new_jobs) - len(self._remote.unplaced)
        places = Places(taken, self.run_state.chain.parallel)
        return not step_obstacle(places, is_draining=self._is_draining, has_leftover=self._remote.holds_back)

    def _begins_cleanup(self) -> bool:
        return self.run_state.flow.is_idle and self.run_state.flow.clean_up()

    def _is_busy(self) -> bool:
        return bool(
            self._jobs or self._new_jobs or self.places or self.run_state.retries or self.items.unlisted
        )

    def _leave_if_idle(self) -> bool:
        if self._is_busy() or self.waiting.needs_runner:
            return self._is_draining and not (self._jobs or self._new_jobs) and self._go_back_to_queue()
        run_state, run = self.run_state, self.run_state.run
        run_state.flush()
        catch_up_settings(self._state)
        if run_state.flow.is_idle:
            complete(self._state, run, run.stopping or run_state.flow.verdict(), run.reason)
        else:
            park(self._state, run, self.waiting.wake_at, self.waiting.awaits_signal)
        return True

    def _go_back_to_queue(self) -> bool:
        """The run keeps its turn, and the next daemon goes on with it."""
        runs.stop_waiting_for_locks(self._state, self._run_id)
        lifecycle.requeue(self._state, self.run_state.run)
        if parent := runs.find(self._state, self.run_state.run.parent):
            liveness.wake_runner(self._state, parent)
        return True

    def _stop_run(self, reason: str) -> None:
        self.run_state.flush()
        ending.stop(self._state, self.run_state.run, "failed", reason)
        self._is_loaded = False

    def _sleep_time(self) -> float:
        now, run_state = self._state.clock(), self.run_state
        moments = [job.next_look(now) for job in self._jobs.values()]
        moments += [now + LONGEST_SLEEP, self.waiting.next_look(now), run_state.run.expires]
        if self.items.unlisted:
            moments.append(now + self.items.pause)
        if run_state.retries:
            moments.append(run_state.retries[0][0])
        if self.places.waits_for_lock:
            moments.append(now + CHECK_ON_OTHERS)
        return min(moment for moment in moments if moment is not None) - now


def _may_pass(error: Exception) -> bool:
    """A full disk or a busy database: what the turn wanted to store is still true later."""
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY"))
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def be_runner(state: State, claim: RunClaim, between_turns: Callable[[], None] = lambda: None) -> None:
    """Call it in the main thread. It returns when the run has ended, or only waits."""
    os.set_inheritable(claim.lock, False)
    wakeup = Wakeup(liveness.runner_wakeup(state, claim.runner))
    wakeup.wake_on_signals()
    # Handlers, since steps would inherit an ignored signal. With SIGCHLD's, a child's end wakes us.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if not callable(signal.getsignal(number)):
            signal.signal(number, lambda *_: None)
    try:
        with forks.allowed():
            Driver(state, claim.run, wakeup).drive(between_turns)
    finally:
        wakeup.close()
        liveness.runner_lock(state, claim.runner).unlink(missing_ok=True)
        os.close(claim.lock)

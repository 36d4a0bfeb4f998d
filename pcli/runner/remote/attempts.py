"""A runner's remote attempts: what each turn stores of them, and what they are told after its commit.

An attempt takes its `parallel` place and its lock before it is offered, so that no worker waits for them.
While its queue has no worker it gives them back, and later it lines up for them again.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from pcli.alerts import findings, notify
from pcli.errors import PcError
from pcli.model.chain import Step
from pcli.model.run import Attempt, Instance, Run, worker_of
from pcli.model.secrets import Masker
from pcli.model.text import harmless
from pcli.runner.job import Outcome
from pcli.runner.ledger import Ledger
from pcli.runner.places import Places
from pcli.runs import crashes
from pcli.store import liveness, remote_attempts, runs
from pcli.system.bell import ring

if TYPE_CHECKING:
    from pcli.runner.remote.dispatch import Dispatch

_FAREWELL = 1.0  # seconds that a runner's exit waits for the broker
_MOST_UNPLACED = 64  # each has a thread, so further ones keep their places and no more are begun


def is_remote(step: Step) -> bool:
    return "queue" in step.params and bool(step.params["queue"]) and step.type in ("command", "python")


class RemoteAttempts:
    def __init__(self) -> None:
        self._own: dict[str, Dispatch] = {}  # by attempt
        self._leftovers: dict[str, tuple[Run, Dispatch]] = {}  # of dead runners, being ended
        self._closed: list[Dispatch] = []
        self._troubled_since: dict[str, float] = {}
        self.unplaced: set[str] = set()  # the attempts that have given their place and lock back
        self._in_line: set[str] = set()  # of those, the ones that wait for them again
        self.holds_back = False  # a step of a crashed run of this chain may still be running

    def begin(self, ledger: Ledger, instance: Instance) -> Dispatch | None:
        """For an instance that has got its place and lock. Gives the job to start after the commit."""
        if instance.status != "queued":
            return None  # its attempt ended while it was in line
        step = ledger.step_of(instance)
        if attempt := ledger.open.get(instance.number):
            self.unplaced.discard(attempt.id)
            self._in_line.discard(attempt.id)
            attempt.lock = step.lock
            ledger.save(attempt)
            ledger.show(instance, "queued", _waiting_for(attempt))
            self._record_claim(ledger, attempt, self._own[attempt.id])
            return None
        attempt = ledger.begin(instance)
        attempt.queue, attempt.lock = step.params["queue"], step.lock
        ledger.save(attempt)
        ledger.show(instance, "queued", _waiting_for(attempt))
        return self._pick_up(ledger, attempt)

    def take_over(self, ledger: Ledger, places: Places, idle: Iterable[Attempt]) -> dict[int, Dispatch]:
        """What dead runners left: this run's attempts go on, and those of its chain's other runs end."""
        if ledger.run.overlap != "allow":
            found = remote_attempts.runs_with_claims(ledger.state, ledger.run.chain)
            self.holds_back |= self._end_leftovers(ledger, found)
        self.unplaced, self._in_line = set(), set()  # `places` is new, and its lines are empty
        for attempt in ledger.open.values():
            if attempt.queue and not attempt.claim:
                self._give_back(ledger, places, attempt)
        return {each.instance: job for each in idle if each.queue and (job := self._pick_up(ledger, each))}

    def _pick_up(self, ledger: Ledger, attempt: Attempt) -> Dispatch | None:
        """Gives the job to start after the commit, or fails the attempt."""
        try:
            self._own[attempt.id] = _dispatch(ledger, ledger.run, attempt)
        except PcError as error:
            ledger.end(ledger.flow.instances[attempt.instance], Outcome(False, str(error)))
            return None
        return self._own[attempt.id]

    def record(self, ledger: Ledger, places: Places) -> None:
        if self.unplaced:
            self.unplaced &= {attempt.id for attempt in ledger.open.values()}
        for job in self._own.values():
            attempt = _open_attempt(ledger, job)
            if attempt is None:
                job.stop("given up")  # by a repair, which replaces only steps that no worker has
            elif not (attempt.claim or attempt.stop_reason):
                self._record_waiting(ledger, places, attempt, job)
            else:
                self._record_running(ledger, attempt, job)
        for run, job in self._leftovers.values():
            if runs.get(ledger.state, run.id).runner != run.runner:
                job.abandon()  # to the runner that has taken its run up
            elif outcome := job.poll(0):
                if outcome.succeeded:
                    _keep_success(ledger, run, job.attempt, outcome)
                crashes.close_attempts(ledger.state, run, {job.attempt})
        if self.holds_back:
            self.holds_back = any(
                run.chain == ledger.run.chain and not (job.is_abandoned or job.poll(0))
                for run, job in self._leftovers.values()
            )

    def confirm(self, ledger: Ledger) -> None:
        """After a commit."""
        for job in list(self._own.values()):
            if (attempt := _open_attempt(ledger, job)) is None:
                self._close(self._own.pop(job.attempt))
            elif attempt.claim:
                job.grant(attempt.claim)
            else:
                job.hold(attempt.id in self._in_line)
        for run, job in list(self._leftovers.values()):
            still_open = {attempt.id for attempt in runs.open_attempts(ledger.state, run.id)}
            if job.is_abandoned or job.attempt not in still_open:
                self._close(self._leftovers.pop(job.attempt)[1])

    def free_locks(self, ledger: Ledger, holders: Iterable[Run]) -> None:
        """But for those of a run that the daemon is about to resume."""
        state = ledger.state
        has_daemon = liveness.daemon_lives(state)
        self._end_leftovers(
            ledger,
            [run for run in holders if not (has_daemon and liveness.as_it_stands(state, run).resumable)],
        )

    def leave(self) -> None:
        give_up = time.monotonic() + _FAREWELL
        for job in self._closed:
            job.has_left(give_up - time.monotonic())

    def _record_waiting(self, ledger: Ledger, places: Places, attempt: Attempt, job: Dispatch) -> None:
        if attempt.id in self._in_line:
            return
        instance = ledger.flow.instances[attempt.instance]
        trouble = "" if job.claimant else ledger.masker.text(job.trouble)
        if trouble != attempt.reason:
            attempt.reason = trouble
            ledger.show(instance, "queued", _waiting_for(attempt))
            ledger.save(attempt)
        if attempt.id not in self.unplaced:
            if not trouble:
                self._record_claim(ledger, attempt, job)
            elif len(self.unplaced) < _MOST_UNPLACED:
                self._give_back(ledger, places, attempt)
        elif not trouble:
            self._in_line.add(attempt.id)
            if lock := ledger.step_of(instance).lock:
                ledger.show(instance, "queued", f"for lock {lock}")
            places.add(instance, lock)
        self._announce_if_lasting(ledger, attempt)

    def _record_running(self, ledger: Ledger, attempt: Attempt, job: Dispatch) -> None:
        instance = ledger.flow.instances[attempt.instance]
        if job.is_in_touch:
            _count_as_first(ledger, instance)
        if attempt.claim and (trouble := ledger.masker.text(job.trouble)) != attempt.reason:
            attempt.reason = trouble
            ledger.show(instance, "running", trouble or f"on worker {worker_of(attempt.claim)}")
            ledger.save(attempt)
        self._announce_if_lasting(ledger, attempt)

    def _record_claim(self, ledger: Ledger, attempt: Attempt, job: Dispatch) -> None:
        if (claimant := job.claimant) and not attempt.claim:
            instance = ledger.flow.instances[attempt.instance]
            attempt.claim, attempt.started = claimant.claim, ledger.state.clock()
            instance.started = attempt.started if attempt.number == 1 else instance.started
            ledger.show(instance, "running", f"on worker {worker_of(claimant.claim)}")
            ledger.save(attempt)

    def _give_back(self, ledger: Ledger, places: Places, attempt: Attempt) -> None:
        self.unplaced.add(attempt.id)
        if lock := attempt.lock:
            attempt.lock = None
            ledger.save(attempt)
            places.release(lock)

    def _announce_if_lasting(self, ledger: Ledger, attempt: Attempt) -> None:
        now = ledger.state.clock()
        if not attempt.reason:
            self._troubled_since.pop(attempt.id, None)
        elif now - self._troubled_since.setdefault(attempt.id, now) >= ledger.state.settings.worker_timeout:
            # Not at once: nobody should be woken because a worker was restarted.
            self._troubled_since[attempt.id] = float("inf")
            ledger.flush()
            if finding := findings.lack_of_workers(ledger.state, ledger.run):
                notify.announce(ledger.state, ledger.chain, finding)

    def _end_leftovers(self, ledger: Ledger, suspects: Iterable[Run]) -> bool:
        """True if there are any. It only begins to end them."""
        state, found = ledger.state, False
        with state.write():
            for run in (runs.get(state, each.id) for each in suspects):
                if liveness.as_it_stands(state, run).status == "running":
                    continue
                for attempt in runs.open_attempts(state, run.id):
                    if attempt.queue and attempt.id not in self._leftovers:
                        found |= self._end_leftover(ledger, run, attempt)
        return found

    def _end_leftover(self, ledger: Ledger, run: Run, attempt: Attempt) -> bool:
        attempt.stop_reason = attempt.stop_reason or liveness.CRASH_REASON
        try:
            job = _dispatch(ledger, run, attempt) if attempt.claim else None
        except PcError:
            job = None  # with no broker to ask, the worker ends the step when its lease is out
        if job is None:
            crashes.close_attempts(ledger.state, run, {attempt.id})
            return False
        self._leftovers[attempt.id] = run, job
        job.start()
        return True

    def _close(self, job: Dispatch) -> None:
        self._troubled_since.pop(job.attempt, None)
        if job.is_started:
            job.close()
            self._closed = [each for each in self._closed if not each.has_left()] + [job]


def _dispatch(ledger: Ledger, run: Run, attempt: Attempt) -> Dispatch:
    from pcli.broker.address import broker_url
    from pcli.broker.protocol import Limits
    from pcli.runner.remote.dispatch import Dispatch
    from pcli.runner.remote.packing import pack

    state, task = ledger.state, None
    url = broker_url(state.settings, ledger.context.bare_scope.env)
    if not attempt.claim:
        task = pack(ledger, ledger.step_of(ledger.flow.instances[attempt.instance]), attempt)
    log = runs.log_path(state, run.id, attempt.instance, attempt.number)
    wake = partial(ring, liveness.runner_bell(state, ledger.run.runner or ""))
    return Dispatch(url, attempt, task, log, Limits(state.settings.worker_timeout), ledger.masker, wake)


def _count_as_first(ledger: Ledger, instance: Instance) -> None:
    """An attempt that a repair has found still running is the first of the repair's own."""
    if instance.attempts_before == instance.attempts:
        instance.attempts_before -= 1
        ledger.flow.touch(instance)


def _keep_success(ledger: Ledger, dead: Run, attempt_id: str, outcome: Outcome) -> None:
    """Of another run's step. Its links fire when that run goes on."""
    state, theirs = ledger.state, Ledger(ledger.state, dead.id)
    for attempt in (each for each in theirs.open.values() if each.id == attempt_id):
        instance = theirs.flow.instances[attempt.instance]
        masker = Masker(ledger.masker.secrets | theirs.masker.secrets)
        for record in (attempt, instance):
            record.status, record.reason = "success", harmless(masker.text(outcome.reason))
            record.ended, record.exit_code = outcome.ended, outcome.exit_code
        instance.outputs, instance.shown_outputs = dict(outcome.outputs), masker.values(outcome.outputs)
        theirs.save(attempt)
        runs.save_instances(state, dead.id, [instance])
        if attempt.lock:
            Places(state, dead).release(attempt.lock)


def _open_attempt(ledger: Ledger, job: Dispatch) -> Attempt | None:
    attempt = ledger.open.get(job.instance)
    return attempt if attempt and attempt.id == job.attempt else None


def _waiting_for(attempt: Attempt) -> str:
    return attempt.reason or f"for a worker of queue {attempt.queue}"

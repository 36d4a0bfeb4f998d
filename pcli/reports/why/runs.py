"""Why a run is queued, waits or has ended as it did, and what holds up each of its steps."""

from collections.abc import Iterator
from functools import partial

from pcli.alerts.findings import run_findings
from pcli.alerts.findings.repairs import culprits_of, repairs_of
from pcli.core.chain import Chain
from pcli.core.flow.admission import Lock, Places, step_obstacle
from pcli.core.process_type import Wait
from pcli.core.remedy import Remedy, remedy
from pcli.core.run import LIVE, Attempt, Instance, Run
from pcli.reports.why.reasons import (
    Question,
    Reason,
    lack_of_daemon,
    start_by_hand,
    time_in_words,
)
from pcli.reports.why.starts import pause_of
from pcli.runs import waits
from pcli.runs.lifecycle import CurrentAdmission
from pcli.runs.step_locks import read_lock
from pcli.store import liveness, remote_attempts, runs, standing
from pcli.store.state import State

_DRAINING = remedy("Once the container is back", "daemon status")


def of_run(state: State, run: Run, chain: Chain) -> Iterator[Reason | Question]:
    """`run` is as it stands, and `chain` is its version."""
    about = partial(Reason, chain=run.chain, run=run.id)
    if run.status == "queued":
        yield _queued(state, run)
    elif run.status in LIVE:
        if run.stopping:
            yield about("stopping", f"{_name(run)} is being stopped: {run.reason}", remedy=_watching(run))
        steps = [*_failed_steps(state, run), *_live_steps(state, run)]
        yield from steps
        if not steps:
            yield about("starting", f"{_name(run)} is between two steps", remedy=_watching(run))
        if run.status == "waiting" and run.wake_at is not None:
            yield from lack_of_daemon(state)
    elif run.status == "success":
        ended = time_in_words(state, run.ended or 0, run.zone)
        yield about("success", f"{_name(run)}, for {run.date}, succeeded at {ended}")
    elif run.status == "skipped":
        yield _skipped(state, run)
    elif run.status == "superseded":
        text = f"{_name(run)} was still waiting when run {run.other_run or '?'} took its place"
        questions = [Question("run", run=run.other_run)] if run.other_run else []
        yield about("superseded", text, remedy=start_by_hand(chain, run), questions=questions)
    else:
        yield from _red(state, run)
    if run.range_stopped:
        text = f"the dates after {run.date} did not start, since the range stopped at run {run.id}"
        yield about("range_stopped", text, remedy=run.rest_of_range())


def _name(run: Run) -> str:
    return f"run {run.id} of {run.chain}"


def _watching(run: Run) -> Remedy:
    return remedy("To follow it", "wait", run.id)


def _repairing(state: State, run: Run, label: str | None = None) -> Remedy:
    """For the whole run, or for one of its steps."""
    blamed = culprits_of(state, run)
    return repairs_of(state, run, [each for each in blamed if label in (None, each.instance.label)])[0]


def _queued(state: State, run: Run) -> Reason:
    about = partial(Reason, chain=run.chain, run=run.id)
    obstacle = CurrentAdmission(state).find_obstacle(run)
    if obstacle is None:
        down = lack_of_daemon(state) if state.clock() - run.created > 60 else []
        text = f"{_name(run)} is queued, and nothing is in its way"
        if down:
            return down[0]._replace(text=f"{text}, but {down[0].text}")
        return about("starting", text, remedy=_watching(run))
    if obstacle.kind == "paused" and (pause := pause_of(state, run.chain, run.zone)):
        return pause._replace(text=f"run {run.id} is queued, and {pause.text}", run=run.id)
    link = " " if obstacle.kind in ("overlap", "crashed_day") else ": "
    text = f"{_name(run)} is queued{link}{obstacle.words}"
    questions = [Question("run", run=each.id) for each in obstacle.runs]
    mending = _DRAINING if obstacle.kind == "draining" else _watching(run)
    return about(obstacle.kind, text, remedy=mending, questions=questions)


def _skipped(state: State, run: Run) -> Reason:
    dates = run_findings.open_dates(state, run)
    mending = run.making_up(dates) if dates else None
    other = runs.find(state, run.other_run)
    questions = [Question("run", run=other.id)] if other and other.status in LIVE else []
    text = f"{_name(run)}, for {run.date}, was skipped: {run.reason}"
    return Reason("skipped", text, run.chain, run.id, remedy=mending, questions=questions)


def _red(state: State, run: Run) -> Iterator[Reason | Question]:
    about = partial(Reason, chain=run.chain, run=run.id, remedy=_repairing(state, run))
    if run.status == "crashed":
        down = lack_of_daemon(state) if run.resumable else []
        text = f"{_name(run)} has crashed: {run.reason}"
        if run.resumable and not down:
            yield about("starting", f"{text}; the daemon is about to resume it", remedy=_watching(run))
        else:
            yield about("crashed", text)
            yield from down
    elif run.status == "cancelled":
        yield about("cancelled", f"{_name(run)} was stopped: {run.reason}")
    else:
        steps = _failed_steps(state, run)
        if run.reason or not steps:
            yield about("failed", f"{_name(run)} failed: {run.reason or 'see its log'}")
        yield from steps


def _failed_steps(state: State, run: Run) -> list[Question]:
    return [
        _question_about(run, each.instance)
        for each in culprits_of(state, run)
        if each.instance.status == "failed"
    ]


def _live_steps(state: State, run: Run) -> list[Question]:
    statuses = ("waiting", "running", "queued")
    live = (each for status in statuses for each in runs.instances(state, run.id, status))
    return [_question_about(run, each) for each in live if not each.item_count]  # its items speak for it


def _question_about(run: Run, instance: Instance) -> Question:
    return Question("instance", run=run.id, instance=instance.number)


class InstanceReasons:
    """Why one instance is queued, waits, runs or has failed."""

    def __init__(self, state: State, run: Run, chain: Chain, number: int) -> None:
        self._state, self._run, self._chain = state, run, chain
        self._instances = {each.number: each for each in runs.instances(state, run.id)}
        self._instance = instance = self._instances[number]
        self._open = {each.instance: each for each in runs.open_attempts(state, run.id)}
        self._step = next(step for step in chain.steps if step.name == instance.step)
        self._name = f"step {instance.label} in {_name(run)}"
        self._target = (run.id, instance.label)
        self._about = partial(Reason, chain=run.chain, run=run.id, step=instance.label, remedy=_watching(run))

    def find(self) -> Reason:
        instance, attempt = self._instance, self._open.get(self._instance.number)
        if instance.status not in LIVE:
            return self._ended()
        if instance.retry_at:
            text = f"{self._name} tries again at {self._time(instance.retry_at)} ({instance.reason})"
            return self._about("retry", text, remedy=self._output("To see why it failed"))
        if instance.wait:
            return self._waiting(instance.wait)
        if instance.status == "queued":
            return self._queued(attempt)
        if instance.child:
            text = f"{self._name} waits for its subchain"
            return self._about("subchain", text, questions=[Question("run", run=instance.child)])
        return self._running(attempt)

    def _time(self, moment: float) -> str:
        return time_in_words(self._state, moment, self._run.zone)

    def _output(self, purpose: str, option: str | None = None) -> Remedy:
        return remedy(purpose, "log", *self._target, option=option)

    def _ended(self) -> Reason:
        instance = self._instance
        if instance.status != "failed":
            return self._about("starting", f"{self._name} has just ended")
        text = f"{self._name} failed at {self._time(instance.ended or 0)}"
        child = runs.find(self._state, instance.child)
        if child and child.status != "success":
            text, questions = f"{text}, with its subchain", [Question("run", run=child.id)]
        else:
            text, questions = f"{text}: {instance.reason}" if instance.reason else text, []
        return self._about(
            "failed", text, remedy=_repairing(self._state, self._run, instance.label), questions=questions
        )

    def _running(self, attempt: Attempt | None) -> Reason:
        started = attempt.started if attempt else self._instance.started or 0
        text = f"{self._name} has been running since {self._time(started)}"
        text += f" ({self._instance.reason})" if self._instance.reason else ""
        called = [
            Question("run", run=each.id)
            for each in runs.children(self._state, self._run.id)
            if each.parent_instance == self._instance.number and each.status in LIVE
        ]
        text += ", and waits for a run that it has started" if called else ""
        return self._about("running", text, remedy=self._output("To watch it", "--follow"), questions=called)

    def _waiting(self, wait: Wait) -> Reason:
        """The instance's own words are used, since the wait may hold a secret."""
        if waits.is_over(self._state, self._run, self._instance):
            return self._about("starting", f"{self._name} waits no longer, and is about to end")
        text = f"{self._name} waits {self._instance.reason}"
        remedies = {
            "approval": remedy("To say yes", "approve", *self._target),
            "condition": self._output("To see its last try"),
        }
        mending = remedies.get(wait.kind, remedy("To go on without it", "skip", *self._target))
        questions = [Question("event", wait.event or "")] if wait.kind == "event" else []
        return self._about(wait.kind, text, remedy=mending, questions=questions)

    def _queued(self, attempt: Attempt | None) -> Reason:
        state, run = self._state, self._run
        # A remote attempt gives its lock back while no worker is there, and then has to wait for it again.
        if attempt and attempt.queue and (attempt.reason or attempt.lock or not self._step.lock):
            mending = remedy("To start a worker", "worker", attempt.queue)
            if attempt.reason:
                return self._about(
                    "no_worker", f"{self._name} cannot start: {attempt.reason}", remedy=mending
                )
            text = f"{self._name} waits for a free worker of queue {attempt.queue}"
            return self._about("worker", text, remedy=mending)
        working = [self._instances[each.instance] for each in self._open.values() if _has_place(each)]
        places, items = Places(len(working), self._chain.parallel), self._items_ahead()
        item_places = Places(len(items), self._step.parallel) if self._step.parallel else None
        lock = read_lock(state, run, self._step.lock) if self._step.lock else None
        claims = remote_attempts.runs_with_claims(state, run.chain) if run.overlap != "allow" else []
        crashed = [each for each in claims if standing.of(state, each).status != "running"]
        is_draining = liveness.is_draining(state)
        match step_obstacle(places, lock, item_places, is_draining=is_draining, has_leftover=bool(crashed)):
            case "draining":
                return self._about(
                    "draining", f"{self._name} waits: the container is ending", remedy=_DRAINING
                )
            case "items":
                text = f"{self._name} waits for other items: the step has `parallel: {self._step.parallel}`"
                return self._about("items", text, questions=[_question_about(run, each) for each in items])
            case "lock" if lock:
                return self._locked(lock)
            case "lock_line" if lock:
                text = f"{self._name} waits for the lock {self._step.lock}"
                text += f", for which run {lock.ahead[0]} is in line before it"
                return self._about("lock", text, questions=[Question("run", run=each) for each in lock.ahead])
            case "parallel":
                text = f"{self._name} waits for a place: the chain has `parallel: {places.most}`"
                return self._about(
                    "parallel", text, questions=[_question_about(run, each) for each in working]
                )
            case "leftover":
                text = (
                    f"{self._name} waits until a worker has ended a step of the crashed run {crashed[0].id}"
                )
                return self._about("leftover", text)
        return self._about("starting", f"{self._name} is about to start")

    def _items_ahead(self) -> list[Instance]:
        """An item that has a reason has had its turn, and waits for something else."""
        instance = self._instance
        if instance.reason or not instance.item_of:
            return []
        return [
            each
            for each in self._instances.values()
            if each.item_of == instance.item_of
            and each.status in LIVE
            and (each.reason or each.number in self._open)
        ]

    def _locked(self, lock: Lock) -> Reason:
        state, (holder, number) = self._state, lock.holders[0]
        since = [each.started for each in runs.open_attempts(state, holder) if each.instance == number]
        text = f"{self._name} waits for the lock {self._step.lock}"
        text += f", which run {holder} has held since {self._time(min(since, default=state.clock()))}"
        text += f", beside {len(lock.holders) - 1} more" if lock.holders[1:] else ""
        questions = [Question("instance", run=run_id, instance=instance) for run_id, instance in lock.holders]
        return self._about("lock", text, questions=questions)


def _has_place(attempt: Attempt) -> bool:
    return attempt.has_process or attempt.queue is not None

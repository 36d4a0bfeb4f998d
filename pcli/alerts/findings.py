"""What is wrong with a run. `notify`, the watchdog and `pc status` all ask here, so they cannot disagree."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from pcli.alerts import lost_dates
from pcli.model.chain import Step
from pcli.model.run import LIVE, Instance, Run
from pcli.model.values import format_duration, plural
from pcli.store import liveness, remote_attempts, runs, schedules, trouble, versions
from pcli.store.heard import Mark
from pcli.store.state import State

Kind = Literal[
    "failed", "crashed", "superseded", "late", "missed", "incomplete", "unscheduled", "daemon_down",
    "no_worker", "unhealthy",
]  # fmt: skip

DAY = 86_400.0  # seconds
_HABIT = 7 * DAY  # a chain that has lost slots this recently is known to overrun its interval
_STUCK_FACTOR = 2  # a run that takes so many times as long as usual is stuck
_USUAL_RUNS = 5


class Culprit(NamedTuple):
    """A broken instance, of the finding's run or of a subchain's."""

    run: Run
    instance: Instance
    step: Step


class Finding(NamedTuple):
    kind: Kind
    chain: str | None
    run: Run | None
    message: str
    mark: Mark
    culprits: tuple[Culprit, ...] = ()
    advice: str = ""  # what to do about it, where that is not a repair
    dates: tuple[str, ...] = ()  # the run dates that were lost


def findings_of(state: State, run: Run, now: float) -> list[Finding]:
    """For a run as it stands."""
    found = (
        failure_of(state, run),
        _superseded(state, run),
        missed(state, run, now),
        lateness(state, run, now),
        lack_of_workers(state, run),
    )
    return [finding for finding in found if finding]


def failure_of(state: State, run: Run) -> Finding | None:
    """A run that is still working has one as soon as a step, here or in a subchain, has failed for good."""
    if run.status in ("success", "cancelled", "skipped"):
        return None
    parts = _broken_steps(state, run)
    if not parts and run.status not in ("failed", "crashed"):
        return None
    mark = failure_mark(state, run)._replace(parts=tuple(part.mark for part in parts))
    is_live = run.status in LIVE
    is_crash = run.status == "crashed" or (is_live and all(part.kind == "crashed" for part in parts))
    if is_crash and (run.resumable or is_live):
        # A key of its own: if the run recovers, and another step fails later, that is still news.
        mark = Mark(f"crashed:{mark.key}", mark.parts, same_as=mark.key)
    elif is_crash:
        mark = mark._replace(same_as=f"crashed:{mark.key}")
    causes = [part.message for part in parts[:1]]
    if len(parts) > 1:
        causes.append(f"{plural(len(parts) - 1, 'more step')} too")
    if run.reason and run.status in ("failed", "crashed"):
        causes.insert(0, run.reason.rstrip("."))
    culprits = tuple(culprit for part in parts for culprit in part.culprits)
    message = "; ".join(causes) or run.status
    return Finding("crashed" if is_crash else "failed", run.chain, run, message, mark, culprits)


def failure_mark(state: State, run: Run) -> Mark:
    """One for each repair round. It is quick to get, as it lacks the parts."""
    return Mark(f"failed:{run.id}:{trouble.repairs_in_family(state, run.id)}")


def step_failure(state: State, run: Run, step: Step, instance: Instance) -> Finding:
    """That of a `chain` step is its subchain's, so who has heard of one has heard of both."""
    key = f"step:{run.id}:{instance.number}:{instance.round}"
    if below := _subchain_trouble(state, instance):
        assert below.run is not None
        message = f"{below.message} (in {below.chain} run {below.run.id}, of step {step.name})"
        culprits = below.culprits or (Culprit(run, instance, step),)
        kind: Kind = "crashed" if below.kind == "crashed" else "failed"
        # While the subchain is live the step has not failed yet, so its own key must not be used up.
        mark = below.mark if instance.status in LIVE else Mark(key, (below.mark,))
        return Finding(kind, run.chain, run, message, mark, culprits)
    if instance.status in ("running", "crashed"):
        message = f"step {step.name} was under way"
        return Finding("crashed", run.chain, run, message, Mark(key), (Culprit(run, instance, step),))
    cause = f": {instance.reason.rstrip('.')}" if instance.reason else ""
    message = f"step {step.name} {instance.status}{cause}"
    return Finding("failed", run.chain, run, message, Mark(key), (Culprit(run, instance, step),))


def lateness(state: State, run: Run, now: float) -> Finding | None:
    """A run that ended red or was stopped has had attention enough, however late it was."""
    if run.deadline is None or (run.status not in LIVE and run.status != "success"):
        return None
    if (now if run.status in LIVE else run.ended or now) < run.deadline:
        return None
    if run.started is None and schedules.is_paused(state, run.chain):
        return None
    if run.created > run.deadline and trouble.was_deadline_met(state, run.chain, run.deadline):
        return None
    deadline = f"its deadline, {wall_time(run.deadline, run.zone)}"
    if run.status in LIVE:
        message = f"still {run.status} after {deadline}"
    else:
        message = f"ended {format_duration((run.ended or now) - run.deadline)} after {deadline}"
    return Finding("late", run.chain, run, message, late_mark(run.chain, run.deadline))


def lack_of_workers(state: State, run: Run) -> Finding | None:
    """One for each queue that the run waits for in vain."""
    waiting = remote_attempts.unserved(state, run.id) if run.status == "running" else []
    if not waiting:
        return None
    step, _, cause = waiting[0]
    more = f", like {plural(len(waiting) - 1, 'more step')}" if waiting[1:] else ""
    queues = sorted({queue.lower() for _, queue, _ in waiting})
    parts = tuple(Mark(f"no_worker:{run.id}:{run.round}:{queue}") for queue in queues)
    mark = Mark(" ".join(part.key for part in parts) + ".", parts)
    return Finding("no_worker", run.chain, run, f"{cause}, so step {step} has to wait{more}", mark)


def late_mark(chain: str, deadline: float) -> Mark:
    """Not by run: a chain that is late to start and then late to end has missed one deadline."""
    return Mark(f"late:{chain.lower()}:{deadline:.3f}")


def wall_time(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _broken_steps(state: State, run: Run) -> list[Finding]:
    statuses = ["failed", "crashed", "running", "waiting"]
    if run.status == "failed" and run.reason:
        statuses.append("cancelled")  # by the run's timeout
    candidates = [
        instance
        for status in statuses
        for instance in runs.instances(state, run.id, status)
        if not instance.replaced and _is_broken(state, run, instance)
    ]
    if not candidates:
        return []
    steps = {step.name: step for step in versions.chain(state, run.chain, run.version).steps}
    return [
        step_failure(state, run, steps[instance.step], instance)
        for instance in candidates
        if _counts(run, steps[instance.step], instance)
    ]


def _is_broken(state: State, run: Run, instance: Instance) -> bool:
    if instance.status not in LIVE:
        return True
    if instance.child is not None:
        return _subchain_trouble(state, instance) is not None
    return instance.status == "running" and run.status == "crashed"


def _counts(run: Run, step: Step, instance: Instance) -> bool:
    if instance.child is not None and instance.status in LIVE:
        return not step.may_fail and instance.attempts - instance.attempts_before > step.retry.times
    return not step.may_fail or (run.status == "crashed" and instance.status != "failed")


def _subchain_trouble(state: State, instance: Instance) -> Finding | None:
    if instance.child is None or (child := runs.find(state, instance.child)) is None:
        return None
    child = liveness.as_it_stands(state, child)
    return failure_of(state, child) or (None if instance.status in LIVE else _superseded(state, child))


def _superseded(state: State, run: Run) -> Finding | None:
    if run.status != "superseded":
        return None
    top = [run, *runs.ancestors(state, run)][-1]  # a meta chain takes its subchains with it
    later = f"run {run.other_run}" if run.other_run else "a later run"
    message = f"it was still waiting when {later} started, so the rest of its steps never ran"
    return Finding("superseded", run.chain, run, message, Mark(f"superseded:{top.id}"))


def missed(state: State, record: Run, now: float) -> Finding | None:
    """For a record of lost slots, until each of their dates has been run by hand."""
    if record.status != "skipped" or record.skip_cause not in ("outage", "behind"):
        return None
    finding = _lost_slots(state, record, now)
    dates = lost_dates.still_open(state, record) if finding else []
    return with_dates(finding, dates) if finding and dates else None


def with_dates(finding: Finding, dates: Iterable[str]) -> Finding:
    lost = tuple(sorted(set(dates)))
    return finding._replace(dates=lost, advice=lost_dates.advice(finding.chain or "", lost))


def _lost_slots(state: State, record: Run, now: float) -> Finding | None:
    lost = f"{plural(record.skipped_slots or 1, 'slot')} did not run"
    blocker = runs.find(state, record.other_run) if record.skip_cause == "behind" else None
    if blocker is None:
        # Slots lost to `max_runs` have no one run to blame, so they are told of once a day.
        key = (
            f"missed:{record.id}"
            if record.skip_cause == "outage"
            else f"crowded:{record.chain}:{record.date}"
        )
        return Finding("missed", record.chain, record, record.reason or lost, Mark(key))
    seconds = (blocker.ended or now) - (blocker.started or blocker.created)
    if _overruns_by_habit(state, record, blocker, seconds):
        return None
    doing = f"has been {blocker.status} for" if blocker.status in LIVE else "took"
    message = f"{lost} behind run {blocker.id}, which {doing} {format_duration(seconds)}"
    return Finding("missed", record.chain, record, message, Mark(f"behind:{blocker.id}"))


def _overruns_by_habit(state: State, record: Run, blocker: Run, seconds: float) -> bool:
    """Runs that merely take longer than their interval are told of once."""
    if not trouble.lost_slots_before(state, record, record.created - _HABIT):
        return False
    usual = sorted(trouble.durations_before(state, blocker, _USUAL_RUNS))
    return bool(usual) and seconds < _STUCK_FACTOR * usual[len(usual) // 2]

"""What is wrong with a run. `notify`, the watchdog and `pc status` all ask here, so they cannot disagree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from pcli.alerts.findings import due
from pcli.alerts.findings.repairs import Culprit, culprits_of, repairs_of, required_params
from pcli.core.chain import Chain, Step
from pcli.core.remedy import Remedy, in_words, making_up, remedy
from pcli.core.run import LIVE, Instance, Run
from pcli.core.text import wall_time
from pcli.core.values import format_duration, plural
from pcli.store import (
    approvals,
    outbox,
    past_runs,
    remote_attempts,
    runs,
    schedules,
    standing,
    timings,
    versions,
)
from pcli.store.outbox import FindingKey
from pcli.store.state import State

Kind = Literal[
    "failed", "crashed", "superseded", "late", "missed", "incomplete", "unscheduled", "daemon_down",
    "no_worker", "unanswered", "unhealthy", "slow", "at_risk",
]  # fmt: skip

DAY = 86_400.0  # seconds
_HABIT = 7 * DAY  # a chain that has lost slots this recently is known to overrun its interval
_STUCK_FACTOR = 2  # a run that takes so many times as long as usual is stuck


class Finding(NamedTuple):
    kind: Kind
    chain: str | None
    run: Run | None
    message: str
    identity: FindingKey
    culprits: tuple[Culprit, ...] = ()
    remedies: Sequence[Remedy] = ()  # the likeliest first
    dates: tuple[str, ...] = ()  # the run dates that were lost
    other_chains: tuple[str, ...] = ()  # that the message or the advice tells of
    short_message: str = ""  # for a reader who may not see those
    hint: str = ""  # what to do, where no command does it
    steps: int = 0  # how many of the run's own are to blame
    sendable: str = ""  # the message as it may leave the machine, if it may quote rows

    @property
    def sendable_message(self) -> str:
        return self.sendable or self.message

    def reworded(self, change: Callable[[str], str]) -> Finding:
        return self._replace(message=change(self.message), sendable=change(self.sendable_message))

    @property
    def advice(self) -> str:
        return f"{self.hint} {in_words(self.remedies)}".strip()

    def as_json(self) -> dict[str, object]:
        run = self.run.id if self.run else None
        facts = {"kind": self.kind, "chain": self.chain, "run": run, "message": self.message}
        commands = [each.line() for each in self.remedies]
        return facts | {"advice": self.advice or None, "commands": commands, "dates": list(self.dates)}


def findings_of(state: State, run: Run, now: float) -> list[Finding]:
    """For a run as it stands."""
    found = (
        failure_of(state, run),
        lost_start(state, run, now),
        lateness(state, run, now),
        lack_of_workers(state, run),
        unanswered(state, run),
    )
    return [finding for finding in found if finding]


def failure_of(state: State, run: Run) -> Finding | None:
    """A run that is still working has one as soon as a step, here or in a subchain, has failed for good."""
    if run.trial or run.status in ("success", "cancelled", "skipped"):
        return None
    blamed = culprits_of(state, run)
    parts = [step_failure(state, run, step, instance) for _, instance, step in blamed]
    if not parts and run.status not in ("failed", "crashed"):
        return None
    is_live, identities = run.status in LIVE, [part.identity for part in parts]
    if run.reason and not is_live:  # a timeout or a crash is more than the failures before it
        identities.append(FindingKey(f"stopped:{run.id}:{run.round}:{run.resumes}"))
    identity = failure_key(state, run)._replace(parts=tuple(identities))
    is_crash = run.status == "crashed" or (is_live and all(part.kind == "crashed" for part in parts))
    if is_crash and (run.resumable or is_live):
        # A key of its own: if the run recovers, and another step fails later, that is still news.
        identity = FindingKey(f"crashed:{identity.key}", identity.parts, same_as=identity.key)
    elif is_crash:
        identity = identity._replace(same_as=f"crashed:{identity.key}")
    before = [run.reason.rstrip(".")] if run.reason and run.status in ("failed", "crashed") else []
    others = Counter("more item" if each.instance.item_of else "more step" for each in blamed[1:])
    after = [f"{' and '.join(plural(count, noun) for noun, count in others.items())} too"] if others else []
    message = "; ".join([*before, *(part.message for part in parts[:1]), *after]) or run.status
    sendable = "; ".join([*before, *(part.sendable_message for part in parts[:1]), *after])
    culprits = tuple(culprit for part in parts for culprit in part.culprits)
    kind: Kind = "crashed" if is_crash else "failed"
    return Finding(kind, run.chain, run, message, identity, culprits, steps=len(parts), sendable=sendable)


def failure_key(state: State, run: Run) -> FindingKey:
    """One for each repair round. It is quick to get, as it lacks the parts."""
    return FindingKey(f"failed:{run.id}:{past_runs.repairs_in_family(state, run.id)}")


def step_failure(state: State, run: Run, step: Step, instance: Instance) -> Finding:
    """That of a `chain` step is its subchain's, so who has heard of one has heard of both."""
    # An attempt that was cut off is one piece of news, and its failure after all is another.
    key = f"step:{run.id}:{instance.number}:{instance.round}:{instance.attempts}:{instance.exit_code}"
    if below := _subchain_trouble(state, instance):
        assert below.run is not None
        where = f" (in {below.chain} run {below.run.id}, of step {instance.label})"
        message, sendable = below.message + where, below.sendable_message + where
        culprits = below.culprits or (Culprit(run, instance, step),)
        kind: Kind = "crashed" if below.kind == "crashed" else "failed"
        # While the subchain is live the step has not failed yet, so its own key must not be used up.
        identity = below.identity if instance.status in LIVE else FindingKey(key, (below.identity,))
        return Finding(kind, run.chain, run, message, identity, culprits, sendable=sendable)
    if instance.status in ("running", "crashed"):
        message = f"step {instance.label} was under way"
        return Finding("crashed", run.chain, run, message, FindingKey(key), (Culprit(run, instance, step),))
    message, sendable = (
        f"step {instance.label} {instance.status}" + (f": {cause.rstrip('.')}" if cause else "")
        for cause in (instance.reason, instance.sendable_reason)
    )
    if instance.item_count:
        failed = [each for each in runs.instances(state, run.id, "failed") if each.item_of == instance.number]
        parts = [step_failure(state, run, step, each) for each in failed]
        identity = FindingKey(key, tuple(part.identity for part in parts))
        return Finding(
            "failed", run.chain, run, message, identity, tuple(c for p in parts for c in p.culprits)
        )
    culprits = (Culprit(run, instance, step),)
    return Finding("failed", run.chain, run, message, FindingKey(key), culprits, sendable=sendable)


def with_repairs(state: State, finding: Finding) -> Finding:
    """For a finding that is about to be shown. Only then is it worth finding the repair for a failure."""
    if finding.run is None or finding.kind not in ("failed", "crashed") or finding.run.status == "superseded":
        return finding
    return finding._replace(remedies=repairs_of(state, finding.run, finding.culprits))


def lateness(state: State, run: Run, now: float) -> Finding | None:
    """None for a run that a pause keeps from starting."""
    if (
        run.deadline is None
        or not run.is_late(now)
        or (run.started is None and schedules.is_paused(state, run.chain))
    ):
        return None
    deadline = f"its deadline, {wall_time(run.deadline, run.zone)}"
    if run.status in LIVE:
        message = f"still {run.status} after {deadline}"
    else:
        message = f"ended {format_duration((run.ended or now) - run.deadline)} after {deadline}"
    return Finding("late", run.chain, run, message, due.late_key(run.chain, run.deadline))


def lack_of_workers(state: State, run: Run) -> Finding | None:
    """One for each queue that the run waits for in vain."""
    waiting = remote_attempts.unserved(state, run.id) if run.status == "running" and not run.trial else []
    if not waiting:
        return None
    step, _, cause = waiting[0]
    more = f", like {plural(len(waiting) - 1, 'more step')}" if waiting[1:] else ""
    queues = sorted({queue.lower() for _, queue, _ in waiting})
    parts = tuple(FindingKey(f"no_worker:{run.id}:{run.round}:{queue}") for queue in queues)
    identity = FindingKey(" ".join(part.key for part in parts) + ".", parts)
    return Finding("no_worker", run.chain, run, f"{cause}, so step {step} has to wait{more}", identity)


def unanswered(state: State, run: Run) -> Finding | None:
    """An approval, here or in a subchain, is a finding once a later start of the chain has to give way."""
    waiting = approvals.in_family(state, run) if run.status == "waiting" and not run.trial else []
    if not waiting or (start := approvals.start_held_up_by(state, run)) is None:
        return None
    owner, step = waiting[0].run, waiting[0].instance.step
    where = "" if owner.id == run.id else f" in {owner.chain} run {owner.id}"
    result = "was skipped" if start.status == "skipped" else "cannot start"
    message = f"step {step}{where} waits for approval, so run {start.id} {result}"
    label = waiting[0].instance.label
    answers = [
        remedy("To say yes", "approve", owner.id, label),
        remedy("To say no", "reject", owner.id, label),
    ]
    identity = FindingKey(f"unanswered:{run.id}:{waiting[0].id}")
    return Finding("unanswered", run.chain, run, message, identity, remedies=answers)


def _subchain_trouble(state: State, instance: Instance) -> Finding | None:
    if instance.child is None or (child := standing.find(state, instance.child)) is None:
        return None
    return failure_of(state, child) or (None if instance.status in LIVE else _superseded(state, child))


def _superseded(state: State, run: Run) -> Finding | None:
    if run.status != "superseded":
        return None
    top = [run, *runs.ancestors(state, run)][-1]  # a meta chain takes its subchains with it
    later = f"run {run.other_run}" if run.other_run else "a later run"
    message = f"it was still waiting when {later} started, so the rest of its steps never ran"
    return Finding("superseded", run.chain, run, message, FindingKey(f"superseded:{top.id}"))


def lost_start(state: State, run: Run, now: float) -> Finding | None:
    """For a superseded run, a stopped range or a record of lost slots, until it has been made up by hand."""
    if run.range_stopped and run.status == "success":  # while the run is red, its failure tells of them
        message = f"its range of dates stopped after {run.date}, so the later ones did not start"
        stopped = Finding("missed", run.chain, run, message, FindingKey(f"range:{run.id}"))
        return with_dates(stopped, dates) if (dates := open_dates(state, run)) else None
    if (finding := _superseded(state, run)) is None:
        return missed(state, run, now)
    top = [run, *runs.ancestors(state, run)][-1]
    if (later := runs.find(state, top.other_run)) and later.date == top.date:
        return finding
    if top.date in past_runs.dates_run_by_hand(
        state, top.chain, top.date, top.created, top.params, top.given
    ):
        return None
    return with_dates(finding, [run.date]) if top is run else finding


def missed(state: State, record: Run, now: float) -> Finding | None:
    """For a record of lost slots, until each of their dates has been run by hand or acknowledged."""
    if record.status != "skipped" or record.skip_cause == "overlap":
        return None
    header = versions.header(state, record.chain, record.version)
    if record.skip_cause == "paused" and header.start.missed == "skip":
        return None
    if (finding := _lost_slots(state, record, now)) is None:
        return None
    # A record grows while a run is in the way, and an acknowledgement covers only the dates until then.
    identities = {day: FindingKey(f"{finding.identity.key}:{day}") for day in open_dates(state, record)}
    dates = [
        day for day, identity in identities.items() if not outbox.is_acknowledged(state, identity)
    ] or list(identities)
    finding = finding._replace(identity=finding.identity._replace(parts=tuple(identities.values())))
    return with_dates(finding, dates) if dates else None


def with_dates(finding: Finding, dates: Iterable[str], header: Chain | None = None) -> Finding:
    """With the command that makes them up. `header` is for a finding that has no run."""
    lost, run = tuple(sorted(set(dates))), finding.run
    if run:
        return finding._replace(dates=lost, remedies=[run.making_up(lost)])
    params = required_params(header) if header else {}
    return finding._replace(dates=lost, remedies=[making_up(finding.chain or "", lost, params)])


def _lost_slots(state: State, record: Run, now: float) -> Finding | None:
    lost = f"{plural(record.skipped_slots or 1, 'slot')} did not run"
    blocker = runs.find(state, record.other_run) if record.skip_cause == "behind" else None
    if blocker is None:
        # Slots lost to `max_runs` have no one run to blame, so they are told of once a day.
        key = (
            f"missed:{record.id}"
            if record.skip_cause != "behind"
            else f"crowded:{record.chain}:{record.date}"
        )
        return Finding("missed", record.chain, record, record.reason or lost, FindingKey(key))
    seconds = (blocker.ended or now) - (blocker.started or blocker.created)
    if _overruns_by_habit(state, record, blocker, seconds):
        return None
    doing = f"has been {blocker.status} for" if blocker.status in LIVE else "took"
    message = f"{lost} behind run {blocker.id}, which {doing} {format_duration(seconds)}"
    return Finding("missed", record.chain, record, message, FindingKey(f"behind:{blocker.id}"))


def _overruns_by_habit(state: State, record: Run, blocker: Run, seconds: float) -> bool:
    """Runs that merely take longer than their interval are told of once."""
    if not past_runs.lost_slots_before(state, record, record.created - _HABIT):
        return False
    return seconds < _STUCK_FACTOR * (timings.usual_seconds(state, blocker.chain, blocker.id) or 0)


def open_dates(state: State, record: Run) -> list[str]:
    """The dates of a skipped record or a stopped range that nobody has run since, oldest first."""
    dates = {each.night for each in due.of_record(state, record)} if record.status == "skipped" else set()
    dates.update(record.later_days().dates() if record.range_stopped else ())
    since = record.created if record.slot is None else record.slot
    if record.skip_cause == "paused":  # a pause loses a date only if it drops all of its slots
        dates -= past_runs.dates_run_by_clock(state, record.chain, since - DAY, record.created + DAY)
    wanted = versions.header(state, record.chain, record.version).params | record.params
    made_up = past_runs.dates_run_by_hand(
        state, record.chain, record.date, since, wanted, record.given, record.file
    )
    return sorted(dates - made_up)

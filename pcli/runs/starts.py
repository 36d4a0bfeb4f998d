"""Storing a start as a run, under the rules of supersede and overlap.

A start is a run from the moment at which it is due, so its date, params and file are fixed then. Whatever
holds it up, a pause included, only keeps that run in the queue.
"""

import os
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pcli.alerts.findings.early_warnings import can_be_slow
from pcli.alerts.messages import notify
from pcli.core import limits
from pcli.core.chain import Chain
from pcli.core.connections import connection_of
from pcli.core.flow.admission import decide_start, is_for_file, is_plain_slot
from pcli.core.placeholders import Scope, fill
from pcli.core.run import PendingStart, Run, SkipCause
from pcli.core.secrets import MASK, Masker
from pcli.core.text import first_few, harmless, lookup, spelling
from pcli.core.timing.nights import Work, date_at, deadline_of, file_due, is_for_past_day, starts_for_past_day
from pcli.core.timing.wall import opening_at
from pcli.core.trial import TrialPlan
from pcli.core.values import plural
from pcli.errors import PcError, did_you_mean
from pcli.runs import environment, lifecycle
from pcli.runs.clock_changes import follow_clock
from pcli.runs.environment import Environment
from pcli.runs.lifecycle import close, contenders, pause_filter, paused_runs, supersede
from pcli.steps.registry import type_of
from pcli.store import daemon_files, deadlines, runs, schedules, signals, standing, versions, work_days
from pcli.store.state import State
from pcli.system.file_servers.access import Connect, find_files
from pcli.system.file_servers.watching import Sighting, look_for
from pcli.system.files import File

_SKIP_REASONS: dict[SkipCause, str] = {
    "outage": "the daemon was not running or was held up, or the machine slept",
    "paused": "the chain was paused",
    "overlap": "run {other} was still live, and the chain has `overlap: skip`",
    "behind": "run {other} was still in the way when the next slot came",
}


def store_start(state: State, pending: PendingStart, given: Environment) -> Run:
    """The run is queued, or `skipped`. Raises PcError, before it stores anything, if a param has no value."""
    follow_clock(state)
    version = version_to_run(state, pending.chain, pending.trial_plan)
    if pending.trial_plan and not pending.trial_plan.write:
        refuse_writing(versions.chain(state, pending.chain, version.number), pending.skips)
    run = new_run(state, pending, version)
    run.id = runs.next_number(state)
    run.params = complete_params(version.header, pending.params, Scope(given.variables, run=run.values()))
    must_queue = pending.must_queue or is_for_file(run) or run.for_past_day
    others = [
        each for each in _rivals(state, run, must_queue) if standing.of(state, each).status != "crashed"
    ]
    work = Work(run.chain, run.id, run.date, run.for_past_day)
    decision = decide_start(run, others, must_queue or is_for_past_day(work, (each.date for each in others)))
    if decision.skipped_behind:
        secrets = environment.secrets_for(state, run, version.header, given, pending.secrets)
        run.shown_params = Masker(secrets).values(run.params)
        record = record_skipped(state, run, "overlap", other=decision.skipped_behind)
        notify.announce_held_up_start(state, others)
        return record
    if decision.replaces:
        _take_place(state, run, decision.replaces, decision.holder)
    else:
        lifecycle.add(state, run)
    secrets = environment.keep(state, run, version.header, given, pending.secrets)
    runs.update(state, run, shown_params=Masker(secrets).values(run.params))
    if run.deadline and run.deadline > run.created and notify.wants_findings(version.header):
        daemon_files.need_clock(state)  # to tell of the deadline as it passes
    elif notify.wants_findings(version.header) and can_be_slow(state, run, version.header):
        daemon_files.need_clock(state)  # to tell of a slow step
    for waiting in decision.supersedes:
        supersede(state, waiting, run)
    if run.overlap != "allow":
        notify.announce_held_up_start(state, runs.waiting(state, run.chain))
    return run


def version_to_run(state: State, chain: str, trial: TrialPlan | None) -> versions.Version:
    if trial and (draft := trial.drafts.get(chain.lower())):
        return versions.numbered(state, chain, draft)
    return versions.active(state, chain)


def refuse_writing(chain: Chain, skips: Sequence[str] = ()) -> None:
    """For a trial that has no `--write`."""
    linked = (step for step in chain.steps if step.after and not (step.skip or step.name in skips))
    if writing := [step.name for step in linked if type_of(step).needs_write]:
        raise PcError(
            f"{first_few(writing)} of {chain.name} would write to a database, or send something.",
            hint="Allow the trial that with --write, or leave steps out with --only or --skip.",
        )


def store_unattended(state: State, pending: PendingStart, given: Environment | None = None) -> Run:
    """For a start that nobody watches. If it cannot run, it leaves a failed run."""
    store_old_paused_starts(state)
    try:
        return store_start(state, pending, given or environment.of_daemon(state))
    except PcError as error:
        return store_failure(state, pending, error)


def store_old_paused_starts(state: State) -> None:
    """Formats 1 and 2 kept the starts of a paused chain apart, and their runners may still add some."""
    for pending, came in schedules.take_paused_starts(state):
        header = versions.active(state, pending.chain).header
        day = pending.date or date_at(header, came, state.zone(header.timezone))
        store_unattended(state, replace(pending, date=day, must_queue=True))


def store_failure(state: State, pending: PendingStart, error: PcError) -> Run:
    version = versions.active(state, pending.chain)
    run = new_run(state, pending, version)
    run.params = {name: lookup(pending.params, name) or "" for name in run.given}
    run.started = run.created
    lifecycle.add(state, run)
    masker = Masker(environment.keep(state, run, version.header, Environment({}, set(pending.secrets))))
    runs.update(state, run, shown_params=masker.values(run.params))
    close(state, run, "failed", masker.text(f"it could not start: {error}"))
    return run


def new_run(state: State, pending: PendingStart, version: versions.Version) -> Run:
    header, now = version.header, state.clock()
    zone = state.zone(header.timezone)
    due = pending.due or now
    day = pending.date or date_at(header, due if pending.slot is None else pending.slot, zone)
    run = Run(
        0, header.name, version.number, "queued", pending.trigger, day, zone.key,
        token=os.urandom(12).hex(), created=now, priority=header.priority, overlap=header.overlap,
        given=[name for name in header.params if lookup(pending.params, name) is not None],
        skips=pending.skips, slot=pending.slot, file=pending.file, pinned=pending.pinned,
        origin=pending.origin, parent=pending.parent, parent_instance=pending.parent_instance,
        last_date=pending.last_date, keep_going=pending.keep_going, previous=pending.previous,
        is_backfill=pending.is_backfill, for_past_day=starts_for_past_day(header, pending, now, zone),
        trial=pending.trial_plan is not None, trial_plan=pending.trial_plan, range_plan=pending.range_plan,
        share=pending.share,
    )  # fmt: skip
    run.deadline = deadline_for(state, header, replace(run, created=due))
    return run


def deadline_for(state: State, header: Chain, run: Run) -> float | None:
    """One more run after the deadline has been met has none."""
    deadline = deadline_of(header, run)
    return (
        None
        if deadline and deadline < run.created and deadlines.was_met(state, run.chain, deadline)
        else deadline
    )


def caused_by(state: State, cause: Run, pending: PendingStart) -> PendingStart:
    """What a run starts does the same day's work."""
    if cause.trial_plan and not pending.trial_plan:
        pending = replace(pending, trial_plan=cause.trial_plan.for_inner_run())
    pending = replace(pending, for_past_day=work_days.day_of_run(state, cause).is_past, share=cause.share)
    is_pinned, is_backfill = bool(cause.pinned), bool(cause.is_backfill)
    return replace(pending, date=cause.date, slot=cause.slot, pinned=is_pinned, is_backfill=is_backfill)


def record_skipped(
    state: State, run: Run, cause: SkipCause, count: int = 1, other: Run | None = None, told: str = ""
) -> Run:
    """Slots that did not run for one reason, one after another, share a record. `told` replaces its words."""
    other_id = other.id if other else None
    one_by_one = run.trigger == "clock" and cause in ("overlap", "behind")
    earlier = runs.of_slot_before(state, run.chain, run.slot) if one_by_one and run.slot else None
    if earlier and (earlier.status, earlier.skip_cause, earlier.other_run) == ("skipped", cause, other_id):
        run, count = earlier, earlier.skipped_slots + count
    else:
        run.params, run.deadline = run.masked().params, None
        lifecycle.add(state, run)
    why = (
        _SKIP_REASONS[cause].format(other=other_id) if other or cause != "behind" else "max_runs was reached"
    )
    runs.update(state, run, skip_cause=cause, skipped_slots=count, other_run=other_id)
    close(
        state,
        run,
        "skipped",
        told or (f"{plural(count, 'slot')} did not run: {why}" if run.trigger == "clock" else why),
    )
    return run


def is_in_window(state: State, header: Chain) -> bool:
    window = header.start.window
    return not window or bool(opening_at(window, state.clock(), state.zone(header.timezone)))


def declared_params(header: Chain, typed: Mapping[str, str]) -> dict[str, str]:
    """In their declared spelling. Raises PcError for one that the chain does not declare."""
    params = {}
    for name, value in typed.items():
        if (declared := spelling(name, header.params)) is None:
            hint = did_you_mean(name, header.params) or f"It has {', '.join(header.params) or 'none'}."
            raise PcError(f"{header.name} has no param {name}.", hint=hint)
        params[declared] = value
    return params


def has_params(run: Run, header: Chain, given: Mapping[str, str], variables: Mapping[str, str]) -> bool:
    """Whether a start with these params would have had the run's. One that is new since has its default."""
    wanted = complete_params(header, given, Scope(variables, run=run.values()))
    had = {name: lookup(run.params, name) for name in wanted}
    if run.lost_secrets:  # a date must not run twice because its token can no longer be compared
        wanted = {name: value for name, value in wanted.items() if MASK not in (had[name] or "")}
    return all(
        had[name] == value or (had[name] is None and name not in given) for name, value in wanted.items()
    )


def complete_params(header: Chain, given: Mapping[str, str], scope: Scope) -> dict[str, str]:
    params: dict[str, str] = {}
    size = 0
    for name, default in header.params.items():
        value = lookup(given, name)
        if value is None and default is None:
            raise PcError(
                f"{header.name} needs a value for the param {name}.",
                hint=f"Start it with `pc run {header.name} -p {name}=VALUE`.",
            )
        params[name] = fill(default or "", scope._replace(params=params)) if value is None else value
        if (size := size + len(params[name])) > limits.PARAM_CHARACTERS:
            raise PcError(
                f"with {name}, the params of {header.name} are past the limit of "
                f"{limits.PARAM_CHARACTERS:,} characters.",
                hint="Put a long value into a file, and give its path.",
            )
    return params


def _rivals(state: State, run: Run, must_queue: bool) -> list[Run]:
    """The live runs that can matter to a start. It reads a long queue only if it must."""
    if run.trial or pause_filter(state)(run):
        return []
    if (run.overlap == "skip" and not must_queue) or is_plain_slot(run):
        return contenders(state, run.chain)
    return [] if run.pinned else runs.waiting(state, run.chain)


def _take_place(state: State, run: Run, older: Run, blocker: Run | None) -> None:
    """Only the newest clock start stays in the queue. It keeps the older one's number, and so its turn."""
    lifecycle.add(state, run, in_place_of=older)
    record_skipped(state, older, "behind", other=blocker)


def present_files(state: State, header: Chain) -> list[File]:
    """Raises PcError if a pattern lacks a value, or a folder cannot be read. It may wait for a server."""
    patterns, connect = _start_patterns(state, header)
    found = (file for pattern in patterns for file in find_files(state.root, pattern, connect))
    return list({file.path: file for file in found}.values())


def watched_files(state: State, header: Chain) -> Sighting:
    """The same for the daemon, which waits for no server."""
    patterns, connect = _start_patterns(state, header)
    seen = [look_for(state.root, each, header.start.settle, connect, header.name) for each in patterns]
    return Sighting(
        list({file.path: file for each in seen for file in each.files}.values()),
        frozenset(file for each in seen for file in each.unsettled),
        any(each.is_pending for each in seen),
    )


def _start_patterns(state: State, header: Chain) -> tuple[list[str], Connect]:
    needs_variables = any("${" in each or connection_of(each) for each in header.start.file)
    scope = Scope(environment.of_daemon(state).variables if needs_variables else {})
    return [fill(each, scope) for each in header.start.file], state.settings.file_connections(
        scope, state.root
    )


def start_for_files(
    state: State, header: Chain, files: Sequence[File], unwatched_since: Mapping[File, float] = {}
) -> None:
    """A file that changes while a pause delays its run gets one run: its earlier content is gone.

    `unwatched_since` has the files that came while no daemon looked, each with when that time began.
    """
    signals.remember_files(state, header.name, "", files)
    held = {run.file: run for run in paused_runs(state, header.name)}
    now, zone = state.clock(), state.zone(header.timezone)
    for file in files:
        due = min(now, file_due(header, max(file.touched, unwatched_since.get(file, now)), zone))
        if earlier := held.get(file.path):
            if earlier.date == date_at(header, due, zone):
                continue
            lose(state, earlier, f"its {earlier.origin} changed again while a pause held this start")
        origin = f"file {harmless(file.name)}"
        pending = PendingStart(header.name, "file", origin, file=file.path, pinned=True, due=due)
        store_unattended(state, pending)


def lose(state: State, run: Run, reason: str) -> None:
    """A run that has not begun becomes the record of a lost start, and of the later days of its range."""
    runs.update(
        state, run, params=run.masked().params, deadline=None, skip_cause="outage", skipped_slots=1,
        range_stopped=bool(run.later_days().next_date),
    )  # fmt: skip
    close(state, run, "skipped", reason)

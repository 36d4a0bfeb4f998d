"""Going back to an earlier state, so that nothing which may have run since runs again unasked."""

import os
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pcli.chains.opening import ProjectSite, open_at
from pcli.chains.timetables import timetable
from pcli.core.chain import Chain
from pcli.core.placeholders import Scope, fill
from pcli.core.run import LIVE, REPAIRABLE, Actor, Attempt, Instance, PendingStart, Run
from pcli.core.text import first_few, harmless
from pcli.core.values import plural
from pcli.errors import PcError, StepError
from pcli.runs import environment, lifecycle
from pcli.runs.starts import new_run, present_files, record_skipped, start_for_files, store_old_paused_starts
from pcli.steps.registry import type_of
from pcli.store import daemon_files, housekeeping, journal, liveness, runs, schedules, signals, versions
from pcli.store.housekeeping import DATABASE, LOGS
from pcli.store.state import State, refuse_other_account
from pcli.system import locks
from pcli.system.file_servers.access import find_files

_MAY_HAVE_RUN = "may have run after the backup from which the state was restored"
_MAY_BE_REPAIRED = "the run may have been repaired after the backup from which the state was restored"
_NEEDS_FILES = (
    "Nothing is restored, and the daemon is stopped. A restore must see the files that chains wait for, "
    "or they could be used twice. Try again when they can be listed, or go on with `pc daemon start`."
)


@dataclass
class Restored:
    stopped_runs: list[int] = field(default_factory=list)  # now `crashed`, for `pc repair` or `pc ack`
    red_runs: list[int] = field(default_factory=list)  # open failures, which may have been repaired since
    skipped_runs: list[int] = field(default_factory=list)  # the records of the slots since the backup
    emptied_collectors: list[str] = field(default_factory=list)
    used_files: list[str] = field(default_factory=list)  # on which an interrupt may have passed since
    earlier_state: str | None = None  # the folder that holds what was replaced

    def held_back(self) -> list[str]:
        """What the restore has kept from running again, in sentences."""
        lines = []
        if self.stopped_runs:
            numbers = first_few([str(number) for number in self.stopped_runs])
            lines.append(
                f"! These runs may have gone on after the backup, so they now count as crashed: {numbers}. "
                "Continue each with `pc repair`, or dismiss it with `pc ack`."
            )
        if self.red_runs:
            numbers = first_few([str(number) for number in self.red_runs])
            lines.append(
                f"! These runs may have been repaired after the backup: {numbers}. "
                "Find that out before you repair one, or its steps would run twice."
            )
        if self.skipped_runs:
            lines.append("! The slots since the backup will not run by themselves. `pc status` lists them.")
        if self.emptied_collectors:
            chains = first_few(self.emptied_collectors)
            lines.append(f"! The events that were collected for {chains} no longer count. Raise them again.")
        if self.used_files:
            lines.append(
                "! An interrupt may have used these files already, so they no longer count: "
                f"{first_few(self.used_files)}. Use `touch` on each one that is still to count."
            )
        return lines


def restore(site: ProjectSite, file: Path, actor: Actor) -> Restored:
    """Replaces the state, which may be missing or damaged, and leaves the daemon stopped."""
    from tempfile import TemporaryDirectory

    if not site.had_state:
        open_at(site).db.close()
    refuse_other_account(site.folder)
    _refuse_working_runs(site)
    with TemporaryDirectory(prefix="restoring-", dir=site.folder) as scratch:
        housekeeping.unpack_backup(file, Path(scratch))
        with closing((state := State(site.root, Path(scratch), site.settings)).db):
            housekeeping.refuse_damaged(state.db, file)
            daemon_files.stop_marker(state).touch()
            daemon_files.end(site)
            with locks.holding(liveness.daemon_lock(site)):
                _refuse_working_runs(site, "The daemon is stopped now. ")
                try:
                    with state.write():
                        restored = _hold_back(state, housekeeping.highest_run(site.folder))
                        journal.note(state, None, f"state restored from {file.name}", actor)
                except StepError as error:
                    raise PcError(error.message, hint=_NEEDS_FILES) from None
                state.db.close()
                restored.earlier_state = str(_swap(site.folder, Path(scratch)))
    return restored


def notice_earlier_copy(state: State) -> Restored | None:
    """Does what a restore does, if somebody has copied an earlier state.db back by hand."""
    if not housekeeping.is_older_than_logs(state):
        return None
    with state.write():
        if not housekeeping.is_older_than_logs(state):
            return None
        for log in housekeeping.unknown_logs(state):
            log.replace(log.with_name(f"before-restore-{log.name}"))
        journal.note(state, None, "state.db was found to be an earlier copy", None)
        return _hold_back(state, housekeeping.highest_run(state.folder))


def _refuse_working_runs(site: ProjectSite, remark: str = "") -> None:
    held = [lock for lock in (site.folder / "runners").glob("*.lock") if locks.is_held(lock)]
    if numbers := sorted(lock.name.partition("-")[0] for lock in held):
        raise PcError(
            f"the state cannot be replaced while run {', '.join(numbers)} is working.",
            hint=f"{remark}Wait with `pc pause --wait`, or end it with `pc cancel`.",
        )


def _swap(folder: Path, fresh: Path) -> Path:
    """The database leaves first and comes last, so that it is never seen beside the wrong logs."""
    from tempfile import mkdtemp

    aside = Path(mkdtemp(prefix=time.strftime("before-restore-%Y%m%d-"), dir=folder))
    names = [DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", LOGS]
    for source, target, order in ((folder, aside, names), (fresh, folder, names[::-1])):
        for name in order:
            with suppress(FileNotFoundError):
                os.rename(source / name, target / name)
    return aside


def _hold_back(state: State, highest_run: int) -> Restored:
    housekeeping.number_runs_after(state, highest_run)
    restored = Restored(emptied_collectors=housekeeping.use_up_raises(state))
    restored.red_runs = _warn_of_repairs(state)
    restored.used_files = _use_up_files(state)
    restored.skipped_runs = [
        run.id for each in schedules.scheduled(state) if (run := _skip_slots(state, each))
    ]
    _store_waiting_starts(state)
    for run in (*runs.live(state), *runs.resumable(state)):
        if not liveness.is_working(state, run):
            _stop(state, run)
            restored.stopped_runs.append(run.id)
    schedules.announce_change(state)
    return restored


def _warn_of_repairs(state: State) -> list[int]:
    """Adds a warning to the cause of each run that could be repaired. Gives those that are not dismissed."""

    def warned(cause: str) -> str:
        return cause if _MAY_BE_REPAIRED in cause else f"{cause} ({_MAY_BE_REPAIRED})".lstrip()

    red = [run for status in REPAIRABLE for run in runs.with_status(state, status) if not run.resumable]
    for run in red:
        failed = [each for each in runs.instances(state, run.id, "failed") if not each.replaced]
        runs.save_instances(state, run.id, [replace(each, reason=warned(each.reason)) for each in failed])
        if run.reason or not failed:
            runs.update(state, run, reason=warned(run.reason))
    return sorted((run.id for run in red if not (run.acknowledged or run.parent)), reverse=True)


def _skip_slots(state: State, schedule: schedules.Schedule) -> Run | None:
    version, now = versions.active(state, schedule.chain), state.clock()
    if schedule.next_slot is None or schedule.next_slot > now:
        return None
    table = timetable(state, version.header, schedule.since)
    if not (stretch := table.stretch(schedule.cursor, now)):
        return None
    schedule.cursor, schedule.next_slot = stretch.last, table.next_slot(stretch.last)
    schedules.save(state, schedule)
    if runs.of_slot(state, schedule.chain, stretch.first):
        return None
    pending = PendingStart(version.header.name, "clock", version.header.job_name, slot=stretch.first)
    told = f"{plural(stretch.count, 'slot')} {_MAY_HAVE_RUN}"
    return record_skipped(state, new_run(state, pending, version), "outage", stretch.count, told=told)


def _store_waiting_starts(state: State) -> None:
    """Those of the files that the state has not seen."""
    store_old_paused_starts(state)
    for schedule in schedules.scheduled(state, "file"):
        header = versions.active(state, schedule.chain).header
        start_for_files(state, header, signals.unseen(state, header.name, "", present_files(state, header)))


def _use_up_files(state: State) -> list[str]:
    """Those that an interrupt would take for new. A pattern with a run's own values fits no other run."""
    names: dict[str, None] = {}
    for version in versions.all_active(state):
        chain = versions.chain(state, version.header.name, version.number)
        for step in chain.steps:
            pattern = step.params.get("file")
            if pattern and type_of(step).waits_for_file(step) and not step.params.get("exists"):
                try:
                    pattern = fill(pattern, scope := _scope_of_any_run(state, chain))
                except PcError:
                    continue
                present = find_files(state.root, pattern, state.settings.file_connections(scope, state.root))
                files = signals.unseen(state, chain.name, step.name, present)
                signals.remember_files(state, chain.name, step.name, files)
                names |= dict.fromkeys(harmless(file.name) for file in files)
    return list(names)


def _scope_of_any_run(state: State, chain: Chain) -> Scope:
    defaults = {name: value for name, value in chain.params.items() if value is not None}
    scope, own = Scope(environment.of_daemon(state).variables, defaults, {"chain": chain.name}), {}
    for name, text in chain.env.items():
        with suppress(PcError):
            own[name] = fill(text, scope)
    return scope._replace(env={**scope.env, **own})


def _stop(state: State, run: Run) -> None:
    """Ends a run that may have gone on after the backup."""
    now, reason = state.clock(), "" if run.trigger == "parent" else f"it {_MAY_HAVE_RUN}"
    # Its `chain` steps end too, so that one repair also takes up their subchains.
    calls = {
        each.number: each for each in runs.instances(state, run.id) if each.child and each.status in LIVE
    }
    attempts = [each for each in runs.open_attempts(state, run.id) if each.instance in calls]
    records: list[Instance | Attempt] = [*calls.values(), *attempts]
    for record in records:
        record.status, record.ended = "crashed", now
    runs.save_instances(state, run.id, calls.values())
    runs.save_attempts(state, run.id, attempts)
    lifecycle.abandon(state, run, reason)

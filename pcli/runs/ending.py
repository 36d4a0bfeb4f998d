"""How a run ends: by itself, by its runner's death, or by `pc cancel`; and what follows from that.

A cancel only stores the wish. The runner ends the processes.
"""

from collections.abc import Iterable
from typing import Literal

from pcli.alerts.messages import notify
from pcli.core.chain import ALWAYS, ERROR, SUCCESS
from pcli.core.flow.admission import may_supersede, same_work
from pcli.core.run import LIVE, Actor, Attempt, Instance, PendingStart, Run, RunStatus
from pcli.core.secrets import Masker
from pcli.errors import PcError
from pcli.runs import backfill, environment, lifecycle
from pcli.runs.lifecycle import CurrentAdmission, close, contenders, supersede, wake
from pcli.runs.starts import caused_by, is_in_window, store_unattended
from pcli.runs.targets import find_target
from pcli.store import (
    clock_jumps,
    daemon_files,
    journal,
    liveness,
    runs,
    schedules,
    signals,
    standing,
    versions,
)
from pcli.store.liveness import CRASH_REASON
from pcli.store.state import State
from pcli.system.logs import mask_log

_OUTCOMES = {"success": SUCCESS, "failed": ERROR, "crashed": ERROR}  # a cancelled run starts nothing
MOST_RESUMES = 3
_LONGEST_UPGRADE = 86_400.0  # seconds; what crashed before that is for a person to repair
_REMOVAL = 10.0  # seconds by which an installer removes the old files before it writes the new ones


def complete(state: State, run: Run, status: RunStatus, reason: str = "") -> None:
    kept = environment.of_run(state, run)
    next_day = backfill.next_day(state, run, status, kept.variables)
    close(state, run, status, reason)
    _start_followers(state, run, kept)
    if next_day:
        store_unattended(state, next_day, kept)


def park(state: State, run: Run, wake_at: float | None, awaits_signal: bool) -> None:
    """The run has nothing left but waits, so it gives up its runner and its place."""
    moments = [moment for moment in (wake_at, run.expires) if moment is not None]
    lifecycle.wait(state, run, min(moments, default=None), awaits_signal)
    clock_jumps.save_reading(state, clock_jumps.read(state), run.id)
    others = [] if run.pinned else contenders(state, run.chain)
    queued = [each for each in others if each.started is None]
    if later := next((each for each in reversed(queued) if may_supersede(each, run)), None):
        supersede(state, run, later)
    else:
        notify.announce_held_up_start(state, [run])
        if moments:
            daemon_files.need_clock(state)
        if parent := runs.find(state, run.parent):
            liveness.wake_runner(state, parent)


def _start_followers(state: State, run: Run, kept: environment.Environment) -> None:
    outcome = None if run.trial else _OUTCOMES.get(run.status)
    for chain in schedules.listeners(state, "chain", run.chain) if outcome else ():
        header = versions.active(state, chain).header
        links = [link for link in header.start.after_chain if link.source.lower() == run.chain.lower()]
        matching = [link.on for link in links if link.on in (outcome, ALWAYS)]
        fired = [on for on in matching if signals.fire_chain_link(state, run.id, chain, on)]
        if fired and is_in_window(state, header):
            secrets = environment.secrets_within(run.params, kept.secrets)
            origin = f"run {run.id} of {run.chain}"
            store_unattended(
                state, caused_by(state, run, PendingStart(chain, "after_chain", origin, run.params, secrets))
            )


def with_crash_recorded(state: State, run_id: int) -> Run:
    """The run, with its crash recorded if its runner has died. Call it in a transaction."""
    run = runs.get(state, run_id)
    if run.status == "running" and not liveness.is_working(state, run):
        stopping = run.stopping
        for path in (liveness.runner_lock, liveness.runner_wakeup):
            path(state, run.runner or "").unlink(missing_ok=True)
        journal.note(state, run, f"crashed: {CRASH_REASON}", None)
        close(state, run, "crashed", run.reason if stopping else CRASH_REASON, resumable=True)
        runs.update(state, run, stopping=stopping)
    return run


def recover(state: State, run_id: int) -> None:
    """Resumes a crashed run, or decides that it stays crashed."""
    with state.write():
        run = with_crash_recorded(state, run_id)
        if not run.resumable:
            return
        newer = next((each for each in runs.started_after(state, run) if same_work(run, each)), None)
        if newer and run.overlap != "allow":
            complete(state, run, "crashed", f"{CRASH_REASON}, and run {newer.id} has started since")
        elif run.resumes >= MOST_RESUMES:
            complete(state, run, "crashed", f"{CRASH_REASON}, also after {MOST_RESUMES} resumes")
        else:
            reason = run.reason if run.stopping else ""
            lifecycle.requeue(state, run, resumes=run.resumes + 1, reason=reason)
            journal.note(state, run, f"resumed ({run.resumes} of {MOST_RESUMES})", None)


def recover_all(state: State) -> None:
    dead = [run for run in runs.with_status(state, "running") if not liveness.is_working(state, run)]
    for run in (*runs.resumable(state), *dead):
        recover(state, run.id)


def resume_after_upgrade(state: State, installed: float) -> None:
    """Gives fresh resumes to the runs that crashed because the old daemon could not start the new runner."""
    since = max(installed - _REMOVAL, state.clock() - _LONGEST_UPGRADE)
    with state.write():
        for run in liveness.started_or_ended_since(state, since):
            if run.status != "crashed" or run.acknowledged or runs.find(state, run.parent):
                continue
            newer = [each for each in runs.started_after(state, run) if same_work(run, each)]
            if not any(runs.instances(state, each.id) for each in newer):
                if not run.resumable:
                    header = versions.header(state, run.chain, run.version)
                    environment.keep(state, run, header, environment.of_daemon(state))
                reason = run.reason if run.stopping else ""
                lifecycle.requeue(state, run, resumes=0, reason=reason)
                journal.note(state, run, "resumed after an upgrade of pc", None)


def with_leftovers(state: State, chain: str | None = None) -> list[Run]:
    """The runs that have no runner and may still have processes."""
    found = (runs.get(state, run_id) for run_id in runs.with_open_processes(state, chain))
    return [run for run in found if standing.of(state, run).status != "running"]


def end_leftovers(state: State, dead: Iterable[Run]) -> None:
    """Ends the processes of the runs' dead runners. It takes a while, so call it outside a transaction."""
    for run in dead:
        attempts = [attempt for attempt in runs.open_attempts(state, run.id) if attempt.has_process]
        # Attempts read while one runner was the latest cannot be those of a later one.
        if attempts and runs.get(state, run.id).runner == run.runner:
            _end_processes(state, run, attempts)
            close_attempts(state, run, {attempt.id for attempt in attempts})


def _end_processes(state: State, run: Run, attempts: list[Attempt]) -> None:
    from pcli.system.host_commands import HostEnding, note_path
    from pcli.system.process_tree import Ending, finish

    grace = {step.name: step.kill_after for step in versions.chain(state, run.chain, run.version).steps}
    steps = {instance.number: instance.step for instance in runs.instances(state, run.id)}
    logs = [runs.log_path(state, run.id, attempt.instance, attempt.number) for attempt in attempts]
    finish(
        Ending(each.id, log, grace[steps[each.instance]]) for each, log in zip(attempts, logs, strict=True)
    )
    variables = runs.variables_of(state, run.id)
    finish(HostEnding(note_path(state.folder, each.id), variables) for each in attempts)
    masker = Masker(runs.secrets_of(state, run.id))
    for log in logs:
        mask_log(str(log), masker)
        for scratch in log.parent.glob(f"{log.name}.*"):
            scratch.unlink(missing_ok=True)


def close_attempts(state: State, run: Run, ids: set[str]) -> None:
    with state.write():
        attempts = [attempt for attempt in runs.open_attempts(state, run.id) if attempt.id in ids]
        for attempt in attempts:
            attempt.status, attempt.ended, attempt.reason = "crashed", state.clock(), CRASH_REASON
            for waiter in runs.lock_waiters(state, attempt.lock) if attempt.lock else ():
                liveness.wake_runner(state, waiter)
        runs.save_attempts(state, run.id, attempts)
        runs.forget_environment_if_done(state, run.id)


def cancel(state: State, run_id: int, actor: Actor) -> Run:
    with state.write():
        run = with_crash_recorded(state, run_id)
        if run.status not in LIVE and not run.resumable:
            raise PcError(f"run {run.id} is already over ({run.status}).")
        journal.note(state, run, "cancelled", actor)
        stop(state, run, "cancelled", f"cancelled by {actor.user}")
    return run


def terminate(state: State, run_id: int) -> None:
    """Its `pc run` has got TERM. That may be a shutdown or a timeout, which nobody sees, so the run fails."""
    with state.write():
        run = with_crash_recorded(state, run_id)
        if run.status in LIVE or run.resumable:
            reason = run.reason if run.stopping else "its `pc run` was ended by the signal TERM"
            journal.note(state, run, "ended by the signal TERM", None)
            runs.update(state, run, keep_going=False)  # no further date of its range starts
            stop(state, run, run.stopping or "failed", reason)


def cancel_step(state: State, run_id: int, typed: str, actor: Actor) -> tuple[str, int]:
    """The step fails with no retry, and its error links fire. Gives its name and its instance."""
    with state.write():
        run = with_crash_recorded(state, run_id)
        instances = runs.instances(state, run.id)
        target = find_target(versions.chain(state, run.chain, run.version), typed, instances)
        step, live = target.label, [each for each in instances if target.covers(each) and each.status in LIVE]
        if run.status not in LIVE or not live:
            raise PcError(
                f"{step} is not running or waiting in run {run.id}.", hint=f"See `pc log {run.id}`."
            )
        journal.note(state, run, "cancelled", actor, step)
        items = [each for each in live if each.item_of == live[0].number]
        _stop_instances(state, run, items or live[:1], "failed", f"cancelled by {actor.user}")
        runs.update(state, run, revision=run.revision + 1)
        wake(state, run)
    return step, live[0].number


def stop(state: State, run: Run, status: Literal["cancelled", "failed"], reason: str) -> None:
    """No links fire from here on, and then the `after: end` steps run."""
    live = [instance for instance in runs.instances(state, run.id) if instance.status in LIVE]
    _stop_instances(state, run, live, "cancelled", reason)
    for child in runs.children(state, run.id):
        stop_subchain(state, child.id, reason)
    if run.started is None or (not run.holds_chain and CurrentAdmission(state).own_obstacle(run)):
        # Cleaning up beside another run of the chain could take that one's files away.
        _close_unattended(state, run, reason)
        complete(state, run, status, reason)
        return
    runs.update(state, run, stopping=status, reason=reason, expires=None, revision=run.revision + 1)
    if run.status == "crashed":
        lifecycle.requeue(state, run)
    wake(state, run)


def stop_subchain(state: State, run_id: int | None, reason: str) -> None:
    if runs.find(state, run_id):
        child = with_crash_recorded(state, run_id or 0)
        if (child.status in LIVE and not child.stopping) or child.resumable:
            stop(state, child, "cancelled", reason)


def _stop_instances(
    state: State, run: Run, instances: list[Instance], status: Literal["cancelled", "failed"], reason: str
) -> None:
    attempts = {attempt.instance: attempt for attempt in runs.open_attempts(state, run.id)}
    for instance in instances:
        if attempt := attempts.get(instance.number):
            attempt.stop_reason = reason
            runs.save_attempts(state, run.id, [attempt])
        else:
            instance.status, instance.reason, instance.ended = status, reason, state.clock()
            instance.retry_at, instance.round = None, run.round
            runs.save_instances(state, run.id, [instance])


def _close_unattended(state: State, run: Run, reason: str) -> None:
    live = [instance for instance in runs.instances(state, run.id) if instance.status in LIVE]
    for instance in live:
        instance.status, instance.reason, instance.ended = "cancelled", reason, state.clock()
    runs.save_instances(state, run.id, live)

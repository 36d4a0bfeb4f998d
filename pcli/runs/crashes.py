"""After a runner's death: recording it, ending what it left behind, and resuming the run."""

from collections.abc import Iterable

from pcli.model.run import Attempt, Run
from pcli.model.secrets import Masker
from pcli.runs import environment
from pcli.runs.admission import admit
from pcli.runs.closing import close, same_work
from pcli.runs.completion import complete
from pcli.store import environments, journal, liveness, runs, step_locks, versions
from pcli.store.liveness import CRASH_REASON
from pcli.store.state import State
from pcli.system.logs import mask_log

MOST_RESUMES = 3
_LONGEST_UPGRADE = 86_400.0  # seconds; what crashed before that is for a person to repair
_REMOVAL = 10.0  # seconds by which an installer removes the old files before it writes the new ones


def recorded(state: State, run_id: int) -> Run:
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
        run = recorded(state, run_id)
        if not run.resumable:
            return
        newer = next((each for each in runs.started_after(state, run) if same_work(run, each)), None)
        if newer and run.overlap != "allow":
            complete(state, run, "crashed", f"{CRASH_REASON}, and run {newer.id} has started since")
        elif run.resumes >= MOST_RESUMES:
            complete(state, run, "crashed", f"{CRASH_REASON}, also after {MOST_RESUMES} resumes")
        else:
            reason = run.reason if run.stopping else ""
            runs.update(
                state,
                run,
                status="queued",
                ended=None,
                resumable=False,
                resumes=run.resumes + 1,
                reason=reason,
            )
            journal.note(state, run, f"resumed ({run.resumes} of {MOST_RESUMES})", None)
            admit(state)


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
                runs.update(
                    state, run, status="queued", ended=None, resumable=False, resumes=0, reason=reason
                )
                journal.note(state, run, "resumed after an upgrade of pc", None)
        admit(state)


def with_leftovers(state: State, chain: str | None = None) -> list[Run]:
    """The runs that have no runner and may still have processes."""
    found = (runs.get(state, run_id) for run_id in environments.with_open_processes(state, chain))
    return [run for run in found if liveness.as_it_stands(state, run).status != "running"]


def end_leftovers(state: State, dead: Iterable[Run]) -> None:
    """Ends the processes of the runs' dead runners. It takes a while, so call it outside a transaction."""
    for run in dead:
        attempts = [attempt for attempt in runs.open_attempts(state, run.id) if attempt.has_process]
        # Attempts read while one runner was the latest cannot be those of a later one.
        if attempts and runs.get(state, run.id).runner == run.runner:
            _end_processes(state, run, attempts)
            close_attempts(state, run, {attempt.id for attempt in attempts})


def _end_processes(state: State, run: Run, attempts: list[Attempt]) -> None:
    from pcli.system.process_tree import Ending, finish

    grace = {step.name: step.kill_after for step in versions.chain(state, run.chain, run.version).steps}
    steps = {instance.number: instance.step for instance in runs.instances(state, run.id)}
    logs = [runs.log_path(state, run.id, attempt.instance, attempt.number) for attempt in attempts]
    finish(
        Ending(each.id, log, grace[steps[each.instance]]) for each, log in zip(attempts, logs, strict=True)
    )
    masker = Masker(environments.secrets(state, run.id))
    for log in logs:
        mask_log(str(log), masker)
        for scratch in log.parent.glob(f"{log.name}.*"):
            scratch.unlink(missing_ok=True)


def close_attempts(state: State, run: Run, ids: set[str]) -> None:
    with state.write():
        attempts = [attempt for attempt in runs.open_attempts(state, run.id) if attempt.id in ids]
        for attempt in attempts:
            attempt.status, attempt.ended, attempt.reason = "crashed", state.clock(), CRASH_REASON
            for waiter in step_locks.waiters(state, attempt.lock) if attempt.lock else ():
                liveness.wake_runner(state, waiter)
        runs.save_attempts(state, run.id, attempts)
        environments.forget_if_done(state, run.id)

"""Whether a runner or the daemon lives, and waking them."""

from pathlib import Path

from msgspec.structs import replace

from pcli.model.run import Instance, Run
from pcli.store import runs
from pcli.store.state import State
from pcli.system import bell, locks

CRASH_REASON = "its runner died"


def runner_lock(state: State, runner: str) -> Path:
    return state.folder / "runners" / f"{runner}.lock"


def runner_bell(state: State, runner: str) -> Path:
    return state.folder / "runners" / f"{runner}.bell"


def daemon_lock(state: State) -> Path:
    return state.folder / "daemon.lock"


def daemon_bell(state: State) -> Path:
    return state.folder / "daemon.bell"


def service_log(state: State) -> Path:
    """Where the daemon, and background processes that meet trouble, write."""
    return state.folder / "daemon.log"


def daemon_lives(state: State) -> bool:
    return locks.is_held(daemon_lock(state))


def is_working(state: State, run: Run) -> bool:
    """Exact inside a write transaction. Outside one, use `as_it_stands`."""
    return run.status == "running" and locks.is_held(runner_lock(state, run.runner or ""))


def as_it_stands(state: State, run: Run) -> Run:
    """The run, as `crashed` if its runner has died and nobody has recorded that yet."""
    while run.status == "running" and not is_working(state, run):
        # A runner that ends well commits first and frees its lock second, so look again.
        fresh = runs.get(state, run.id)
        if fresh.status == "running" and fresh.runner == run.runner:
            return replace(fresh, status="crashed", reason=CRASH_REASON, resumable=True)
        run = fresh
    return run


def instances_as_they_stand(state: State, run: Run) -> list[Instance]:
    """For a run that `as_it_stands` gave."""
    instances = runs.instances(state, run.id)
    if run.status == "crashed":
        for instance in instances:
            if instance.status == "running":
                instance.status, instance.reason = "crashed", CRASH_REASON
    return instances


def wake_runner(state: State, run: Run) -> None:
    if run.runner:
        path = runner_bell(state, run.runner)
        state.after_commit(path, lambda: bell.ring(path))


def wake_daemon(state: State) -> None:
    path = daemon_bell(state)
    state.after_commit(path, lambda: bell.ring(path))

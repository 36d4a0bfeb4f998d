"""Which queued runs may work now, and giving each a runner. `lifecycle.admit` acts on it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pcli import daemon_control
from pcli.model.run import Run
from pcli.store import liveness, runs, schedules
from pcli.store.state import State
from pcli.system import locks

_RUNNER_IMPORTS = ("pcli.runner.warm_up",)


class Ticket(NamedTuple):
    """The right to be a run's runner."""

    run: int
    runner: str
    lock: int  # the descriptor that holds the runner's lock


class Gate:
    """The live runs at one moment, and what they keep from starting."""

    def __init__(self, state: State) -> None:
        self._state = state
        everything = runs.live_at_front(state, state.settings.max_runs)
        dead = {
            run.id for run in everything if run.status == "running" and not liveness.is_working(state, run)
        }
        self.live = {run.id: run for run in everything if run.id not in dead}
        self._holders: dict[str, Run] = {
            run.chain.lower(): run for run in self.live.values() if run.holds_chain
        }
        self._places = sum(run.status == "running" and not self._is_nested(run) for run in self.live.values())
        self._is_draining = liveness.is_draining(state)
        self._has_pauses = bool(schedules.pauses(state))
        crashed = [*runs.resumable(state), *(run for run in everything if run.id in dead)]
        self._crashed_days = {run.chain.lower(): run for run in crashed if _is_backfill(run)}
        self._nested_in_line: dict[str, bool] = defaultdict(bool)
        for run in self.live.values():
            self._nested_in_line[run.chain.lower()] |= run.status == "queued" and self._is_nested(run)

    def obstacle(self, run: Run) -> str:
        """Why a queued run cannot start. Empty if it can."""
        if reason := self.own_obstacle(run):
            return reason
        if self._is_draining:
            return "the daemon's container is ending"
        parent = self.parent_of(run)
        if parent and parent.status != "running":
            return f"its parent, run {parent.id}, is {parent.status}"
        # A run that stands in a subchain's way borrows that one's place, or the two would wait for ever.
        needs_place = not (parent or run.stopping or self._nested_in_line[run.chain.lower()])
        if needs_place and self._places >= self._state.settings.max_runs:
            return f"all {self._state.settings.max_runs} places of max_runs are taken"
        return ""

    def own_obstacle(self, run: Run) -> str:
        if run.holds_chain:
            return ""
        if run.started is None and self._has_pauses and self._is_held(run):
            return "the chain is paused"
        if run.overlap != "allow" and (holder := self._holders.get(run.chain.lower())):
            return f"behind run {holder.id}"
        if run.started is None and _is_backfill(run) and (day := self._crashed_days.get(run.chain.lower())):
            return f"behind run {day.id}, which has crashed and will be resumed"
        return ""

    def parent_of(self, run: Run) -> Run | None:
        """A subchain that is under way goes on without a parent that has lost its turn in a crash.

        The run that has taken that turn may be waiting for this very subchain to end.
        """
        parent = self.live.get(run.parent or 0)
        return None if parent and run.holds_chain and not parent.holds_chain else parent

    def count(self, run: Run) -> None:
        self._holders[run.chain.lower()] = run
        self._places += not self._is_nested(run)

    def _is_nested(self, run: Run) -> bool:
        parent = self.parent_of(run)
        return parent is not None and parent.status == "running"

    def _is_held(self, run: Run) -> bool:
        """A pause of all chains lets a meta chain finish; a pause of its subchain by name holds that."""
        top = [run, *runs.ancestors(self._state, run)][-1]
        by_hand = "manual" in (run.trigger, top.trigger)
        return not by_hand and schedules.is_paused(self._state, run.chain, by_name=run.trigger == "parent")


def obstacle(state: State, run: Run) -> str:
    """Why a queued run does not start."""
    return Gate(state).obstacle(run)


def is_for_daemon(state: State, run: Run) -> bool:
    """A run that this process only sets off must not take its umask, nice value and limits."""
    is_asked_for = run.started is None and run.trigger in ("manual", "immediate", "parent")
    return not is_asked_for and daemon_control.has_other_process_settings(state)


def ask_daemon(state: State) -> None:
    def ask() -> None:
        with suppress(OSError):  # the sweep finds the run too
            daemon_control.request(state, "admit")

    state.after_commit("ask the daemon to admit", ask)


def _is_backfill(run: Run) -> bool:
    return run.trigger == "clock" and bool(run.pinned)


def take_ticket(state: State, run: Run) -> Ticket:
    """Takes the lock of a new runner. A rollback gives it back."""
    runner = f"{run.id}-{os.urandom(4).hex()}"
    path = liveness.runner_lock(state, runner)
    lock = locks.take(path)
    assert lock is not None, "nobody else knows the name"
    state.on_rollback(lambda: os.close(lock))
    state.on_rollback(path.unlink)
    return Ticket(run.id, runner, lock)


def hand_over(state: State, ticket: Ticket) -> None:
    def spawn() -> None:
        from subprocess import SubprocessError

        from pcli.system.spawn import detach, python_module

        args = str(state.root), str(state.folder), *map(str, ticket)
        with suppress(OSError, SubprocessError):  # the run then shows as crashed, and is resumed
            if not (is_subchain and _fork_runner(state, args, ticket.lock)):
                argv = python_module("pcli.runner", *args)
                detach(argv, cwd=state.root, log=liveness.service_log(state), keep=[ticket.lock])
        os.close(ticket.lock)

    # A runner starts any other run only as it leaves, when a fork server would not pay.
    is_subchain = runs.get(state, ticket.run).parent is not None
    state.after_commit(ticket, spawn)


def _fork_runner(state: State, args: Sequence[str], lock: int) -> bool:
    from pcli.system import forks
    from pcli.system.spawn import service_environment

    program = forks.Program("pcli.runner", "pcli.runner.__main__", _RUNNER_IMPORTS, is_detached=True)
    with suppress(OSError), open(liveness.service_log(state), "ab", opener=_private) as log:
        if fork := forks.start(program, args, str(state.root), service_environment(), log.fileno(), lock):
            fork.close()
            return True
    return False


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

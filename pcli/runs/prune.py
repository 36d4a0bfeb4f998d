"""Deleting old runs and their logs. The daemon does it as `python -m pcli.runs.prune ROOT STATE`."""

from __future__ import annotations

import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pcli.alerts.findings.run_findings import DAY, findings_of
from pcli.alerts.findings.unsettled import open_of_run
from pcli.chains.opening import reopen_state
from pcli.chains.selection import is_chosen, refuse_unknown
from pcli.core.run import LIVE, Run
from pcli.core.settings import Watchdog
from pcli.core.text import spelling
from pcli.runs.acknowledge import close_settled
from pcli.runs.clock_changes import follow_clock
from pcli.store import clock_jumps, holds, housekeeping, outbox, runs, trials
from pcli.store.state import State
from pcli.system import locks
from pcli.system.machine import exiting_if_full

_TURN = 0.25  # seconds of choosing runs for one transaction, which keeps that short
_BREATH = 0.1  # seconds between two; a waiting writer looks only this often
_MEMORY = 30 * DAY  # for watchdogs that are not in pc.yaml, findings with no run, and files that have gone


@dataclass
class Pruned:
    runs: int = 0
    log_bytes: int = 0
    kept: int = 0  # old enough, but needed
    clock_leap: float = 0.0  # seconds that did not count, since the clock has only just leapt over them


def prune(state: State, age: float, chains: Sequence[str] = (), *, dry_run: bool = False) -> Pruned:
    """A meta chain's run and its subchains' runs go together, or stay together."""
    refuse_unknown(state, chains)
    if not dry_run:
        with suppress(sqlite3.OperationalError):  # on a full disk, pruning is what makes room
            follow_clock(state)
            close_settled(state)
    pruned = Pruned(clock_leap=clock_jumps.untrusted_seconds(state))
    now = state.clock() - pruned.clock_leap
    tops = housekeeping.top_runs(state, now - age)
    pending = [run_id for run_id, chain in reversed(tops) if is_chosen(chain, chains)]
    reach = _watchdog_reach(state, now)
    while pending:
        chosen = []
        needed, turn_ends = housekeeping.still_needed(state), time.monotonic() + _TURN
        while pending and time.monotonic() < turn_ends:
            family = runs.family(state, top) if (top := runs.find(state, pending.pop())) else []
            if any(run.id in needed or _must_stay(state, run, now - age, reach) for run in family):
                pruned.kept += len(family)
                continue
            # Logs first: on a full disk, that makes the room which the commit needs.
            pruned.log_bytes += _remove_logs(state, family, dry_run)
            pruned.runs += len(family)
            chosen.append(family)
        if not dry_run:
            with state.write():
                holds.standing(state)  # only its run can tell that a hold has ended
                for family in chosen:
                    if all(runs.find(state, run.id) == run for run in family):  # else it was just repaired
                        housekeeping.delete_runs(state, [run.id for run in family])
            if pending:
                time.sleep(_BREATH)
    if not dry_run:
        with state.write():
            long_ago = min(now - age, now - _MEMORY)
            housekeeping.forget_notified(state, long_ago)
            trials.forget_unused_drafts(state)
            if not chains:
                housekeeping.forget_raises(state, now - age)
                housekeeping.forget_files_and_raises(state, long_ago)
    return pruned


def _watchdog_reach(state: State, now: float) -> float:
    named = state.settings.watchdogs
    days = max(watchdog.days for watchdog in (Watchdog(), *named.values()))
    in_use = [
        each for each in outbox.passes(state) if each.at > now - _MEMORY or spelling(each.watchdog, named)
    ]
    return min([now - days * DAY, *(each.since for each in in_use)])


def _must_stay(state: State, run: Run, before: float, reach: float) -> bool:
    if run.status in LIVE or run.resumable or run.ended is None or run.ended >= before:
        return True
    needs_person = run.status in ("failed", "crashed") or run.is_late(before)
    if needs_person and not run.acknowledged and open_of_run(state, run):
        return True
    if run.acknowledged or run.ended < reach:
        return False
    return any(
        not outbox.was_notified(state, None, each.identity) for each in findings_of(state, run, state.clock())
    )


def _remove_logs(state: State, family: list[Run], dry_run: bool) -> int:
    """Gives their size in bytes."""
    size = 0
    for run in family:
        folder = runs.log_folder(state, run.id)
        with suppress(FileNotFoundError):
            size += sum(entry.stat().st_size for entry in os.scandir(folder))
            if not dry_run:
                shutil.rmtree(folder)
    return size


def main(root: str, folder: str) -> None:
    state = reopen_state(Path(root), Path(folder))
    if state.settings.keep_logs is not None and locks.take(state.folder / "pruning.lock") is not None:
        prune(state, state.settings.keep_logs)


if __name__ == "__main__":
    with exiting_if_full("the pruning"):
        main(*sys.argv[1:])

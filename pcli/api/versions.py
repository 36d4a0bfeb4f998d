"""From modified to active: checking, comparing and activating chains, and taking that back."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

from pcli.api.access import acting_for, actor, opened
from pcli.api.requester import Requester
from pcli.chains import activation
from pcli.chains.activation import Activation
from pcli.chains.changes import chosen_listings, masked_diff
from pcli.chains.check.project import check_project, excerpts, masked_problems, settings_problems
from pcli.chains.decisions import ChangedStep
from pcli.chains.modified import read_project_files
from pcli.chains.opening import locate, project_masker
from pcli.chains.selection import active_chains, known_chain
from pcli.chains.yaml.scalars import has_errors
from pcli.core.problem import Problem
from pcli.core.text import iso_time, json_of
from pcli.core.values import Decision
from pcli.runs import queued
from pcli.runs.lifecycle import paused_runs
from pcli.runs.scheduling import record_overdue
from pcli.store import runs, schedules, versions
from pcli.store.state import State

__all__ = ["Activated", "ChainDiff", "ChangedStep", "Checked", "VersionRow"]


class Checked(NamedTuple):
    problems: list[Problem]
    chains: int  # how many were checked
    excerpts: dict[str, str] = {}  # the masked line at each problem's place
    is_active: bool = False  # an activation would change nothing

    @property
    def errors(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)

    @property
    def warnings(self) -> int:
        return len(self.problems) - self.errors

    def as_json(self) -> Any:
        return json_of(self.problems)


def check(requester: Requester, chains: Sequence[str] = ()) -> Checked:
    """The problems of pc.yaml, .env and the chains. It writes nothing into the project."""
    with acting_for(requester):
        own = settings_problems(requester.root)
        if has_errors(own):
            return Checked(own, 0)
        site = locate(requester.root, strict=True)
        if site.had_state:
            # Not `opened`, which would remember the settings, and make .pc/ to note where the state is.
            with closing((state := State(site.root, site.folder, site.settings, create=False)).db):
                active = versions.ActiveChains(state)
                found, count, is_active = check_project(site, chains, active, state.clock())
        else:
            found, count, is_active = check_project(site, chains, {}, time.time())
        lines = excerpts(site.root, found, project_masker(site), site.settings.secrets) if found else {}
        return Checked(masked_problems(site, [*own, *found]), count, lines, is_active)


class ChainDiff(NamedTuple):
    chain: str
    state: str
    diff: str  # unified; empty if only a secret differs


class Differences(NamedTuple):
    chains: list[ChainDiff]
    broken: list[str]  # chains whose file cannot be read

    def as_json(self) -> Any:
        return json_of(self.chains)


def diff(requester: Requester, chains: Sequence[str] = ()) -> Differences:
    """What activating would change."""
    with opened(requester, strict=True) as state:
        listings = chosen_listings(state, read_project_files(state.root, state.settings), chains)
        changed = [each for each in listings if each.state != "active"]
        return Differences(
            [
                ChainDiff(each.name, each.state, masked_diff(state, each))
                for each in changed
                if not each.is_broken
            ],
            [each.name for each in changed if each.is_broken],
        )


class Activated(NamedTuple):
    result: Activation
    unscheduled: Sequence[str] = ()  # among the activated chains
    needs_scheduling: bool = False  # one of those has a start of its own

    @property
    def errors(self) -> list[Problem]:
        return [each for each in self.result.problems if each.severity == "error"]

    @property
    def undecided(self) -> list[ChangedStep]:
        """If a decision on these is all that the activation lacks."""
        is_all = all(each.code == "undecided-change" for each in self.errors)
        return [each for each in self.result.changes if is_all and each.decision is None]

    def as_json(self) -> Any:
        return json_of(self.result)


def activate(requester: Requester, chains: Sequence[str] = (), decision: Decision | None = None) -> Activated:
    """All or none: with an error among the problems, nothing has changed. `decision` is on old rows."""
    with acting_for(requester):
        if has_errors(problems := settings_problems(requester.root)):
            return Activated(Activation(problems, {}, [], []))
    with opened(requester, strict=True) as state:
        result = activation.activate(state, chains, actor(state, requester), record_overdue, decision)
        scheduled = {each.chain.lower() for each in schedules.scheduled(state)}
        unscheduled = [name for name in result.activated if name.lower() not in scheduled]
        return Activated(
            result._replace(problems=masked_problems(state, result.problems)),
            unscheduled,
            any(versions.active(state, name).header.start.kind != "api" for name in unscheduled),
        )


class VersionRow(NamedTuple):
    version: int
    active: bool
    activated: float
    user: str
    reason: str | None
    zone: str

    def as_json(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "active": self.active,
            "activated": iso_time(self.activated, self.zone),
            "user": self.user,
            "reason": self.reason,
        }


def list_versions(requester: Requester, chain: str) -> list[VersionRow]:
    """Oldest first."""
    with opened(requester) as state:
        name = known_chain(state, chain)
        history, active = versions.all_of(state, name), versions.find_active(state, name)
        zone, current = state.zone_name(history[-1].header.timezone), active.number if active else None
        return [
            VersionRow(each.number, each.number == current, each.activated, each.user, each.reason, zone)
            for each in history
        ]


class RolledBack(NamedTuple):
    chain: str
    version: int
    mixed: list[ChangedStep]
    moved: list[int]  # the runs that had not begun, and now have this version
    failed: list[int]  # those of them that lack a param for it
    kept: dict[int, int]  # the version of each run that has begun with another


def rollback(requester: Requester, chain: str, version: int | None = None) -> RolledBack:
    """Makes an earlier version active; by default, the one before the active one."""
    with opened(requester) as state:
        name = known_chain(state, chain)
        number, decided = activation.plan_rollback(state, name, version)
        with state.write():
            activation.rollback(state, name, number, decided, actor(state, requester), record_overdue)
            moved, kept = queued.move_to_active(state, name)
        return RolledBack(
            name,
            number,
            decided.changes,
            [run.id for run in moved if not run.ended],
            [run.id for run in moved if run.ended],
            {run.id: run.version for run in kept},
        )


class Deactivated(NamedTuple):
    chains: list[str]
    callers: list[str]  # the active meta chains that will now fail
    ranges: list[int]  # the live runs whose range of dates will stop
    held: list[int]  # the runs that a pause delays, and that will be lost


def deactivate(requester: Requester, chains: Sequence[str]) -> Deactivated:
    """Takes chains out of service. Their live runs go on."""
    with opened(requester) as state:
        names = active_chains(state, chains) if chains else []
        activation.deactivate(state, names, actor(state, requester), record_overdue)
        ranges = [run.id for name in names for run in runs.live(state, name) if run.later_days().next_date]
        held = [run.id for name in names for run in paused_runs(state, name) if not run.parent]
        return Deactivated(names, activation.callers(state, names), ranges, held)

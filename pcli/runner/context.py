"""What a step may know of its run, and the environment that its process gets."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.core.chain import Chain, Step
from pcli.core.holds import Holds
from pcli.core.placeholders import Scope, fill
from pcli.core.process_type import StepRecord, Workdays
from pcli.core.run import Attempt, Instance, Run
from pcli.core.settings import Settings
from pcli.core.timing.calendar import calendar_for
from pcli.core.timing.wall import moment_in_run
from pcli.core.trial import TrialPlan
from pcli.runs.holds import RunHolds
from pcli.store import clock_jumps, step_records, versions
from pcli.store.state import State
from pcli.system import scratch, warnings
from pcli.system.files import replacing
from pcli.system.processes import ATTEMPT_VARIABLE, PYTHON_DEFAULTS, python_module


class RunContext:
    def __init__(
        self,
        state: State,
        run: Run,
        chain: Chain,
        variables: Mapping[str, str],
        outputs: Callable[[str], Mapping[str, str] | None],
    ) -> None:
        self.state, self.run, self.chain = state, run, chain
        self.item: Instance | None = None
        self.is_test = scratch.roles_file(state.folder).exists()
        self.holds = RunHolds(state, run, chain)
        self.bare_scope = Scope(variables, run.params, run.values(), outputs, state.settings.all_connections)

    @cached_property
    def scope(self) -> Scope:
        """With the chain's `env`. Raises StepError if a value in that is missing."""
        return step_scope(self.bare_scope, self.chain.env, self.state.root)

    def of_instance(self, step: Step, instance: Instance) -> RunContext:
        """An item has its value among the params."""
        if instance.item_value is None:
            return self
        own = copy(self)
        own.item = instance
        own.bare_scope = self.bare_scope._replace(params=step.with_item(self.run.params, instance.item_value))
        vars(own).pop("scope", None)
        own.pc_folder = self.pc_folder
        return own

    @cached_property
    def pc_folder(self) -> str:
        return provide_pc(self.state.folder)


class StepContext(NamedTuple):
    """The `Context` of the process-type interface."""

    of_run: RunContext
    step: Step
    instance_id: str
    holds: Holds = Holds()
    active_record: StepRecord | None = None  # of the active step that runs in the place of an older one

    @property
    def root(self) -> Path:
        return self.of_run.state.root

    @property
    def settings(self) -> Settings:
        return self.of_run.state.settings

    @property
    def scope(self) -> Scope:
        return self.of_run.scope

    @property
    def earlier_instances(self) -> list[str]:
        own = self.of_run
        return step_records.earlier_instances(own.state, own.run, self.step.name, own.item)

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.of_run.state.clock(), ZoneInfo(self.of_run.run.zone))

    @property
    def is_backfill(self) -> bool:
        return bool(self.of_run.run.is_backfill)

    @property
    def trial(self) -> TrialPlan | None:
        return self.of_run.run.trial_plan

    @property
    def item(self) -> str | None:
        return self.of_run.item.item if self.of_run.item else None

    @property
    def item_params(self) -> list[str]:
        return self.of_run.run.item_params or []

    @property
    def defaults(self) -> Mapping[str, str | None]:
        return self.of_run.chain.params

    @property
    def given(self) -> list[str]:
        return [*self.of_run.run.given, *self.step.for_each]

    @property
    def record(self) -> StepRecord:
        """A decision is for the active version. Any other leaves the rows that it finds."""
        if self.active_record:
            return self.active_record
        state, run = self.of_run.state, self.of_run.run
        found, active = (
            step_records.record_of(state, run.chain, self.step.name),
            versions.find_active(state, run.chain),
        )
        return found if active and active.number == run.version else found._replace(decision="keep")

    @property
    def clock_leap(self) -> float:
        return clock_jumps.untrusted_seconds(self.of_run.state)

    @property
    def calendar(self) -> Workdays:
        return calendar_for(self.of_run.chain.calendar, self.settings)

    def moment_of(self, time_of_day: str) -> float:
        run = self.of_run.run
        return moment_in_run(time_of_day, run.slot, self.of_run.state.clock(), ZoneInfo(run.zone))

    def active_steps(self, type_name: str) -> Iterator[Step]:
        for chain in versions.ActiveChains(self.of_run.state).values():
            yield from (step for step in chain.steps if step.type == type_name)

    def active_records(self, type_name: str) -> Iterator[tuple[Step, StepRecord, Mapping[str, str | None]]]:
        state = self.of_run.state
        for chain in versions.ActiveChains(state).values():
            for step in chain.steps:
                if step.type == type_name:
                    yield step, step_records.record_of(state, chain.name, step.name), chain.params

    def recent_outputs(self, key: str, count: int) -> list[str]:
        own = self.of_run
        return step_records.recent_outputs(own.state, own.run, self.step.name, own.item, key, count)

    def reserve_file(self, path: str) -> str | None:
        own = self.of_run
        return step_records.reserve_file(own.state, own.run, self.step.name, own.item, path)


def step_scope(bare: Scope, chain_env: Mapping[str, str], root: Path) -> Scope:
    """What a step's placeholders can name, here or on a worker. Raises StepError if a value is missing."""
    filled = {name: fill(text, bare) for name, text in chain_env.items()}
    return bare._replace(env={**bare.env, **filled, **bare.params, **_own_variables(bare, root)})


def process_environment(
    scope: Scope, step_env: Mapping[str, str], pc_folder: str, step: str, attempt: Attempt, log: str
) -> dict[str, str]:
    """An attempt's environment, from a `step_scope`. The step's `env` replaces none of pc's."""
    own = _own_variables(scope, Path(scope.env["PC_PROJECT"])) if step_env else {}
    env = {**PYTHON_DEFAULTS, **scope.env, **step_env, **own}
    env["PATH"] = f"{pc_folder}:{env.get('PATH', os.defpath)}"
    env["PC_STEP"], env["PC_ATTEMPT"], env["PC_OUTPUT"] = step, str(attempt.number), f"{log}.outputs"
    env[ATTEMPT_VARIABLE], env[warnings.VARIABLE] = attempt.id, f"{log}.warnings"
    return env


def _own_variables(scope: Scope, root: Path) -> dict[str, str]:
    run = scope.run
    own = {
        "PC_PROJECT": str(root),
        "PC_CHAIN": run["chain"],
        "PC_RUN_ID": run["id"],
        "PC_RUN_DATE": run["date"],
    }
    return own | ({"PC_FILE": run["file"]} if "file" in run else {})


def provide_pc(folder: Path) -> str:
    """A folder for the PATH that holds this `pc` and nothing else, so `python` still means the user's."""
    script = folder / "bin" / "pc"
    text = f'#!/bin/sh\nexec {shlex.join(python_module("pcli"))} "$@"\n'
    if not script.exists() or script.read_text() != text:
        script.parent.mkdir(exist_ok=True)
        with replacing(script, 0o700) as file:
            file.write(os.fsencode(text))
    return str(script.parent)

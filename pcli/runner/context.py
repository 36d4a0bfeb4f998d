"""What a step may know of its run, and the environment that its process gets."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.model.chain import Chain, Step
from pcli.model.placeholders import Scope, fill
from pcli.model.process_type import Workdays
from pcli.model.run import Run
from pcli.model.settings import Settings
from pcli.store import clock_jumps, versions
from pcli.store.state import State
from pcli.system.spawn import python_module
from pcli.timing.calendar import calendar_for
from pcli.timing.wall import moment_in_run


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
        self.bare_scope = Scope(variables, run.params, run.values(), outputs)

    @cached_property
    def scope(self) -> Scope:
        """With the chain's `env`. Raises StepError if a value in that is missing."""
        bare = self.bare_scope
        chain_env = {name: fill(value, bare) for name, value in self.chain.env.items()}
        return bare._replace(env={**bare.env, **chain_env, **self.run.params, **self.own_variables})

    @cached_property
    def own_variables(self) -> dict[str, str]:
        run = self.run
        values = {
            "PROJECT": str(self.state.root),
            "CHAIN": run.chain,
            "RUN_ID": str(run.id),
            "RUN_DATE": run.date,
        }
        return {
            f"PC_{name}": value for name, value in (values | ({"FILE": run.file} if run.file else {})).items()
        }

    @cached_property
    def pc_folder(self) -> str:
        return provide_pc(self.state.folder)


class StepContext(NamedTuple):
    """The `Context` of the process-type interface."""

    of_run: RunContext
    step: Step
    instance_id: str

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
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.of_run.state.clock(), ZoneInfo(self.of_run.run.zone))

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


def provide_pc(folder: Path) -> str:
    """A folder for the PATH that holds this `pc` and nothing else, so `python` still means the user's."""
    script = folder / "bin" / "pc"
    text = f'#!/bin/sh\nexec {shlex.join(python_module("pcli"))} "$@"\n'
    if not script.exists() or script.read_text() != text:
        script.parent.mkdir(exist_ok=True)
        fresh = script.with_suffix(f".{os.getpid()}")
        fresh.write_text(text)
        fresh.chmod(0o700)
        fresh.replace(script)
    return str(script.parent)

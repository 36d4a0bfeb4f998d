"""Planning a trial: reading its drafts, cutting out its part, and taking the other steps' outputs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pcli.chains.selection import active_chain
from pcli.core.chain import Chain, Step
from pcli.core.flow.machine import Graph
from pcli.core.flow.parts import part_of, steps_of_part
from pcli.core.placeholders import Scope, fill
from pcli.core.run import LIVE, Actor, Instance, PendingStart, Run, step_values
from pcli.core.text import lookup, spelling
from pcli.core.timing.nights import date_at
from pcli.core.trial import TrialPlan
from pcli.errors import PcError, StepError
from pcli.runs.approvals import contained_approval
from pcli.runs.starts import has_params, refuse_writing
from pcli.runs.targets import find_step
from pcli.steps.registry import subchain_of
from pcli.store import runs, trials, versions
from pcli.store.state import State

# In a placeholder or a condition. A script's own words may look the same, which only costs a refusal.
_OUTPUT = re.compile(r"""(?i)\bsteps\.([\w-]+)(?:\.|\[\\?["'])([\w-]+)""")


class TriedChains(NamedTuple):
    """What a trial is made from."""

    chain: Chain
    subchains: dict[str, Chain] = {}  # the drafts among them, by lower-case name
    version: int | None = None  # the active one, unless the chain is a draft


def read(state: State, pattern: str, as_draft: bool) -> TriedChains:
    """It may read and check files, so call it outside a transaction."""
    if as_draft:
        from pcli.chains.activation import checked_drafts

        chain, *below = checked_drafts(state, pattern)
        return TriedChains(chain, {each.name.lower(): each for each in below})
    active = active_chain(state, pattern)
    return TriedChains(versions.chain(state, active.header.name, active.number), version=active.number)


def plan(
    state: State, tried: TriedChains, new_start: PendingStart, variables: Mapping[str, str], actor: Actor
) -> PendingStart:
    """Completes the request's plan, and stores the versions that it runs. Call it in a transaction."""
    assert new_start.trial_plan is not None
    chain, wanted = tried.chain, new_start.trial_plan
    finder = _Subchains(state, tried, new_start.params)
    source = None
    if wanted.is_part:
        chain, wanted = _cut(chain, wanted, finder)
        day = new_start.date or date_at(chain, state.clock(), state.zone(chain.timezone))
        same_day = trials.real_runs_for_date(state, chain.name, day)
        source = next(
            (each for each in same_day if has_params(each, chain, new_start.params, variables)), None
        )
        wanted = _with_outputs(state, wanted, chain, source)
        _refuse_missing_outputs(chain, new_start, wanted, day)
    if not wanted.write:
        refuse_writing(chain, new_start.skips)
        for subchain in finder.below(chain, new_start.skips):
            refuse_writing(subchain)
    stored = {chain.name.lower(): chain} | tried.subchains
    drafts = {name: trials.add_draft(state, each, actor) for name, each in stored.items()}
    wanted = replace(wanted, drafts=drafts, part_of=tried.version)
    return replace(new_start, trial_plan=wanted, file=new_start.file or (source.file if source else None))


def plan_again(state: State, run: Run, variables: Mapping[str, str], actor: Actor) -> None:
    """Before a repair: the trial and its subchains take the files, or the active version, as they are now."""
    top = run
    for above in runs.ancestors(state, run):
        top = above if top.trigger == "parent" else top
    old = top.trial_plan
    if old is None or top.version > 0:
        return
    tried = read(state, top.chain, old.draft)
    given = {name: top.params[name] for name in top.given}
    new_start = PendingStart(top.chain, "manual", top.origin, given, date=top.date, skips=top.skips)
    with state.write():
        new = plan(state, tried, replace(new_start, trial_plan=old), variables, actor).trial_plan
        assert new is not None
        if old.source:  # what has run has used that run's outputs
            new = replace(new, source=old.source, taken=old.taken, secrets=old.secrets)
        runs.update(state, top, trial_plan=new, revision=runs.revision(state, top.id) + 1)
        for inner in _subchain_runs(state, top):
            runs.update(state, inner, trial_plan=new.for_inner_run(), revision=inner.revision + 1)


def _subchain_runs(state: State, run: Run) -> Iterator[Run]:
    for child in runs.children(state, run.id):
        if child.trigger == "parent":
            yield child
            yield from _subchain_runs(state, child)


class _Subchains:
    """Finds the subchains that the trial would run."""

    def __init__(self, state: State, tried: TriedChains, given: Mapping[str, str]) -> None:
        self._state, self._drafts, self._active = state, tried.subchains, versions.ActiveChains(state)
        self._scope = Scope({}, {name: text or "" for name, text in tried.chain.params.items()} | dict(given))

    def approval_in(self, step: Step) -> str | None:
        return contained_approval(self._state, step, self._scope.params, self._drafts)

    def find(self, typed: str) -> Chain | None:
        with suppress(StepError):
            typed = fill(typed, self._scope)
        return self._drafts.get(typed.lower()) or self._active.get(typed.lower())

    def below(self, chain: Chain, skips: list[str]) -> list[Chain]:
        found: dict[str, Chain] = {}
        pending = [step for step in chain.steps if step.after and step.name not in skips]
        for step in pending:  # grows as it goes
            name = None if step.skip else subchain_of(step)
            if name and (subchain := self.find(name)) and subchain.name not in found:
                found[subchain.name] = subchain
                pending += subchain.steps
        return list(found.values())


def _cut(chain: Chain, wanted: TrialPlan, subchains: _Subchains) -> tuple[Chain, TrialPlan]:
    only = list(dict.fromkeys(find_step(chain, typed).name for typed in wanted.only))
    first_step = find_step(chain, wanted.first_step).name if wanted.first_step else None
    chosen, graph = steps_of_part(chain, only, first_step), Graph(chain)
    for step in chain.steps:
        words = None if step.name in chosen else subchains.approval_in(step)
        if words and (behind := sorted(graph.descendants([step.name]) & chosen)):
            raise PcError(
                f"{behind[0]} comes after {step.name}, which {words}. No trial gets past that.",
                hint=f"Add `--only {step.name}`, and answer with `pc approve`.",
            )
    return part_of(chain, chosen), replace(wanted, only=only, first_step=first_step)


def _with_outputs(state: State, wanted: TrialPlan, part: Chain, source: Run | None) -> TrialPlan:
    if source is None:
        return wanted
    taken, secrets = {}, []
    standing = [each for each in runs.instances(state, source.id) if not each.replaced]
    by_step, named = _by_step(standing), defaultdict(list)
    for name, key in (pair for step in part.steps if step.after for pair in _outputs_named(step)):
        named[name.lower()].append(key)
    for step in part.steps:
        instances = by_step.get(step.name.lower(), [])
        if not step.after and not any(each.status in LIVE for each in instances):
            values = step_values(instances)
            # A step that had no items has each output that is asked for.
            asked = {key: values[key] for key in named.get(step.name.lower(), ()) if key in values}
            taken[step.name] = {**values, **asked}
            secrets += [
                (each.outputs or {})[key]
                for each in instances
                for key, shown in (each.shown_outputs or {}).items()
                if shown != (each.outputs or {}).get(key, shown)
            ]
    return replace(wanted, source=source.id, taken=taken, secrets=secrets)


def _by_step(instances: list[Instance]) -> dict[str, list[Instance]]:
    found: dict[str, list[Instance]] = {}
    for each in instances:
        found.setdefault(each.step.lower(), []).append(each)
    return found


def _refuse_missing_outputs(part: Chain, new_start: PendingStart, wanted: TrialPlan, day: str) -> None:
    others = [step.name for step in part.steps if not step.after]
    for step in part.steps:
        if not step.after or step.skip or step.name in new_start.skips:
            continue
        used = {(name, key) for typed, key in _outputs_named(step) if (name := spelling(typed, others))}
        for name, key in sorted(used):
            values = wanted.taken.get(name)
            # A step that looks at the other's status may well do without its outputs.
            if values is None or (lookup(values, key) is None and (name, "status") not in used):
                lack = (
                    f"run {wanted.source}, the latest for {day} with these params, does not have it"
                    if wanted.source
                    else f"{part.name} has no run for {day} with these params to take it from"
                )
                raise PcError(
                    f"{step.name} uses steps.{name}.{key}, and {lack}.",
                    hint=f"Add `--only {name}`, or give the --date and -p of an earlier run.",
                )


def _outputs_named(step: Step) -> list[tuple[str, str]]:
    return _OUTPUT.findall(msgspec.json.encode(replace(step, description="", notify=())).decode())

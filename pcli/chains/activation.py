"""Making modified versions active, taking that back, and the drafts of a trial, which activates nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from pcli.chains import timetables
from pcli.chains.changes import digests, files_masker, is_gone, is_same
from pcli.chains.check.project import check
from pcli.chains.decisions import ChangedStep, Decisions, Refusal, decide, decide_again, decide_rollback
from pcli.chains.modified import ProjectFiles, read_project_files
from pcli.chains.timetables import Settle
from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.problem import Problem
from pcli.core.process_type import UseKind
from pcli.core.run import Actor
from pcli.core.values import Decision
from pcli.errors import PcError
from pcli.project import CHAINS_FOLDER
from pcli.steps.registry import control_uses
from pcli.store import journal, signals, step_records, versions
from pcli.store.state import State


class Activation(NamedTuple):
    problems: list[Problem]
    activated: dict[str, int]  # each chain's new version
    deactivated: list[str]
    unchanged: list[str]
    changes: Sequence[ChangedStep] = ()  # the steps whose old rows are to be made again, or stay


def activate(
    state: State, patterns: Sequence[str], actor: Actor, settle: Settle, decision: Decision | None = None
) -> Activation:
    """All or none: with an error among the problems, nothing has changed."""
    project_files = read_project_files(state.root, state.settings)
    active = versions.ActiveChains(state)
    names = _with_new_subchains(project_files.select(patterns), project_files, active)
    problems = check(
        state.root, state.settings, project_files, names if patterns else None, active, state.clock()
    )
    result = Activation(problems, {}, [], [])
    if any(problem.severity == "error" for problem in problems):
        return result
    if not patterns and not names and len(active):
        raise PcError(
            f"{CHAINS_FOLDER}/ has no chain, so none would be left active. Nothing was changed.",
            hint="Check the checkout. If you mean it, use `pc deactivate '*'`.",
        )
    chains = [project_files.chains[name.lower()].chain for name in names]
    changed = [chain for chain in chains if not is_same(chain, active.get(chain.name.lower()))]
    gone = [] if patterns else [each for each in versions.active_names(state) if is_gone(each, project_files)]
    if decision and patterns and not changed:
        decided = decide_again(state, chains, decision)
    else:
        decided = decide(state, changed, gone, decision)
    result = result._replace(changes=decided.changes)
    if decided.refusals:
        return result._replace(
            problems=[*problems, *(_problem(each, project_files) for each in decided.refusals)]
        )
    known: dict[str, str] = {}
    with state.write():
        _store(state, decided, actor)
        for name in names:
            modified = project_files.chains[name.lower()]
            number = _activate(
                state, modified.chain, digests(state.root, modified.files, known), actor, settle
            )
            if number is None:
                result.unchanged.append(name)
            else:
                result.activated[name] = number
        result.deactivated.extend(gone)
        deactivate(state, gone, actor, settle)
    return result


def plan_rollback(state: State, name: str, number: int | None) -> tuple[int, Decisions]:
    """The version to go back to. It may wait for a warehouse, so it belongs outside any write."""
    numbers = [version.number for version in versions.all_of(state, name)]
    if number is None:
        current = versions.find_active(state, name)
        earlier = [each for each in numbers if current is None or each < current.number]
        if not earlier:
            raise PcError(f"{name} has no version before the active one.")
        number = earlier[-1]
    elif number not in numbers:
        raise PcError(f"{name} has no version {number}.", hint=f"`pc versions {name}` lists them.")
    return number, decide_rollback(state, versions.chain(state, name, number))


def rollback(state: State, name: str, number: int, decided: Decisions, actor: Actor, settle: Settle) -> None:
    """Makes an earlier version active. The files stay as they are, and so do all rows."""
    restored = versions.chain(state, name, number)
    with state.write():
        for subchain in subchains_of(restored):
            if "${" not in subchain and not versions.find_active(state, subchain):
                known = versions.known_name(state, subchain)
                hint = f"`pc rollback {known}` brings that back first."
                raise PcError(f"version {number} runs the subchain {known}, which is not active.", hint=hint)
        old = versions.ActiveChains(state).get(name.lower())
        unknown_files = dict.fromkeys(versions.files(state, name), "")
        _switch(state, old, restored, number, unknown_files, settle)
        journal.note(state, name, f"rolled back to version {number}", actor)
        _store(state, decided, actor)


def deactivate(state: State, names: Sequence[str], actor: Actor, settle: Settle) -> None:
    """Live runs go on, and the log and the versions stay."""
    with state.write():
        for name in names:
            settle(state, name)
            versions.set_active(state, name, None, versions.files(state, name))
            timetables.take_off(state, name)
            journal.note(state, name, "deactivated", actor)


def subchains_of(chain: Chain) -> list[str]:
    """In lower case."""
    return sorted({name for _, name in _uses(chain, "runs_chain")})


def callers(state: State, names: Sequence[str]) -> list[str]:
    """The active meta chains that run one of these."""
    wanted = {name.lower() for name in names}
    active = versions.ActiveChains(state).values()
    return [chain.name for chain in active if wanted.intersection(subchains_of(chain))]


def _problem(refusal: Refusal, project_files: ProjectFiles) -> Problem:
    step, modified = refusal.step.step.name, project_files.chains[refusal.step.chain.name.lower()]
    return modified.problem(refusal.code, f"step {step}: {refusal.message}", step, refusal.key, "error")


def _store(state: State, decided: Decisions, actor: Actor) -> None:
    for each in decided.steps:
        step_records.keep(state, each.chain.name, each.step.name, each.record)
    for change in decided.changes:
        journal.note(state, change.chain, f"decided: {change.outcome}", actor)


def _activate(state: State, new: Chain, files: dict[str, str], actor: Actor, settle: Settle) -> int | None:
    current = versions.find_active(state, new.name)
    old = versions.chain(state, new.name, current.number) if current else None
    if current and is_same(old, new):
        versions.set_active(state, new.name, current.number, files)
        return None
    latest = max((version.number for version in versions.all_of(state, new.name)), default=0)
    is_back = latest and is_same(versions.chain(state, new.name, latest), new)
    number = latest if is_back else versions.add(state, new, actor)
    _switch(state, old, new, number, files, settle)
    journal.note(state, new.name, f"activated version {number}", actor)
    return number


def _switch(
    state: State, old: Chain | None, new: Chain, number: int, files: dict[str, str], settle: Settle
) -> None:
    if old and not (timetables.is_same_start(old, new) and _keeps_nights(old, new)):
        settle(state, new.name)
    versions.set_active(state, new.name, number, files)
    new_waits = _uses(new, "waits_for_event") - (_uses(old, "waits_for_event") if old else set())
    signals.ignore_raises_so_far(state, new.name, {step for step, _ in new_waits})
    timetables.follow_version(state, old, new)


def _keeps_nights(old: Chain, new: Chain) -> bool:
    """A slot that is due keeps its date. A chain with no slots is expected by its deadline, on its days."""
    before, after = ((each.deadline, each.calendar, each.timezone) for each in (old, new))
    return old.date_offset == new.date_offset and (old.start.kind in CLOCK_STARTS or before == after)


def _uses(chain: Chain, how: UseKind) -> set[tuple[str, str]]:
    """Pairs of a step and what it uses in that way, in lower case."""
    return {(step.name.lower(), name.lower()) for step, name in control_uses(chain, how)}


def _with_new_subchains(
    names: list[str], project_files: ProjectFiles, active: versions.ActiveChains
) -> list[str]:
    """A meta chain could not run without them."""
    declared = {name.lower(): name for name in project_files.names}
    chosen = {name.lower() for name in names}
    for name in names:  # grows as it goes
        if len(chosen) < len(declared) and (modified := project_files.chains.get(name.lower())):
            for subchain in subchains_of(modified.chain):
                if subchain in declared and subchain not in active and subchain not in chosen:
                    chosen.add(subchain)
                    names.append(declared[subchain])
    return names


def checked_drafts(state: State, pattern: str) -> list[Chain]:
    """The chain, and then its new and modified subchains. Raises PcError if the check finds an error."""
    project_files, active = read_project_files(state.root, state.settings), versions.ActiveChains(state)
    try:
        top, *below = _with_subchains(project_files, pattern, active)
        drafts = [top, *(each for each in below if not is_same(each, active.get(each.name.lower())))]
        names = [each.name for each in drafts]
        for problem in check(state.root, state.settings, project_files, names, active, state.clock()):
            if problem.severity == "error":
                hint = f"`pc check {problem.chain or top.name}` shows all problems."
                raise PcError(problem.message, place=problem.place, hint=hint)
    except PcError as error:
        error.message = files_masker(state, project_files).text(error.message)
        raise
    return drafts


def _with_subchains(project_files: ProjectFiles, pattern: str, active: versions.ActiveChains) -> list[Chain]:
    found = [project_files.require(pattern).chain]
    written, seen = {name.lower() for name in project_files.names}, {found[0].name.lower()}
    for chain in found:  # grows as it goes
        called = subchains_of(chain)
        if any("${" in name for name in called):  # it could be any
            called += project_files.chains
        for name in called:
            if name not in seen and (name in written or name in active):
                seen.add(name)
                found.append(project_files.require(name).chain if name in written else active[name])
    return found

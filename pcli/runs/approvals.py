"""Answering an approval, and the rules that let nothing get past one."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from pcli.core.chain import Chain, Step
from pcli.core.flow.machine import Graph
from pcli.core.process_type import Answer
from pcli.core.run import PASSED, Actor, Instance, Run
from pcli.core.secrets import Masker
from pcli.core.text import harmless, listed
from pcli.errors import PcError, did_you_mean
from pcli.runs import reach
from pcli.runs.lifecycle import wake
from pcli.steps.approval import approval_in
from pcli.steps.registry import subchain_of, type_of
from pcli.store import approvals, journal, runs, versions
from pcli.store.approvals import Asking
from pcli.store.state import State


def answer(
    state: State,
    reference: str,
    step: str | None,
    approves: bool,
    actor: Actor,
    wait_id: str | None = None,
    for_steps: Callable[[str], str] = str,
    may_answer: Callable[[str], bool] = lambda chain: True,
) -> Asking:
    """Stores the answer with the one wait that it is for. The runner then ends the step.

    `for_steps` makes the step's output from the reason. People see the reason as it was given.
    """
    with state.write():
        top = _run_meant(state, reference)
        open_ones = [each for each in approvals.in_family(state, top) if may_answer(each.run.chain)]
        asking = _meant(state, top, open_ones, step, wait_id)
        run, instance = asking
        assert instance.wait is not None
        if _has_lapsed(state, asking):
            raise PcError(
                f"{instance.step} in run {run.id} has timed out or been cancelled, so it takes no answer.",
                hint=f"`pc repair {run.id}` asks again.",
            )
        if actor.reason:
            actor = replace(actor, reason=Masker(runs.secrets_of(state, run.id)).text(actor.reason))
        given = Answer(approves, actor.user, actor.reason or "", for_steps(actor.reason or ""))
        instance.wait, instance.reason = replace(instance.wait, answer=given), harmless(given.in_words())
        runs.save_instances(state, run.id, [instance])
        journal.note(state, run, "approved" if approves else "rejected", actor, instance.step)
        runs.update(state, run, revision=run.revision + 1)
        wake(state, run)
    return asking


def _has_lapsed(state: State, asking: Asking) -> bool:
    run, instance = asking
    limits = (instance.wait and instance.wait.give_up, run.expires)
    return any(limit and limit <= state.clock() for limit in limits) or any(
        each.instance == instance.number and each.stop_reason for each in runs.open_attempts(state, run.id)
    )


def _run_meant(state: State, reference: str) -> Run:
    """A chain's name means its one run that waits for an answer."""
    named = runs.resolve(state, reference)
    if reference.removeprefix("#").isdecimal():
        return named
    waiting = [run for run in runs.live(state, named.chain) if approvals.in_family(state, run)]
    if len(waiting) > 1:
        which = listed(f"{run.id} ({run.date})" for run in waiting)
        raise PcError(
            f"the runs {which} of {named.chain} wait for an answer.",
            hint="Name one by its number. `pc status` shows what each asks.",
        )
    return waiting[0] if waiting else named


def _meant(state: State, run: Run, everything: list[Asking], step: str | None, wait_id: str | None) -> Asking:
    found = [
        each
        for each in everything
        if wait_id in (None, each.id) and (step is None or step.lower() in _names(state, run, each))
    ]
    if len(found) > 1:
        which = listed(f"`{each.run.id} {each.instance.step}`" for each in found)
        raise PcError(f"{len(found)} approvals wait in run {run.id}.", hint=f"Name one of {which}.")
    if found:
        return found[0]
    answers = [
        f"{note.step} was {note.text} by {note.user}."
        for note in journal.of_run(state, run.id)
        if note.text in ("approved", "rejected") and (step or "").lower() in ("", (note.step or "").lower())
    ]
    hint = did_you_mean(step or "", [each.instance.step for each in everything]) or " ".join(
        [*answers[-1:], "An answer counts only while its step waits; `pc status` lists those that do."]
    )
    which = f"no approval {step}" if step else "no approval"
    raise PcError(
        f"that question of run {run.id} is no longer open."
        if wait_id
        else f"{which} waits for an answer in run {run.id} ({run.status}).",
        hint=hint,
    )


def _names(state: State, top: Run, asking: Asking) -> set[str]:
    """Its own name and, in a subchain, that of the step of `top` which leads to it. In lower case."""
    line = {asking.run.id, *(each.id for each in runs.ancestors(state, asking.run))}
    leading = [each for each in runs.instances(state, top.id) if each.child in line]
    return {name.lower() for each in (asking.instance, *leading) for name in (each.step, each.label)}


def contained_approval(
    state: State, step: Step, params: Mapping[str, str] = {}, drafts: Mapping[str, Chain] = {}
) -> str | None:
    """As `approval_in`, by the `drafts` of a trial and otherwise by each chain's latest version."""
    chains = versions.LatestChains(state, drafts) if subchain_of(step) else drafts
    return approval_in(step, chains, params)


def approval_within(state: State, run: Run, step: Step) -> str | None:
    """As `contained_approval`, also by the versions that its subchains have, and that a repair would take."""
    if below := runs.children(state, run.id):
        numbers = {each.number for each in runs.instances(state, run.id) if each.step == step.name}
        below = [x for child in below if child.parent_instance in numbers for x in runs.family(state, child)]
    newer = [
        each for chain in reach.active(state, [run.chain]) for each in chain.steps if each.name == step.name
    ]
    steps = [(each, run.params) for each in (step, *newer)]
    for child in below:
        steps += [(each, child.params) for each in versions.chain(state, child.chain, child.version).steps]
    return next(filter(None, (contained_approval(state, each, params) for each, params in steps)), None)


def refuse_passing(
    state: State, step: Step, params: Mapping[str, str] = {}, drafts: Mapping[str, Chain] = {}
) -> None:
    """Call it before a step counts as a success without running."""
    if words := contained_approval(state, step, params, drafts):
        raise PcError(
            f"{step.name} {words}, which nothing gets past without an answer.",
            hint="Let it ask, and then use `pc approve`, or `pc skip --reason` on the approval itself.",
        )


def refuse_passing_in(state: State, run: Run, step: Step) -> None:
    """As `refuse_passing`, for a step of this run."""
    numbers = run.trial_plan.drafts if run.trial_plan and subchain_of(step) else {}
    drafts = {name: versions.chain(state, name, number) for name, number in numbers.items()}
    refuse_passing(state, step, run.params, drafts)


def allow_skip(state: State, run: Run, step: Step, instances: list[Instance], actor: Actor) -> None:
    """The rule of `pc skip`. A skipped approval's outputs tell who let it pass, and why."""
    if type_of(step).needs_answer:
        if not (actor.reason or "").strip():
            is_asking = any(each.status == "waiting" for each in instances)
            other_way = "answer it with `pc approve" if is_asking else "ask again with `pc repair"
            raise PcError(
                f"{step.name} is an approval, so skipping it needs a reason.",
                hint=f"Add --reason, or {other_way} {run.id} {step.name}`.",
            )
        for instance in instances:
            instance.outputs, instance.shown_outputs = {"by": actor.user, "reason": actor.reason or ""}, None
    elif words := next(filter(None, (_unanswered_in(state, run, step, each) for each in instances)), None):
        raise PcError(
            f"{step.name} {words}, which has not been approved.",
            hint="Answer it, repair it, or use `pc skip --reason` on the approval itself, in its own run.",
        )


def _unanswered_in(state: State, run: Run, step: Step, instance: Instance) -> str | None:
    """An approval that the instance's subchain has not passed, and could still come to."""
    child = runs.find(state, instance.child)
    if child is None:
        return contained_approval(state, step, run.params)
    graph = Graph(versions.chain(state, child.chain, child.version))
    standing = [each for each in runs.instances(state, child.id) if not each.replaced]
    stuck = [each for each in standing if each.status not in PASSED]
    # A run that was stopped fires no links, so any step that it lacks may have been still to come.
    ahead = graph.steps.keys() if child.reason or not standing else graph.descendants(x.step for x in stuck)
    unreached = [graph.steps[name] for name in sorted(ahead - {each.step for each in standing})]
    for inner in (*(graph.steps[each.step] for each in stuck), *unreached):
        if type_of(inner).needs_answer:
            return f"holds the approval {inner.name} of run {child.id}"
    below = [_unanswered_in(state, child, graph.steps[each.step], each) for each in stuck]
    return next(
        filter(None, (*below, *(contained_approval(state, x, child.params) for x in unreached))), None
    )

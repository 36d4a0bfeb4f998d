"""`repair` and `skip`: changing a run's instances, and letting the run go on."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from pcli.core.chain import Chain
from pcli.core.flow import repair as rules
from pcli.core.flow.machine import Flow, Graph, same_shape, step_status
from pcli.core.placeholders import Scope
from pcli.core.run import LIVE, PASSED, REPAIRABLE, Actor, Continuation, Instance, Run
from pcli.core.secrets import Masker
from pcli.core.text import first_few
from pcli.core.trial import TrialPlan
from pcli.errors import PcError
from pcli.runs import ending, environment, lifecycle
from pcli.runs.approvals import allow_skip
from pcli.runs.ending import stop_subchain
from pcli.runs.environment import Environment
from pcli.runs.lifecycle import contenders, wake
from pcli.runs.manual import branch_when_skipped
from pcli.runs.starts import complete_params, refuse_writing, version_to_run
from pcli.runs.targets import StepOrItem, find_step, find_target
from pcli.steps.registry import type_of
from pcli.store import journal, liveness, past_runs, runs, schedules, signals, standing, versions
from pcli.store.state import State

_MOST_ITEMS_NAMED = 10


class _Mending:
    """One run, opened for a change."""

    def __init__(self, state: State, run_id: int, given: Environment, actor: Actor | None) -> None:
        self.state, self.given, self.actor = state, given, actor
        self.run = run = ending.with_crash_recorded(state, run_id)
        self.remarks: list[str] = []
        refuse_unmendable(state, run)
        self.version, self.chain = run.version, versions.chain(state, run.chain, run.version)
        self._before = self.chain
        self._take_active_version()
        instances = runs.instances(state, run.id)
        self._lost = _lost_in_crash(state, run, instances)
        self.flow = Flow(Graph(self.chain), instances)
        self.on_workers = _left_on_workers(state, run, instances)

    def _take_active_version(self) -> None:
        if (trial := self.run.trial_plan) and self._take_trial_version(trial):
            return
        active = versions.find_active(self.state, self.run.chain)
        if active is None or active.number == self.version:
            return
        newer = versions.chain(self.state, self.run.chain, active.number)
        if same_shape(self.chain, newer):
            self.remarks.append(f"Run {self.run.id} goes on with the active version {active.number}.")
            self.version, self.chain = active.number, newer
        else:
            self.remarks.append(
                f"Run {self.run.id} keeps version {self.version}: "
                f"the active version {active.number} has other steps or links."
                + " Loads and transfers run as they are active."
                * _has_loads(self.chain)
            )

    def _take_trial_version(self, trial: TrialPlan) -> bool:
        """False if the trial runs the chain's active version, whole."""
        number = version_to_run(self.state, self.run.chain, trial).number
        newer = versions.chain(self.state, self.run.chain, number)
        if not trial.write:
            refuse_writing(newer, self.run.skips)
        if number < 0 and same_shape(self.chain, newer):
            self.version, self.chain = number, newer
        elif number < 0:
            self.remarks.append(f"Run {self.run.id} goes on unchanged: the chain has other steps or links.")
        return number < 0

    def reopen(self, instances: list[Instance], text: str) -> None:
        done = rules.always_successors(self.flow, instances)
        rules.reopen(self.flow, instances)
        approvals = {step.name for step in self.chain.steps if type_of(step).needs_answer}
        renewed = rules.ask_again(self.flow, instances, approvals) if approvals else []
        if done := [name for name in done if name not in renewed]:
            self.remarks.append(f"Already run on an `always` link, and not run again: {', '.join(done)}.")
        if renewed:
            self.remarks.append(f"Asked anew, since an earlier step runs again: {', '.join(renewed)}.")
        self.note(instances, text)

    def renew(self, on_workers: list[Instance]) -> None:
        """Their attempts are picked up, and one that has failed by now is followed by fresh ones."""
        for instance in on_workers:
            instance.attempts_before = instance.attempts
            self.flow.touch(instance)

    def redo_followers(self) -> None:
        """What was made from the run's old result must be made again, or be named as out of date."""
        state, run = self.state, self.run
        followers = {name.lower() for name in schedules.listeners(state, "chain", run.chain)}
        for chain in signals.rearm_chain_links(state, run):
            self.remarks.append(
                f"{chain} follows {run.chain}, and runs again when run {run.id} has succeeded."
                if chain.lower() in followers
                else f"{chain} has used the old result of run {run.id}, and is not scheduled to follow again."
            )
        if run.status == "success" and (parent := runs.find(state, run.parent)):
            step = next((each for each in runs.instances(state, parent.id) if each.child == run.id), None)
            if step and step.status == "success" and not step.replaced:
                self.remarks.append(
                    f"The steps after {step.step} in its meta chain {parent.chain} keep the old result; "
                    f"`pc repair {parent.id} --from STEP` runs them afresh."
                )

    def note(self, instances: list[Instance], text: str) -> None:
        for step in tuple(_labels(instances)) or (None,):
            journal.note(self.state, self.run, text, self.actor, step)

    def store(self) -> None:
        state, run = self.state, self.run
        self.remarks += _changes_not_taken(run, self._before, self.chain, self.flow)
        changed = [*self._lost, *self.flow.changed.values()]
        self._end_waits({each.number: each for each in changed if each.status != "running"})
        runs.save_instances(state, run.id, changed)
        run.params = (
            complete_params(self.chain, run.params, Scope(self.given.variables, run=run.values()))
            | run.params
        )
        secrets = environment.keep(state, run, self.chain, self.given)
        runs.update(
            state,
            run,
            version=self.version,
            params=run.params,
            shown_params=Masker(secrets).values(run.params) | run.shown_params,
            revision=run.revision + 1,
            round=run.round + 1,
            resumes=0,
            share=self.actor.share if self.actor else run.share,
        )
        if run.status in LIVE:
            wake(state, run)
        else:
            lifecycle.requeue(state, run, reason="", stopping=None, expires=None, overlap=self.chain.overlap)

    def _end_waits(self, moved: dict[int, Instance]) -> None:
        for attempt in runs.open_attempts(self.state, self.run.id):
            if not attempt.has_process and (instance := moved.get(attempt.instance)):
                attempt.status = "skipped" if instance.status == "skipped" else "cancelled"
                attempt.ended = self.state.clock()
                runs.save_attempts(self.state, self.run.id, [attempt])
                if instance.status not in LIVE:
                    stop_subchain(self.state, instance.child, f"its step in run {self.run.id} was given up")


def repair(
    state: State, run_id: int, steps: Sequence[str], afresh_from: str | None, actor: Actor
) -> Continuation:
    given = environment.of_caller(state)
    with state.write():
        mending = _Mending(state, run_id, given, actor)
        run, flow = mending.run, mending.flow
        targets = [find_target(mending.chain, typed, flow.instances.values()) for typed in steps]

        def is_chosen(instance: Instance) -> bool:
            return any(each.covers(instance) for each in targets) or not (targets or afresh_from)

        broken, remote = [*filter(is_chosen, flow.broken())], [*filter(is_chosen, mending.on_workers)]
        if spared := [each for each in targets if not any(map(each.covers, broken + remote))]:
            raise _has_not_failed(run, flow, spared[0])
        if not (broken or afresh_from or run.status in REPAIRABLE):
            hint = f"`pc repair {run.id} --from STEP` runs a part of it afresh."
            hint = f"`pc wait {run.id}` follows it." if run.status in LIVE else hint
            if red := past_runs.red_runs(state, ()).get(run.chain):
                failed = runs.get(state, max(red))
                hint = f"Run {failed.id}, for {failed.date}, needs a repair: `pc repair {failed.id}`."
            raise PcError(f"run {run.id} has nothing to repair ({run.status}).", hint=hint)
        if broken or not afresh_from:
            mending.reopen(broken, "repaired")
        mending.renew(remote)
        names = _labels(broken + remote)
        if afresh_from:
            names.append(step := find_step(mending.chain, afresh_from).name)
            rules.run_afresh(flow, step)
            journal.note(state, run, "and all that follows it run afresh", actor, step)
            mending.redo_followers()
        return _go_on(mending, names)


def _changes_not_taken(run: Run, old: Chain, new: Chain, flow: Flow) -> Iterator[str]:
    """What is different in the version that the run goes on with, and comes too late for it."""
    before = {step.name: step for step in old.steps}
    changed = [step for step in new.steps if step != before[step.name]]
    if done := [step.name for step in changed if step_status(flow.standing[step.name]) in PASSED]:
        yield (
            f"Changed, but already done and not run again: {first_few(done)}. "
            f"`pc repair {run.id} --from {done[0] if len(done) == 1 else 'STEP'}` runs a step afresh."
        )
    for step in changed:
        is_listed = any(each.item_count is not None for each in flow.standing[step.name])
        if is_listed and step.name not in done and step.for_each != before[step.name].for_each:
            yield (
                f"{step.name} keeps its items, and also runs those that are new in its list as plain text. "
                f"`pc repair {run.id} --from {step.name}` reads the whole list afresh."
            )
    defaults = (name for name in old.params if name in run.params and name not in run.given)
    if kept := [name for name in defaults if new.params.get(name, old.params[name]) != old.params[name]]:
        yield (
            f"The run keeps its value of {first_few(kept)}, though the default has changed."
            + " Loads and transfers make their rows with the new one." * _has_loads(new)
        )


def _has_loads(chain: Chain) -> bool:
    return any(type_of(step).loads for step in chain.steps)


def _has_not_failed(run: Run, flow: Flow, target: StepOrItem) -> PcError:
    """Its hint is a command that the run would take as it stands."""
    name, label = target.step.name, target.label
    status = step_status(filter(target.covers, flow.working(name)))
    if status in LIVE:
        hint = f"`pc why {run.id}` says what it waits for."
        if status == "running":
            hint = f"To start it again, first end it with `pc cancel {run.id} {shlex.quote(label)}`."
        return PcError(
            f"{label} is still {status} in run {run.id}, so there is nothing to repair.", hint=hint
        )
    if status == "not_run":
        return PcError(f"run {run.id} has not reached {label}.", hint=f"`pc status {run.id}` shows why.")
    later = {name, *flow.graph.descendants([name])}
    is_busy = any(each.status == "running" and each.step in later for each in flow.live())
    afresh = f"`pc repair {run.id} --from {name}` runs it afresh."
    return PcError(
        f"{label} has not failed in run {run.id}.",
        hint=f"After `pc wait {run.id}`, {afresh}" if is_busy else afresh,
    )


def skip(state: State, run_id: int, typed: str, actor: Actor) -> Continuation:
    given = environment.of_caller(state)
    with state.write():
        mending = _Mending(state, run_id, given, actor)
        target = find_target(mending.chain, typed, mending.flow.instances.values())
        step, named = target.step, [*filter(target.covers, mending.flow.working(target.step.name))]
        stuck = [each for each in named if each.status in {*REPAIRABLE, "waiting"}]
        if not stuck:
            is_live = any(each.status in LIVE for each in named)
            raise PcError(
                f"{target.label} has not failed and is not waiting in run {run_id}, so it cannot be skipped.",
                hint=f"End it first with `pc cancel {run_id} {shlex.quote(target.label)}`."
                if is_live and mending.run.status in LIVE
                else "",
            )
        allow_skip(state, mending.run, step, stuck, actor)
        rules.count_as_success(mending.flow, stuck, branch_when_skipped(step))
        for instance in stuck:
            instance.reason, instance.ended = f"skipped by {actor.user}", instance.ended or state.clock()
        mending.note(stuck, "skipped")
        return _go_on(mending, _labels(stuck))


def repair_subchain(state: State, child: Run, parent: Run) -> None:
    """For a new attempt of the `chain` step, so that what succeeded in the subchain does not run again."""
    mending = _Mending(state, child.id, environment.of_run(state, parent), None)
    mending.reopen(mending.flow.broken(), f"repaired, from run {parent.id}")
    mending.renew(mending.on_workers)
    mending.store()


def _go_on(mending: _Mending, steps: list[str]) -> Continuation:
    state, top = mending.state, mending.run
    _refuse_overlap(state, top, mending.chain)
    mending.store()
    while parent := _parent_to_reopen(state, top):
        above = _Mending(state, parent.id, mending.given, mending.actor)
        above.reopen([above.flow.instances[top.parent_instance or 0]], f"repaired, with run {mending.run.id}")
        above.store()
        mending.remarks.append(
            f"Its meta chain {parent.chain} goes on too; `pc wait {parent.id}` follows that."
        )
        top = above.run
    return Continuation(mending.run.id, list(dict.fromkeys(steps)), mending.remarks)


def _labels(instances: list[Instance]) -> list[str]:
    """A step of which many items are among them is named as a whole."""
    counts = Counter(each.step for each in instances)
    return list(dict.fromkeys(e.label if counts[e.step] <= _MOST_ITEMS_NAMED else e.step for e in instances))


def _parent_to_reopen(state: State, child: Run) -> Run | None:
    parent = runs.find(state, child.parent)
    if parent is None or parent.status == "superseded" or parent.stopping:
        return None
    step = next((each for each in runs.instances(state, parent.id) if each.child == child.id), None)
    return parent if step and step.status in REPAIRABLE and not step.replaced else None


def refuse_unmendable(state: State, run: Run) -> None:
    if run.status == "superseded":
        raise PcError(
            f"run {run.id} was superseded by run {run.other_run}, which does its work.",
            hint=f"See `pc status {run.other_run}`.",
        )
    if run.status == "skipped":
        raise PcError(
            f"run {run.id} never ran: {run.reason}.",
            hint=f"Make up for it with `{run.making_up([run.date]).line()}`.",
        )
    if run.lost_secrets:
        raise PcError(
            f"run {run.id} cannot run again: it comes from a backup, which has left out its secrets.",
            hint=f"Start a new run with `pc run {run.chain} --date {run.date}`, and give it its params.",
        )
    if run.trigger == "file" and not run.file:
        raise PcError(
            f"run {run.id} has no file to work on.",
            hint=f"Once its cause is mended, files start runs by themselves. `pc ack {run.id}` clears it.",
        )
    if run.stopping and run.status in LIVE:
        raise PcError(f"run {run.id} is being ended.", hint=f"`pc wait {run.id}`, then try again.")


def _refuse_overlap(state: State, run: Run, chain: Chain) -> None:
    if chain.overlap == "skip" and run.status not in LIVE and not run.trial:
        for other in contenders(state, run.chain):
            if standing.of(state, other).status in LIVE:
                raise PcError(
                    f"run {other.id} of {run.chain} is live, and the chain has `overlap: skip`.",
                    hint=f"`pc wait {other.id}`, then try again.",
                )


def _left_on_workers(state: State, run: Run, instances: list[Instance]) -> list[Instance]:
    if run.status != "crashed":
        return []
    claimed = {attempt.instance for attempt in runs.open_attempts(state, run.id) if attempt.claim}
    return [each for each in instances if each.status == "running" and each.number in claimed]


def _lost_in_crash(state: State, run: Run, instances: list[Instance]) -> list[Instance]:
    """Marks the instances whose local attempt died with the runner. Waits and subchains go on."""
    if run.status != "crashed":
        return []
    goes_on = {attempt.instance for attempt in runs.open_attempts(state, run.id) if not attempt.has_process}
    lost = [each for each in instances if each.status == "running" and each.number not in goes_on]
    for instance in lost:
        instance.status, instance.reason = "crashed", liveness.CRASH_REASON
    return lost

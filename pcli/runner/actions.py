"""Asking a step's type what an attempt does, and setting that going."""

from pcli.core.chain import Step
from pcli.core.process_type import Action, Call, Finish, Raise, RunChain, Spawn, SpawnOnHost, Wait
from pcli.core.run import Attempt, Instance, Job, Outcome
from pcli.core.secrets import named_arguments
from pcli.errors import PcError
from pcli.runner import waits
from pcli.runner.context import StepContext, process_environment
from pcli.runner.process import ProcessJob
from pcli.runner.run_state import RunState
from pcli.runs.events import raise_event
from pcli.steps.registry import process_type, type_of
from pcli.store import runs


def takes_place(step: Step) -> bool:
    try:
        return process_type(step.type).runs_process
    except PcError:
        return False  # its package is gone, which `attempt` reports as the cause


def attempt(run_state: RunState, instance: Instance, log_folder: str) -> Job | None:
    """Stores a new attempt. Gives the job to start after the commit, if it has one."""
    step, new = run_state.step_of(instance), run_state.begin(instance)
    try:
        job = _carry_out(run_state, instance, new, _decide(run_state, instance, step), log_folder)
    except PcError as error:
        run_state.end(instance, Outcome(False, str(error)))
        return None
    if instance.number in run_state.open:
        run_state.save(new)
    return job


def _decide(run_state: RunState, instance: Instance, step: Step) -> Action:
    context = StepContext(run_state.context_of(instance), step, runs.instance_id(run_state.run, instance))
    kind = process_type(step.type)
    if kind.loads:
        from pcli.runner.active_loads import as_active

        context = as_active(context)
        run_state.hide_secrets_of(context.scope.params)
    step, scope = context.step, context.scope
    run_state.hide_secrets_of({name: scope.env[name] for name in context.of_run.chain.env})
    try:
        if kind.loads or kind.is_gate or kind.needs_answer:
            run_state.flush()
            context = context._replace(holds=context.of_run.holds.begin(step, instance, scope))
        if context.of_run.is_test:
            from pcli.steps import stand_ins

            return stand_ins.act(kind, context, run_state.state.folder)
        return kind.act(kind.read(step, scope), context)
    except PcError:
        raise
    except Exception as error:  # another package's type must fail its step, not crash the run
        raise PcError(f"the process type {step.type} raised {error!r}") from error


def _carry_out(
    run_state: RunState, instance: Instance, new: Attempt, action: Action, log_folder: str
) -> Job | None:
    state, run, step = run_state.state, run_state.run, run_state.step_of(instance)
    if isinstance(action, Spawn | SpawnOnHost | Call):
        return _job(run_state, instance, new, action, log_folder)
    if isinstance(action, Finish):
        run_state.end(instance, Outcome(True, outputs=action.outputs, branch=action.branch))
    elif isinstance(action, Raise):
        run_state.flush()  # so that the raise finds this run's own interrupts
        origin = f"{step.name} in run {run.id} of {run.chain}"
        raise_event(state, action.event, action.params, origin, run_state.masker.secrets, run)
        run_state.end(instance, Outcome(True, f"raised {action.event}" + " within this trial" * run.trial))
    elif isinstance(action, Wait):
        waits.begin_interrupt(run_state, instance, new, action)
    elif isinstance(action, RunChain):
        waits.begin_subchain(state, run, step, instance, action)
    else:
        raise PcError(f"the process type {step.type} gave {action!r}, which is not an action.")
    return None


def _job(
    run_state: RunState, instance: Instance, new: Attempt, action: Spawn | SpawnOnHost | Call, log_folder: str
) -> Job:
    step, context = run_state.step_of(instance), run_state.context_of(instance)
    program = action.spawn if isinstance(action, SpawnOnHost) else action
    run_state.hide_secrets_of(program.env)
    if isinstance(action, Call) and type_of(step).has_user_arguments:
        for argument in named_arguments(action.args):
            run_state.hide_secrets_of(argument)
    new.has_process, new.lock = True, step.lock
    log = f"{log_folder}/{runs.log_name(instance.number, new.number)}"
    env = process_environment(context.scope, program.env, context.pc_folder, step.name, new, log)
    if isinstance(action, SpawnOnHost):
        from pcli.runner.host_job import HostJob

        return HostJob(action, env, context, log, step, run_state.masker)
    return ProcessJob(action, env, str(run_state.state.root), log, step, run_state.masker)

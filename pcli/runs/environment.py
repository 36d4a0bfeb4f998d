"""The variables and secrets that a run takes along."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pcli.chains.text_files import read_dotenv
from pcli.core.chain import Chain
from pcli.core.run import Run
from pcli.core.secrets import holds, recipient_secrets, secrets_in
from pcli.core.settings import project_secrets
from pcli.errors import PcError
from pcli.store import daemon_files, runs
from pcli.store.state import State
from pcli.system import caller, scratch

# A step that calls `pc` has these, and they must not pass for the new run's own.
STEP_VARIABLES = frozenset(
    {"PC_CHAIN", "PC_RUN_ID", "PC_RUN_DATE", "PC_STEP", "PC_ATTEMPT", "PC_ATTEMPT_ID", "PC_FILE"}
    | {"PC_OUTPUT", "PC_WARNINGS"}
)


class Environment(NamedTuple):
    variables: dict[str, str]
    secrets: set[str]


def of_caller(state: State, given: Mapping[str, str] | None = None) -> Environment:
    """.env as it is now, under the variables of whoever asks for the run."""
    dotenv, given = read_dotenv(state.root), caller.environment() if given is None else given
    variables = {name: value for name, value in (dotenv | dict(given)).items() if name not in STEP_VARIABLES}
    return Environment(
        variables, project_secrets(state.settings, dotenv) | project_secrets(state.settings, variables)
    )


def of_daemon(state: State) -> Environment:
    return of_caller(state, daemon_files.environment(state))


def of_run(state: State, run: Run) -> Environment:
    return Environment(runs.variables_of(state, run.id), runs.secrets_of(state, run.id))


def keep(
    state: State, run: Run, header: Chain, environment: Environment, more: Iterable[str] = ()
) -> set[str]:
    """Stores it for the run, and gives all the run's secrets. Every start and repair comes through here."""
    scratch_project = str(state.root) if scratch.roles_file(state.folder).exists() else None
    # The variable is what keeps a test's SQL from real files.
    if scratch_project and environment.variables.get(scratch.VARIABLE) != scratch_project:
        raise PcError(
            "this is a test's scratch project, in which only `pc test` runs anything.",
            hint="Change the chain or the test, and run `pc test` again.",
        )
    secrets = secrets_for(state, run, header, environment, more)
    runs.keep_environment(state, run.id, environment.variables, secrets)
    return secrets


def secrets_for(
    state: State, run: Run, header: Chain, environment: Environment, more: Iterable[str]
) -> set[str]:
    recipients = [recipient for notify in header.notify for recipient in notify.to]
    return environment.secrets.union(
        more,
        run.trial_plan.secrets if run.trial_plan else (),
        secrets_in(run.params, state.settings.secrets),
        recipient_secrets(recipients, environment.variables),
    )


def secrets_within(values: Mapping[str, str], secrets: Iterable[str]) -> list[str]:
    """A secret that is passed on under another name stays one."""
    return [secret for secret in secrets if any(holds(value, secret) for value in values.values())]

"""`interrupt`: waits for an event, a time, a file or a condition."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pcli.core.chain import Step
from pcli.core.process_type import (
    Action,
    Call,
    Context,
    Flaw,
    Params,
    ProcessType,
    Site,
    Spawn,
    Use,
    Wait,
    file_uses,
)
from pcli.core.values import Duration, Name, TimeOfDay, doc
from pcli.errors import PcError
from pcli.steps.command import Command, CommandParams, spawn_of

_AWAITED = ("event", "at", "delay", "file", "run", "sql")
_GOES_WITH = {
    "max_age": ("event", "file"), "exists": ("file",), "env": ("run",), "connection": ("sql",),
    "every": ("run", "sql"), "try_timeout": ("run", "sql"),
}  # fmt: skip


class InterruptParams(Params, frozen=True):
    event: Annotated[
        Name | None,
        doc("Waits for a raise of this event since the step last passed, or was first activated."),
    ] = None
    at: Annotated[TimeOfDay | None, doc("Waits until this time of day.")] = None
    delay: Annotated[Duration | None, doc("Waits this long.")] = None
    file: Annotated[
        str | None,
        doc("Waits for a matching file that is new or changed since the step last passed."),
    ] = None
    exists: Annotated[bool, doc("With true, a file that an earlier run has used counts too.")] = False
    run: Annotated[str | tuple[str, ...] | None, doc("Waits until this command exits 0.")] = None
    env: Annotated[dict[str, str], doc("Environment variables for `run`.")] = {}
    sql: Annotated[str | None, doc("Waits until this query's first value is true.")] = None
    connection: Annotated[
        str, doc("The database of `sql`, by its name in pc.yaml. It may be any source.")
    ] = "warehouse"
    every: Annotated[
        Duration, doc("The pause between two tries of `run` or `sql`. The first try is made at once.")
    ] = 60.0
    try_timeout: Annotated[Duration, doc('A try that takes longer is ended, and counts as "not yet".')] = 60.0
    settle: Annotated[Duration, doc("How long the file must have stayed unchanged.")] = 2.0
    max_age: Annotated[Duration | None, doc("Events and files that are older than this do not count.")] = None
    until: Annotated[TimeOfDay | None, doc("If the step still waits at this time of day, it fails.")] = None


class Interrupt(ProcessType[InterruptParams]):
    name = "interrupt"
    category = "Control"
    summary = "Waits for an event, a time, a file or a condition"
    params = InterruptParams
    names_file = True
    runs_process = False
    has_effect = False
    code_keys = {"run": "shell", "sql": "sql"}

    def act(self, params: InterruptParams, context: Context) -> Action:
        moment = context.moment_of(params.at) if params.at else None
        if params.delay is not None:
            moment = context.now.timestamp() + params.delay
        give_up = context.moment_of(params.until) if params.until else None
        if params.run is not None or params.sql is not None:
            return Wait(
                give_up=give_up, moment_is_delay=True, every=params.every, try_timeout=params.try_timeout
            )
        return Wait(
            params.event, moment, params.file, params.settle, params.max_age, give_up,
            moment_is_delay=params.delay is not None, exists=params.exists,
        )  # fmt: skip

    def probe(self, params: InterruptParams, context: Context) -> Spawn | Call:
        if params.run is not None:
            return spawn_of(CommandParams(params.run, params.env), context.settings.shell)
        from pcli.steps.loading import warehouse_call

        return warehouse_call("script:ask", params.connection, context, sql=params.sql)

    def flaws(self, params: InterruptParams, site: Site) -> Iterator[Flaw]:
        given = [key for key in _AWAITED if getattr(params, key) is not None]
        if not given:
            yield Flaw("missing-key", "an interrupt needs `event`, `at`, `delay`, `file`, `run` or `sql`.")
        elif len(given) > 1:
            message = f"an interrupt waits for one thing, but has `{given[0]}` and `{given[1]}`."
            yield Flaw("bad-value", f"{message} Make two steps of it.", given[1])
        else:
            for key, partners in _GOES_WITH.items():
                if site.step.params.get(key) is not None and given[0] not in partners:
                    yield Flaw("bad-value", f"`{key}` goes only with `{'` or `'.join(partners)}`.", key)
            yield from _condition_flaws(params, site)

    def uses(self, params: InterruptParams) -> Iterator[Use]:
        if params.event:
            yield Use("waits_for_event", params.event)
        yield from file_uses(params.file)
        if params.sql:
            yield Use("connects_to", params.connection, only_queries=True)

    def planned_delay(self, step: Step) -> float | None:
        return float(step.params["delay"]) if "delay" in step.params else None

    def planned_time(self, step: Step) -> str | None:
        return step.params.get("at")

    def waits_for_file(self, step: Step) -> bool:
        """A condition, too, comes from outside."""
        return any(step.params.get(key) for key in ("file", "run", "sql"))

    def can_give_up(self, step: Step) -> bool:
        return bool(step.params.get("until"))


def _condition_flaws(params: InterruptParams, site: Site) -> Iterator[Flaw]:
    for key in ("every", "try_timeout"):
        if not getattr(params, key):
            yield Flaw("bad-value", f"`{key}` must be more than 0.", key)
    if params.run is not None:
        yield from Command().flaws(CommandParams(params.run, params.env), site)
    if params.sql is not None:
        from pcli.steps.loading import dialect_of, sql_flaws
        from pcli.warehouse.sqltext import plan_script

        dialect = dialect_of(params.connection, site)
        yield from sql_flaws("sql", [params.sql], site, dialect)
        try:
            if len(plan_script(params.sql, dialect, None).work) > 1:
                yield Flaw("bad-sql", "the `sql` of an interrupt is one query.", "sql")
        except PcError as error:
            yield Flaw("bad-sql", str(error), "sql")

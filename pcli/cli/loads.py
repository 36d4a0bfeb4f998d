"""`pc requests`, and a load's request for `pc monitor`."""

from __future__ import annotations

from typing import Annotated

import msgspec
import typer

from pcli.cli.options import JsonOption, ReasonOption, actor, opened
from pcli.errors import PcError, StepError, did_you_mean
from pcli.model.names import spelling
from pcli.model.placeholders import Scope, fill
from pcli.model.run import Run
from pcli.model.values import plural
from pcli.opening import environment, project_masker
from pcli.process_types.loading import connection_url
from pcli.store import journal, runs, versions
from pcli.store.state import State
from pcli.views.console import say, show, show_json
from pcli.views.requests import (
    detail_json,
    request_json,
    retried_json,
    show_detail,
    show_requests,
    show_retried,
)
from pcli.warehouse.databases.registry import database_file
from pcli.warehouse.deltas.marks import reread
from pcli.warehouse.requests.log import Request
from pcli.warehouse.requests.monitor import detail_of, latest_requests, request_numbered, request_of
from pcli.warehouse.requests.take_back import delete_request

_LISTED_REQUESTS = 50
_SHOWN_REJECTS = 20


def requests(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[N | delete N | retry N | reread N]",
            help="What to do with request N.",
            show_default=False,
        ),
    ] = None,
    connection: Annotated[str, typer.Option(metavar="NAME", help="The database.")] = "warehouse",
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Only requests into this table.")] = None,
    every: Annotated[bool, typer.Option("--all", help=f"Not only the latest {_LISTED_REQUESTS}.")] = False,
    start: Annotated[
        str | None, typer.Option("--from", metavar="VALUE", help="With `reread`: the value to begin at.")
    ] = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the loads of a database, show one, take one back, or retry its rejected rows.

    `delete N` removes the request's rows, and all that transfers made of them. In a keyed table,
    each key returns to its latest live row.

    `retry N` loads those of its rejected rows that pass, now that you have mended them in the error table.

    `reread N --from VALUE` has the next load of N's delta begin at an earlier value. No row lands twice.

    Example: `pc requests`, then `pc requests 12` or `pc requests delete 12`
    """
    state = opened()
    try:
        match [word.lower() for word in words or ()]:
            case []:
                _list(state, connection, table, every or as_json, as_json)
            case [number] if number.isdecimal():
                _show_numbered(state, connection, int(number), as_json)
            case ["delete", number] if number.isdecimal() and start is None:
                _delete(state, connection, int(number), reason, as_json)
            case ["retry", number] if number.isdecimal() and start is None:
                _retry(state, connection, int(number), reason, as_json)
            case ["reread", number] if number.isdecimal():
                _reread(state, connection, int(number), start, reason, as_json)
            case _:
                raise PcError(
                    "write `pc requests` alone or with `N`, `delete N`, `retry N` or `reread N --from VALUE`."
                )
    except StepError as error:
        raise _refusal(state, error) from error


def show_request(state: State, run: Run, step_name: str, as_json: bool) -> None:
    """The request of the step's latest attempt."""
    steps = {step.name: step for step in versions.chain(state, run.chain, run.version).steps}
    if not (name := spelling(step_name, steps)):
        raise PcError(f"{run.chain} has no step {step_name}.", hint=did_you_mean(step_name, steps))
    see_log = f"`pc log {run.id} {name}` shows what it did."
    if steps[name].type not in ("infopackage", "dtp"):
        raise PcError(f"{name} is no infopackage or dtp, so it has no request.", hint=see_log)
    instances = [each for each in runs.instances(state, run.id) if each.step == name and each.attempts]
    if not instances:
        raise PcError(f"{name} has not run in run {run.id}, so it has no request.")
    try:
        scope = Scope(environment(state.root), run.params)
        url = _url(state, fill(steps[name].params.get("connection", "warehouse"), scope))
        latest = max(instances, key=lambda instance: instance.number)
        if not (request := request_of(url, state.root, runs.instance_id(run, latest))):
            raise PcError(f"{name} has not got as far as a request.", hint=see_log)
        _show(state, url, request, as_json)
    except StepError as error:
        raise _refusal(state, error) from error


def _list(state: State, connection: str, table: str | None, every: bool, as_json: bool) -> None:
    url = _url(state, connection)
    found = latest_requests(url, state.root, None if every else _LISTED_REQUESTS, table)
    masker = project_masker(state)
    if as_json:
        show_json([request_json(request, state.zone_name(), masker) for request in found])
    elif (path := database_file(url, state.root)) and not path.exists():
        say(masker.text(f"No requests in {connection}: its database {path} is not there."))
    elif not found:
        say(f"No requests {f'into {table}' if table else f'in {connection}'} yet.")
    else:
        show_requests(found, state.zone_name(), state.clock(), masker)
        if len(found) == _LISTED_REQUESTS and not every:
            say(f"These are the latest {_LISTED_REQUESTS}; --all shows all.", "dim")


def _show_numbered(state: State, connection: str, number: int, as_json: bool) -> None:
    _show(state, _url(state, connection), _numbered(state, connection, number), as_json)


def _numbered(state: State, connection: str, number: int) -> Request:
    if not (request := request_numbered(_url(state, connection), state.root, number)):
        raise PcError(f"there is no request {number} in {connection}.", hint="`pc requests` lists them.")
    return request


def _show(state: State, url: str, request: Request, as_json: bool) -> None:
    detail = detail_of(url, state.root, request, None if as_json else _SHOWN_REJECTS)
    if as_json:
        show_json(detail_json(detail, state.zone_name(), project_masker(state)))
    else:
        show_detail(detail, state.zone_name(), state.clock(), project_masker(state))


def _delete(state: State, connection: str, number: int, reason: str | None, as_json: bool) -> None:
    who = actor(state, reason)
    cause = f"{who.user} took request {number} back" + (f": {who.reason}" if who.reason else ".")
    effects = delete_request(_url(state, connection), state.root, number, cause)
    with state.write():
        journal.note(state, None, f"deleted request {number} in {connection}", who)
    if as_json:
        show_json(msgspec.to_builtins(effects))
    else:
        show(*map(str, effects))
        say("The next load or delta takes its source as new, so mend or remove a bad file first.", "dim")


def _reread(
    state: State, connection: str, number: int, start: str | None, reason: str | None, as_json: bool
) -> None:
    if start is None:
        raise PcError("`reread` needs the value to begin at.", hint="Add it like `--from 2027-01-01`.")
    request = _numbered(state, connection, number)
    column = reread(_url(state, connection), state.root, request, start)
    with state.write():
        text = f"set the delta of request {number} in {connection} to read from {start}"
        journal.note(state, None, text, actor(state, reason))
    if as_json:
        show_json({"chain": request.chain, "step": request.step, "column": column, "from": start})
    else:
        show(f"The next load of {request.step} in {request.chain} reads {column} from {start}.")
        say(f"Rows that have landed do not land again. Start it with: pc run {request.chain}", "dim")


def _retry(state: State, connection: str, number: int, reason: str | None, as_json: bool) -> None:
    from pcli.warehouse.requests.retry import retry_request

    retried = retry_request(_url(state, connection), state.root, number)
    if retried.rows:
        with state.write():
            text = f"loaded {plural(retried.rows, 'rejected row')} of request {number} in {connection}"
            journal.note(state, None, text, actor(state, reason))
    if as_json:
        show_json(retried_json(retried, project_masker(state)))
    else:
        show_retried(retried, _SHOWN_REJECTS, project_masker(state))


def _url(state: State, connection: str) -> str:
    return connection_url(state.settings, connection, Scope(environment(state.root)))


def _refusal(state: State, error: StepError) -> PcError:
    """No run has failed here, and a database's message may quote a secret."""
    return PcError(project_masker(state).text(str(error)))

"""The HTTP API. Its table makes both the routes and the OpenAPI description."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, get_args
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pcli import __version__
from pcli.api import actions, limited_reads, metrics
from pcli.api.rights import Order, require_role
from pcli.core.run import RunStatus, StepStatus
from pcli.core.text import json_of
from pcli.core.token import Verb, role_for
from pcli.core.values import doc
from pcli.errors import PcError
from pcli.web.exchange import links_of, post_route, visitor_of

Json = dict[str, Any]
METRICS = "Metrics"  # the one answer that is no JSON


class Endpoint(NamedTuple):
    name: str
    path: str
    summary: str
    answer: str  # the name of its schema
    verb: Verb | None = None  # with one it is a POST, and else a GET
    body: Any = None
    query: Any = None
    status: int = 200


def _of(kind: str, *, null: bool = False) -> Json:
    return {"type": [kind, "null"] if null else kind}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _record(optional: Json | None = None, /, **required: Json) -> Json:
    """It stays open, since a later pc may add keys."""
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


_TEXT, _NUMBER, _FLAG, _OBJECT = _of("string"), _of("integer"), _of("boolean"), _of("object")
_TEXT_OR_NULL, _NUMBER_OR_NULL = _of("string", null=True), _of("integer", null=True)
_TIME = _TEXT_OR_NULL | {"format": "date-time"}
_VALUES = _OBJECT | {"additionalProperties": _TEXT}
_REMARKS = {"remarks": _list(_TEXT)}
_STEP = _record(
    name=_TEXT, type=_TEXT, status={"enum": get_args(StepStatus)}, attempts=_NUMBER, started=_TIME,
    ended=_TIME, exit_code=_NUMBER_OR_NULL, outputs=_VALUES, reason=_TEXT_OR_NULL,
    subchain_run=_NUMBER_OR_NULL,
)  # fmt: skip
_NOTE = _record(time=_TIME, user=_TEXT_OR_NULL, step=_TEXT_OR_NULL, action=_TEXT, reason=_TEXT_OR_NULL)
_ANSWERS = {
    "Run": _record(
        {"steps": _list(_STEP), "journal": _list(_NOTE), **_REMARKS},
        id=_NUMBER, chain=_TEXT, version=_NUMBER, status={"enum": get_args(RunStatus)}, trigger=_TEXT,
        date=_TEXT | {"format": "date"}, params=_VALUES, parent=_NUMBER_OR_NULL, started=_TIME, ended=_TIME,
        reason=_TEXT_OR_NULL, warnings=_list(_record(step=_TEXT, message=_TEXT)),
    ),
    "Runs": _list(_named("Run")),
    "Chains": _list(
        _record(
            chain=_TEXT, description=_TEXT, component=_TEXT, state=_TEXT, version=_NUMBER_OR_NULL,
            scheduled=_FLAG,
        )
    ),
    "Status": _record(
        ok=_FLAG, daemon=_record(running=_FLAG), health=_list(_OBJECT), findings=_list(_OBJECT),
        pauses=_list(_OBJECT), live=_list(_OBJECT), next=_list(_record(chain=_TEXT, at=_TIME)),
    ),
    "Raise": _record(_REMARKS, event=_TEXT, started=_list(_NUMBER), woken=_list(_NUMBER)),
    "Pause": _record(_REMARKS, chains=_list(_TEXT), started=_list(_NUMBER)),
    "Ack": _record(_REMARKS, acknowledged=_FLAG),
    "Description": _OBJECT,
    METRICS: _TEXT,
    "Error": _record(error=_TEXT),
}  # fmt: skip
ERRORS = {
    "400": "The input is wrong, or the run is in no state for the action.",
    "401": "There is no valid token.",
    "403": "The token's role or chains do not allow it, or it would get around an approval.",
    "404": "There is no such route, active chain or run.",
    "413": "The body has more than 64 KiB. This answer is plain text.",
    "500, 503": "The server or the state has a fault. Try again with the same `Idempotency-Key`.",
}
KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": (
        "A request that repeats this token's key does nothing, and gets the first one's answer with "
        "`Idempotent-Replayed: true`."
    ),
    "schema": _TEXT | {"minLength": 1, "maxLength": 255},
}


def description(endpoints: Sequence[Endpoint]) -> Json:
    bodies = [each.body for each in endpoints if each.body]
    _, schemas = msgspec.json.schema_components(bodies, ref_template=_named("{name}")["$ref"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "pc", "version": __version__},
        "security": [{"token": []}],
        "paths": {each.path: {"post" if each.verb else "get": _operation(each)} for each in endpoints},
        "components": {
            "schemas": schemas | _ANSWERS,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint) -> Json:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT}
        for name in re.findall(r"\{(\w+)\}", endpoint.path)
    ]
    if endpoint.query:
        (query,) = msgspec.json.schema_components([endpoint.query])[1].values()
        parameters += [
            {"name": name, "in": "query", "schema": of} for name, of in query["properties"].items()
        ]
    refused = " ".join(f"{code}: {meaning}" for code, meaning in ERRORS.items() if code.startswith("4"))
    operation = {
        "operationId": endpoint.name,
        "summary": endpoint.summary,
        "description": f"Needs the role {role_for(endpoint.verb)}." if endpoint.verb else "For every role.",
        "parameters": [*parameters, KEY_HEADER] if endpoint.verb else parameters,
        "responses": {
            str(endpoint.status): {"description": "Done.", **_content(endpoint.answer)},
            "4XX": {"description": refused, **_content("Error")},
        },
    }
    return operation | ({"requestBody": _content(endpoint.body.__name__)} if endpoint.body else {})


def _content(schema: str) -> Json:
    return {
        "content": {"text/plain" if schema == METRICS else "application/json": {"schema": _named(schema)}}
    }


_LONGEST_KEY = 255


class ReasonBody(Struct, forbid_unknown_fields=True):
    reason: Annotated[str | None, doc("Why you do this. It is kept in the journal.")] = None


class StepBody(ReasonBody):
    step: Annotated[
        str | None,
        doc(
            "A step of the run. `skip` needs one, as does an answer if several approvals wait. `ack` takes"
            " none."
        ),
    ] = None


class RepairBody(StepBody, rename={"afresh_from": "from"}):
    afresh_from: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        doc("A step to run again, even if it succeeded, with all that follows it. As `pc repair --from`."),
    ] = None


class AnswerBody(StepBody):
    wait_id: Annotated[
        str | None,
        doc(
            "The `id` of an entry under `approvals` in the status. With it, the answer is refused if the "
            "step has asked again since."
        ),
    ] = None


class ResumeBody(ReasonBody):
    by: Annotated[
        str | None,
        doc("Whose pause ends: the `user` of an entry under `pauses` in the status. Default: your own."),
    ] = None


class FindingBody(ReasonBody, kw_only=True):
    finding: Annotated[str, Meta(min_length=1), doc("The `id` of an entry under `findings` in the status.")]


class EventBody(ReasonBody):
    params: Annotated[
        dict[str, str | int], doc("Values for params, by name. Each is text or a whole number.")
    ] = {}


class StartBody(EventBody):
    date: Annotated[str | None, doc("One run date, like 2027-01-04. Default: today plus `date_offset`.")] = (
        None
    )
    file: Annotated[
        str | None,
        doc("As `pc run --file`, but only a file that the chain's `start` matches."),
    ] = None


class RunsQuery(Struct, forbid_unknown_fields=True):
    chain: Annotated[list[str], doc("Only runs of this chain or pattern. It may be repeated.")] = []
    status: Annotated[list[str], doc("Only runs with this status. It may be repeated.")] = []
    before: Annotated[int, Meta(ge=1, le=2**62), doc("Only runs with a lower number.")] = 2**62
    limit: Annotated[
        int, Meta(ge=1, le=limited_reads.LARGEST_PAGE), doc("How many runs one page has, up to 500.")
    ] = 50


def _json(record: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    # Not Starlette's encoder, which refuses the stray bytes that a file's name can hold.
    return Response(json.dumps(json_of(record)) + "\n", status, headers, "application/json")


def _status(request: Request) -> Response:
    return _json(limited_reads.overview(visitor_of(request), with_chains=True))


def _chains(request: Request) -> Response:
    return _json(limited_reads.list_chains(visitor_of(request)))


def _runs(request: Request) -> Response:
    given = request.query_params
    typed = {name: given.getlist(name) if name in ("chain", "status") else given[name] for name in given}
    try:
        query = msgspec.convert(typed, RunsQuery, strict=False)
    except msgspec.ValidationError as error:
        raise PcError(f"the query is wrong: {error}.") from None
    page = limited_reads.list_runs(visitor_of(request), query.chain, query.status, query.before, query.limit)
    following = urlencode(typed | {"before": page.next_before}, doseq=True)
    link = f'<{links_of(request).at("/api/runs")}?{following}>; rel="next"'
    return _json(page, headers={"Link": link} if page.next_before else None)


def _run(request: Request) -> Response:
    return _json(limited_reads.run_report(visitor_of(request), request.path_params["id"]))


def _metrics(request: Request) -> Response:
    token, requester = visitor_of(request)
    return Response(
        metrics.measure(requester, token.chains).as_text(), media_type="text/plain; version=0.0.4"
    )


def _description(request: Request) -> Response:
    root = links_of(request).root
    return _json(description(ENDPOINTS) | ({"servers": [{"url": root}]} if root else {}))


def _fields_of(body: bytes, kind: type[Struct]) -> dict[str, Any]:
    try:
        given = msgspec.json.decode(body or b"{}", type=dict[str, Any])
        params = given.get("params") if issubclass(kind, EventBody) else None
        for name, value in params.items() if isinstance(params, dict) else ():
            if type(value) not in (str, int):  # msgspec's message would not name the param
                raise PcError(
                    f"the value of {name} must be text or a whole number.", hint="Put it in quotes."
                )
        return msgspec.structs.asdict(msgspec.convert(given, kind))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise PcError(f"the body is wrong: {error}.") from None


def _act(endpoint: Endpoint, verb: Verb, request: Request, body: bytes) -> Response:
    require_role(visitor_of(request).token, verb)
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise HTTPException(400, f"an Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
    fields = _fields_of(body, endpoint.body)
    params = {name: str(value) for name, value in fields.pop("params", {}).items()}
    (target,) = request.path_params.values()
    receipt = actions.perform(visitor_of(request), Order(verb, target, params=params, **fields), key)
    headers = {"Idempotent-Replayed": "true"} if receipt.is_repeat else {}
    if verb == "start":
        headers["Location"] = links_of(request).at(f"/api/runs/{receipt.run}")
    return _json(receipt.answer | {"remarks": receipt.remarks}, endpoint.status, headers)


_RUN_ACTIONS: dict[Verb, str] = {
    "repair": "Try the run's failed steps again, or only `step`, or begin again `from` a step.",
    "skip": "Count a failed or waiting step as a success.",
    "cancel": "End the run, or fail only `step`.",
    "ack": "Mark the run's findings as known.",
    "approve": "Answer an approval with yes.",
    "reject": "Answer an approval with no.",
}
_RUN_BODIES = {"repair": RepairBody, "approve": AnswerBody, "reject": AnswerBody}
_READERS: dict[Endpoint, Callable[[Request], Response]] = {
    Endpoint("status", "/api/status", "What needs attention, as `pc status --json`.", "Status"): _status,
    Endpoint("list_chains", "/api/chains", "The chains, as `pc list --json`.", "Chains"): _chains,
    Endpoint("list_runs", "/api/runs", "A page of runs, newest first.", "Runs", query=RunsQuery): _runs,
    Endpoint("get_run", "/api/runs/{id}", "One run, as `pc log ID --json`.", "Run"): _run,
    Endpoint("metrics", "/metrics", "What `pc metrics` prints.", METRICS): _metrics,
    Endpoint("describe", "/api/openapi.json", "The API in OpenAPI 3.1.", "Description"): _description,
}
ENDPOINTS = [
    *_READERS,
    Endpoint("start", "/api/chains/{name}/runs", "Start the chain.", "Run", "start", StartBody, status=201),
    Endpoint("pause", "/api/chains/{name}/pause", "Hold the chain's starts.", "Pause", "pause", ReasonBody),
    Endpoint("resume", "/api/chains/{name}/resume", "End the chain's pause.", "Pause", "resume", ResumeBody),
    Endpoint(
        "ack_finding",
        "/api/chains/{name}/ack",
        "Mark a finding that has no run as known.",
        "Ack",
        "ack",
        FindingBody,
    ),
    Endpoint("raise_event", "/api/events/{name}", "Raise the event.", "Raise", "raise", EventBody),
    *(
        Endpoint(verb, f"/api/runs/{{id}}/{verb}", summary, "Run", verb, _RUN_BODIES.get(verb, StepBody))
        for verb, summary in _RUN_ACTIONS.items()
    ),
]
ROUTES = [
    post_route(each.path, partial(_act, each, each.verb)) if each.verb else Route(each.path, _READERS[each])
    for each in ENDPOINTS
]

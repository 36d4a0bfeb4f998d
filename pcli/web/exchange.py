"""What every route needs: who is asking, the body, and an answer for an error."""

from collections.abc import Callable
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from pcli.api.requester import as_expected
from pcli.api.tokens import Visitor
from pcli.errors import NotAllowedError, NotFoundError, PcError, StaleError, UnavailableError
from pcli.web.html import pages
from pcli.web.html.links import Links

_STATUSES = {NotAllowedError: 403, NotFoundError: 404, StaleError: 409, UnavailableError: 503}


def visitor_of(request: Request) -> Visitor:
    """The guard has identified them, for every route but /healthz and /sign-in."""
    visitor: Visitor = request.state.visitor
    return visitor


def links_of(request: Request) -> Links:
    return Links(request.state.root, request.scope["path"], dict(request.query_params))


def post_route(path: str, handler: Callable[[Request, bytes], Response]) -> Route:
    """The handler gets the body and a thread, as that of a GET route does, so it may block."""

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(handler, request, await request.body())

    return Route(path, endpoint, methods=["POST"], name=path)


def form_of(body: bytes) -> dict[str, str]:
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def is_for_programs(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics")))


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return _STATUSES.get(type(error), 400) if isinstance(error, PcError) else 500


def error_response(request: Request, error: Exception) -> Response:
    """With the message that the command line would give."""
    if isinstance(error, HTTPException):
        message, headers = error.detail, error.headers
    else:
        message, headers = str(as_expected(error)), None
    if is_for_programs(request):
        return JSONResponse({"error": message}, status_of(error), headers)
    if visitor := getattr(request.state, "visitor", None):  # a stranger could not fetch the page's style
        to = links_of(request)
        page = pages.whole(pages.problem(to, message), to, visitor)
        return HTMLResponse(page, status_of(error), headers)
    return PlainTextResponse(message, status_of(error), headers)

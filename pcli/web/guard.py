"""What every request passes before it reaches a route, so that no route can forget it."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pcli.api import tokens
from pcli.api.requester import Requester
from pcli.errors import NotAllowedError, PcError
from pcli.web import sign_in
from pcli.web.address import ServerAddress
from pcli.web.exchange import error_response, is_for_programs

HEALTH_PATH = "/healthz"
# A response may set any of them itself.
_HEADERS = {
    "Content-Security-Policy": f"{sign_in.BASE_POLICY}; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would have the origin `null`
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RequestGuard:
    """Refuses foreign hosts, forged requests and strangers, and gives each answer its security headers."""

    def __init__(self, app: ASGIApp, server: Requester, address: ServerAddress) -> None:
        self._app, self._server, self._address = app, server, address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        root = self._address.root
        if f"{scope['path']}/".startswith(f"{root}/"):  # else the proxy has taken it off
            scope["path"] = scope["path"].removeprefix(root) or "/"
        request = Request(scope)
        request.state.root = root
        try:
            refusal = await run_in_threadpool(self._admit, request)
        except (HTTPException, NotAllowedError) as error:
            refusal = error_response(request, error)
        except (PcError, OSError) as error:
            self._server.notice(str(error))  # it is not for a stranger's eyes
            refusal = error_response(request, HTTPException(503, "the server cannot read its tokens."))
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> Response | None:
        """Raises or gives a refusal, or else notes the visitor in the request."""
        path, host = request.scope["path"], request.headers.get("host", "")
        if path == HEALTH_PATH:
            return None  # a load balancer asks by address
        if not self._address.accepts_host(host):
            raise HTTPException(400, "this server does not answer to that host name.")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        has_bearer = scheme.lower() == "bearer"
        cookie = None if has_bearer else request.cookies.get(sign_in.cookie_name(self._address))
        if request.method not in ("GET", "HEAD") and _may_be_forged(
            request, self._address.own_origin(host), bool(cookie)
        ):
            raise NotAllowedError("the request does not come from this server's own pages.")
        if path == sign_in.PATH:
            return None
        visitor = tokens.identify(self._server, "cookie" if cookie else "token", cookie or bearer.strip())
        if visitor:
            request.state.visitor = visitor
            return None
        if has_bearer or is_for_programs(request):
            message = "this needs a valid token, as `Authorization: Bearer TOKEN`. `pc token add` makes one."
            raise HTTPException(401, message, sign_in.CHALLENGE)
        problem = (
            "You were signed out: your token was removed, or your sign-in has expired." if cookie else ""
        )
        return sign_in.form(request, sign_in.address_of(request) if request.method == "GET" else "", problem)


def _may_be_forged(request: Request, own_origin: str, has_cookie: bool) -> bool:
    """No page can set these headers. SameSite is not enough: another port or subdomain is the same site."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if origin is None and site is None:
        return has_cookie
    return origin not in (None, own_origin) or site not in (None, "same-origin")

"""Signing a browser in and out."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Template
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from pcli.api import tokens
from pcli.web.address import ServerAddress
from pcli.web.exchange import form_of, links_of, post_route

PATH = "/sign-in"
CHALLENGE = {"WWW-Authenticate": 'Bearer realm="pc"'}
BASE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_WRONG = "That token is wrong, or was removed."


def cookie_name(address: ServerAddress) -> str:
    """Cookies know no ports, so the port keeps two projects on one machine apart."""
    prefix = "__Secure-" if address.root else "__Host-"  # the second would send it to the host's other paths
    return f"{prefix if address.is_encrypted else ''}pc-{address.port}"


def address_of(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return links_of(request).root + quote(request.scope["path"]) + (f"?{query}" if query else "")


def form(request: Request, next_address: str = "", problem: str = "") -> Response:
    """Its style is within it, since a stranger can fetch nothing else."""
    template, style = _template()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = {"Content-Security-Policy": f"{BASE_POLICY}; style-src 'sha256-{digest}'"}
    page = template.render(style=style, next=next_address, problem=problem, to=links_of(request))
    return HTMLResponse(page, 401, CHALLENGE | policy)


def _open(request: Request) -> Response:
    link = request.query_params.get("link")
    if not link or request.method == "HEAD":
        refused = request.query_params.get("refused", "")
        return form(request, refused, _WRONG if refused else "")
    cookie = tokens.sign_in(request.app.state.server, "link", link)
    return _signed_in(request, cookie) if cookie else form(request, "", "That link is used or has expired.")


def _submit(request: Request, body: bytes) -> Response:
    fields, to = form_of(body), links_of(request)
    next_address = to.own(fields.get("next", "")) or to.at("/")
    if cookie := tokens.sign_in(request.app.state.server, "token", fields.get("token", "").strip()):
        return _signed_in(request, cookie, next_address)
    response = form(request, next_address, _WRONG)
    # A browser cannot go back to the answer to a POST, so a GET takes its place in the history.
    response.headers["Refresh"] = f"0; url={to.at(PATH, refused=next_address)}"
    return response


def _sign_out(request: Request, body: bytes) -> Response:
    tokens.sign_out(request.app.state.server, request.cookies.get(cookie_name(request.app.state.address), ""))
    return _signed_in(request, "")


def _signed_in(request: Request, cookie: str, next_address: str = "") -> Response:
    """An empty cookie signs out."""
    address = request.app.state.address
    response = RedirectResponse(next_address or links_of(request).at("/"), 303)
    response.set_cookie(
        cookie_name(address),
        cookie,
        tokens.COOKIE_LIFE if cookie else 0,
        path=address.root or "/",
        secure=address.is_encrypted,
        httponly=True,
        samesite="lax",  # under Strict, a link in a message would always lead to the form
    )
    return response


@cache
def _template() -> tuple[Template, str]:
    folder = files(__package__) / "templates"
    page, style = ((folder / name).read_text("utf-8") for name in ("sign_in.html.j2", "sign_in.css"))
    return Template(page, autoescape=True), style


ROUTES = [Route(PATH, _open), post_route(PATH, _submit), post_route("/sign-out", _sign_out)]

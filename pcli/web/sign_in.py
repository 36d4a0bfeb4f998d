"""Signing a browser in and out."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Template
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from pcli.api import tokens
from pcli.web.address import ServerAddress
from pcli.web.exchange import form_of, post_route

PATH = "/sign-in"
CHALLENGE = {"WWW-Authenticate": 'Bearer realm="pc"'}
BASE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads // and /\ as the start of another host


def cookie_name(address: ServerAddress) -> str:
    """Cookies know no ports, so the port keeps two projects on one machine apart."""
    return f"{'__Host-' if address.is_encrypted else ''}pc-{address.port}"


def address_of(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def form(next_address: str, problem: str = "") -> Response:
    """Its style is within it, since a stranger can fetch nothing else."""
    template, style = _template()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = {"Content-Security-Policy": f"{BASE_POLICY}; style-src 'sha256-{digest}'"}
    page = template.render(style=style, next=next_address, problem=problem)
    return HTMLResponse(page, 401, CHALLENGE | policy)


def _open_link(request: Request) -> Response:
    link = request.query_params.get("link")
    if not link or request.method == "HEAD":
        return form("/")
    cookie = tokens.sign_in(request.app.state.server, "link", link)
    return _signed_in(request, cookie, "/") if cookie else form("/", "That link is used or has expired.")


def _submit(request: Request, body: bytes) -> Response:
    fields = form_of(body)
    next_address = fields["next"] if _OWN_ADDRESS.fullmatch(fields.get("next", "")) else "/"
    cookie = tokens.sign_in(request.app.state.server, "token", fields.get("token", "").strip())
    if not cookie:
        return form(next_address, "That token is wrong, or was removed.")
    return _signed_in(request, cookie, next_address)


def _sign_out(request: Request, body: bytes) -> Response:
    tokens.sign_out(request.app.state.server, request.cookies.get(cookie_name(request.app.state.address), ""))
    return _signed_in(request, "", "/")


def _signed_in(request: Request, cookie: str, next_address: str) -> Response:
    """An empty cookie signs out."""
    address, response = request.app.state.address, RedirectResponse(next_address, 303)
    life = tokens.COOKIE_LIFE if cookie else 0
    # Lax, since under Strict a link in a message would always lead to the form.
    response.set_cookie(
        cookie_name(address), cookie, life, secure=address.is_encrypted, httponly=True, samesite="lax"
    )
    return response


@cache
def _template() -> tuple[Template, str]:
    folder = files(__package__) / "templates"
    page, style = ((folder / name).read_text("utf-8") for name in ("sign_in.html.j2", "sign_in.css"))
    return Template(page, autoescape=True), style


ROUTES = [Route(PATH, _open_link), post_route(PATH, _submit), post_route("/sign-out", _sign_out)]

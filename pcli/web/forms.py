"""The pages' actions. Each has a form that asks for a reason, and that works without a script too."""

import secrets
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from pcli.api import actions, limited_reads, pages
from pcli.api.actions import Order
from pcli.api.tokens import Visitor
from pcli.core.token import role_for
from pcli.errors import NotAllowedError, PcError
from pcli.web.exchange import form_of, post_route, status_of, visitor_of
from pcli.web.html import pages as html
from pcli.web.pages import TOLD_COOKIE, page_response

_PATH = "/actions/{verb}"
_PARAM = "param."  # before a param's name, in the name of its field
_IN_LINKS = ("target", "step", "wait_id", "finding", "from", "by")
_LONGEST_TOLD = 400  # characters, so that they fit into a cookie


def _order(request: Request, fields: Mapping[str, str]) -> Order:
    """An empty field is one that was not given."""
    verb, token = request.path_params["verb"], visitor_of(request).token
    if verb not in html.VERBS:
        raise HTTPException(404)
    if not token.may(verb):
        raise NotAllowedError(f"only an {role_for(verb)} can {html.VERBS[verb].button.lower()}.")
    given = {name: value for name, value in fields.items() if value.strip()}
    params = {name.removeprefix(_PARAM): value for name, value in given.items() if name.startswith(_PARAM)}
    return Order(
        verb, given.get("target", ""), given.get("reason"), given.get("step"), params, given.get("date"),
        given.get("wait_id"), given.get("finding") if verb == "ack" else None,
        given.get("from") if verb == "repair" else None, given.get("seen", ""),
        given.get("by") if verb == "resume" else None,
    )  # fmt: skip


def _form(visitor: Visitor, order: Order) -> html.ActionForm:
    key = secrets.token_urlsafe(16)
    if order.verb in ("start", "pause", "resume") or order.finding:
        limited_reads.require_chain(visitor.token, order.target)
        params = pages.params_of(visitor, order.target) if order.verb == "start" else {}
        subject = (order.target or "all chains") + (f", paused by {order.by}" if order.by else "")
        return html.ActionForm(order, subject, _chain_address(order), key, params)
    page = pages.run_page(visitor, order.target)
    run, approval = page.report.run, None
    if role_for(order.verb) == "approver":
        approval = next((each for each in page.approvals if each.id == order.wait_id), None)
        if approval is None:
            raise PcError(
                "that question is no longer open.", hint="The run's journal tells what became of it."
            )
    subject = f"{f'{order.step} in ' if order.step else ''}{run.chain} #{run.id}"
    subject += f" from {order.afresh_from}" if order.afresh_from else ""
    reloads = page.report.reloads(order.step) if order.verb == "repair" and not order.afresh_from else []
    return html.ActionForm(order, subject, f"/runs/{run.id}", key, approval=approval, reloads=reloads)


def _chain_address(order: Order) -> str:
    """Of the page that has the button."""
    return html.chain_address(order.target) if order.target and not order.finding else "/"


def _ask(request: Request) -> Response:
    """A link names what to act on. It cannot fill in the reason or a param."""
    named = {name: request.query_params.get(name, "") for name in _IN_LINKS}
    visitor, order = visitor_of(request), _order(request, named)
    order = replace(order, seen=actions.stamp_of(visitor, order))
    return page_response(request, html.form(_form(visitor, order)))


def _act(request: Request, body: bytes) -> Response:
    visitor, fields = visitor_of(request), form_of(body)
    order = _order(request, fields)
    try:
        if not order.reason:
            raise PcError("give a reason, for the journal.")
        receipt = actions.perform(visitor, order, fields.get("key") or None)
    except PcError as error:
        again = _form(visitor, order)._replace(problem=str(error))
        return page_response(request, html.form(again), status_of(error))
    response = RedirectResponse(f"/runs/{receipt.run}" if receipt.run else _chain_address(order), 303)
    told = "\n".join([f"{html.VERBS[order.verb].done}.", *receipt.remarks])[:_LONGEST_TOLD]
    response.set_cookie(TOLD_COOKIE, quote(told, safe="", errors="replace"), 30, httponly=True)
    return response


ROUTES = [Route(_PATH, _ask), post_route(_PATH, _act)]

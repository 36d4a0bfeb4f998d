"""The pages' actions. Each has a form that asks for a reason, and that works without a script too."""

import re
import secrets
from collections.abc import Mapping
from typing import get_args
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pcli.api import actions
from pcli.api.actions import PARAM, Receipt
from pcli.api.forms import FormFacts, form_facts
from pcli.api.rights import Order, require_role
from pcli.core.token import Verb, role_for
from pcli.errors import FieldError, PcError
from pcli.web.exchange import form_of, links_of, post_route, status_of, visitor_of
from pcli.web.html import pages as html
from pcli.web.html.forms import ActionForm, told
from pcli.web.html.links import IN_LINKS, Links
from pcli.web.pages import TOLD_COOKIE, page_response

_PATH = "/actions/{verb}"
_LONGEST_TOLD = 3000  # bytes, so that they fit into a cookie


def _order(request: Request, fields: Mapping[str, str]) -> Order:
    """An empty field is one that was not given."""
    verb = request.path_params["verb"]
    if verb not in get_args(Verb):
        raise HTTPException(404)
    require_role(visitor_of(request).token, verb)
    given = {name: value for name, value in fields.items() if value.strip()}
    lines = (line.partition("=") for line in given.get("more", "").splitlines() if line.strip())
    params = {name.strip(): value.strip() for name, _, value in lines}
    params |= {name.removeprefix(PARAM): value for name, value in given.items() if name.startswith(PARAM)}

    def only_for(its_verb: Verb, name: str) -> str | None:
        return given.get(name) if verb == its_verb else None

    return Order(
        verb, given.get("target", ""), given.get("reason"), given.get("step"), params,
        only_for("start", "date"), given.get("wait_id"), only_for("ack", "finding"),
        only_for("repair", "from"), given.get("seen", ""), only_for("resume", "by"),
        only_for("start", "file"),
    )  # fmt: skip


def _ask(request: Request) -> Response:
    to = links_of(request)
    named = {name: to.query.get(name, "") for name in IN_LINKS}
    order = _order(request, named)
    facts = form_facts(visitor_of(request), order)
    if role_for(order.verb) == "approver" and not facts.approval:
        raise PcError(f"That question is no longer open{': ' * bool(facts.outcome)}{facts.outcome}")
    # The key is random, so that a form that is sent twice acts once.
    hidden = {"seen": facts.stamp, "key": secrets.token_urlsafe(16), "back": _page_before(request)}
    return page_response(request, html.form(to, ActionForm(order, facts, named | hidden)))


def _page_before(request: Request) -> str:
    """That which has the button, with its search."""
    to, found = links_of(request), re.fullmatch(r"https?://[^/]+(/.*)", request.headers.get("referer", ""))
    if not found or request.headers.get("sec-fetch-site") not in (None, "same-origin"):
        return ""
    return "" if found[1].startswith((to.at("/actions/"), to.at("/sign-in"))) else to.own(found[1])


def _act(request: Request, body: bytes) -> Response:
    visitor, fields, to = visitor_of(request), form_of(body), links_of(request)
    order = _order(request, fields)
    try:
        if not order.reason:
            raise FieldError("reason", "give a reason, for the journal.")
        if not all("=" in line for line in fields.get("more", "").splitlines() if line.strip()):
            raise FieldError("more", "write each param on a line of its own, like PLANT=1000.")
        receipt = actions.perform(visitor, order, fields.get("key") or None)
    except PcError as refusal:
        try:
            facts = form_facts(visitor, order)
        except PcError:  # what was typed must come back all the same
            facts = FormFacts()
        return page_response(
            request, html.form(to, ActionForm(order, facts, fields, refusal)), status_of(refusal)
        )
    # A script cannot read where a redirect leads, and to follow it would use the cookie up.
    status = 204 if "pc-script" in request.headers else 303
    response = Response(None, status, {"Location": _page_after(to, order, receipt, fields.get("back", ""))})
    text = quote("\n".join(told(order, receipt)), safe="", errors="replace")[:_LONGEST_TOLD]
    response.set_cookie(TOLD_COOKIE, text, 30, path=to.root or "/", httponly=True)
    return response


def _page_after(to: Links, order: Order, receipt: Receipt, before: str) -> str:
    """The run's, if the order has set a whole run going. Else the page that has the button."""
    is_whole = order.verb in ("start", "approve", "reject") or (order.verb == "repair" and not order.step)
    if receipt.run and (is_whole or not to.own(before)):
        return to.run(receipt.run)
    is_chain = order.verb in ("pause", "resume") and order.target
    return to.own(before) or (to.chain(order.target) if is_chain else to.at("/"))


ROUTES = [Route(_PATH, _ask), post_route(_PATH, _act)]

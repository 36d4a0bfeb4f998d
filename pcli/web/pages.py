"""The routes of the pages. An open page keeps asking for itself, and gets only what has changed."""

import hashlib
import math
import re
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from pcli.api import limited_reads
from pcli.api import pages as reading
from pcli.api.monitor_page import Search, monitor_page
from pcli.api.rejected_rows import rejected_as_csv, rejected_page
from pcli.api.tokens import Visitor
from pcli.errors import PcError
from pcli.web.exchange import links_of, visitor_of
from pcli.web.html import pages as html
from pcli.web.html.links import Links
from pcli.web.html.pages import PageBody

TOLD_COOKIE = "pc-told"  # carries what came of an action to the next page, which clears it
_LONGEST_FILE_NAME = 200
_REUSE = 1.6  # seconds; an open page asks again as they end, so a change shows within two
_REUSE_PER_CPU = 10  # so that no page takes more than a tenth of a core, however large the project
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass
class _Rendering:
    expires: float
    body: PageBody | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)


class RecentPages:
    """Lets all who have the same page open share one rendering of it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._kept: dict[Hashable, _Rendering] = {}

    def get(self, key: Hashable, render: Callable[[], PageBody], *, fresh: bool) -> tuple[PageBody, float]:
        """With the seconds after which a newer one is to be had."""
        with self._lock:
            now = self._clock()
            self._kept = {each: kept for each, kept in self._kept.items() if kept.expires + _REUSE > now}
            kept = self._kept.setdefault(key, _Rendering(now))
        with kept.turn:
            begin, cpu = self._clock(), time.thread_time()
            if fresh or kept.body is None or kept.expires <= begin:
                kept.body = render()
                cost = 0 if fresh else time.thread_time() - cpu  # a first visit also pays for imports
                kept.expires = begin + max(_REUSE, cost * _REUSE_PER_CPU)
            return kept.body, max(kept.expires - self._clock(), 0)


def page_response(request: Request, body: PageBody, status: int = 200) -> Response:
    to, told = links_of(request), unquote(request.cookies.get(TOLD_COOKIE, ""), errors="ignore").splitlines()
    response = HTMLResponse(html.whole(body, to, visitor_of(request), told), status)
    if told:
        response.delete_cookie(TOLD_COOKIE, to.root or "/")
    return response


def _page(path: str, render: Callable[..., PageBody]) -> Route:
    """`render` gets the visitor, the page's links, and the values in its path."""

    def endpoint(request: Request) -> Response:
        visitor, shown = visitor_of(request), request.headers.get("if-none-match")
        key = request.url.path, request.url.query, visitor.token.role, visitor.token.chains
        recent: RecentPages = request.app.state.recent_pages
        rendering = partial(render, visitor, links_of(request), *request.path_params.values())
        body, pause = recent.get(key, rendering, fresh=not shown)
        if not shown:
            return page_response(request, body)
        tag = f'"{hashlib.sha256(body.html.encode()).hexdigest()[:32]}"'
        headers = {"ETag": tag, "Pc-Pause": str(math.ceil(pause * 1000))}
        if shown.removeprefix("W/") == tag:  # a proxy that compresses makes it weak
            return Response(None, 304, headers)
        return HTMLResponse(body.html, 200, headers | {"Pc-Title": quote(body.title)})

    return Route(path, endpoint, name=path)


def _monitor(visitor: Visitor, to: Links) -> PageBody:
    search = Search(to.text("q"), to.text("component"), to.text("status"))
    rows = None if any(to.query.values()) else html.CARDS  # a later part of a list needs them all
    return html.monitor(to, monitor_page(visitor, search, rows), visitor.token)


def _chain(visitor: Visitor, to: Links, name: str) -> PageBody:
    return html.chain(to, reading.chain_page(visitor, name, to.number("before")))


def _runs(visitor: Visitor, to: Links) -> PageBody:
    chain, status, date = to.text("chain"), to.text("status"), to.text("date") or None
    if date and not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", date):
        raise PcError("`date` must be like 2027-01-04.")
    chains, statuses = [reading.pattern_for(visitor, chain)] if chain else [], [status] if status else []
    found = limited_reads.list_runs(visitor, chains, statuses, to.number("before"), date=date)
    return html.runs(to, found, reading.night_buttons(visitor, chain, date) if chain and date else [])


def _run(visitor: Visitor, to: Links, run: str) -> PageBody:
    return html.run(to, reading.run_page(visitor, run))


def _step(visitor: Visitor, to: Links, run: str) -> PageBody:
    return html.step(to, reading.step_page(visitor, run, to.query.get("name", ""), to.number("attempt")))


def _rejected(visitor: Visitor, to: Links, run: str) -> PageBody:
    step, skip = to.query.get("name", ""), max((to.number("rows") or 1) - 1, 0)
    return html.rejected(
        to, rejected_page(visitor, run, step, to.number("attempt"), to.number("request"), skip)
    )


def _forecast(visitor: Visitor, to: Links) -> PageBody:
    return html.forecast(to, reading.forecast_page(visitor))


def _summary(visitor: Visitor, to: Links) -> PageBody:
    days = to.number("days") or 30
    if days not in html.SUMMARY_DAYS:
        raise PcError(f"`days` must be one of {', '.join(map(str, html.SUMMARY_DAYS))}.")
    return html.summary(to, reading.summary_page(visitor, days), days)


def _download(
    path: str, read: Callable[..., tuple[str, Iterator[bytes]]], which: str, media_type: str
) -> Route:
    """Of a step. `which` is the number in the query that tells one of its files from another."""

    def endpoint(request: Request) -> Response:
        to = links_of(request)
        step = to.query.get("name", "")
        name, chunks = read(visitor_of(request), request.path_params["id"], step, to.number(which))
        name = re.sub(r"(?a)[^\w.-]+", "_", name)
        name = name if len(name) <= _LONGEST_FILE_NAME else f"{name[: _LONGEST_FILE_NAME - 40]}_{name[-39:]}"
        return StreamingResponse(
            chunks, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type
        )

    return Route(path, endpoint, name=path)


def _asset(request: Request) -> Response:
    name = request.path_params["name"]
    if (content := html.asset(name)) is None:
        raise HTTPException(404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(content, 200, headers, _MEDIA_TYPES[PurePath(name).suffix])


ROUTES = [
    _page("/", _monitor),
    _page("/chains/{name}", _chain),
    _page("/runs", _runs),
    _page("/runs/{id}", _run),
    _page("/runs/{id}/step", _step),
    _page("/runs/{id}/rejected", _rejected),
    _download("/runs/{id}/rejected.csv", rejected_as_csv, "request", "text/csv"),
    _download("/runs/{id}/output", reading.whole_output, "attempt", "text/plain"),
    _page("/forecast", _forecast),
    _page("/summary", _summary),
    Route("/static/{name}", _asset),
]

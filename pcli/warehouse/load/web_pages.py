"""The rows of a web API, page by page. It fails wherever it could otherwise miss a page or never end."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urljoin, urlsplit

from requests import Response

from pcli.core.placeholders import percent_encoded
from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.formats.json import leaf_paths
from pcli.warehouse.load.web_api import WebApi
from pcli.warehouse.specs import Load, Pages

_NOTHING: Any = object()
_LISTED_PATHS = 20
_MOST_KEYS = 200  # some APIs have data for keys


def rows_in_pages(api: WebApi, spec: Load, path: str, known_keys: set[str]) -> Iterator[object]:
    """`path` has its placeholders filled in.

    `known_keys` are those of an API that leaves the pointer out of its last page, and this adds to them.
    A first page with no other keys may then lack the pointer too. One with a new key may have renamed it.
    """
    pages, url = None if spec.pages == Pages() else spec.pages, api.url_of(path)
    bare = ""  # the URL with no page number, if `path` does not say where they begin
    if pages and (name := pages.offset or pages.number) and not _parameter(url, name):
        bare = url if pages.number else ""
        url = _with_parameter(url, name, "0" if pages.offset else "1")
    asked, given = set[int](), set[int]()  # hashes, which keep memory flat
    keys = {""}  # stands for the page itself, which may be a plain list
    for number in count(1):
        what = f"page {number:,} of " * bool(pages) + ((spec.path or "").partition("?")[0] or "/")
        page = _Page(api, url, what, api.get(url, what))
        rows = page.rows(spec, may_be_one=not pages)
        if pages and bare and number == 1 and _first_rows(api, bare, what, spec) not in (None, rows[:1]):
            hint = f"Write ?{pages.number}=0 or ?{pages.number}=1 in `path`, whichever is its first page."
            raise page.error("differs from what comes with no number, so the pages may count from 0", hint)
        if rows and _is_repeated(repr(rows), given):
            raise page.error("repeats an earlier page", "Check the parameter that `pages` names.")
        keys.update(page.keys[: max(_MOST_KEYS - len(keys), 0)])
        if pages and page.lacks_pointer(pages):
            if number > 1:
                known_keys |= keys
            elif rows and not (pages.optional or {"", *page.keys} <= known_keys):
                page.check_is_only_one(pages, spec.rows)
        yield from rows
        asked.add(hash(url))
        if not pages or not (url := page.next_url(pages, len(rows))):
            return
        if hash(url) in asked:
            raise page.error(f"repeats an earlier {'cursor' if pages.cursor else 'link'}, so it has no end")


def _first_rows(api: WebApi, url: str, what: str, spec: Load) -> list[object] | None:
    """At most one. None if the API does not take this request."""
    response = api.answer(url, what)
    if response.status_code == 429 or response.status_code >= 500:
        raise api.refusal(response, what)
    with suppress(StepError):
        return _Page(api, url, what, response).rows(spec, may_be_one=False)[:1] if response.ok else None
    return None


def _is_repeated(text: str, seen: set[int]) -> bool:
    known = len(seen)
    seen.add(hash(text))
    return len(seen) == known


class _Page:
    def __init__(self, api: WebApi, url: str, what: str, response: Response) -> None:
        self._api, self._url, self._what, self.response = api, url, what, response
        try:  # a float would round an amount
            self._body = json.loads(self.response.content, parse_float=Decimal, parse_constant=Decimal)
        except (ValueError, RecursionError):
            if self.response.status_code != 204:
                raise self.error("is not JSON", api.quoted(self.response) or "It is empty.") from None
            self._body = []
        self.keys = list(leaf_paths(self._body)) if isinstance(self._body, dict) else []

    def error(self, fault: str, hint: str = "") -> StepError:
        return StepError(f"{self._what} at {self._api.name} {fault}.", hint=hint, sendable=True)

    def rows(self, spec: Load, *, may_be_one: bool) -> list[object]:
        """A null is no empty list, since many APIs send one with an error."""
        path = spec.rows
        found = _value_at(self._body, path) if path and self.response.status_code != 204 else self._body
        if isinstance(found, list) or (path and found is None and spec.optional):
            return found or []
        if path and found is None:
            hint = "If that is how the API says that it has no rows, set `optional: true`."
            raise self.error(f"has null under {path}", f"{self._api.quoted(self.response)} {hint}")
        if not path and may_be_one and isinstance(found, dict):
            return [found]
        fault = f"has no list under {path}" if path else "is no list, so `rows` must say where its list is"
        raise self.error(fault, self._outline())

    def lacks_pointer(self, pages: Pages) -> bool:
        """A null is a pointer too, which says that no page follows."""
        return bool(pages.pointer) and self._pointer(pages) is _NOTHING

    def check_is_only_one(self, pages: Pages, rows_path: str | None) -> None:
        """With no pointer. Its path could be misspelt, unless the answer has nothing that could be meant."""
        hint = "Correct `pages`. If the API leaves that out of an only page, add `optional: true` to `pages`."
        fault = "has no Link header with a next page" if pages.link == "header" else ""
        fault = fault or f"has nothing under {pages.pointer}"
        if "next" in self.response.links:
            raise self.error(fault, "It has a Link header, so set `pages: {link: header}`.")
        # A cursor may stand in a row.
        if pages.cursor or any(each != rows_path and _value_at(self._body, each) != {} for each in self.keys):
            raise self.error(fault, f"{self._outline()} {hint}")

    def next_url(self, pages: Pages, rows: int) -> str:
        """Empty after the last page."""
        if name := pages.offset or pages.number:
            if not (value := _parameter(self._url, name)).isdecimal():
                raise self.error(f"is asked for with a value of {name} that is no whole number")
            step = rows if pages.offset else 1
            return _with_parameter(self._url, name, str(int(value) + step)) if rows else ""
        found = self._pointer(pages)
        if found is True or isinstance(found, list | dict):
            raise self.error(f"has no text or number under {pages.pointer}", self._outline())
        value = "" if found is _NOTHING or found is False else as_text(found)
        if value and pages.param:
            return _with_parameter(self._url, pages.param, value)
        try:
            return value and urljoin(self.response.url, value)
        except ValueError:
            raise self.error("links to no URL") from None

    def _pointer(self, pages: Pages) -> Any:
        if pages.link == "header":
            return self.response.links.get("next", {}).get("url", _NOTHING)
        return _value_at(self._body, pages.pointer)

    def _outline(self) -> str:
        listed = ", ".join(self.keys[:_LISTED_PATHS])[:400]
        return f"It has {listed}." if listed else "It has no keys."


def _value_at(value: Any, path: str) -> Any:
    """A key may have dots itself. A number picks from a list, and -1 is its last."""
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        if not index.removeprefix("-").isdecimal() or not -len(value) <= int(index) < len(value):
            return _NOTHING
        return _value_at(value[int(index)], rest) if rest else value[int(index)]
    if not isinstance(value, dict):
        return _NOTHING
    below = (_value_at(value[key], path[len(key) + 1 :]) for key in value if path.startswith(f"{key}."))
    return value[path] if path in value else next((each for each in below if each is not _NOTHING), _NOTHING)


def _parameter(url: str, name: str) -> str:
    return dict(parse_qsl(urlsplit(url).query)).get(name, "")


def _with_parameter(url: str, name: str, value: str) -> str:
    """The others stay just as they are written."""
    parts = urlsplit(url)
    others = [each for each in parts.query.split("&") if each and unquote_plus(each.split("=")[0]) != name]
    own = f"{percent_encoded(name)}={percent_encoded(value)}"
    return parts._replace(query="&".join([*others, own])).geturl()

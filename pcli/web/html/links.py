"""Every address that a page writes, and cutting a long list into parts that link to each other."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from pcli.api.rights import Order
from pcli.errors import PcError

# The fields of an order that a link may fill in, by their names there: never the reason or a param.
IN_LINKS = {
    "target": "target", "step": "step", "wait_id": "wait_id", "finding": "finding", "from": "afresh_from",
    "by": "by", "date": "date",
}  # fmt: skip
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads // and /\ as the start of another host


class Part(NamedTuple):
    key: str  # in the query; its value is `first`
    rows: Sequence[Any]
    first: int  # from 1
    total: int
    previous: str  # an address, or nothing
    next: str


class Links(NamedTuple):
    """As seen from one page."""

    root: str = ""  # the path under which the server is reached
    path: str = "/"  # of the page, below that
    query: Mapping[str, str] = {}

    def at(self, path: str, /, **query: object) -> str:
        given = {name: value for name, value in query.items() if value}
        return self.root + path + (f"?{urlencode(given, errors='replace')}" if given else "")

    def here(self, **changes: object) -> str:
        return self.at(quote(self.path), **{**self.query, **changes})

    def own(self, address: str) -> str:
        """The address if it is one of this server's, and else nothing."""
        return address if address.startswith(f"{self.root}/") and _OWN_PATH.fullmatch(address) else ""

    def chain(self, name: str) -> str:
        return f"{self.root}/chains/{quote(name, safe='')}"

    def run(self, number: int) -> str:
        return f"{self.root}/runs/{number}"

    def night(self, date: object, chain: str = "") -> str:
        return self.at("/runs", chain=chain, date=date)

    def step(self, run: int, name: str, part: str = "step", **more: object) -> str:
        """The name is in the query, since an item's may hold slashes and dots."""
        return self.at(f"/runs/{run}/{part}", name=name, **more)

    def form(self, order: Order) -> str:
        return self.at(
            f"/actions/{order.verb}", **{name: getattr(order, of) for name, of in IN_LINKS.items()}
        )

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def number(self, name: str) -> int | None:
        typed = self.query.get(name)
        if typed is not None and not (typed.isdecimal() and len(typed) < 19):
            raise PcError(f"`{name}` must be a whole number.")
        return None if typed is None else int(typed)

    def part(self, key: str, rows: Sequence[Any], size: int, more: int = 0) -> Part:
        """The part that the address asks for, or the last. `more` rows follow, but have not been read."""
        first = self.number(key) or 1
        skip = first - 1 if first <= len(rows) else max(len(rows) - 1, 0) // size * size
        return self.part_from(key, rows[skip : skip + size], skip, size, len(rows) + more)

    def part_from(self, key: str, rows: Sequence[Any], skip: int, size: int, total: int) -> Part:
        def beginning(at: int) -> str:
            return f"{self.here(**{key: at + 1})}#{key}"

        previous = beginning(max(min(skip, total) - size, 0)) if skip else ""
        following = beginning(skip + size) if skip + size < total else ""
        return Part(key, rows, skip + 1, total, previous, following)

"""The list of chains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from pcli.api.chains import ChainRow
from pcli.views.console import plain, table

_STATES = {
    "new": ("+", "cyan"),
    "active": ("✔", "green"),
    "modified": ("~", "yellow"),
    "deleted": ("-", "red"),
}


def chain_tree(listings: Sequence[ChainRow]) -> RenderableType:
    """By component. A subchain that a row names stands under each of its meta chains instead."""
    by_name = {each.chain.lower(): each for each in listings}
    called = {name for each in listings for name in each.subchains}
    shown: set[str] = set()

    def chain_rows(name: str, indent: str, mark: str) -> Iterator[tuple[str | Text, ...]]:
        again = name in shown and bool(by_name[name].subchains)
        shown.add(name)
        yield _row(by_name[name], f"{indent}{mark}", " …" if again else "")
        for inner in () if again else by_name[name].subchains:
            if inner in by_name:
                yield from chain_rows(inner, indent + " " * len(mark), "└ ")

    rows: list[tuple[str | Text, ...]] = []
    above: list[str] = []
    # Chains that only call each other have no top; the second round lists them.
    for listing in sorted(listings, key=lambda each: (each.chain.lower() in called, _component_order(each))):
        if listing.chain.lower() not in shown:
            path = _path(listing)
            for depth, part in enumerate(path):
                if [each.lower() for each in path[: depth + 1]] != [
                    each.lower() for each in above[: depth + 1]
                ]:
                    rows.append((plain("  " * depth + part, "bold"), "", "", "", ""))
            above = path
            rows += chain_rows(listing.chain.lower(), "  " * len(path), "")
    return table(
        ("Chain", "State", "Version", "Start", "Description"),
        rows,
        right=("Version",),
        fold=("Start", "Description"),
    )


def _path(listing: ChainRow) -> list[str]:
    return [part.strip() for part in listing.component.split("/") if part.strip()] or ["Not assigned"]


def _component_order(listing: ChainRow) -> tuple[bool, list[str]]:
    path = [part.lower() for part in _path(listing)]
    return path == ["not assigned"], path


def _row(listing: ChainRow, before: str, after: str) -> tuple[str | Text, ...]:
    symbol, style = _STATES[listing.state]
    state = Text(f"{symbol} {listing.state}", style) + Text(", broken" if listing.is_broken else "", "red")
    start = listing.start + (" (not scheduled)" if listing.starts_by_itself and not listing.scheduled else "")
    name = f"{before}{listing.chain}{after}"
    return name, state, str(listing.version or ""), start, listing.description.strip()

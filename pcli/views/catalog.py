"""Chains, their versions and their problems."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pcli.catalog.changes import Listing
from pcli.model.problem import Problem
from pcli.store.versions import Version
from pcli.views.console import iso_time, plain, short_time, table
from pcli.views.starts import start_text

_STATES = {
    "new": ("+", "cyan"),
    "active": ("✔", "green"),
    "modified": ("~", "yellow"),
    "deleted": ("-", "red"),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def problem_line(problem: Problem) -> Text:
    style = "bold red" if problem.severity == "error" else "bold yellow"
    place = plain(f"{problem.place}: " if problem.place else "")
    return Text.assemble(
        place, (problem.severity, style), plain(f": {problem.message} "), (f"[{problem.code}]", "dim")
    )


def listing_json(listing: Listing) -> dict[str, Any]:
    return {
        "chain": listing.name,
        "description": listing.chain.description,
        "component": listing.chain.component,
        "state": listing.state,
        "version": listing.version,
        "scheduled": listing.scheduled,
    }


def chain_tree(listings: Sequence[Listing], subchains: Mapping[str, Sequence[str]]) -> RenderableType:
    """By component. A chain that `subchains` names stands under each of its meta chains instead."""
    by_name = {each.name.lower(): each for each in listings}
    called = {name for meta, names in subchains.items() if meta in by_name for name in names}
    shown: set[str] = set()

    def chain_rows(name: str, indent: str, mark: str) -> Iterator[tuple[str | Text, ...]]:
        again = name in shown and bool(subchains.get(name))
        shown.add(name)
        yield _row(by_name[name], f"{indent}{mark}", " …" if again else "")
        for inner in () if again else subchains.get(name, ()):
            if inner in by_name:
                yield from chain_rows(inner, indent + " " * len(mark), "└ ")

    rows: list[tuple[str | Text, ...]] = []
    above: list[str] = []
    # Chains that only call each other have no top; the second round lists them.
    for listing in sorted(listings, key=lambda each: (each.name.lower() in called, _component_order(each))):
        if listing.name.lower() not in shown:
            path = _path(listing)
            for depth, part in enumerate(path):
                if [each.lower() for each in path[: depth + 1]] != [
                    each.lower() for each in above[: depth + 1]
                ]:
                    rows.append((plain("  " * depth + part, "bold"), "", "", "", ""))
            above = path
            rows += chain_rows(listing.name.lower(), "  " * len(path), "")
    return table(
        ("Chain", "State", "Version", "Start", "Description"),
        rows,
        right=("Version",),
        fold=("Start", "Description"),
    )


def version_json(version: Version, active: int | None, zone: str) -> dict[str, Any]:
    return {
        "version": version.number,
        "active": version.number == active,
        "activated": iso_time(version.activated, zone),
        "user": version.user,
        "reason": version.reason,
    }


def versions_table(history: Sequence[Version], active: int | None, zone: str) -> RenderableType:
    rows = [
        (str(number), "✔ active" if number == active else "", short_time(at, zone, 0), user, reason or "")
        for number, _, at, user, reason in history
    ]
    return table(
        ("Version", "State", "Activated", "By", "Reason"), rows, right=("Version",), fold=("Reason",)
    )


def diff_lines(name: str, old: str, new: str, old_title: str, new_title: str) -> Iterator[Text]:
    lines = difflib.unified_diff(
        old.splitlines(), new.splitlines(), f"{name}, {old_title}", f"{name}, {new_title}", lineterm=""
    )
    return (plain(line, _DIFF_STYLES.get(line[:1], "")) for line in lines)


def _path(listing: Listing) -> list[str]:
    return [part.strip() for part in listing.chain.component.split("/") if part.strip()] or ["Not assigned"]


def _component_order(listing: Listing) -> tuple[bool, list[str]]:
    path = [part.lower() for part in _path(listing)]
    return path == ["not assigned"], path


def _row(listing: Listing, before: str, after: str) -> tuple[str | Text, ...]:
    symbol, style = _STATES[listing.state]
    state = Text(f"{symbol} {listing.state}", style) + Text(", broken" if listing.is_broken else "", "red")
    start = start_text(listing.chain.start) if listing.modified or listing.active else ""
    if start and listing.chain.start.kind != "api" and not listing.scheduled:
        start += " (not scheduled)"
    return (
        f"{before}{listing.name}{after}",
        state,
        str(listing.version or ""),
        start,
        listing.chain.description.strip(),
    )

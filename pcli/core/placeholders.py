"""`${params.X}` and its kin, and the items of `for_each` that they can give.

In a URL, no part of a password may pass for the host.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import quote

from pcli.core.limits import FILLED_CHARACTERS, ITEM_CHARACTERS, ITEMS_PER_STEP
from pcli.core.text import harmless, lookup, matches
from pcli.errors import StepError

# Only dotted names are ours: `${HOME}` stays as it is.
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{\s*([A-Za-z_]+)\.([^{}]*?)\s*\}")
_CREDENTIALS = re.compile(r"(?<=://)[^/?]*(?=@)|(?<=[?&]password=)[^&]*|(?<=[?&](?:user|pass)=)[^&]*")
_VALUE = re.compile(r"(?<!\$)\$\{[^{}]*\}")


class Placeholder(NamedTuple):
    root: str  # params, steps, run, env, connections or delta, in lower case
    path: str  # what follows the first dot

    def __str__(self) -> str:
        return f"${{{self.root}.{self.path}}}"


class Scope(NamedTuple):
    """The values that placeholders and conditions can name."""

    env: Mapping[str, str]
    params: Mapping[str, str] = {}
    run: Mapping[str, str] = {}  # id, chain, date and, after a file start, file
    # A step's outputs, with `status` and `exit_code`; None if the chain has no such step.
    outputs: Callable[[str], Mapping[str, str] | None] = lambda step: None
    connections: Mapping[str, str] = {}  # their URLs as typed, by lower-case name
    delta: Mapping[str, str] = {}  # `from`, while a load asks a web API

    def value(self, placeholder: Placeholder) -> str | None:
        root, path = placeholder
        if root == "env":
            return self.env.get(path)
        if root in ("params", "delta"):
            return lookup(self.params if root == "params" else self.delta, path)
        if root == "steps":
            step, _, key = path.partition(".")
            return lookup(self.outputs(step) or {}, key)
        if root == "connections":
            typed = self.connections.get(path.lower())
            return typed and checked_url(
                fill_url(typed, self._replace(connections={})), f"the connection {path}"
            )
        if root != "run":
            return None
        key, _, form = path.partition(":")
        value = self.run.get(key.lower())
        if value and form and key.lower() == "date":
            return date.fromisoformat(value).strftime(form)
        return None if form else value


def find_placeholders(text: str) -> Iterator[Placeholder]:
    for match in _PLACEHOLDER.finditer(text):
        if match[1]:
            yield Placeholder(match[1].lower(), match[2])


def fill(text: str, scope: Scope) -> str:
    """One pass, so a value that looks like a placeholder stays text."""
    added = 0

    def replacement(match: re.Match[str]) -> str:
        nonlocal added
        if not match[1]:
            return "${"
        placeholder = Placeholder(match[1].lower(), match[2])
        value = scope.value(placeholder)
        if value is None:
            raise StepError(f"{placeholder} has no value.")
        if (added := added + len(value)) > FILLED_CHARACTERS:
            raise StepError(f"{placeholder} takes a text past the limit of {FILLED_CHARACTERS:,} characters.")
        return value

    return _PLACEHOLDER.sub(replacement, text) if "${" in text else text


def could_be(typed: str, name: str, params: Mapping[str, str] = {}) -> bool:
    """Whether filling it in could give the name. Any placeholder but these params may stand for anything."""

    def known(match: re.Match[str]) -> str:
        value = lookup(params, match[2]) if (match[1] or "").lower() == "params" else None
        return match[0] if value is None else value

    return matches(name, [_VALUE.sub("*", _PLACEHOLDER.sub(known, typed))])


def fill_all(value: Any, scope: Scope) -> Any:
    """Fills every text inside a JSON value."""
    if isinstance(value, str):
        return fill(value, scope)
    if isinstance(value, dict):
        return {key: fill_all(item, scope) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fill_all(item, scope) for item in value]
    return value


def fill_url(text: str, scope: Scope) -> str:
    """Values are percent-encoded where they give the user or password, and stay as they are elsewhere."""

    def encoded(credentials: re.Match[str]) -> str:
        # In `//${env.LOGIN}@host`, one value may hold both.
        holds_both = _VALUE.fullmatch(credentials[0]) and text.endswith("://", 0, credentials.start())
        filled = _VALUE.sub(lambda value: percent_encoded(fill(value[0], scope)), credentials[0])
        return filled.replace("%3A", ":", 1) if holds_both else filled

    return fill(_CREDENTIALS.sub(encoded, text), scope)


def fill_path(text: str, scope: Scope) -> str:
    """For the path and query of a URL. No value can add a parameter, or lead to another path."""
    filled = _VALUE.sub(lambda value: percent_encoded(fill(value[0], scope)), text).replace("$${", "${")
    if {".", ".."} & {*filled.partition("?")[0].split("/")} - {*text.split("/")}:
        raise StepError("a placeholder in `path` holds only dots, which would lead to another path.")
    return filled


def percent_encoded(value: str) -> str:
    return quote(value, safe="", errors="surrogateescape")


def checked_url(url: str, what: str) -> str:
    """Refuses a URL whose password would be cut short. The message quotes none of it."""
    scheme, _, rest = url.strip().partition("://")
    credentials = re.split(r"\?\w+=", rest)[0].rpartition("@")[0]
    ends = "@/" if scheme.lower().startswith("postgres") else "@/?#"
    if not rest.startswith("/") and any(mark in credentials for mark in ends):
        raise StepError(
            f"the URL of {what} has a second @, or a /, ? or # before its @, so its host is unclear.",
            hint="Write the password as ${env.NAME}; or in it, write @ as %40, / as %2F, ? as %3F, # as %23.",
        )
    return url


def listed_items(source: str | Sequence[str], scope: Scope) -> list[str]:
    """Raises StepError if a placeholder has no value, or does not hold a list."""
    return (
        items_in(fill(source, scope)) if isinstance(source, str) else [fill(each, scope) for each in source]
    )


def params_with_items(held: Iterable[str], given: Mapping[str, str], declared: Iterable[str]) -> set[str]:
    """The params of a subchain that get an item, in lower case.

    `held` are the calling step's params that hold one, and `given` is its `params`, as typed.
    """
    items = {name.lower() for name in held}
    passed = {
        name.lower()
        for name, text in given.items()
        if any(each.root == "params" and each.path.lower() in items for each in find_placeholders(text))
    }
    return ((items - {name.lower() for name in given}) | passed) & {name.lower() for name in declared}


def item_names(values: Sequence[str], mask: Callable[[str], str]) -> dict[str, str]:
    """The values by the names that people see. A name that differs from its value gets its number."""
    names = (harmless(mask(value)).replace("\n", "\\n") for value in values)
    return {
        name if name == value else f"{name} #{place}": value
        for place, (name, value) in enumerate(zip(names, values, strict=True), 1)
    }


def items_in(text: str) -> list[str]:
    """A JSON list, or else one item for each line. A null, as from an item that was skipped, is no item."""
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith(("[", "{")):
        return [line.strip() for line in text.split("\n") if line.strip()]
    try:
        values = json.loads(text)
        as_typed = json.loads(text, parse_int=str, parse_float=str)  # so that 1.10 stays 1.10
    except (ValueError, RecursionError) as error:
        raise StepError(f"the list of `for_each` begins like JSON, but cannot be read: {error}.") from None
    if not isinstance(values, list):
        raise StepError("`for_each` needs a JSON list or lines, not a JSON object.")
    return [
        typed if isinstance(typed, str) else json.dumps(value, ensure_ascii=False)
        for value, typed in zip(values, as_typed, strict=True)
        if value is not None
    ]


def check_items(items: Sequence[str], *, may_be_empty: bool, any_case: bool) -> None:
    """Raises StepError. With `any_case`, items that differ only in letter case are the same."""
    if not items and not may_be_empty:
        raise StepError("`for_each` has no items.", hint="If that can be right, set `may_be_empty: true`.")
    if len(items) > ITEMS_PER_STEP:
        raise StepError(f"`for_each` has {len(items):,} items, past the limit of {ITEMS_PER_STEP:,}.")
    places: dict[str, int] = {}
    for place, item in enumerate(items, 1):
        if not item.strip() or "\0" in item:
            raise StepError(f"item {place} of `for_each` is empty, or holds a NUL character.")
        if len(item) > ITEM_CHARACTERS:
            raise StepError(
                f"item {place} of `for_each` is past the limit of {ITEM_CHARACTERS:,} characters."
            )
        if (first := places.setdefault(item.lower() if any_case else item, place)) != place:
            raise StepError(f"`for_each` has {item} twice: as item {first}, and as item {place}.")


def output_lists(outputs: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each key's values as a JSON list, with null for an item that has none. Keys match in any case."""
    spellings = {key.lower(): key for each in reversed(outputs) for key in each}
    folded: list[Callable[[str], str | None]] = [
        {key.lower(): value for key, value in each.items()}.get for each in outputs
    ]
    return {
        spelt: json.dumps([value_of(key) for value_of in folded], ensure_ascii=False)
        for key, spelt in spellings.items()
    }


class EmptyLists(dict[str, str]):
    """The outputs of a step that had no items: whichever is asked for is an empty list."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> str:
        return self.get(key.lower(), "[]")

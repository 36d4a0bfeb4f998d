"""The list of a `for_each`: reading it from text, what it may hold, and its items' outputs as lists."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence

from pcli.errors import StepError
from pcli.model.limits import ITEM_CHARACTERS, ITEMS_PER_STEP
from pcli.model.placeholders import Scope, fill, find_placeholders
from pcli.model.text import harmless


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

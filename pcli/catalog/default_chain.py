"""The steps that usually stand around a load: indexes are dropped before it and rebuilt after it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pcli.analysis.subchains import uses_of
from pcli.definition.definitions import Definition, Definitions
from pcli.definition.rendering import Typed
from pcli.model.chain import END, Chain, Link
from pcli.model.names import lookup, spelling

_LOADS = ("infopackage", "dtp")


class DefaultChain(NamedTuple):
    table: str
    drop: str  # the names of the two steps
    rebuild: str
    keys: dict[str, Any]  # that both have


def suggest(
    definitions: Definitions, definition: Definition, keys: dict[str, Any], links: list[Link]
) -> DefaultChain | None:
    """For a new step with these keys, if it is a load into a table whose indexes the chain leaves alone."""
    chain = definition.chain
    variant = lookup(definitions.variants, keys.get("variant", ""))
    given = (variant.values if variant else {}) | keys
    table = given.get("target")
    if str(given.get("type")).lower() not in _LOADS or not isinstance(table, str) or links[0].source == END:
        return None
    for _, use in uses_of(chain):
        if use.how in ("drops_indexes", "builds_indexes") and use.name.lower() == table.lower():
            return None
    shared = {"table": table, "connection": given.get("connection")}
    stem = re.sub(r"[^A-Za-z0-9]+", "_", table).upper()
    return DefaultChain(
        table,
        _free_name(f"DROP_{stem}", chain),
        _free_name(f"INDEX_{stem}", chain),
        {key: Typed(value) for key, value in shared.items() if value},
    )


def around(suggested: DefaultChain, step: str, keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The load between its two new neighbours, the first of which takes over its links."""
    return {
        suggested.drop: {"type": "drop_index", **suggested.keys, "after": keys["after"]},
        step: keys | {"after": suggested.drop},
        suggested.rebuild: {"type": "create_index", **suggested.keys, "after": step},
    }


def _free_name(wanted: str, chain: Chain) -> str:
    taken = [step.name for step in chain.steps]
    names = (wanted + (f"_{n}" if n > 1 else "") for n in range(1, len(taken) + 2))
    return next(name for name in names if not spelling(name, taken))

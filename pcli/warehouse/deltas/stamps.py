"""Finding the columns with which a query stamps its rows, like `now() as loaded_at`.

They differ at each read, so they must not make a row count as changed.
"""

import re
from collections.abc import Iterable

from pcli.warehouse.sqltext import tokens_of

_CLOCK = re.compile(
    r":run_(?:date|id)\b|'now'|\b(?:now|getdate|\w+_timestamp)\(\)|\b(?:current_(?:date|time\w*)|localtime\w*)\b"
)
# An item of a select list that names no column, and its alias.
_CONSTANT = re.compile(
    rf"""(?:\bselect\b|,)(?=(?P<item>(?>{_CLOCK.pattern} | '[^']*' | ::\s*\w+ | as\s+\w+\s*\) | \w+\(
        | interval\b | at\s+time\s+zone\b | [-+|(),\d\s])++)
        (?:as\s+)?(?P<alias>\w+|"[^"]+"|`[^`]+`|\[[^]]+\])\s*(?:,|from\b))""",
    re.VERBOSE,
)


def stamp_columns(query: str, columns: Iterable[str]) -> set[str]:
    code = "".join(" " if kind in ("comment", "block") else text for kind, text in tokens_of(query, None))
    aliases = {
        found["alias"].strip('"`[]') for found in _CONSTANT.finditer(code.lower()) if _is_stamp(found["item"])
    }
    return {name for name in columns if name.lower() in aliases or _CLOCK.fullmatch(name.lower())}


def _is_stamp(item: str) -> bool:
    # With a bracket left over, it is only the end of an item like `coalesce(sent, now())`.
    return (
        bool(_CLOCK.search(item)) and item.count("(") == item.count(")") and item.rstrip()[-1] not in ",+-|"
    )

"""Reading a chain's `start`."""

from typing import Any

from pcli.definition.converters import Values, keys_of, lacks, mapping_of, read_keys
from pcli.definition.nodes import Node, Scalar
from pcli.definition.remarks import Refused, Remarks
from pcli.definition.scalars import shortened
from pcli.errors import did_you_mean
from pcli.model.chain import ALWAYS, ERROR, SUCCESS, Start

WORD_STARTS = ("api", "immediate")
_CLOCK = ("window", "missed", "on_day_off")
# The keys that may stand beside each kind's own. `window` is last: it is the kind only when alone.
COMPANIONS = {
    "at": _CLOCK,
    "daily": _CLOCK,
    "cron": _CLOCK,
    "every": _CLOCK,
    "workday": ("time", *_CLOCK),
    "event": ("window",),
    "events": ("window", "max_age"),
    "after_chain": ("window",),
    "file": ("window", "settle"),
    "window": _CLOCK,
}
START_ADVICE = "Write api, immediate or a mapping like {daily: 06:00}."
_SHORTEST_INTERVAL = 0.1  # seconds; a run cannot be started faster


def read_start(node: Node, key: str, remarks: Remarks) -> dict[str, Any]:
    if isinstance(node, Scalar):
        if node.text.lower() in WORD_STARTS:
            return {"kind": node.text.lower()}
        message = (
            f"{shortened(node.text)!r} is not a start. {did_you_mean(node.text, WORD_STARTS) or START_ADVICE}"
        )
        raise remarks.refuse("bad-start", node.line, message)
    pairs = mapping_of(node, key, remarks, " like {daily: 06:00}").pairs
    found = read_keys(pairs, keys_of(Start).without("kind").converters, remarks, " in `start`")
    kind = next((each for each in COMPANIONS if each in found.lines), None)
    if kind is None:
        if found.sound:
            remarks.add("bad-start", node.line, f"`start` needs one of {', '.join(COMPANIONS)}.")
        raise Refused
    faults = _misplaced_keys(kind, found) + _bad_values(kind, found)
    for name, message in faults:
        remarks.add("bad-start", found.lines[name], message)
    if faults or not found.sound:
        raise Refused
    return {"kind": kind} | {name: _distinct(value) for name, value in found.values.items()}


def _misplaced_keys(kind: str, found: Values) -> list[tuple[str, str]]:
    faults = []
    for name in found.values:
        if name == kind or name in COMPANIONS[kind]:
            continue
        if name in COMPANIONS:
            faults.append((name, f"a chain has one start, but this has `{kind}` and `{name}`."))
        else:
            homes = ", ".join(f"`{each}`" for each, keys in COMPANIONS.items() if name in keys)
            faults.append((name, f"`{name}` does not go with `{kind}`, only with {homes}."))
    return faults


def _bad_values(kind: str, found: Values) -> list[tuple[str, str]]:
    if kind not in found.values:
        return []
    value = found.values[kind]
    message = ""
    if value in (None, [], [""]):
        message = f"`{kind}` has no value."
    elif kind == "every" and value < _SHORTEST_INTERVAL:
        message = "`every` must be at least 100ms."
    elif kind == "workday" and not all(0 < abs(day) <= 31 for day in value):
        message = "`workday` counts from 1 to 31, or back from -1, the last of the month."
    elif kind == "events" and lacks("window", found.lines) and lacks("max_age", found.lines):
        message = "an event collector needs `window` or `max_age`, so that old raises do not count for ever."
    elif kind == "after_chain" and any(on not in (SUCCESS, ERROR, ALWAYS) for _, on in value):
        message = "`after_chain` follows a chain on success, error or always."
    return [(kind, message)] if message else []


def _distinct(value: Any) -> Any:
    return list({repr(each): each for each in value}.values()) if isinstance(value, list) else value

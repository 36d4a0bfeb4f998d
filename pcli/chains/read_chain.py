"""Reading one chain, with its `start`."""

from __future__ import annotations

import itertools
import re
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from pcli.chains.read_steps import ReadContext, ReadStep, StepDefaults, StepReader
from pcli.chains.short_forms import long_start, long_steps
from pcli.chains.yaml import scalars
from pcli.chains.yaml.converters import (
    Converter,
    Values,
    dict_of,
    keys_of,
    lacks,
    mapping_of,
    read_keys,
    scalar,
)
from pcli.chains.yaml.converters import text as read_text
from pcli.chains.yaml.nodes import Mapping, Node, Scalar, Sequence, is_empty
from pcli.chains.yaml.scalars import ProblemList, Refused, shortened
from pcli.core.chain import ALWAYS, END, ERROR, START, SUCCESS, Chain, Link, Notify, Start, Step
from pcli.core.limits import STEPS_PER_CHAIN
from pcli.core.problem import Problem, Severity
from pcli.core.text import spelling
from pcli.core.values import NAME_PATTERN
from pcli.errors import did_you_mean
from pcli.steps.registry import process_type

_name = scalar(scalars.name)
WORD_STARTS = {"api": "api", "manual": "api", "immediate": "immediate"}
_CLOCK = ("window", "missed", "on_day_off")
# The keys that may stand beside each kind's own. `window` is last: it is the kind only when alone.
START_COMPANIONS = {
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
_START_ADVICE = (
    'Write a time of day like 06:00, a cron line like "0 6 * * 1", or a mapping like {every: 15m}.'
)
_SHORTEST_INTERVAL = 0.1  # seconds; a run cannot be started faster


class ModifiedChain(Struct, frozen=True):
    """A chain's modified version, and where its parts stand."""

    chain: Chain
    file: str
    files: tuple[str, ...]  # its own file, its variants' files and its SQL files
    lines: dict[str | None, dict[str, int]]  # by step and key; a step's or the chain's own line is under ""
    problems: tuple[Problem, ...] = ()  # met in reading it and its variants
    unsound_steps: frozenset[str] = frozenset()  # their type or params could not be read
    unsound_keys: frozenset[str] = frozenset()  # chain keys that could not be read
    implied: tuple[str, ...] = ()  # the first steps, which have no `after`, and each follow the one above

    def line_of(self, step: str | None = None, key: str | None = None) -> int:
        """The key's line; for a key that is inherited or absent, the step's or the chain's."""
        lines = self.lines.get(step) or self.lines[None]
        return lines.get(key or "", lines[""])

    def problem(
        self, code: str, message: str, step: str | None, key: str | None, severity: Severity
    ) -> Problem:
        """A problem at the line of this step and key."""
        return Problem(
            severity=severity,
            code=code,
            chain=self.chain.name,
            step=step,
            file=self.file,
            line=self.line_of(step, key),
            message=message,
        )


def _params(node: Node, key: str, problems: ProblemList) -> dict[str, str | None]:
    """A list names params that have no default."""
    if not isinstance(node, Mapping):
        pairs: list[tuple[Scalar, Node]] = []
        for item in node.items if isinstance(node, Sequence) else [node] if node.text else []:
            if isinstance(item, Mapping):
                pairs += item.pairs
            else:
                pairs.append((Scalar(read_text(item, key, problems), item.line), Scalar("", item.line)))
        node = Mapping(pairs, node.line)
    params: dict[str, str | None] = dict_of(_name, _default, any_case=True)(node, key, problems)
    return params


def _default(node: Node, key: str, problems: ProblemList) -> str | None:
    return None if isinstance(node, Scalar) and node.is_null else read_text(node, key, problems)


def _component(node: Node, key: str, problems: ProblemList) -> str:
    path = "/".join(part for part in re.split(r"\s*/\s*", read_text(node, key, problems).strip()) if part)
    return path or Chain("").component


@cache
def _default_keys() -> dict[str, Converter]:
    """The keys that `chain_defaults` may give."""
    special = {
        "start": _read_start,
        "params": _params,
        "component": _component,
        "step_defaults": StepDefaults,
    }
    return keys_of(Chain).without("name", "steps").converters | special


@cache
def _chain_keys() -> dict[str, Converter]:
    return {"chain": _name, "steps": _steps, **_default_keys(), "variants": lambda *_: None}


def _steps(node: Node, key: str, problems: ProblemList) -> list[tuple[Scalar, Node]]:
    pairs = mapping_of(node, key, problems, " of named steps, like `DUMP: ./dump.sh`").pairs
    if len(pairs) > STEPS_PER_CHAIN:
        message = f"the chain has {len(pairs):,} steps, past the limit of {STEPS_PER_CHAIN:,}."
        raise problems.refuse("limit", node.line, f"{message} Split it into subchains.")
    if is_empty(node):
        raise problems.refuse("no-steps", node.line, "the chain has no steps.")
    if not pairs:
        problems.add("no-steps", node.line, "the chain has no steps yet. `pc add` adds one.", "warning")
    return [pair for pair in pairs if not _is_stray_key(*pair, problems)]


def _is_stray_key(name: Scalar, body: Node, problems: ProblemList) -> bool:
    """`notify: URL` that is indented too far would be a command, and nobody would hear that it fails."""
    if not isinstance(body, Scalar) or name.text not in (*_chain_keys(), *Step.__struct_fields__):
        return False
    message = f"`{name.text}` is a key, but stands among the steps. Check its indentation."
    problems.add("bad-name", name.line, f"{message} For a step, write `{name.text}: {{run: COMMAND}}`.")
    return True


def is_anchor_key(key: Scalar) -> bool:
    """Top-level keys like `x-common` only hold anchors."""
    return key.text.lower().startswith("x-")


def read_chain(document: Mapping, context: ReadContext, problems: ProblemList) -> ModifiedChain:
    """Gives as much of the chain as can be read. `problems` names it."""
    own = read_keys([pair for pair in document.pairs if not is_anchor_key(pair[0])], _chain_keys(), problems)
    defaults = context.chain_defaults
    line = own.lines[""] = own.lines.get("chain", document.line)
    if lacks("steps", own.lines):
        problems.add("missing-key", line, "the chain has no `steps`, like `steps: {DUMP: ./dump.sh}`.")
    # Not the record's default, which would be stored otherwise than `start: api`, and so count as a change.
    values: dict[str, Any] = {"start": {"kind": "api"}} | defaults.values | own.values
    reader = StepReader(context, values.pop("step_defaults", None))
    pairs, implied = long_steps(values.pop("steps", []))
    read = _read_steps(pairs, reader, problems)
    header = msgspec.convert(values | {"name": problems.chain or ""}, Chain)
    notify = _with_default_alerts(header.notify, defaults.values.get("notify", ()))
    steps = tuple(_linked(each, read, problems) for each in read.values())
    _mind_joined_line(steps, implied, read, problems)
    unread = {name.lstrip("?") for name in own.lines} - own.values.keys()
    return ModifiedChain(
        chain=msgspec.structs.replace(header, steps=steps, notify=notify),
        file=problems.file,
        files=tuple(dict.fromkeys((problems.file, *reader.files))),
        lines={None: own.lines} | {each.step.name: each.lines for each in read.values()},
        problems=(*problems.found, *(each for used in reader.variants.values() for each in used.problems)),
        unsound_steps=frozenset(each.step.name for each in read.values() if not each.sound),
        unsound_keys=frozenset(unread) - {""},
        implied=implied,
    )


def _with_default_alerts(own: tuple[Notify, ...], defaults: object) -> tuple[Notify, ...]:
    """Rules that say nothing of failures keep the alerts of `chain_defaults`; `notify: []` drops them."""
    named = {rule.when for rule in own}
    if not own or named & {ERROR, ALWAYS}:
        return own
    alerts = (
        msgspec.structs.replace(rule, when="error") if rule.when == ALWAYS else rule
        for rule in msgspec.convert(defaults, tuple[Notify, ...])
        if rule.when not in (SUCCESS, *named)
    )
    return (*own, *alerts)


def _read_steps(
    pairs: list[tuple[Scalar, Node]], reader: StepReader, problems: ProblemList
) -> dict[str, ReadStep]:
    """By lower-case name."""
    read: dict[str, ReadStep] = {}
    for key, node in pairs:
        folded, of_step = key.text.lower(), problems.for_step(key.text)
        if folded in read:
            message = f"duplicate step name: it is already on line {read[folded].lines['']}."
            of_step.add("duplicate-key", key.line, message)
        elif folded in (START, END):
            message = "no step can have this name, which stands for the chain's own"
            of_step.add("bad-name", key.line, f"{message} {folded}. Choose another.")
        else:
            if not NAME_PATTERN.fullmatch(key.text):
                of_step.add("bad-name", key.line, scalars.NAME_RULE)
            read[folded] = step = reader.read(key, node, of_step)
            if not step.step.after and (lacks("after", step.lines) or _is_blank(node)):
                why = ", which every step below the first `after` needs" * ("after" not in step.lines)
                advice = "Add `after: start`, or name the step before it."
                of_step.add("no-link", key.line, f"it has no link{why}. {advice}")
    return read


def _mind_joined_line(
    steps: tuple[Step, ...], implied: tuple[str, ...], read: dict[str, ReadStep], problems: ProblemList
) -> None:
    """Whoever waits for two steps of a line takes them to run side by side."""
    places = {Link(name): place for place, name in enumerate(implied)}
    for step in steps if places else ():
        if len(joined := sorted(places[link] for link in step.after if link in places)) > 1:
            first, second = implied[joined[0]], implied[joined[1]]
            message = (
                f"{first} and {second} run one after the other, since {second} has no `after`. "
                f"To run them side by side, give it one. Otherwise leave {first} out here."
            )
            line = read[step.name.lower()].lines["after"]
            problems.for_step(step.name).add("not-parallel", line, message, "warning")


def _is_blank(step: Node) -> bool:
    after = step.get("after") if isinstance(step, Mapping) else None
    if isinstance(after, Scalar):
        return after.is_empty
    return after is not None and not (after.items if isinstance(after, Sequence) else after.pairs)


def _linked(read: ReadStep, steps: dict[str, ReadStep], problems: ProblemList) -> Step:
    """The step with each link once, in its declared spelling. A link from nowhere is reported and dropped."""
    links: dict[Link, None] = {}
    for link in read.step.after:
        folded = link.source.lower()
        if folded in (START, END):
            links[Link(folded, link.on)] = None
        elif source := steps.get(folded):
            links[Link(source.step.name, _outcome(link.on, source))] = None
        else:
            hint = problems.nearest(
                link.source, itertools.chain([START], (each.step.name for each in steps.values()))
            )
            message = f"step {read.step.name} follows {link.source}, which does not exist. {hint}"
            of_step = ProblemList(problems.file, problems.chain, read.step.name, found=problems.found)
            of_step.add("unknown-step", read.lines["after"], message)
    after = tuple(links)
    return read.step if after == read.step.after else msgspec.structs.replace(read.step, after=after)


def _outcome(typed: str, source: ReadStep) -> str:
    if typed in (SUCCESS, ERROR, ALWAYS) or not source.sound:
        return typed
    kind = process_type(source.step.type)
    return spelling(typed, (*kind.branches(kind.read(source.step)), *kind.outcomes)) or typed


def read_chain_defaults(node: Node, key: str, problems: ProblemList) -> Values:
    try:
        pairs = mapping_of(node, key, problems).pairs
    except Refused:
        return Values({}, {}, False)
    return read_keys(pairs, _default_keys(), problems, " in `chain_defaults`")


def _read_start(node: Node, key: str, problems: ProblemList) -> dict[str, Any]:
    if isinstance(node := long_start(node), Scalar):
        if node.text.lower() in WORD_STARTS:
            return {"kind": WORD_STARTS[node.text.lower()]}
        advice = did_you_mean(node.text, WORD_STARTS) or _START_ADVICE
        message = f"{shortened(node.text)!r} is not a start. {advice}"
        raise problems.refuse("bad-start", node.line, message)
    pairs = mapping_of(node, key, problems, " like {daily: 06:00}").pairs
    found = read_keys(pairs, keys_of(Start).without("kind").converters, problems, " in `start`")
    kind = next((each for each in START_COMPANIONS if each in found.lines), None)
    if kind is None:
        if found.sound:
            problems.add("bad-start", node.line, f"`start` needs one of {', '.join(START_COMPANIONS)}.")
        raise Refused
    mistakes = _misplaced_keys(kind, found) + _bad_values(kind, found)
    for name, message in mistakes:
        problems.add("bad-start", found.lines[name], message)
    if mistakes or not found.sound:
        raise Refused
    return {"kind": kind} | {name: _distinct(value) for name, value in found.values.items()}


def _misplaced_keys(kind: str, found: Values) -> list[tuple[str, str]]:
    mistakes = []
    for name in found.values:
        if name == kind or name in START_COMPANIONS[kind]:
            continue
        if name in START_COMPANIONS:
            mistakes.append((name, f"a chain has one start, but this has `{kind}` and `{name}`."))
        else:
            homes = ", ".join(f"`{each}`" for each, keys in START_COMPANIONS.items() if name in keys)
            mistakes.append((name, f"`{name}` does not go with `{kind}`, only with {homes}."))
    return mistakes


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

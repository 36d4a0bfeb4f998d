"""From YAML nodes to JSON values, by the annotations of a record. Each record is compiled once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec import inspect

from pcli.chains.yaml import scalars
from pcli.chains.yaml.nodes import Mapping, Node, Scalar, Sequence, is_empty
from pcli.chains.yaml.scalars import NO_BREAK_SPACE, ProblemList, Refused
from pcli.core.chain import ALWAYS, ERROR, SUCCESS, Link, Notify, Retry
from pcli.errors import PcError, did_you_mean

# Takes the node, the key that it stands under, and where to report. Raises Refused.
Converter = Callable[[Node, str, ProblemList], Any]

_LISTS = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)
_RECORDS = (inspect.StructType, inspect.DataclassType, inspect.TypedDictType)
_BOUNDS = (
    ("ge", operator.ge, "at least"),
    ("gt", operator.gt, "more than"),
    ("le", operator.le, "at most"),
    ("lt", operator.lt, "less than"),
)
SHORT_FORMS: dict[type, str] = {Retry: "times", Notify: "to"}  # the key that a bare value stands for
# What other tools call a key. These are only hints, so that each thing has one spelling.
_OTHER_WORDS = {
    "chain": ("name",),
    "start": ("schedule", "cron", "daily", "every", "at", "time", "trigger"),
    "steps": ("jobs", "tasks", "commands"),
    "notify": ("alert", "alerts", "email", "mail", "mailto", "webhook", "on_failure", "on_error"),
    "run": ("command", "cmd", "script"),
    "after": ("needs", "depends", "depends_on", "requires"),
    "target": ("table", "into", "to"),
    "file": ("path", "csv", "to", "output", "target"),
    "source": ("from",),
    "table": ("source", "from"),
    "fields": ("columns", "schema"),
    "query": ("sql",),
}
_COMMA_ADVICE = "Inside {…} a comma ends a value, so quote a value that holds one."


class Keys(NamedTuple):
    """The keys of a record."""

    converters: dict[str, Converter]  # by their names
    required: tuple[str, ...]

    def without(self, *names: str) -> Keys:
        return Keys(
            {name: each for name, each in self.converters.items() if name not in names},
            tuple(name for name in self.required if name not in names),
        )


class Values(NamedTuple):
    """What a mapping gave for a record's keys."""

    values: dict[str, Any]
    lines: dict[str, int]  # of every key that was given, read or not
    sound: bool


@cache
def keys_of(record: type, placeholders: bool = False) -> Keys:
    """With `placeholders`, a name may hold them."""
    return _keys(inspect.type_info(record), placeholders)


def read_keys(
    pairs: Iterable[tuple[Scalar, Node]],
    converters: dict[str, Converter],
    problems: ProblemList,
    where: str = "",
) -> Values:
    """Reads all that it can. `where` ends the sentence about an unknown key."""
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    sound = True
    for key, node in pairs:
        name = key.text if key.text in converters else _spelt(key.text, converters)
        try:
            if name is None:
                raise _unknown_key(key, node, converters, lines, problems, where)
            if name in lines:
                raise duplicate(key, lines[name], problems)
            lines[name] = key.line
            values[name] = converters[name](node, name, problems)
        except Refused:
            sound = False
    return Values(values, lines, sound)


def duplicate(key: Scalar, first_line: int, problems: ProblemList) -> Refused:
    message = f"duplicate key `{key.text}`: it is already on line {first_line}."
    return problems.refuse("duplicate-key", key.line, message)


def mapping_of(node: Node, key: str, problems: ProblemList, example: str = "") -> Mapping:
    if type(node) is Mapping:
        return node
    if is_empty(node):
        return Mapping([], node.line)
    found = "a list" if isinstance(node, Sequence) else "a single value"
    raise problems.refuse(
        "bad-value", node.line, f"`{key}` must be a mapping{example or ' of `key: value`'}, not {found}."
    )


def text(node: Node, key: str, problems: ProblemList) -> str:
    if type(node) is not Scalar:
        found = "a list" if isinstance(node, Sequence) else "a mapping"
        advice = "If it is meant as text, quote it."
        raise problems.refuse("bad-value", node.line, f"`{key}` takes one value, not {found}. {advice}")
    if node.comment and node.text:
        _mind_comment(node, key, problems)
    if "\0" in node.text:
        raise problems.refuse("bad-value", node.line, f"`{key}` holds a NUL character.")
    return node.text


def scalar(read: Callable[[str], Any], placeholders: bool = False) -> Converter:
    def convert(node: Node, key: str, problems: ProblemList) -> Any:
        typed = (node.text if type(node) is Scalar else text(node, key, problems)).strip()
        if not typed:
            raise problems.refuse("bad-value", node.line, f"`{key}` has no value.")
        if placeholders and "${" in typed:
            return typed
        try:
            return read(typed)
        except PcError as error:
            hint = "Placeholders are filled in only in text." if "${" in typed else error.hint
            raise problems.refuse("bad-value", node.line, f"`{key}`: {error.message} {hint}") from None

    return convert


def links(node: Node, key: str, problems: ProblemList) -> list[list[str]]:
    """Pairs of source and outcome, as typed."""
    found = []
    for item in node.items if type(node) is Sequence else (node,):
        if not isinstance(item, Mapping):
            found += [] if is_empty(item) else [[_name(item, key, problems), SUCCESS]]
            continue
        lines: dict[str, int] = {}
        for source, on in item.pairs:
            if source.text.lower() in lines:
                raise duplicate(source, lines[source.text.lower()], problems)
            lines[source.text.lower()] = source.line
            outcome = SUCCESS if is_empty(on) else _name(on, key, problems)
            outcome = outcome.lower() if outcome.lower() in (SUCCESS, ERROR, ALWAYS) else outcome
            found.append([_name(source, key, problems), outcome])
    return found


_name = scalar(scalars.name)


def _spelt(typed: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.lower() == typed.lower()), None)


def _unknown_key(
    key: Scalar, node: Node, known: Iterable[str], lines: dict[str, int], problems: ProblemList, where: str
) -> Refused:
    meant = next((name for name in known if key.text.lower() in _OTHER_WORDS.get(name, ())), None)
    hint = problems.nearest(meant or key.text, known)
    if hint:
        # The key that was meant is not also missed.
        lines.setdefault(f"?{hint.removeprefix('Did you mean ')[:-1]}", key.line)
    if "\xa0" in key.text:
        hint = NO_BREAK_SPACE
    elif key.text.lower() == "true" and "on" in known:
        hint = "A YAML tool may have turned `on` into `true`. Write 'on', in quotes."
    elif is_empty(node) and ":" in key.text:
        hint = "Put a space after the colon."
    elif is_empty(node) and key.line in lines.values() and not hint:
        hint = _COMMA_ADVICE
    hint = hint or f"The keys are {', '.join(known)}."
    shown = scalars.shortened(key.text.partition(":")[0])
    return problems.refuse("unknown-key", key.line, f"unknown key `{shown}`{where}. {hint}")


def lacks(name: str, lines: dict[str, int]) -> bool:
    """Whether a key was neither given nor, as already reported, misspelt."""
    return name not in lines and f"?{name}" not in lines


def _mind_comment(node: Scalar, key: str, problems: ProblemList) -> None:
    """` #` ends an unquoted value. Say so where the rest does not look like a comment."""
    message = f"YAML ends the value of `{key}` at ` #`, and drops the rest. Quote it to keep all of it"
    if any(node.text.count(quote) % 2 and node.comment.count(quote) % 2 for quote in "\"'"):
        raise problems.refuse("cut-value", node.line, f"{message}.")
    if node.comment.lstrip("#")[:1].strip():
        problems.add(
            "cut-value", node.line, f"{message}, or put a space after the # of a comment.", "warning"
        )


def _keys(info: Any, placeholders: bool) -> Keys:
    return Keys(
        {field.encode_name: _compile(field.type, placeholders) for field in info.fields},
        tuple(field.encode_name for field in info.fields if field.required),
    )


def kind_of(info: inspect.Type) -> str | None:
    return (info.extra or {}).get("kind") if isinstance(info, inspect.Metadata) else None


def bare(info: inspect.Type) -> inspect.Type:
    return info.type if isinstance(info, inspect.Metadata) else info


def shape_of(info: inspect.Type) -> type:
    """The class of node that such a value is typed as."""
    if isinstance(bare(info), _LISTS):
        return Sequence
    return Mapping if isinstance(bare(info), (inspect.DictType, *_RECORDS)) else Scalar


def _compile(info: inspect.Type, placeholders: bool) -> Converter:
    kind, info = kind_of(info), bare(info)
    if kind in scalars.KINDS:
        return scalar(scalars.KINDS[kind], placeholders and kind == "name")
    if isinstance(info, inspect.UnionType):
        return _union(info, placeholders)
    if isinstance(info, _LISTS):
        is_link = getattr(bare(info.item_type), "cls", None) is Link
        return links if is_link else list_of(_compile(info.item_type, placeholders))
    if isinstance(info, inspect.DictType):
        return _dict(info, placeholders)
    if isinstance(info, _RECORDS):
        # Compiled on first use, since a record may hold its own kind.
        return _record(cache(lambda: _keys(info, placeholders)), SHORT_FORMS.get(info.cls))
    return _simple(info)


def _simple(info: inspect.Type) -> Converter:
    if isinstance(info, inspect.BoolType):
        return scalar(scalars.boolean)
    if isinstance(info, inspect.IntType | inspect.FloatType):
        return scalar(_bounded(info))
    if isinstance(info, inspect.LiteralType):
        return one_of(info.values)
    if isinstance(info, inspect.EnumType):
        return one_of([member.value for member in info.cls])
    return _untyped if isinstance(info, inspect.AnyType | inspect.TupleType) else text


def _bounded(info: inspect.IntType | inspect.FloatType) -> Callable[[str], float]:
    parse = scalars.integer if isinstance(info, inspect.IntType) else scalars.number

    def read(typed: str) -> float:
        value = parse(typed)
        for name, holds, words in _BOUNDS:
            if (bound := getattr(info, name)) is not None and not holds(value, bound):
                raise PcError(f"it must be {words} {bound}, not {typed}.")
        return value

    return read


def one_of(values: Iterable[Any]) -> Converter:
    choices = {str(value).lower(): value for value in values}

    def read(typed: str) -> Any:
        if typed.lower() not in choices:
            words = [str(value) for value in choices.values()]
            message = f"{scalars.shortened(typed)!r} is not one of {', '.join(words)}."
            raise PcError(message, hint=did_you_mean(typed, words))
        return choices[typed.lower()]

    return scalar(read)


def _union(info: inspect.UnionType, placeholders: bool) -> Converter:
    """The node's shape picks the member. Among single values, the first that fits wins, and text is last."""
    members = [each for each in info.types if not isinstance(each, inspect.NoneType)]
    optional = len(members) < len(info.types)
    shaped: dict[type, list[Converter]] = {Scalar: [], Sequence: [], Mapping: []}
    for member in members:
        shaped[shape_of(member)].append(_compile(member, placeholders))
    shaped[Scalar].sort(key=lambda each: each is text)
    other = shaped[Scalar] or shaped[Sequence] or shaped[Mapping]

    def convert(node: Node, key: str, problems: ProblemList) -> Any:
        if optional and type(node) is Scalar and node.is_null:
            return None
        *tried, last = shaped[type(node)] or other
        for member in tried:
            try:
                return member(node, key, ProblemList(""))
            except Refused:
                continue
        return last(node, key, problems)

    return convert


def _all(parts: Iterable[tuple[Converter, Node, str]], problems: ProblemList) -> list[Any]:
    """Converts every part, so that each one's problem is reported, before refusing the whole."""
    values, sound = [], True
    for convert, node, key in parts:
        try:
            values.append(convert(node, key, problems))
        except Refused:
            sound = False
    if not sound:
        raise Refused
    return values


def list_of(item: Converter) -> Converter:
    def convert(node: Node, key: str, problems: ProblemList) -> list[Any]:
        if type(node) is Sequence:
            return _all(((item, each, key) for each in node.items), problems)
        return [] if is_empty(node) else [item(node, key, problems)]

    return convert


def _dict(info: inspect.DictType, placeholders: bool) -> Converter:
    are_names = kind_of(info.key_type) == "name"
    return dict_of(_name if are_names else text, _compile(info.value_type, placeholders), are_names)


def dict_of(name: Converter, value: Converter, any_case: bool) -> Converter:
    def parts(node: Mapping, key: str, problems: ProblemList) -> Iterator[tuple[Converter, Node, str]]:
        lines: dict[str, int] = {}
        for entry, item in node.pairs:
            folded = entry.text.lower() if any_case else entry.text
            if folded in lines:
                duplicate(entry, lines[folded], problems)
            elif key == "env" and (not entry.text or "=" in entry.text):
                message = "`env` takes `NAME: value`. A variable's name cannot be empty or hold =."
                problems.add("bad-value", entry.line, message)
            elif node.braces and value is text and is_empty(item):
                message = f"`{key}` has an entry with no value. Write `name: value`. {_COMMA_ADVICE}"
                problems.add("bad-value", entry.line, message)
            lines[folded] = entry.line
            yield name, entry, key
            yield value, item, entry.text

    def convert(node: Node, key: str, problems: ProblemList) -> dict[str, Any]:
        flat = _all(parts(mapping_of(node, key, problems), key, problems), problems)
        return dict(zip(flat[::2], flat[1::2], strict=True))

    return convert


def _record(compiled: Callable[[], Keys], short_form: str | None) -> Converter:
    def convert(node: Node, key: str, problems: ProblemList) -> dict[str, Any]:
        keys = compiled()
        if short_form and not isinstance(node, Mapping):
            return {short_form: keys.converters[short_form](node, key, problems)}
        found = read_keys(mapping_of(node, key, problems).pairs, keys.converters, problems, f" in `{key}`")
        needed = (short_form,) if short_form else keys.required
        missing = [name for name in needed if lacks(name, found.lines) or found.values.get(name) in ("", [])]
        for name in missing:
            problems.add("missing-key", node.line, f"`{key}` needs `{name}`.")
        if missing or not found.sound:
            raise Refused
        return found.values

    return convert


def _untyped(node: Node, key: str, problems: ProblemList) -> Any:
    if isinstance(node, Mapping):
        return _untyped_dict(node, key, problems)
    if isinstance(node, Sequence):
        return _all(((_untyped, item, key) for item in node.items), problems)
    typed = text(node, key, problems)
    return typed if not node.plain else None if node.is_null else scalars.untyped(typed)


_untyped_dict = dict_of(text, _untyped, any_case=False)

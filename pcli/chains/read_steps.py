"""Reading steps: a step's own keys over its variant's, over the chain's `step_defaults`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pcli.chains.text_files import BadFile
from pcli.chains.yaml import scalars
from pcli.chains.yaml.converters import Converter, Keys, Values, keys_of, lacks, mapping_of, read_keys, scalar
from pcli.chains.yaml.nodes import Mapping, Node, Scalar
from pcli.chains.yaml.scalars import ProblemList, Refused
from pcli.core.chain import DEFAULT_TYPE, Step
from pcli.core.problem import Problem
from pcli.core.process_type import ProcessType
from pcli.errors import PcError
from pcli.steps.registry import process_type, type_names

_COMMON_KEYS = keys_of(Step).without("name", "params").converters
_OWN_ONLY = ("after", "variant")  # no variant or default can give these
_name = scalar(scalars.name)


class Variant(NamedTuple):
    name: str
    type: str | None  # None if it names no type that exists
    file: str
    line: int
    keys: Values
    problems: list[Problem]

    @property
    def values(self) -> dict[str, Any]:
        return self.keys.values


class ReadStep(NamedTuple):
    step: Step  # its links are as typed
    lines: dict[str, int]  # by key; the step's own line is under ""
    sound: bool  # False if its type or params could not be read


class StepDefaults:
    """A chain's `step_defaults`. A type's own key goes to the steps whose type has that key."""

    def __init__(self, node: Node, key: str, problems: ProblemList) -> None:
        self._pairs = mapping_of(node, key, problems).pairs
        self._line = node.line
        self._by_type: dict[str, Values] = {}
        known = {name: each for name, each in _COMMON_KEYS.items() if name not in (*_OWN_ONLY, "type")}
        for kind in (each for each in loadable_types() if each.runs_process):
            if all(name.text.lower() in known for name, _ in self._pairs):
                break
            known = param_keys(kind).converters | known
        self._sound = read_keys(self._pairs, known, problems, " in `step_defaults`").sound

    def for_type(self, kind: ProcessType[Any], problems: ProblemList) -> Values:
        if kind.name not in self._by_type:
            known = _inherited_keys(kind) if kind.runs_process else {}
            pairs = [pair for pair in self._pairs if pair[0].text.lower() in known]
            self._by_type[kind.name] = read_keys(pairs, known, ProblemList(""))
        if self._sound and not self._by_type[kind.name].sound:  # two types give one key different kinds
            problems.add(
                "bad-value", self._line, f"`step_defaults` has a value that type {kind.name} cannot take."
            )
        return self._by_type[kind.name]


def loadable_types(
    on_broken: Callable[[PcError], object] = lambda error: None,
) -> Iterator[ProcessType[Any]]:
    """Every type but those whose package is broken."""
    for name in type_names():
        try:
            yield process_type(name)
        except PcError as error:
            on_broken(error)


@cache
def param_keys(kind: ProcessType[Any]) -> Keys:
    record: type = kind.params
    return keys_of(record, placeholders=True)


@cache
def _step_keys(kind: ProcessType[Any]) -> dict[str, Converter]:
    return param_keys(kind).converters | _COMMON_KEYS


@cache
def _inherited_keys(kind: ProcessType[Any]) -> dict[str, Converter]:
    return {name: each for name, each in _step_keys(kind).items() if name not in _OWN_ONLY}


def _type_named(node: Node, problems: ProblemList) -> ProcessType[Any] | None:
    try:
        return process_type(_name(node, "type", problems))
    except PcError as error:
        problems.add("unknown-type", node.line, f"{error.message} {error.hint}")
    except Refused:
        pass
    return None


def _read_own(
    body: Mapping, kind: ProcessType[Any], known: dict[str, Converter], problems: ProblemList
) -> Values:
    own = read_keys(body.pairs, known, problems, f" for type {kind.name}")
    for file_key, text_key in kind.file_keys.items():
        if own.values.get(file_key) and own.values.get(text_key):
            problems.add("bad-value", own.lines[file_key], f"give `{file_key}` or `{text_key}`, not both.")
            return own._replace(sound=False)
    return own


def read_variant(key: Scalar, node: Node, file: str) -> Variant:
    problems = ProblemList(file, subject=f"variant {key.text}: ")
    kind, keys = None, Values({}, {}, False)
    try:
        _name(key, "variants", problems)
        body = mapping_of(node, key.text, problems)
        kind = _type_named(body.get("type") or Scalar(DEFAULT_TYPE, key.line), problems)
        if kind:
            keys = _read_own(body, kind, _inherited_keys(kind), problems)
    except Refused:
        pass
    return Variant(key.text, kind.name if kind else None, file, key.line, keys, problems.found)


class ReadContext(NamedTuple):
    """What a chain draws on outside its own document."""

    chain_defaults: Values
    # Takes the name and its line. Gives None once it has reported that there is no such variant.
    find_variant: Callable[[str, int, ProblemList], Variant | None]
    read_file: Callable[[str], str]  # raises BadFile


class StepReader:
    """Reads the steps of one chain, and notes the files that they draw on."""

    def __init__(self, context: ReadContext, defaults: StepDefaults | None) -> None:
        self._read_file = context.read_file
        self._find_variant = context.find_variant
        self._defaults = defaults
        self._texts: dict[str, str] = {}
        self.variants: dict[str, Variant] = {}

    @property
    def files(self) -> list[str]:
        return [*(variant.file for variant in self.variants.values()), *self._texts]

    def read(self, key: Scalar, node: Node, problems: ProblemList) -> ReadStep:
        try:
            body = mapping_of(node, key.text, problems, " with keys like `run`, or one command")
        except Refused:
            return ReadStep(Step(key.text), {"": key.line, "after": key.line}, False)
        try:
            variant = self._variant(body, problems)
            kind = self._type(body, variant, problems)
        except Refused:
            return _links_only(key, body, problems)
        own = _read_own(body, kind, _step_keys(kind), problems)
        own.lines[""] = key.line
        layers = [self._defaults.for_type(kind, problems)] if self._defaults else []
        layers += [variant.keys, own] if variant else [own]
        values = _merged(layers, kind)
        params = {name: values.pop(name) for name in param_keys(kind).converters if name in values}
        sound = (
            _is_complete(kind, layers, problems)
            and all(layer.sound for layer in layers)
            and self._include_files(kind, params, own.lines, problems)
            and _fits(kind, params, key.line, problems)
        )
        values |= {"name": key.text, "type": kind.name, "variant": variant and variant.name, "params": params}
        return ReadStep(msgspec.convert(values, Step), own.lines, sound)

    def _variant(self, body: Mapping, problems: ProblemList) -> Variant | None:
        if (node := body.get("variant")) is None or (isinstance(node, Scalar) and node.is_null):
            return None
        variant = self._find_variant(_name(node, "variant", problems), node.line, problems)
        if variant is None:
            raise Refused
        self.variants[variant.name] = variant
        if variant.type is None:
            raise Refused
        return variant

    def _type(self, body: Mapping, variant: Variant | None, problems: ProblemList) -> ProcessType[Any]:
        if (node := body.get("type")) is None:
            return process_type((variant and variant.type) or DEFAULT_TYPE)
        if (kind := _type_named(node, problems)) is None:
            raise Refused
        if variant and variant.type != kind.name:
            message = f"it has type {kind.name}, but the variant {variant.name} is for type {variant.type}."
            raise problems.refuse("variant-type", node.line, message)
        return kind

    def _include_files(
        self, kind: ProcessType[Any], params: dict[str, Any], lines: dict[str, int], problems: ProblemList
    ) -> bool:
        for file_key, text_key in kind.file_keys.items():
            if not (file := params.get(file_key)):
                continue
            line = lines.get(file_key, lines[""])
            if "${" in file:
                message = (
                    f"`{file_key}` is read when the chain is activated, so it cannot hold a placeholder."
                )
                problems.add("bad-value", line, message)
                return False
            try:
                name = Path(file).as_posix()
                if name not in self._texts:
                    self._texts[name] = self._read_file(name)
                params[text_key] = self._texts[name]
            except BadFile as error:
                problems.add(error.code, line, str(error))
                return False
        return True


def _links_only(key: Scalar, body: Mapping, problems: ProblemList) -> ReadStep:
    """Without a type, only the keys that every step has can be judged."""
    known = {name: each for name, each in _COMMON_KEYS.items() if name not in ("type", "variant")}
    own = read_keys([pair for pair in body.pairs if pair[0].text.lower() in known], known, problems)
    return ReadStep(msgspec.convert(own.values | {"name": key.text}, Step), own.lines | {"": key.line}, False)


def _merged(layers: list[Values], kind: ProcessType[Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for layer in layers:
        for pair in kind.file_keys.items():
            # A file and the text that it stands for override each other.
            if any(name in layer.values for name in pair):
                values = {name: value for name, value in values.items() if name not in pair}
        values |= layer.values
    return values


def _is_complete(kind: ProcessType[Any], layers: list[Values], problems: ProblemList) -> bool:
    missing = [
        name
        for name in param_keys(kind).required
        if all(lacks(name, layer.lines) for layer in layers)
        and not any(
            text == name and file in layer.lines for file, text in kind.file_keys.items() for layer in layers
        )
    ]
    if missing:
        keys = " and ".join(f"`{name}`" for name in missing)
        problems.add("missing-key", layers[-1].lines[""], f"a step of type {kind.name} needs {keys}.")
    return not missing


def _fits(kind: ProcessType[Any], params: dict[str, Any], line: int, problems: ProblemList) -> bool:
    """The record has the last word: it may have rules that no converter knows."""
    try:
        msgspec.convert(params, kind.params)
    except msgspec.ValidationError as error:
        problems.add("bad-value", line, f"{error}.")
        return False
    return True

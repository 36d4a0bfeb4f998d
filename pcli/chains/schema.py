"""What each key takes, from the records' annotations: in words for `pc types`, and as JSON Schema."""

from __future__ import annotations

from typing import Any, NamedTuple

from msgspec import NODEFAULT, Struct, inspect

from pcli.chains.read_chain import WORD_STARTS
from pcli.chains.read_steps import loadable_types
from pcli.chains.short_forms import CLOCK_LOOKS
from pcli.chains.yaml.converters import SHORT_FORMS, bare, kind_of
from pcli.chains.yaml.rendering import inline, keys_as_typed
from pcli.core.chain import DEFAULT_TYPE, Chain, Link, Start, Step
from pcli.core.process_type import ProcessType
from pcli.core.settings import Settings
from pcli.core.values import NAME_PATTERN
from pcli.steps.registry import ALIASES

Schema = dict[str, Any]

# An editor reads YAML by the values' looks, so what is text to pc may be a number or a boolean to it.
_TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
_ANY: Schema = {}
_NAME: Schema = {"type": "string", "pattern": f"^{NAME_PATTERN.pattern}$"}
_OUTCOME: Schema = {"anyOf": [{"enum": ["success", "error", "always"]}, _TEXT]}
_LINK: Schema = {"anyOf": [_NAME, {"type": "object", "additionalProperties": _OUTCOME}]}
_SIMPLE = {inspect.BoolType: "boolean", inspect.IntType: "integer", inspect.FloatType: "number"}
_KIND_WORDS = {
    "time": "time of day",
    "time_or_duration": "time of day or duration",
    "day": "date",
    "zone": "time zone",
    "moment": "date and time",
    "server_url": "URL",
    "window": "two times of day",
}


class Key(NamedTuple):
    name: str
    takes: str
    required: bool
    default: str
    description: str


def describe_keys(kind: ProcessType[Any]) -> list[Key]:
    file_keys = {filled: key for key, filled in kind.file_keys.items()}
    return [
        key._replace(description=f"{key.description} Give this or `{file_keys[key.name]}`.", required=False)
        if key.name in file_keys
        else key
        for key in describe_record(kind.params)
    ]


def describe_record(record: type) -> list[Key]:
    keys = []
    for field in _fields(record):
        name = field.encode_name
        has_default = field.default not in (NODEFAULT, None, (), "") and not isinstance(field.default, Struct)
        default = inline(keys_as_typed(record, {name: field.default})[name]) if has_default else ""
        keys.append(Key(name, _in_words(field.type), field.required, default, _description(field.type)))
    return keys


def nested_records(record: type) -> dict[type, list[str]]:
    """The records inside this one, each with the keys that take it."""
    found: dict[type, list[str]] = {}
    for field in _fields(record):
        info = bare(field.type)
        for each in info.types if isinstance(info, inspect.UnionType) else [info]:
            if isinstance(each, inspect.StructType):
                found.setdefault(each.cls, []).append(field.encode_name)
    return found


def _fields(record: type) -> tuple[inspect.Field, ...]:
    info = inspect.type_info(record)
    assert isinstance(info, inspect.StructType)
    return info.fields


def _description(info: inspect.Type) -> str:
    extra = info.extra_json_schema if isinstance(info, inspect.Metadata) else None
    return str((extra or {}).get("description", ""))


def _in_words(info: inspect.Type) -> str:
    kind, info = kind_of(info), bare(info)
    if kind:
        return _KIND_WORDS.get(kind, kind)
    if isinstance(info, inspect.UnionType):
        return " or ".join(_in_words(each) for each in info.types if not isinstance(each, inspect.NoneType))
    if isinstance(info, inspect.LiteralType):
        return " | ".join(map(str, info.values))
    if isinstance(info, inspect.CollectionType):
        return "list"
    if isinstance(info, inspect.DictType | inspect.StructType):
        return "mapping"
    return {"boolean": "true | false"}.get(word := _SIMPLE.get(type(info), "text"), word)


def chain_schema() -> Schema:
    named = {"type": "object", "propertyNames": _NAME}
    properties = _defaultable() | {
        "chain": _NAME | {"description": "The chain's name. Default: its file's, without the ending."},
        "steps": named | {"description": "The steps, by name.", "additionalProperties": _ref("step")},
        "variants": named
        | {
            "description": "Named sets of step keys, which steps of any chain can use by `variant`.",
            "additionalProperties": _ref("variant"),
        },
    }
    return _document("pc chain file", properties) | {
        "dependencies": {"chain": ["steps"]},
        "definitions": {
            "step": _step(("name", "params")) | {"type": ["object", "string", "number", "boolean"]},
            "variant": _step(("name", "params", "after", "variant")),
        },
    }


def settings_schema() -> Schema:
    properties = _properties(Settings)
    properties["chain_defaults"] |= _object(_defaultable())
    return _document("pc.yaml", properties)


def _document(title: str, properties: dict[str, Schema]) -> Schema:
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return header | _object(properties) | {"patternProperties": {"^x-": {"description": "Holds anchors."}}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _properties(record: type, but: tuple[str, ...] = ()) -> dict[str, Schema]:
    return {field.encode_name: _schema(field.type) for field in _fields(record) if field.name not in but}


def _defaultable() -> dict[str, Schema]:
    """The chain keys that `chain_defaults` may give too."""
    inherited = _properties(Step, ("name", "params", "after", "variant", "type"))
    for kind in loadable_types():
        inherited = dict.fromkeys(_properties(kind.params) if kind.runs_process else (), _ANY) | inherited
    properties = _properties(Chain, ("name", "steps"))
    # YAML 1.1 reads 22:30 as a number.
    clock = {"type": ["string", "integer"], "pattern": f"^({'|'.join(CLOCK_LOOKS.values())})$"}
    start = {"anyOf": [{"enum": list(WORD_STARTS)}, clock, _object(_properties(Start, ("kind",)))]}
    return properties | {
        "start": start | {"description": properties["start"]["description"]},
        "params": properties["params"] | {"type": ["object", "array", "string", "null"]},
        "step_defaults": _object(inherited)
        | {"description": "Default keys for each of the chain's steps that runs a process."},
    }


def _step(but: tuple[str, ...]) -> Schema:
    """The keys of every step and then, by its `type`, that type's own."""
    common = _properties(Step, but)
    kinds = list(loadable_types())
    common["type"] = {
        "enum": [*(kind.name for kind in kinds), *ALIASES],
        "description": common["type"]["description"],
    }
    cases = []
    for kind in kinds:
        names = [kind.name, *(alias for alias, name in ALIASES.items() if name == kind.name)]
        chosen: Schema = {"properties": {"type": {"enum": names}}, "required": ["type"]}
        if kind.name == DEFAULT_TYPE:
            chosen = {
                "anyOf": [chosen, {"not": {"anyOf": [{"required": ["type"]}, {"required": ["variant"]}]}}]
            }
        chosen |= {"type": "object"}  # a step that is only its command has no keys to test
        cases.append({"if": chosen, "then": _object(dict.fromkeys(common, _ANY) | _properties(kind.params))})
    return {"type": "object", "properties": common, "allOf": cases}


def _schema(info: inspect.Type, within: tuple[type, ...] = ()) -> Schema:
    schema = _TEXT if kind_of(info) else _shape(bare(info), within)
    return schema | ({"description": text} if (text := _description(info)) else {})


def _shape(info: inspect.Type, within: tuple[type, ...]) -> Schema:
    if isinstance(info, inspect.UnionType):
        return {"anyOf": [_schema(each, within) for each in info.types]}
    if isinstance(info, inspect.CollectionType):
        item = _LINK if getattr(info.item_type, "cls", None) is Link else _schema(info.item_type, within)
        return {"anyOf": [item, {"type": ["array", "null"], "items": item}]}
    if isinstance(info, inspect.DictType):
        return {"type": ["object", "null"], "additionalProperties": _schema(info.value_type, within)}
    if isinstance(info, inspect.StructType) and info.cls not in within:
        properties = {field.encode_name: _schema(field.type, (*within, info.cls)) for field in info.fields}
        whole = _object(properties) | {
            "required": [each.encode_name for each in info.fields if each.required]
        }
        return {"anyOf": [whole, properties[SHORT_FORMS[info.cls]]]} if info.cls in SHORT_FORMS else whole
    if isinstance(info, inspect.LiteralType):
        return {"enum": list(info.values)}
    if type(info) in _SIMPLE:
        return {
            "anyOf": [
                {"type": _SIMPLE[type(info)]},
                {"type": "string", "pattern": r"^(\$\{env\.|yes$|no$|on$|off$)"},
            ]
        }
    return (
        {"type": "null"}
        if isinstance(info, inspect.NoneType)
        else _TEXT
        if isinstance(info, inspect.StrType)
        else {}
    )

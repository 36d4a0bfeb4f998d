"""A step's definition: all that decides which rows and values it lands, as a hash for each key."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from pcli.core.placeholders import Placeholder, find_placeholders
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.specs import Definition, Identity, Load, Pages, Transfer, column_names, optional_fields
from pcli.warehouse.sqltext import Dialect, parameter_names, tokens_of

# They say where, when or whether a delivery loads, and never what is made of it.
_NO_PART = {
    "connection", "target", "on_change", "max_errors", "optional", "reload", "changed", "snapshot",
    "replaces", "duplicates", "name_dates", "max_unpacked_mb", "settle", "lookback", "append_only", "mode",
    "filter_first", "deletes",
}  # fmt: skip
# They tell two steps apart, but the rows that are there would come out the same.
_ONLY_IDENTIFY = {"file", "name"}
# A load fails where it needs one of these. So setting one settles a doubt, and only altering it is a change.
_SETTLE_A_DOUBT = {
    "decimal", "date_format", "encoding", "sheet", "quotes", "totals", "notes", "header", "comment", "rows",
}  # fmt: skip
_LATER_NAME = "from."  # begins the key of a field's second or later name, which settles a doubt too
_SQL = {"query", "select", "where", "require"}
_ANY_CASE = {"source", "name", "delta_by", "key", "latest_by", "history"}
_WORD_OR_SIGN = re.compile(r"\w+|\S")


def identify(typed: Load | Transfer, step_id: str, defaults: Mapping[str, str | None]) -> Identity:
    """`typed` has its placeholders unfilled, and `defaults` are those of the chain's params, as typed."""
    keys = dict(_given_keys(typed))
    in_sql = parameter_names(*_texts(keys.get(key) for key in _SQL)) - {"run_id", "run_date"}
    picking = values_used(typed, defaults) - {"run_date"} if isinstance(typed, Load) else set()
    kept_apart = _params_in([typed.name, typed.source, typed.target])
    in_values = _params_in(value for key, value in keys.items() if key not in _ONLY_IDENTIFY)
    definition = {
        key: short_hash(json.dumps(_plain(key, value, typed), sort_keys=True)) for key, value in keys.items()
    }
    if isinstance(typed, Load) and typed.fields:
        definition |= _of_fields(typed)
    definition |= {
        f"params.{name.lower()}": short_hash(default)
        for name, default in defaults.items()
        if default is not None and name.lower() in (in_sql | in_values) - kept_apart
    }
    has_mark = isinstance(typed, Transfer) or bool(typed.delta_by)
    return Identity(
        id=step_id,
        definition=definition,
        used=sorted(in_sql | _params_in(keys.values()) | kept_apart),
        may_be_items=sorted((in_sql | picking) - kept_apart) if has_mark else [],
        named_by=sorted(map(_value_name, find_placeholders(typed.name))),
        has_name=bool(typed.name),
        is_particular=any(
            each.root not in ("params", "delta") and _value_name(each) != "run_date"
            for text in _texts(keys.values())
            for each in find_placeholders(text)
        ),
        source_varies="${" in (typed.source or ""),
        typed={
            key: value
            for key, value in keys.items()
            if key not in (*_ONLY_IDENTIFY, "path") and _varies(value)
        },
        fixed_defaults=[name.lower() for name, text in defaults.items() if "${" not in (text or "")],
    )


def values_used(spec: Load, params: Iterable[str], dialect: Dialect | None = None) -> set[str]:
    """The params that pick its rows, and `run_date` if that does. A function may read any of `params`."""
    if spec.call:
        return {name.lower() for name in params}
    if spec.path is None:
        return parameter_names(spec.query or "", dialect=dialect) - {"run_id"}
    named = (each for each in find_placeholders(spec.path) if each.root in ("params", "run"))
    return {name for name in map(_value_name, named) if "${" not in name}


def changed_keys(old: Definition, new: Definition) -> list[str]:
    """Those by which the two would make other rows of one delivery."""
    # A delta fails at a changed row until it has a `key`, so its first one settles a doubt too.
    first_key = {"key"} - old.keys() if "delta_by" in old else set()
    return sorted(
        {
            "fields" if key.startswith(_LATER_NAME) else key
            for key in (old.keys() | new.keys()) - _ONLY_IDENTIFY - first_key
            if old.get(key) != new.get(key)
            and ((key in old and key in new) or not (key in _SETTLE_A_DOUBT or key.startswith(_LATER_NAME)))
        }
    )


def differing_keys(old: Definition, new: Definition) -> list[str]:
    """Also those that only tell two steps apart."""
    return [*changed_keys(old, new), *sorted(key for key in _ONLY_IDENTIFY if old.get(key) != new.get(key))]


def is_same_step(one: Definition, other: Definition) -> bool:
    """Whether two steps with one target do the same work, whatever they are called."""
    return not differing_keys(one, other)


def in_words(keys: Sequence[str]) -> str:
    """Of a definition's keys."""
    words = (
        f"default of {key.partition('.')[2].upper()}" if key.startswith("params.") else f"`{key}`"
        for key in keys
    )
    return " and ".join(words)


def _of_fields(typed: Load) -> Definition:
    """Each loaded file has a required field under one of its old names, so a further name is no change."""
    fields, later, optional = dict[str, object](), dict[str, str](), optional_fields(typed.fields)
    for (field, kind), names in zip(typed.kinds.items(), column_names(typed.fields).values(), strict=True):
        lower = [name.lower() for name in names]
        deciding = lower if field in optional else lower[:1]
        fields[field] = kind if deciding == [field.lower()] else f"{kind} from {deciding}"
        later |= {f"{_LATER_NAME}{field.lower()}.{at}": short_hash(lower[at]) for at in range(1, len(lower))}
    return {"fields": short_hash(json.dumps(_plain("fields", fields, typed), sort_keys=True)), **later}


def _given_keys(typed: Load | Transfer) -> Iterator[tuple[str, object]]:
    """Without those at their default, so that a key of a later release changes no definition."""
    for field in msgspec.structs.fields(Load if isinstance(typed, Load) else Transfer):
        value = getattr(typed, field.name)
        if isinstance(value, Pages):
            value = msgspec.structs.replace(value, optional=False)
        if field.name not in _NO_PART and value != field.default and value != {}:
            yield field.name, msgspec.to_builtins(value)


def _plain(key: str, value: object, typed: Load | Transfer) -> object:
    """Without what makes no difference: layout, comments, letter case and order."""
    if isinstance(value, dict):
        pairs = [(name.lower(), _plain(key, each, typed)) for name, each in value.items()]
        if key == "require":
            return sorted(str(each) for _, each in pairs)
        return pairs if isinstance(typed, Load) and not typed.header else dict(pairs)
    if isinstance(value, list | tuple):
        return sorted(str(_plain(key, each, typed)) for each in value)
    if key in _SQL:
        return " ".join(words_of(str(value)))
    return str(value).lower() if key in _ANY_CASE else value


def words_of(sql: str) -> Iterator[str]:
    """Its words and signs, in lower case, and what stands in quotes."""
    for kind, text in tokens_of(sql, None):
        if kind == "code":
            yield from _WORD_OR_SIGN.findall(text.lower())
        elif kind == "parameter":
            yield text.lower()
        elif kind not in ("comment", "block", "end"):
            yield text


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple):
            yield from _texts(value.values() if isinstance(value, dict) else value)


def _params_in(values: Iterable[object]) -> set[str]:
    found = (each for text in _texts(values) for each in find_placeholders(text))
    return {each.path.lower() for each in found if each.root == "params"}


def _varies(value: object) -> bool:
    return any(each.root in ("params", "run") for text in _texts([value]) for each in find_placeholders(text))


def _value_name(placeholder: Placeholder) -> str:
    """As SQL would name it."""
    if placeholder.root == "params":
        return placeholder.path.lower()
    return "run_date" if str(placeholder).lower().startswith("${run.date") else str(placeholder)

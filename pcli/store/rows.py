"""Between records and table rows. A record's fields are its table's columns."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

R = TypeVar("R", bound=Struct)


def to_json(value: object) -> str:
    # Not msgspec's encoder, which refuses the stray bytes that environments and file names can hold.
    return json.dumps(value, default=msgspec.to_builtins, separators=(",", ":"))


def from_json(text: str, record: type[R]) -> R:
    return msgspec.convert(json.loads(text), record)


class RecordRows(Generic[R]):
    def __init__(self, record: type[R], nested: Mapping[str, type[Struct] | None] = {}) -> None:
        """`nested` names the fields that are stored as JSON, each with its record if it has one."""
        fields = record.__struct_fields__
        self._record = record
        self._nested = [(fields.index(name), inner) for name, inner in nested.items()]
        self.columns = ", ".join(fields)
        self.marks = ", ".join("?" * len(fields))

    def read(self, row: Sequence[Any]) -> R:
        values = list(row)
        for index, inner in self._nested:
            if (text := values[index]) is not None:
                values[index] = {} if text == "{}" else from_json(text, inner) if inner else json.loads(text)
        return self._record(*values)

    def row(self, record: R) -> list[Any]:
        values = list(msgspec.structs.astuple(record))
        for index, _ in self._nested:
            if values[index] is not None:
                values[index] = to_json(values[index])
        return values

"""JSON Lines: one object on each line."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from pcli.errors import StepError
from pcli.warehouse.readers.batch import Batch, Malformed, RowLayout, match_header
from pcli.warehouse.readers.lines import Lines
from pcli.warehouse.specs import Load

# A float would round an amount before we saw it.
OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_NAMES_KEPT = 1000  # for the message about a missing field


def read_json_lines(file: Lines, name: str, spec: Load) -> Iterator[Batch]:
    fields = list(spec.fields)
    names: dict[str, None] = {}

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[str, ...]) -> list[str | None]:
        """An object may leave a field out, as long as some object has it."""
        places = match_header(keys, fields).places.values()
        if any(len(each) > 1 for each in places):
            raise ValueError("two of its keys name one field")
        found = [keys[each[0]] if each else None for each in places]
        names.update(dict.fromkeys(keys if len(names) < _NAMES_KEPT else filter(None, found)))
        return found

    line = 0
    while chunk := file.chunk():
        rows, kept, malformed = [], [], []
        for text in chunk:
            line += 1
            if not (text := text.strip(" \t\n\x1a\ufeff")) or (
                spec.comment and text.startswith(spec.comment)
            ):
                continue
            if line == 1 and text.startswith("["):
                hint = "Write one object on each line, as `jq -c '.[]'` does."
                raise StepError(f"{name} is a JSON array, not JSON Lines.", hint=hint)
            try:
                record = OBJECT_DECODER.decode(text)
                if not any(keys := keys_for(tuple(record))):
                    malformed.append(Malformed(line, "it has none of the `fields`", text))
                    continue
                rows.append([None if key is None else record[key] for key in keys])
                kept.append((line, text))
            except (ValueError, RecursionError) as error:
                malformed.append(Malformed(line, f"it is not one JSON object: {error}", text))
        lines, texts = [line for line, _ in kept], [text for _, text in kept]
        yield Batch(
            list(zip(*rows, strict=True)) or [() for _ in fields],
            lines,
            texts.__getitem__,
            malformed,
            layout=RowLayout(),
        )
    if names:
        header = match_header(list(names), fields)
        # Two spellings in different objects are one field.
        header._replace(places={field: each[:1] for field, each in header.places.items()}).positions(name)

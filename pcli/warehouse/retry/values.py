"""Typing the cells of one mended row."""

from __future__ import annotations

from collections.abc import Sequence

from pcli.warehouse.fields import AmbiguousError, Field, MixedZonesError
from pcli.warehouse.values import BadValueError


def typed_row(fields: Sequence[Field], cells: Sequence[object]) -> list[str | None]:
    """Raises BadValueError with all that is wrong."""
    values: list[str | None] = []
    problems: list[str] = []
    for field, cell in zip(fields, cells, strict=True):
        try:
            typed = field.convert([cell])
        except AmbiguousError as error:
            is_day = field.kind in ("date", "timestamp")
            form = (
                "like 2027-01-31" if is_day else "with no thousands mark, and not with three decimal places"
            )
            problems.append(f"{field.name}: {error.text!r} can be read two ways; write it {form}")
        except MixedZonesError:
            problems.append(f"{field.name}: it must have an offset just if the other rows have one")
        else:
            values += typed.values
            problems += typed.problems.values()
    if problems:
        raise BadValueError("; ".join(problems))
    return values

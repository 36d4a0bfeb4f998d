"""The common ways to write a column, which one pattern can check for a whole batch."""

import re
from functools import cache
from typing import NamedTuple

from pcli.warehouse.specs import Kind

_PLACES = 5  # with ten digits before the mark, that is as many as SQLite keeps


class Form(NamedTuple):
    lines: re.Pattern[str]  # each is empty, or has one meaning and fits every database
    changes: dict[int, str | None]  # that make them the plain text form, for `str.translate`


@cache
def plain_forms(kind: Kind, mark: str | None, scale: int | None) -> list[Form]:
    """`mark` is the decimal mark, if it is known. `scale` limits the decimal places."""
    if kind == "timestamp":
        return [_form(r"\d{4}-\d\d-\d\d[ T](?!24)[012]\d:\d\d:\d\d", {"T": " "})]
    if kind == "integer" or scale == 0:
        return [_form(rf"-?+\d{{1,{18 if kind == 'integer' else 10}}}+", {})]
    # While the mark is open, three places could be a group of thousands.
    fraction = rf"\d{{1,{min(scale or _PLACES, _PLACES)}}}+" + ("" if mark else r"(?<![.,]\d{3})")
    forms = [_form(rf"-?+\d{{1,10}}+(?:[{mark or '.,'}]{fraction})?+", {",": "."})]
    for point, group in (".,", ",."):
        if mark in (None, point):
            grouped = rf"[1-9]\d{{0,2}}+(?:[{group}]\d{{3}}){{1,2}}+[{point}]{fraction}"
            ungrouped = rf"\d{{1,10}}+(?:[{point}]{fraction})?+"
            forms.append(_form(rf"-?+(?:{grouped}|{ungrouped})", {group: None, point: "."}))
    return forms


def _form(value: str, changes: dict[str, str | None]) -> Form:
    return Form(re.compile(rf"(?:{value}\n|\n)*+", re.ASCII), str.maketrans(changes))

"""Rows that a person has picked by typing `COLUMN=VALUE`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.registry import column_of
from pcli.warehouse.formats.fields import Field, Rules, typed_row
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.specs import Kind
from pcli.warehouse.sqltext import quote


class Choice(NamedTuple):
    columns: list[str]
    kinds: list[Kind]
    values: list[str]  # as a load would write them

    def sql(self, table: Table, names: Sequence[str] = ()) -> str:
        """The condition. `names` are those that the columns have in another table."""
        conditions = []
        for at, name in enumerate(names or self.columns):
            column = column_of(table, name)
            is_narrower = self.kinds[at] == "text" and column.kind not in ("text", None)  # an old copy
            cell = f"CAST({quote(column.name)} AS TEXT)" if is_narrower else quote(column.name)
            conditions.append(f"{cell} = :value{at}")
        return " AND ".join(conditions)

    @property
    def bound(self) -> dict[str, str]:
        return {f"value{at}": value for at, value in enumerate(self.values)}


def choice_in(db: Database, table: Table, typed: Mapping[str, str]) -> Choice:
    columns = (column_of(table, name) for name in typed)
    return choice_of(db, {each.name: each.kind or "text" for each in columns}, list(typed.values()))


def choice_of(db: Database, kinds: Mapping[str, Kind], typed: Sequence[str]) -> Choice:
    rules = Rules(decimal=".", trims=False, keeps_zone=db.keeps_zone)
    try:
        values = typed_row([Field(name, kind, rules) for name, kind in kinds.items()], typed)
    except BadValueError as error:
        raise StepError(f"{str(error).partition('; ')[0]}.") from None
    for name in (name for name, value in zip(kinds, values, strict=True) if not value):
        raise StepError(f"{name} needs a value.")
    return Choice(list(kinds), list(kinds.values()), list(filter(None, values)))

"""The error stack: the table `<target>_errors`, which keeps rejected rows with their place and reason."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.database import BATCH_ROWS, Column, Columns, Database, Table, table_id
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.tables import fit_table, index_requests, short_hash


class Rejected(NamedTuple):
    source: str  # a file, a query, or a table and its request
    line: int | None  # in a file; else the row's position
    reason: str
    data: str  # the row as it came

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


def stack_of(db: Database, target: str) -> Table:
    """Where the database allows no name that long, a hash stands for the end of the target's."""
    schema, dot, name = target.rpartition(".")
    if db.name_bytes and len(f"{name}_errors".encode()) > db.name_bytes:
        ending = f"_{short_hash(table_id(name))}"
        name = name.encode()[: db.name_bytes - len(f"{ending}_errors")].decode(errors="ignore") + ending
    return db.table(f"{schema}{dot}{name}_errors")


def make_stack(db: Database, target: Table) -> Table:
    stack = stack_of(db, str(target))
    if stack.columns and not all(stack.column(name) for name in Rejected._fields):
        raise StepError(
            f"the table {stack} is needed for the rejected rows of {target}, but holds something else.",
            hint="Rename one of the two.",
        )
    text, integer = db.types["text"], db.types["integer"]
    stack = fit_table(
        db, stack, [Column(name, integer if name == "line" else text) for name in Rejected._fields]
    )
    index_requests(db, stack)
    return stack


def push(db: Database, stack: Table, request: int, rejected: Iterable[Rejected]) -> None:
    def batches() -> Iterator[Columns]:
        rows = iter(rejected)
        while batch := list(islice(rows, BATCH_ROWS)):
            yield [[storable(value) for value in column] for column in zip(*batch, strict=True)]

    db.append(stack, Rejected._fields, request, batches())


def rejected_by(db: Database, target: str, request: int, limit: int | None) -> list[Rejected]:
    stack = stack_of(db, target)
    if not stack.columns:
        return []
    query = (
        f"SELECT {', '.join(Rejected._fields)} FROM {stack.sql} WHERE {REQUEST} = {request} ORDER BY {ROW}"
    )
    return [Rejected(*row) for row in db.rows(query if limit is None else f"{query} LIMIT {limit}")]


def storable(value: object) -> str | None:
    return None if value is None else str(value).replace("\0", "\\0").encode(errors="replace").decode()

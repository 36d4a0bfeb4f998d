"""The error stack: the table `<target>_errors`, which keeps rejected rows with their place and reason."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, groupby, islice
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.db.base import BATCH_ROWS, Column, Columns, Database, Table, table_id
from pcli.warehouse.db.tables import fit_table, index_requests, short_hash
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import number_list


class Rejected(NamedTuple):
    source: str  # a file, a query, or a table and its request
    line: int | None  # in a file; else the row's position
    reason: str
    data: str  # the row as it came

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class Trace(NamedTuple):
    """A rejected row, with what a retry must know of it."""

    row: Rejected
    place: int  # the PLACE that a load has left free for it, or that of a transfer's source row, or 0
    needs_edit: bool = False  # what is wrong with it does not show in its text alone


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


def rename_stack(db: Database, old_target: str, target: Table) -> None:
    """Moves the rejected rows of a table that has got another name."""
    if (old := stack_of(db, old_target)).column(REQUEST) and all(map(old.column, Rejected._fields)):
        names = ", ".join([*Rejected._fields, REQUEST, ROW])
        db.execute(f"INSERT INTO {make_stack(db, target).sql} ({names}) SELECT {names} FROM {old.sql}")
        db.execute(f"DELETE FROM {old.sql}")


def push(db: Database, stack: Table, request: int, rejected: Iterable[Rejected]) -> None:
    def batches() -> Iterator[Columns]:
        rows = iter(rejected)
        while batch := list(islice(rows, BATCH_ROWS)):
            yield [[storable(value) for value in column] for column in zip(*batch, strict=True)]

    db.append(stack, Rejected._fields, request, batches(), count(1))


def keep_traces(db: Database, request: int, traces: Iterable[Trace], recipes: Mapping[str, bytes]) -> None:
    """For the rows that `push` was given, in the same order."""
    numbered = enumerate(traces, 1)
    for source, group in groupby(numbered, lambda each: each[1].row.source):
        while batch := list(islice(group, BATCH_ROWS)):
            rows = ", ".join(
                f"({entry}, {place}, '{digest_of(row.data)}', {int(needs_edit)})"
                for entry, (row, place, needs_edit) in batch
            )
            db.execute(
                "INSERT INTO _pc_rejects (request, source, fate, entry, place, digest, needs_edit) "
                f"SELECT {request}, :source, 'open', * FROM (VALUES {rows}) AS traces",
                {"source": storable(source)},
            )
    for source, recipe in recipes.items():
        db.insert("_pc_recipes", {"request": request, "source": storable(source), "recipe": recipe.decode()})


def has_traces(db: Database, request: int) -> bool:
    """Format 1 kept none."""
    return bool(db.rows(f"SELECT 1 FROM _pc_rejects WHERE request = {request} LIMIT 1"))


def mended_rows(db: Database, requests: Iterable[int]) -> int:
    """How many rejected rows of these requests a retry has landed."""
    own = f"request IN {number_list(requests)}"
    of_loads = f"SELECT count(*) FROM _pc_rejects WHERE fate = 'mended' AND {own}"
    return int(db.value(f"SELECT count(*) FROM _pc_mends WHERE {own}") or db.value(of_loads))


def forget(db: Database, stack: Table, requests: Iterable[int]) -> None:
    """Deletes the rejected rows of these requests. A current one keeps its mends, for a redo."""
    listed = number_list(requests)
    db.execute(f"DELETE FROM {stack.sql} WHERE {REQUEST} IN {listed}")
    is_kept = f"mended IS NOT NULL AND request IN (SELECT number FROM _pc_requests WHERE {LANDED})"
    db.execute(f"DELETE FROM _pc_rejects WHERE request IN {listed} AND NOT ({is_kept})")
    has_mends = f"request IN (SELECT request FROM _pc_rejects WHERE request IN {listed})"
    db.execute(f"DELETE FROM _pc_recipes WHERE request IN {listed} AND NOT ({has_mends})")


def digest_of(data: str) -> str:
    return short_hash(storable(data) or "")


def rejected_by(db: Database, target: str, request: int, limit: int | None, skip: int = 0) -> list[Rejected]:
    stack = stack_of(db, target)
    if not stack.columns:
        return []
    query = (
        f"SELECT {', '.join(Rejected._fields)} FROM {stack.sql} WHERE {REQUEST} = {request} ORDER BY {ROW}"
    )
    return [
        Rejected(*row) for row in db.rows(query if limit is None else f"{query} LIMIT {limit} OFFSET {skip}")
    ]


def count_rejected(db: Database, target: str, request: int) -> int:
    """Those that are still kept."""
    stack = stack_of(db, target)
    return (
        int(db.value(f"SELECT count(*) FROM {stack.sql} WHERE {REQUEST} = {request}")) if stack.columns else 0
    )


def storable(value: object) -> str | None:
    return None if value is None else str(value).replace("\0", "\\0").encode(errors="replace").decode()

"""Which of a delta's old rows today's query leaves out, and which the source no longer has.

A rebuild drops the former and keeps the latter. The query that loaded a row tells them apart.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database, SourceQuery
from pcli.warehouse.db.registry import open_query
from pcli.warehouse.formats.query import positions_in
from pcli.warehouse.ledger import delta_forms, delta_records
from pcli.warehouse.ledger.definitions import words_of
from pcli.warehouse.ledger.delta_records import Place, SeenRow
from pcli.warehouse.ledger.feeds import params_of
from pcli.warehouse.load.delta_reading import DeltaRead, Window, stamp_columns
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import parameter_names


class EarlierQuery(NamedTuple):
    text: str
    params: tuple[tuple[str, str], ...]  # those that had other values


def earlier_queries(
    db: Database, caller: Caller, today: str, requests: Collection[int]
) -> dict[EarlierQuery, list[int]]:
    """Those that may give rows which today's does not, with their requests."""
    found, texts = defaultdict(list), delta_records.other_queries(db, requests, today)
    for number in requests:
        used = parameter_names(text := texts.get(number, today))
        then = params_of(db, number).items()
        params = tuple(
            (name, value) for name, value in then if name in used and caller.bound.get(name) != value
        )
        if params or _row_choice(text) != _row_choice(today):
            found[EarlierQuery(text, params)].append(number)
    return found


def left_out(
    caller: Caller, url: str, delta: DeltaRead, key: Sequence[str], missing: Sequence[SeenRow]
) -> set[Place]:
    """Once a redo has landed. `missing` are the rows on record that it has not found in any form."""
    db, places = delta.db, set[Place]()
    requests = delta_records.earlier_requests(db, delta.request)
    for earlier, numbers in earlier_queries(db, caller, delta.spec.query or "", requests).items():
        own = set(numbers)
        seen = [each for each in missing if each.place[0] in own]
        by_key = delta_forms.places_by_key(db, db.table(delta.spec.target), key, own) if key else {}
        for text in _key_texts(delta.query, key) if by_key else ():
            by_key.pop(text, None)
        if not seen and not by_key:
            continue
        try:
            values = {**caller.bound, **dict(earlier.params)}
            with open_query(url, earlier.text, values, db, caller.url) as query:
                places.update(_still_given(delta, query, earlier.text, seen))
                if unmatched := {text: at for text, at in by_key.items() if at not in places}:
                    places.update(unmatched[text] for text in _key_texts(query, key) if text in unmatched)
        except StepError as error:
            raise StepError(
                f"the query no longer gives some rows of {delta.spec.target}. To tell whether it leaves "
                f"them out or the source has lost them, pc needs the query that loaded them: {error.message}"
            ) from error
    return places


def _row_choice(query: str) -> list[str]:
    """Its words, without a list of columns that cannot decide which rows it gives."""
    words = list(words_of(query))
    start = words.index("from") if "from" in words else 0
    columns, rest = words[:start], words[start:]
    aliases = {name for before, name in pairwise(columns) if before == "as"}
    return words if {"distinct", "top"} & {*columns} or aliases & {*rest} else rest


def _still_given(delta: DeltaRead, query: SourceQuery, text: str, seen: Sequence[SeenRow]) -> Iterator[Place]:
    if not seen or not delta.scale:
        return
    names = [each.name for each in query.columns]
    (position,) = positions_in(names, [delta.column])
    window = Window(query, seen, stamp_columns(text, names), can_replace=True)
    for rows in query.rows():
        for row, point in zip(rows, delta.scale.points([row[position] for row in rows]), strict=True):
            if found := window.take(row, point):
                yield found.place


def _key_texts(query: SourceQuery, key: Sequence[str]) -> Iterator[str]:
    positions = positions_in([each.name for each in query.columns], key)
    for rows in query.rows():
        yield from delta_forms.key_texts(key, ([as_text(row[at]) for at in positions] for row in rows))

"""After an edit of a delta's query, only the query that loaded a row can tell what has become of it.

So a rebuild knows a row that is now left out from one that the source has lost, and `--keep-rows` knows a
row that only looks different from one that has changed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database, Row, SourceQuery
from pcli.warehouse.db.registry import open_query
from pcli.warehouse.formats.query import positions_in
from pcli.warehouse.ledger import delta_forms, delta_records
from pcli.warehouse.ledger.definitions import values_used, words_of
from pcli.warehouse.ledger.delta_records import Place, SeenRow
from pcli.warehouse.ledger.delta_scale import Point, Scale
from pcli.warehouse.ledger.feeds import params_of
from pcli.warehouse.load.delta_reading import DeltaRead, Window, stamp_columns
from pcli.warehouse.load.fetching import open_rows
from pcli.warehouse.specs import Caller, Load


class EarlierQuery(NamedTuple):
    text: str
    params: tuple[tuple[str, str], ...]  # those that had other values


def earlier_queries(
    db: Database, caller: Caller, spec: Load, requests: Collection[int]
) -> dict[EarlierQuery, list[int]]:
    """Those that may give rows which today's does not, with their requests."""
    found, texts = defaultdict(list), delta_records.other_queries(db, requests, spec.asked)
    for number in requests:
        text = texts.get(number, spec.asked)
        used = values_used(_asking(spec, text), caller.params)
        then = params_of(db, number).items()
        params = tuple(
            (name, value) for name, value in then if name in used and caller.bound.get(name) != value
        )
        if params or (number in texts and (spec.is_fetched or _row_choice(text) != _row_choice(spec.asked))):
            found[EarlierQuery(text, params)].append(number)
    return found


def _asking(spec: Load, text: str) -> Load:
    return replace(spec, **{"call" if spec.call else "path" if spec.is_fetched else "query": text})


def left_out(
    caller: Caller, url: str, delta: DeltaRead, key: Sequence[str], missing: Sequence[SeenRow]
) -> set[Place]:
    """Once a redo has landed. `missing` are the rows on record that it has not found in any form."""
    db, places = delta.db, set[Place]()
    requests = delta_records.earlier_requests(db, delta.request)
    for earlier, numbers in earlier_queries(db, caller, delta.spec, requests).items():
        own = set(numbers)
        seen = [each for each in missing if each.place[0] in own]
        by_key = delta_forms.places_by_key(db, db.table(delta.spec.target), key, own) if key else {}
        for text in _key_texts(delta.query, key) if by_key else ():
            by_key.pop(text, None)
        if not seen and not by_key:
            continue
        try:
            params = {spelling(name, caller.params) or name: value for name, value in earlier.params}
            then = replace(caller, params=caller.params | params)
            with open_rows(db, then, _asking(delta.spec, earlier.text), url) as query:
                if seen and delta.scale:
                    found = _matches(
                        delta, delta.scale, query, query.rows(), _window(query, earlier.text, seen)
                    )
                    places.update(each.place for _, each in found if each)
                if unmatched := {text: at for text, at in by_key.items() if at not in places}:
                    places.update(unmatched[text] for text in _key_texts(query, key) if text in unmatched)
        except StepError as error:
            raise StepError(
                f"the query no longer gives some rows of {delta.spec.target}. To tell whether it leaves "
                f"them out or the source has lost them, pc needs the query that loaded them: {error.message}"
            ) from error
    return places


def kept_points(caller: Caller, url: str, delta: DeltaRead, start: Point | None) -> set[Point]:
    """From `start` on, those whose rows are unchanged in the source, though the columns were edited."""
    db, scale, today, since = delta.db, delta.scale, delta.spec.query or "", delta.mark.since
    if not scale or start is None or delta.is_redo or delta.reread_from or delta.spec.is_fetched:
        return set()
    texts = delta_records.other_queries(
        db, delta_records.readers_from(db, delta.request, since, start), today
    )
    kept = set[Point]()
    for text in {each for each in texts.values() if _row_choice(each) == _row_choice(today)}:
        seen = [
            each for each in delta_records.seen_from(db, delta.request, since, start) if not each.has_vanished
        ]
        # If that query no longer works, the rows are compared as today's gives them.
        with suppress(StepError), open_query(url, text, caller.bound, db, caller.url) as query:
            window = _window(query, text, seen)
            rows = query.rows(*delta.clause(start))
            new = {point for point, found in _matches(delta, scale, query, rows, window) if not found}
            kept |= window.points - new - {each.point for each in window.missing()}
    return kept


def _row_choice(query: str) -> list[str]:
    """Its words, without a list of columns that cannot decide which rows it gives."""
    words = list(words_of(query))
    start = words.index("from") if "from" in words else 0
    columns, rest = words[:start], words[start:]
    aliases = {name for before, name in pairwise(columns) if before == "as"}
    return words if {"distinct", "top"} & {*columns} or aliases & {*rest} else rest


def _window(query: SourceQuery, text: str, seen: Sequence[SeenRow]) -> Window:
    return Window(query, seen, stamp_columns(text, (each.name for each in query.columns)), can_replace=True)


def _matches(
    delta: DeltaRead, scale: Scale, query: SourceQuery, batches: Iterable[list[Row]], window: Window
) -> Iterator[tuple[Point, SeenRow | None]]:
    """Each row's point, and the row as it was seen, if it was."""
    (position,) = positions_in([each.name for each in query.columns], [delta.column])
    for rows in batches:
        points = scale.points([row[position] for row in rows])
        yield from zip(points, map(window.take, rows, points), strict=True)


def _key_texts(query: SourceQuery, key: Sequence[str]) -> Iterator[str]:
    positions = positions_in([each.name for each in query.columns], key)
    for rows in query.rows():
        yield from delta_forms.key_texts(key, ([as_text(row[at]) for at in positions] for row in rows))

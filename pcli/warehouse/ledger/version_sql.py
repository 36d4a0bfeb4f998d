"""The rule of a history table, as SQL: from the states that a key has had to its versions.

A state is a row that a delivery has brought, or the fact that one no longer had the key.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pcli.warehouse.db.base import Column
from pcli.warehouse.specs import ORIGIN, REQUEST, ROW, VALID_FROM, VALID_TO
from pcli.warehouse.sqltext import number_list, quote

# A state's own columns. Its `valid_from` is the value of `from`, or null.
DAY, RANK, DELIVERY, LOAD = "_pc_day", "_pc_rank", "_pc_delivery", "_pc_load"
SERIES = "_pc_series"  # equal for snapshots that follow each other; empty for other deliveries
IS_GONE = "_pc_is_gone"

_DELIVERED = f"{DAY}, {RANK}, {IS_GONE}, {ORIGIN}, {ROW}"
_SO_FAR = "ROWS UNBOUNDED PRECEDING"


def versions_of(
    states: str, key: Sequence[str], values: Sequence[str], tracked: Mapping[tuple[Column, ...], list[int]]
) -> str:
    """A query for `values`, `valid_from` and `valid_to`. A version has the values of its last state.

    The names are quoted. `tracked` has the columns whose change begins a version, with their requests.
    """
    keys, listed = ", ".join(key), ", ".join(values)
    repeated = f"SELECT {keys} FROM {states} GROUP BY {keys} HAVING count(*) > 1"
    in_time = f"PARTITION BY {keys} ORDER BY _pc_at, {IS_GONE}"
    compared = list(dict.fromkeys(column for columns in tracked for column in columns))
    differs = " ".join(
        f"WHEN {f'{REQUEST} IN {number_list(requests)} AND ' * (len(tracked) > 1)}"
        f"{is_same(comparable(each), f'_pc_was{compared.index(each)}')} IS NOT TRUE THEN 1"
        for columns, requests in tracked.items()
        for each in columns
    )
    earlier = [f"lag({comparable(each)}) OVER w AS _pc_was{at}" for at, each in enumerate(compared)]
    rows = _timed(f"SELECT * FROM {states} WHERE ({keys}) IN ({repeated})", keys)
    rows = _with(rows, in_time, f"lag({IS_GONE}, 1, 1) OVER w AS _pc_follows_gap", *earlier)
    begins = f"CASE WHEN {IS_GONE} + _pc_follows_gap > 0 THEN 1 {differs} ELSE 0 END"
    rows = _with(
        f"SELECT *, {begins} AS _pc_begins FROM ({rows}) AS s",
        in_time,
        f"max(CASE WHEN _pc_begins = 1 THEN _pc_at END) OVER (w {_SO_FAR}) AS _pc_from",
        "lead(_pc_at) OVER w AS _pc_to",
        "lead(_pc_begins, 1, 1) OVER w AS _pc_is_last",
    )
    # A key with one state needs none of that sorting.
    return (
        f"SELECT {listed}, _pc_from AS {VALID_FROM}, _pc_to AS {VALID_TO} FROM ({rows}) AS s "
        f"WHERE {IS_GONE} = 0 AND _pc_is_last = 1 "
        f"UNION ALL SELECT {listed}, coalesce({VALID_FROM}, {DAY}), NULL FROM {states} WHERE {IS_GONE} = 0 "
        f"AND ({keys}) IN (SELECT {keys} FROM {states} GROUP BY {keys} HAVING count(*) = 1)"
    )


def _timed(rows: str, keys: str) -> str:
    """The states that count, each with the time from which it holds as `_pc_at`."""
    as_delivered = f"PARTITION BY {keys} ORDER BY {_DELIVERED}"
    rows = _with(
        rows,
        f"PARTITION BY {keys}, {SERIES} ORDER BY {_DELIVERED}",
        f"lag({IS_GONE}, 1, 1) OVER w AS _pc_is_new",
    )
    change = f"CASE WHEN {SERIES} = '' THEN 0 WHEN {IS_GONE} = 1 THEN _pc_is_new - 1 ELSE _pc_is_new END"
    rows = _with(
        rows,
        f"{as_delivered} {_SO_FAR}",
        f"sum({change}) OVER w AS _pc_holders",
        f"max({VALID_FROM}) OVER w AS _pc_newest",
    )
    # A key is closed when the last part of a snapshot loses it, but never before its newest row.
    rows = _with(
        f"SELECT * FROM ({rows}) AS s WHERE {IS_GONE} = 0 OR _pc_holders = 0",
        f"{as_delivered} {_SO_FAR}",
        f"max(CASE WHEN {IS_GONE} = 1 THEN {_not_before_day('_pc_newest')} END) OVER w AS _pc_closed",
    )
    # A key that comes back with an old `from` has been away until today.
    at = (
        f"CASE WHEN {IS_GONE} = 1 OR {VALID_FROM} < _pc_closed THEN {_not_before_day('_pc_closed')} "
        f"ELSE coalesce({VALID_FROM}, {DAY}) END"
    )
    rows = _with(
        f"SELECT *, {at} AS _pc_at FROM ({rows}) AS s",
        f"PARTITION BY {keys}, _pc_at ORDER BY {_DELIVERED}",
        f"lead({IS_GONE}) OVER w AS _pc_next",
        f"min({IS_GONE}) OVER (w ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS _pc_rest",
    )
    # Of the states of one time the last counts. A row with a time of its own outlives its closing.
    outlives = f"{IS_GONE} = 0 AND _pc_rest = 1 AND {VALID_FROM} IS NOT NULL"
    return f"SELECT * FROM ({rows}) AS s WHERE _pc_next IS NULL OR {outlives}"


def _with(rows: str, window: str, *columns: str) -> str:
    return f"SELECT *, {', '.join(columns)} FROM ({rows}) AS s WINDOW w AS ({window})"


def _not_before_day(time: str) -> str:
    return f"CASE WHEN {time} > {DAY} THEN {time} ELSE {DAY} END"


def comparable(column: Column, row: str = "") -> str:
    """Some types, like PostgreSQL's json, have no equality."""
    name = f"{row}.{quote(column.name)}" if row else quote(column.name)
    return f"CAST({name} AS TEXT)" if column.type and not column.kind else name


def is_same(one: str, other: str) -> str:
    return f"({one} = {other} OR {one} IS NULL AND {other} IS NULL)"

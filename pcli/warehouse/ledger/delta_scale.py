"""Ordering the values of a `delta_by` column by what they mean, however the source stores them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from pcli.core.values import parse_duration
from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import Column, OutOfRange, SourceQuery, local_offset
from pcli.warehouse.formats.values import ISO_MOMENT, NUMBER, has_no_order

Point = Any  # a value in a form that compares rightly: a number, or a text on a TextScale

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_HOUR = 3600 * 10**6
_DAY = 24 * _HOUR
_FIRST_DAY = (datetime(1, 1, 3, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LAST_DAY = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)  # so that each layout is tested once
_BEYOND_DATES = 10**18
_NUMBERS_BACK = 1000
_LEAST_STRAY_JUMP = 10_000
STRAYS = 100  # more values than this beyond a jump are a new range of numbers


@dataclass(frozen=True)
class Scale:
    """This one is for numbers."""

    kind: ClassVar[str] = "numbers"
    name: str  # of the column
    is_text: bool  # the source stores the values as text
    is_whole: bool = False

    def point(self, value: object) -> Point:
        """Raises StepError for a value of another kind."""
        if type(value) is int:
            return value
        with suppress(InvalidOperation):
            number = Decimal(str(value))
            if number.is_finite():
                return int(number) if number == number.to_integral_value() else float(number)
        raise self._unordered(value, "is no number")

    def points(self, values: Sequence[Any]) -> list[Point]:
        """As `point` gives them, but quicker."""
        return list(values) if set(map(type, values)) == {int} else list(map(self.point, values))

    def show(self, point: Point) -> str:
        """A text that `point` reads back."""
        return str(point)

    def written(self, point: Point, like: str) -> str:
        """In the form of the source's value `like`, and never above the point."""
        point = point if like.startswith("-") else max(point, 0)
        return str(math.floor(point)).zfill(len(like) if like.startswith("0") and like.isdecimal() else 0)

    def ordered(self, query: SourceQuery) -> str:
        """SQL that sorts as the values do, or nearly so."""
        column = query.quote(self.name)
        return query.as_number(column) if self.is_text else column

    def bound(self, point: Point) -> object:
        """What `ordered` is at least, for every value from this point on."""
        # A 4-byte float may lie a little below the digits that it is shown with.
        return math.floor(point if self.is_whole else point - abs(point) * 1e-6)

    def back(self, point: Point, lookback: str | None) -> Point:
        """Where a read begins whose mark is at `point`."""
        if lookback is not None and not re.fullmatch(NUMBER, lookback):
            raise self._wrong_lookback("a number, like 5000")
        return point - (_NUMBERS_BACK if lookback is None else self.point(lookback))

    def is_future(self, point: Point) -> bool:
        return False

    def mark(self, highest: Collection[Point]) -> Point:
        """The highest of these points that is no stray: a few numbers over twice the rest are."""
        points = sorted(highest)[-STRAYS - 1 :]
        for below, above in pairwise(points):
            if above - below > max(abs(below), _LEAST_STRAY_JUMP):
                return below
        return points[-1]

    def _unordered(self, value: object, why: str) -> StepError:
        return StepError(
            f"`delta_by` cannot put {self.name} in order: {str(value)[:60]!r} {why}.",
            hint="In the query, turn it into a number, a date or a timestamp, like 2027-01-31 18:00:00.",
        )

    def _wrong_lookback(self, wanted: str) -> StepError:
        return StepError(f"{self.name} holds {self.kind}, so `lookback` must be {wanted}.")


@dataclass(frozen=True)
class TimeScale(Scale):
    """A point counts microseconds. A time with no zone counts as if it were in UTC."""

    kind = "dates or times"
    is_daily: bool = False
    has_zone: bool = False
    now: float = 0.0
    clocks: Sequence[Callable[[datetime], timedelta | None]] = ()  # that may have made times with no zone

    def point(self, value: object) -> Point:
        if isinstance(value, OutOfRange):
            return (
                -_BEYOND_DATES if value.startswith(("-", "0000")) or value.endswith("BC") else _BEYOND_DATES
            )
        if not (moment := _moment(value)):
            raise self._unordered(value, "is no date like 2027-01-31")
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND

    def points(self, values: Sequence[Any]) -> list[Point]:
        with suppress(TypeError, ValueError):  # from any but times of one sort
            moments = values
            shapes = "\n".join(values).translate(_DIGITS_AS_ZERO).split("\n") if self.is_text else ()
            if self.is_text and all(map(ISO_MOMENT.fullmatch, set(shapes))):
                moments = list(map(datetime.fromisoformat, values))
            epoch = _EPOCH if self.has_zone else _EPOCH.replace(tzinfo=None)
            return [(moment - epoch) // _MICROSECOND for moment in moments]
        return list(map(self.point, values))

    def show(self, point: Point) -> str:
        if abs(point) == _BEYOND_DATES:
            return "infinity" if point > 0 else "-infinity"
        moment = self._at(point)
        return str(moment).removesuffix(" 00:00:00") if self.is_daily else str(moment)

    def written(self, point: Point, like: str) -> str:
        form, moment = ISO_MOMENT.fullmatch(like), self._at(point).replace(microsecond=0)
        assert form
        if zone := form["zone"] or "":
            moment = moment.astimezone(datetime.fromisoformat(like).tzinfo).replace(tzinfo=None)
        width = len(like) - len(zone)
        return f"{moment.isoformat(form['gap'] or 'T')}.".ljust(width, "0")[:width] + zone

    def ordered(self, query: SourceQuery) -> str:
        return query.quote(self.name)

    def bound(self, point: Point) -> object:
        if not self.is_text:
            return self._at(point)
        # A space sorts before a T, a bare date before both, and no clock is over 12 hours behind UTC.
        return str(self._at(point - 12 * _HOUR * self.has_zone))[:16].removesuffix(" 00:00")

    def back(self, point: Point, lookback: str | None) -> Point:
        start = point - self._span(lookback)
        return start - self._clock_change(start, point)

    def _clock_change(self, *points: Point) -> Point:
        """How far the clocks were set about then. They skip or repeat that much, so a read begins earlier."""
        if self.has_zone or self.is_daily:
            return 0
        near = [
            self._at(min(point + side * _DAY, _LAST_DAY - 2 * _DAY)) for point in points for side in (-1, 1)
        ]
        offsets = ([offset(each) or timedelta() for each in near] for offset in self.clocks)
        return max((max(each) - min(each) for each in offsets), default=timedelta()) // _MICROSECOND

    def _span(self, lookback: str | None) -> int:
        if lookback is None:
            return _DAY if self.is_daily else _HOUR
        if re.fullmatch(NUMBER, lookback) and float(lookback):
            raise self._wrong_lookback("a duration, like 6h or 3d")
        try:
            return round(parse_duration(lookback) * 10**6)
        except PcError as error:
            raise StepError(f"`lookback`: {error}") from error

    def is_future(self, point: Point) -> bool:
        # With no zone, the source's clock may show UTC or local time.
        offset = datetime.fromtimestamp(self.now, UTC).astimezone().utcoffset() or timedelta()
        behind = 0 if self.has_zone else min(offset.total_seconds(), 0)
        return bool(point > (self.now + behind) * 10**6)

    def mark(self, highest: Collection[Point]) -> Point:
        return max(*highest, _FIRST_DAY)

    def _at(self, point: Point) -> datetime:
        moment: datetime = _EPOCH + min(max(point, _FIRST_DAY), _LAST_DAY) * _MICROSECOND
        return moment if self.has_zone else moment.replace(tzinfo=None)


@dataclass(frozen=True)
class TextScale(Scale):
    """Codes of one length, like ORD-000123. They have no distance, so a read begins at the mark itself."""

    kind = "codes"

    def point(self, value: object) -> Point:
        if not isinstance(value, str):
            raise self._unordered(value, "is no text, as its other values are")
        return value

    def points(self, values: Sequence[Any]) -> list[Point]:
        return list(map(self.point, values))

    def written(self, point: Point, like: str) -> str:
        return str(point)

    def ordered(self, query: SourceQuery) -> str:
        return query.quote(self.name)

    def bound(self, point: Point) -> object:
        return point

    def back(self, point: Point, lookback: str | None) -> Point:
        if lookback is not None:
            raise self._wrong_lookback("left out")
        return point

    def mark(self, highest: Collection[Point]) -> Point:
        return max(highest)


def scale_of(
    query: SourceQuery, column: Column, ends: Sequence[object], now: float, zone: str | None = None
) -> Scale:
    """`ends` are the column's first and last value, as the source sorts them. `zone` is the step's."""
    name, is_text = column.name, all(type(end) is str for end in ends)
    moments = [_moment(end) for end in ends]
    scale: Scale
    if any(moments) or any(isinstance(end, OutOfRange) for end in ends):
        is_daily = all(len(str(end)) <= len("2027-01-31") for end in ends) and (
            is_text or column.kind != "timestamp"
        )
        has_zone = any(moment and moment.tzinfo for moment in moments)
        clocks = query.utc_offset, ZoneInfo(zone).utcoffset if zone else local_offset
        scale = TimeScale(name, is_text, is_daily=is_daily, has_zone=has_zone, now=now, clocks=clocks)
    elif is_text and not all(re.fullmatch(NUMBER, str(end)) for end in ends):
        scale = TextScale(name, is_text)
        _check_codes(query, scale, [str(end) for end in ends])
    else:
        scale = Scale(name, is_text, is_whole=all(str(end).lstrip("-").isdecimal() for end in ends))
    for end in ends:
        scale.point(end)
    return scale


def scale_like(column: str, value: str, zone: str | None = None) -> Scale:
    """Where only one value is at hand."""
    if form := ISO_MOMENT.fullmatch(value):
        clocks = [ZoneInfo(zone).utcoffset if zone else local_offset]
        return TimeScale(column, True, is_daily=not form["gap"], has_zone=bool(form["zone"]), clocks=clocks)
    return Scale(column, is_text=True) if re.fullmatch(NUMBER, value) else TextScale(column, is_text=True)


def _check_codes(query: SourceQuery, scale: TextScale, ends: Sequence[str]) -> None:
    if odd := next(filter(has_no_order, ends), None):
        raise scale._unordered(odd, "is text that does not sort as its value does")
    column = query.quote(scale.name)
    if other := query.first(column, f"WHERE {query.length(column)} <> {len(ends[0])}"):
        raise scale._unordered(other[0], f"is text of another length than {ends[0][:60]!r}")


def _moment(value: object) -> datetime | None:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, str) and ISO_MOMENT.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return None

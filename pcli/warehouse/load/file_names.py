"""What a file's name tells: its day, which orders the deliveries, and the fields of `from_name`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date

from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.warehouse.formats.packing import delivered_name, unpacked_name
from pcli.warehouse.specs import MONTHS, DayOrder, Kind, Load

_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_NAMED = rf"(?<![a-z])(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)})(?![a-z])"
_GAP = r"[-_. ]"
# The first form that a name has counts. `one` and `other` are a day and a month in either order.
_FORMS = [
    rf"(?<!\d){form}(?!\d)"
    for form in (
        rf"{_YEAR}(?P<gap>[-_. /])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"(?P<one>\d\d?)(?P<gap>{_GAP})(?P<other>\d\d?)(?P=gap){_YEAR}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?P<time>\d{{4}}|\d{{6}})?",
        rf"(?P<one>\d\d)(?P<gap>)(?P<other>\d\d){_YEAR}",
        rf"(?P<day>\d\d?){_GAP}?{_NAMED}{_GAP}?{_YEAR}",
        rf"{_NAMED}{_GAP}?(?P<day>\d\d?),?{_GAP}{_YEAR}",
        rf"{_NAMED}{_GAP}?{_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)",
    )
]
_TIME = r"[-_. t]?([01]\d|2[0-3])[-_.:h]?([0-5]\d)(?:[-_.:]?([0-5]\d))?(?!\d)"
_Readings = dict[DayOrder, date]


def days_of(names: Iterable[str], spec: Load | None = None) -> dict[str, date | None]:
    """The day of each name that has one; None where day and month could be either way round.

    `name_dates` settles that; else the names that can be read only one way; else `date_format`.
    """
    order = spec.name_dates if spec else None
    if order == "none":
        return {}
    readings = {name: found for name in names if (found := _readings(name))}
    shown = {next(iter(found)) for found in readings.values() if len(found) == 1}
    if not order:
        order = shown.pop() if len(shown) == 1 else _order_of(spec.date_format if spec else None)
    return {name: _day(name, found, order) for name, found in readings.items()}


def reads_two_ways(name: str) -> bool:
    return len(set(_readings(name).values())) > 1


def time_of(name: str) -> str:
    """The time of day that follows the date in a name, as HHMMSS; empty if there is none."""
    found = next((match for match in _matches(name) if any(_dates(match.groupdict()))), None)
    if not found:
        return ""
    after = found.start("time") if found.groupdict().get("time") else found.end()
    time = re.match(_TIME, found.string[after:])
    return "".join(time.groups("00")) if time else ""


def unclear_date(name: str) -> StepError:
    return StepError(
        f"the date in the name {name} could begin with the day or with the month, "
        "so its place among the other files is open.",
        hint="Set `name_dates: day-first` or `name_dates: month-first`; or `none` to go by arrival.",
    )


def _day(name: str, readings: _Readings, order: DayOrder | None) -> date | None:
    if len(days := set(readings.values())) == 1:
        return days.pop()
    if not order and re.search(r"\d\.\d\d?\.\d{4}", name):  # dates with dots begin with the day
        order = "day-first"
    return readings[order] if order else None


def _order_of(date_format: str | None) -> DayOrder | None:
    first = re.match(r"%?([dm])", (date_format or "").lower())
    return None if not first else "day-first" if first[1] == "d" else "month-first"


def _readings(path: str) -> _Readings:
    return next(filter(None, (dict(_dates(match.groupdict())) for match in _matches(path))), {})


def _matches(path: str) -> Iterator[re.Match[str]]:
    """The file's own name goes before its folders."""
    for text in path.rpartition("/")[2], path:
        for form in _FORMS:
            yield from re.finditer(form, text.lower(), re.ASCII)


def _dates(parts: dict[str, str]) -> Iterator[tuple[DayOrder, date]]:
    month = parts.get("month", "")
    if month.isalpha():
        month = str([name[:3] for name in MONTHS].index(month[:3]) + 1)
    one, other, day = parts.get("one"), parts.get("other"), parts.get("day", "1")
    with suppress(ValueError):
        yield "day-first", date(int(parts["year"]), int(other or month), int(one or day))
    with suppress(ValueError):
        yield "month-first", date(int(parts["year"]), int(one or month), int(other or day))


_FIELD = re.compile(r"(?<!\$)\{([^{}]*)\}")
_PART = re.compile(rf"({_FIELD.pattern}\*?|\*+|.)", re.DOTALL)
_DATE_AND_MORE = r"(\d{8}|\d{1,4}[-._]\d\d?[-._]\d{1,4})(?!\d)[^/]*"


def pattern_mistake(pattern: str, kinds: Mapping[str, Kind] = {}) -> str:
    names = [name.strip().lower() for name in _FIELD.findall(pattern)]
    if not names or not all(names) or len(set(names)) < len(names):
        return '`from_name` must name each of its fields once, in braces, like "sales_{country}_*".'
    open_ended = (spelling(name.strip(), kinds) for name in re.findall(rf"{_FIELD.pattern}\*", pattern))
    if re.search(rf"{_FIELD.pattern}\{{|\*\{{", pattern) or any(
        not name or kinds[name] != "date" for name in open_ended
    ):
        return (
            "in `from_name`, some text must stand between a field and the next field or `*`. "
            "Only a date among the `fields` may have a `*` right after it."
        )
    return ""


def name_kinds(spec: Load) -> dict[str, Kind]:
    """A field that is not among the `fields` is text."""
    names = (
        spelling(name, spec.fields) or name for name in map(str.strip, _FIELD.findall(spec.from_name or ""))
    )
    return {name: spec.kinds.get(name, "text") for name in names}


def name_values(name: str, spec: Load) -> tuple[str, ...] | None:
    """In the pattern's order; None if the name does not fit. An archive's name goes before its file's."""
    if not spec.from_name:
        return ()
    return _values_in(delivered_name(name), spec.from_name) or _values_in(name, spec.from_name)


def plain_values(name: str, spec: Load) -> dict[str, str]:
    """By lower-case field, in a form that is equal for equal values. Empty if the name does not fit."""
    plain = {}
    for (field, kind), value in zip(name_kinds(spec).items(), name_values(name, spec) or (), strict=False):
        day = days_of([value], spec).get(value) if kind == "date" else None
        plain[field.lower()] = str(day or (value.lstrip("0") if kind == "integer" else value.casefold()))
    return plain


def required_values(name: str, spec: Load) -> tuple[str, ...]:
    if (values := name_values(name, spec)) is None:
        hint = "Rename the file, or make `file` narrower."
        raise StepError(f"the name {name} does not fit `from_name`, {spec.from_name}.", hint=hint)
    archive, pattern = delivered_name(name), spec.from_name or ""
    member = name[len(archive) + 1 :]
    inner = _values_in(member, pattern) if values and member else None
    for field, outer, own in zip(name_kinds(spec), values, inner, strict=True) if inner else ():
        if outer.casefold() != own.casefold():
            ending = os.path.splitext(unpacked_name(member))[1]
            raise StepError(
                f"{field} is {outer} in the name of {archive}, but {own} in that of its file {member}.",
                hint=f'Set `from_name: "{pattern}{ending}"` for the names of the files inside, '
                f'or `from_name: "{pattern}.zip"` for the name of the archive.',
            )
    return values


def _values_in(path: str, pattern: str) -> tuple[str, ...] | None:
    wild = {"?": "[^/]", "*": "[^/]*"}
    parts = (
        (_DATE_AND_MORE if part.endswith("*") else "([^/]+?)")
        if field
        else wild.get(part[0], re.escape(part))
        for part, field in _PART.findall(pattern)
    )
    regex = re.compile("".join(parts), re.IGNORECASE)
    tail = "/".join(path.split("/")[-1 - pattern.count("/") :])
    for form in os.path.splitext(unpacked_name(tail))[0], unpacked_name(tail), tail:
        if found := regex.fullmatch(form):
            return found.groups()
    return None

"""Reading one value as people write it, and telling whether texts sort as their values do.

Each reader gives the plain text form that the databases take. Texts may sort otherwise: '10' comes before
'9', and 01.01.2027 before 31.12.2026.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Literal, TypeVar

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.specs import MONTHS, REQUEST
from pcli.warehouse.sqltext import quote

T = TypeVar("T")
DecimalMark = Literal[".", ","]  # the decimal mark
DateOrder = Literal["DD/MM", "MM/DD"]

_GROUP_MARKS = " '’"  # no-break spaces have become plain ones by then
# From ISO 4217. Any three capitals would not do: 5 MIO is not five.
_CURRENCY_CODES = (
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD "
    "CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD "
    "GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD "
    "KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK "
    "NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD "
    "SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG "
    "XOF XPF YER ZAR ZMW ZWG"
)
_CODE_OF = {"€": "EUR", "£": "GBP", "₹": "INR", "US$": "USD", "Fr.": "CHF", "zł": "PLN", "Kč": "CZK"}
# Before or after the digits, as a spreadsheet saves a column that is formatted as money.
_CURRENCY = re.compile(
    r"(?:(?<![\w., ])|(?=\D*$)) *(?P<symbol>[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|Fr\.|zł|Kč|kr\.?"
    rf"|(?=[A-Z]{{3}})(?:{_CURRENCY_CODES.replace(' ', '|')})) *"
)
_NO_CENTS = re.compile(r"(?<=\d[.,])-{1,2}(?=\)?$)")  # 12,- is twelve
_SIGNED = re.compile(r"\((?P<bracketed>.+)\)|(?P<before>[-+]?) ?(?P<digits>.+?) ?(?P<after>[-+]?)")
_NUMBER = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other}{_GROUP_MARKS}])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}(?={'' if mark == '.' else '!'}))"  # 12,34,567 in India
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?:[eE](?P<exponent>[-+]?[0-9]{{1,3}}))?"
    )
    for mark, other in (".,", ",.")
}
_TIME = re.compile(
    r"(?i)(?:T|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::\d\d:\d\d|:?\d\d)?)?$"
)
_COMPACT_TIME = re.compile(r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d|(?<=\D)\d)\2(\d\d|(?<=\D)\d)")
_SPARE_BY_DOTS = re.compile(r"(?<=\d\.) (?=\d)|(?<=\d)\.$")  # 2019. 04. 19.
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4})")
_NAMED_MONTH = re.compile(
    r"(?i)(?:(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?[- ]?(?P<month>[a-z]{3,9})\.?"
    r"|(?P<month_first>[a-z]{3,9})\.?[- ](?P<day_second>\d{1,2})(?:st|nd|rd|th)?),?[- ]?(?P<year>\d{4})"
)
# How SAP and MySQL write an empty date.
_NO_DATE = re.compile(r"0{8}|0000-00-00(?: 00:00:00(?:\.0+)?)?|00\.00\.0000")
_FORMAT_WORDS = {
    "YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MON": "%b", "MM": "%m", "M": "%m",
    "DDDD": "%A", "DDD": "%a", "DD": "%d", "D": "%d",
}  # fmt: skip
_PACKED_PARTS = re.compile(r"(?:%[YymdHMS]){2,}")  # with nothing between them
LOOSE_ACCENT = re.compile("[\u0300-\u036f\u1160-\u11ff\u3099\u309a]")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "on", "wahr", "ja"), "1")
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein"), "0")


class BadValueError(Exception):
    """Its text completes a sentence about the value, like "is not a number"."""


def _plain(text: str) -> str:
    """Full-width digits, no-break spaces and typographic minus signs become ASCII."""
    if text.isascii():
        return text
    # Not ² or ½, which would turn into other numbers.
    folded = (
        each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each) for each in text
    )
    return re.sub("[−–—‑‐]", "-", "".join(folded))


def currency_of(text: str) -> str | None:
    found = _CURRENCY.search(_plain(text))
    return _CODE_OF.get(found["symbol"], found["symbol"]) if found else None


def number_readings(text: str) -> dict[DecimalMark, Decimal]:
    """The number under each decimal mark with which the text makes sense."""
    bare, is_money = _CURRENCY.subn("", _plain(text), count=1)
    if is_money and bare == "-":  # the zero of a spreadsheet's accounting format
        bare = "0"
    signed = _SIGNED.fullmatch(_NO_CENTS.sub("00", bare) if "-" in bare else bare)
    if not signed or (signed["before"] and signed["after"]):
        return {}
    sign = "-" if signed["bracketed"] else signed["before"] or signed["after"]
    readings: dict[DecimalMark, Decimal] = {}
    for mark in (".", ","):
        found = _NUMBER[mark].fullmatch(signed["bracketed"] or signed["digits"])
        if found and (found["whole"] or found["fraction"]):
            whole = re.sub(r"\D", "", found["whole"])
            readings[mark] = Decimal(f"{sign}{whole}.{found['fraction'] or ''}E{found['exponent'] or 0}")
    return readings


def strftime_format(typed: str) -> str:
    """`date_format` takes DD/MM/YYYY as well as %d/%m/%Y. The time of day needs no format."""
    if "%" in typed:
        return typed
    day_part = re.split(r"[ T]*H", typed.upper().replace("MONTH", "MMMM"), maxsplit=1)[0]
    return re.sub("|".join(_FORMAT_WORDS), lambda word: _FORMAT_WORDS[word[0]], day_part)


def is_date_format(typed: str) -> bool:
    form, sample = strftime_format(typed), datetime(2026, 11, 23, tzinfo=UTC)
    # Letters that stand for nothing would reject every row, and MDYYYY cannot tell 1 12 from 11 2.
    if ("%" not in typed and re.search(r"(?<!%)[A-Z]", form)) or re.search(r"(?i)\b(?:MD|DM)Y", typed):
        return False
    try:
        return datetime.strptime(sample.strftime(form), form).date() == sample.date()
    except (ValueError, re.error):
        return False


def moment_readings(text: str, form: str | None = None) -> dict[DateOrder, datetime | None]:
    """The moment under each order of day and month with which the text makes sense. None is an empty date."""
    text = _plain(text)
    if _NO_DATE.fullmatch(text):
        return _either(None)
    if form and (moment := _formatted(text, form)):
        return _either(moment)
    text = _COMPACT_TIME.sub(r"\1T\2:\3:\4", text)
    clock = _TIME.search(text)
    day_text = text[: clock.start()] if clock else text
    try:
        time_of_day = _time_of_day(clock) if clock else time()
    except ValueError:
        return {}
    days: dict[DateOrder, date | None]
    if form and (moment := _formatted(day_text, form) or _formatted(day_text.removesuffix("."), form)):
        days = _either(moment)
    elif form and not re.fullmatch(r"\d{4}-\d\d-\d\d", day_text):
        return {}
    else:
        days = {order: _day(*parts) for order, parts in _day_parts(_SPARE_BY_DOTS.sub("", day_text)).items()}
    carry = timedelta(days=bool(clock and clock["hour"] == "24"))
    try:
        return {order: datetime.combine(day, time_of_day) + carry for order, day in days.items() if day}
    except OverflowError:
        return {}


def _either(reading: T) -> dict[DateOrder, T]:
    return {"DD/MM": reading, "MM/DD": reading}


def _formatted(text: str, form: str) -> datetime | None:
    if packed := _PACKED_PARTS.search(form):
        # strptime would take one digit for any part, and so read 1052027 as 10 5 2027.
        width = len(packed[0]) + 2 * packed[0].count("Y")
        if form.startswith(("%d", "%m", "%y")) and re.match(rf"\d{{{width - 1}}}(?!\d)", text):
            text = "0" + text  # a spreadsheet took it for a number
        if not re.search(rf"\d{{{width}}}", text):
            return None
    # May is both a full name and a short one, so nobody can tell which of them a file uses.
    for each in dict.fromkeys((form, form.replace("%b", "%B"), form.replace("%B", "%b"))):
        with suppress(ValueError):
            return datetime.strptime(text, each)
    return None


def _day_parts(text: str) -> dict[DateOrder, tuple[int, int, int]]:
    if found := _YEAR_FIRST.fullmatch(text):
        # 01021210 or 10111012 is no date of ours, but a day, a month and a year with nothing between.
        is_plausible = found[2] or 1800 <= int(found[1]) < 2200 or text == "99991231"
        return _either((int(found[1]), int(found[3]), int(found[4]))) if is_plausible else {}
    if found := _YEAR_LAST.fullmatch(text):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        if found[2] == ".":  # nobody writes the month first with dots
            return _either((year, second, first))
        return {"DD/MM": (year, second, first), "MM/DD": (year, first, second)}
    if found := _NAMED_MONTH.fullmatch(text):
        name = (found["month"] or found["month_first"]).lower()
        month = next((number for number, full in enumerate(MONTHS, 1) if full.startswith(name)), 0)
        return _either((int(found["year"]), month, int(found["day"] or found["day_second"])))
    return {}


def _day(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _time_of_day(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if half := clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (half.lower() == "pm")
    if hour == 24 and not int(clock["minute"] + (clock["second"] or "") + (clock["fraction"] or "")):
        hour = 0  # of the next day
    seconds = f"{clock['second'] or '00'}.{clock['fraction'] or 0}"
    zone = "Z" if (clock["zone"] or "").isalpha() else clock["zone"] or ""
    return time.fromisoformat(f"{hour:02}:{clock['minute']}:{seconds}{zone}")


def composed(text: str) -> str:
    """Joins letters and accents that macOS stores apart, so that one name is one key."""
    return unicodedata.normalize("NFC", text) if LOOSE_ACCENT.search(text) else text


def read_boolean(text: str) -> str:
    if (found := _BOOLEANS.get(_plain(text).lower())) is None:
        raise BadValueError("is not true or false")
    return found


_EARLIER_ROWS = 100
NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
ISO_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d(?:(?P<gap>[ T])\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<zone>Z|[-+]\d\d(?::?\d\d)?)?)?"
)
_NO_ORDER = re.compile(
    r"""(?ix) \d\d?[-./]\ ?\d\d?[-./]\ ?(?:\d\d){1,2}\b   # a date whose year comes last
      | (?:\d\d?|Q\d)[-./\ ]\d{4}$                        # a month or quarter, likewise
      | .*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-.\ ]+\d
      | .*\d\ ?[ap]m$
      | -\d
      | [\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-                # a random UUID"""
)


def has_no_order(text: str) -> bool:
    """Whether texts like this one sort wrongly even among their own kind."""
    return _NO_ORDER.match(text) is not None


def refuse_unordered(db: Database, setting: str, name: str, given: Table, table: Table, where: str) -> None:
    """Fails if the `given` texts for a column do not sort as their values do, though a `setting` needs that.

    `where` picks the rows of the table that they will meet.
    """
    if not (column := table.column(name)) or column.kind not in ("text", None):
        return
    values, is_filled = f"SELECT {quote(column.name)} FROM", f"WHERE {quote(column.name)} IS NOT NULL"
    new = db.stream(f"{values} {given.sql} {is_filled}").batches
    earlier = f"{values} {table.sql} {is_filled} AND {REQUEST} IS NOT NULL AND {where} LIMIT {_EARLIER_ROWS}"
    # Each earlier request was compared with those before it, so a few of their rows stand for all.
    batches = chain(new, [db.rows(earlier)])
    if examples := _out_of_order(value for batch in batches for (value,) in batch if isinstance(value, str)):
        raise StepError(
            f"{setting}, whose text does not sort as its values do: "
            f"{' and '.join(repr(each[:60]) for each in examples)}.",
            hint="Load it as an integer, date or timestamp, or turn it into one under `select`.",
        )


def _out_of_order(texts: Iterable[str]) -> list[str]:
    """One or two of the texts that show that sorting them as text can go wrong; else none."""
    examples: dict[object, str] = {}
    for text in texts:
        if has_no_order(text):
            return [text]
        if (form := _form(text)) is not None:
            examples.setdefault(form, text)
            if len(examples) > 1:
                return list(examples.values())
    return []


def _form(text: str) -> object:
    """Texts of one form sort rightly. None goes with any."""
    if moment := ISO_MOMENT.fullmatch(text):
        return moment["gap"] and (moment["gap"], (moment["zone"] or "").strip("Z+:0") and moment["zone"])
    if re.fullmatch(NUMBER, text):
        return len(text.partition(".")[0])
    return len(text) if re.search(r"\d", text) else None

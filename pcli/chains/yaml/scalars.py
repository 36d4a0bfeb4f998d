"""Reading one typed text as a kind of value, and collecting the problems of its place.

Each reader raises PcError with the cause.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import cache

from pcli.core.problem import Problem, Severity
from pcli.core.values import NAME_PATTERN, parse_duration
from pcli.errors import PcError, did_you_mean

NO_BREAK_SPACE = "The line has a no-break space, as text from a web page does. Type an ordinary one."
HINTED_PROBLEMS = 20  # a near name costs a pass over all names, so a flood of errors gets none


class Refused(Exception):
    """A value could not be read, and a problem has been recorded for it."""


class ProblemList:
    __slots__ = ("chain", "file", "found", "step", "subject")

    def __init__(
        self,
        file: str,
        chain: str | None = None,
        step: str | None = None,
        subject: str = "",
        found: list[Problem] | None = None,
    ) -> None:
        self.file = file
        self.chain = chain
        self.step = step
        self.subject = subject  # opens each message
        self.found = [] if found is None else found

    def for_step(self, step: str) -> ProblemList:
        return ProblemList(self.file, self.chain, step, f"step {step}: ", self.found)

    def add(self, code: str, line: int | None, message: str, severity: Severity = "error") -> None:
        self.found.append(
            Problem(
                severity=severity,
                code=code,
                chain=self.chain,
                step=self.step,
                file=self.file,
                line=line or 1,
                message=f"{self.subject}{message}".rstrip(),
            )
        )

    def refuse(self, code: str, line: int, message: str) -> Refused:
        self.add(code, line, message)
        return Refused()

    def nearest(self, word: str, known: Iterable[str]) -> str:
        return did_you_mean(word, known) if len(self.found) < HINTED_PROBLEMS else ""


def has_errors(problems: Iterable[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


NAME_RULE = "A name starts with a letter and holds letters, digits, _ and -."
_LONGEST_DAYS = 36_500  # further off, date arithmetic leaves the calendar
_TIME = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[-+]?(?:\d{1,18}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _not_a(what: str, text: str, hint: str = "") -> PcError:
    return PcError(f"{shortened(text)!r} is not {what}.", hint=hint)


def shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:59]}…"


def integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise _not_a("a whole number", text)
    return int(text)


def number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise _not_a("a number", text)
    return float(text)


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise _not_a("true or false", text)
    return _BOOLEANS[text.lower()]


def name(text: str) -> str:
    if not NAME_PATTERN.fullmatch(text):
        several = re.fullmatch(r"[\w-]+(, *[\w-]+)+", text)
        raise _not_a("a name", text, f"Write several as a list: [{text}]." if several else NAME_RULE)
    return text


def duration(text: str) -> float:
    if len(text) > 60:
        raise _not_a("a duration", text)
    seconds = parse_duration(text)
    if seconds > _LONGEST_DAYS * 86400:
        raise PcError(f"{text} is longer than 100 years.")
    return seconds


def days(text: str) -> int:
    match = re.fullmatch(r"([-+]?\d{1,6}) *([dw]?)", text.lower(), re.ASCII)
    count = int(match[1]) * (7 if match[2] == "w" else 1) if match else None
    if count is None or abs(count) > _LONGEST_DAYS:
        raise _not_a("a number of days", text, "Write it like -1d.")
    return count


def time_of_day(text: str) -> str:
    match = _TIME.fullmatch(text)
    if not match or int(match[1]) > 23:
        raise _not_a("a time of day", text, "Write it like 06:00 or 22:30, from 00:00 to 23:59.")
    seconds = f":{match[3]}" if match[3] and match[3] != "00" else ""
    return f"{int(match[1]):02}:{match[2]}{seconds}"


def time_or_duration(text: str) -> str | float:
    return time_of_day(text) if ":" in text else duration(text)


def window(text: str) -> str:
    ends = re.split(r" *[-\u2013] *", text)
    if len(ends) != 2:
        raise _not_a("a window", text, "Write it like 06:00-09:00.")
    opens, closes = time_of_day(ends[0]), "00:00" if ends[1] == "24:00" else time_of_day(ends[1])
    if opens == closes and ends[1] != "24:00":
        raise PcError(f"the window {text} closes as it opens.")
    return f"{opens}-{closes}"


def day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise _not_a("a date", text, "Write it like 2027-12-24.") from None


def moment(text: str) -> str:
    try:
        found = datetime.fromisoformat(re.sub(r"(?<=\d)[ T]+(\d:)", r"T0\1", text))
    except ValueError:
        hint = "For a time of each day, use `daily`." if _TIME.fullmatch(text) else ""
        raise _not_a("a date and time", text, f"Write it like 2027-01-04 06:00. {hint}".strip()) from None
    if not 1970 < found.year < 9000:
        raise PcError(f"the year {found.year} is out of range.")
    return found.isoformat()


def cron(text: str) -> str:
    from pcli.core.timing.slots import parse_cron

    line = " ".join(text.split())
    parse_cron(line)
    return line


@cache
def zone(text: str) -> str:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        known = {each.lower(): each for each in available_timezones()}
    if text.lower() not in known:
        cities = [each for each in known.values() if each.lower().endswith(f"/{text.lower()}")]
        hint = f"Did you mean {min(cities)}?" if cities else did_you_mean(text, known.values())
        raise _not_a("a time zone", text, hint or "Write it like Europe/Berlin or UTC.")
    return known[text.lower()]


def regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError) as error:
        raise _not_a("a regular expression", text, f"Python says: {error}.") from None
    return text


def server_url(text: str) -> str:
    pattern = r"(?ai)(https?)://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?((?:/[\w~-][\w.~-]*)*)/?"
    found = re.fullmatch(pattern, text)
    if not found:
        raise _not_a(
            "a server's address", text, "Write it like https://pc.example.com or https://example.com/pc."
        )
    scheme, host, port, path = found.groups("")
    is_usual = (scheme.lower(), port) in (("http", ":80"), ("https", ":443"))
    return f"{scheme}://{host}{'' if is_usual else port}".lower() + path


def untyped(text: str) -> str | int | float | bool:
    """For unquoted text that has no schema: only what JSON would also read as a number or boolean."""
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", text, re.ASCII):
        return int(text)
    if re.fullmatch(r"-?(?:0|[1-9]\d{0,17})\.\d+(?:[eE][-+]?\d{1,2})?", text, re.ASCII):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


KINDS: dict[str, Callable[[str], object]] = {
    "duration": duration,
    "days": days,
    "time": time_of_day,
    "time_or_duration": time_or_duration,
    "moment": moment,
    "day": day,
    "window": window,
    "cron": cron,
    "zone": zone,
    "name": name,
    "regex": regex,
    "server_url": server_url,
}

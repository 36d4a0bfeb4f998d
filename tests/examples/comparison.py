"""Decides whether a page shows what a command printed. Only what varies between runs may differ."""

import re
from datetime import UTC, date, datetime

DATE = r"\d{4}-\d\d-\d\d"
WEEKDAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
# pc prints the time alone if it is today's, so a date may come or go.
MOMENT = rf"(?:(?:{WEEKDAY} )?{DATE}(?:[ T]{CLOCK}(?:[+-]\d\d:\d\d)?)?(?: {WEEKDAY})?|\d\d:\d\d:\d\d)"
MAIL_DATE = rf"{WEEKDAY}, \d+ \w+ \d{{4}} {CLOCK} [+-]\d{{4}}"
DURATION = r"\b(?:\d+(?:\.\d+)?(?:ms|[smhd]))+\b"
PROCESS = r"\b(?:pid|process) \d+"
VARYING = {"mail_date": MAIL_DATE, "moment": MOMENT, "duration": DURATION, "process": PROCESS}


def agrees(shown, printed, typed="", names=(), today=None):
    """`names` are this machine's user, host and folders. A shown line `...` stands for any lines."""
    today = today or datetime.now(UTC).date()
    # A command that names a date prints the same dates on any day, apart from when it ran.
    days = range(-1, 2) if re.search(DATE, typed) else range(-7, 36)
    patterns = [_pattern(line, names, today, days) for line in _lines(printed)]
    reached = {0}  # how many printed lines the shown ones so far can account for
    for line in _lines(shown):
        if line == "..." and reached:
            reached = set(range(min(reached), len(patterns) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(patterns) and re.fullmatch(patterns[at], line)}
    return len(patterns) in reached


def _lines(text):
    return [" ".join(line.split()) for line in text.strip().splitlines()]


def _pattern(line, names, today, days):
    """Matches the line as any other run could have printed it."""
    kinds = [f"(?P<{kind}>{pattern})" for kind, pattern in VARYING.items()]
    kinds[:0] = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(names, key=len, reverse=True)]
    pattern, end = "", 0
    for found in re.finditer("|".join(kinds), line):
        day = re.search(DATE, found[0]) if found.lastgroup == "moment" else None
        if day and not any(day[0] == str(date.fromordinal(today.toordinal() + each)) for each in days):
            continue
        pattern += re.escape(line[end : found.start()]) + VARYING.get(found.lastgroup, r"[\w./~-]+")
        end = found.end()
    return pattern + re.escape(line[end:])

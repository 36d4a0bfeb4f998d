"""A crontab's five time fields. cronsim reads them; the clock changes are handled in `slots`."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from pcli.errors import PcError, did_you_mean

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {
    "minute": "0-59",
    "hour": "0-23",
    "day of the month": "1-31",
    "month": "1-12 or jan-dec",
    "weekday": "0-7 or sun-sat",
}
_LONG_AGO = datetime(2000, 1, 1)


class CronLine(NamedTuple):
    times: tuple[int, ...]  # seconds since midnight, in order
    falls_on: Callable[[date], bool]
    # As in Debian's cron: with `*` for the minute or hour, it follows elapsed time over a clock change.
    is_fixed: bool


@lru_cache(maxsize=4096)
def parse_cron(text: str) -> CronLine:
    from cronsim import CronSim, CronSimError

    fields = _fields(text)
    try:
        line = CronSim(" ".join(fields), _LONG_AGO)
        next(line)
    except (CronSimError, StopIteration, ValueError):
        raise _cause(text, fields) from None
    return CronLine(
        tuple(sorted(hour * 3600 + minute * 60 for hour in line.hours for minute in line.minutes)),
        lambda day: day.month in line.months and line.match_day(day),
        is_fixed=not fields[0].startswith("*") and not fields[1].startswith("*"),
    )


def _fields(text: str) -> list[str]:
    typed = text.strip().lower()
    if typed == "@reboot":
        hint = "`start: immediate` starts a chain when it is scheduled."
        raise PcError("@reboot is not supported: a reboot starts no chain.", hint=hint)
    if typed.startswith("@") and typed not in _NICKNAMES:
        hint = did_you_mean(typed, _NICKNAMES) or f"There are {', '.join(_NICKNAMES)}."
        raise PcError(f"{text!r} is not a cron line.", hint=hint)
    fields = _NICKNAMES.get(typed, typed).split()
    if len(fields) != len(_FIELDS):
        raise PcError(
            f"the cron line {text!r} needs five fields, but has {len(fields)}.",
            hint="They are minute, hour, day of the month, month and weekday.",
        )
    fields[-1] = re.sub(r"(?<!sun)(?<!0)-sun", "-7", fields[-1])  # as in sat-sun
    return fields


def _cause(text: str, fields: list[str]) -> PcError:
    from cronsim import CronSim, CronSimError

    for place, (name, allowed) in enumerate(_FIELDS.items()):
        alone = [field if index == place else "*" for index, field in enumerate(fields)]
        try:
            CronSim(" ".join(alone), _LONG_AGO)
        except (CronSimError, ValueError):
            return PcError(
                f"the cron line {text!r} has a bad {name}, {fields[place]!r}.",
                hint=f"It takes {allowed}, as *, a list, a rising range or a step like */2.",
            )
    return PcError(f"the cron line {text!r} can never fire: there is no such day.")

"""The kinds of value that keys take. The kind, not YAML's guess, decides how a typed text is read."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from pcli.errors import PcError

NOT_YET = "pc: not yet"  # the output by which a probe's Call says why the wait goes on

NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
Decision = Literal["rebuild", "keep"]  # on the old rows of a step that has changed


def doc(description: str) -> Meta:
    """Describes a key, for `pc schema` and `pc types`."""
    return Meta(description=description)


def _kind(name: str) -> Meta:
    return Meta(extra={"kind": name})


Duration = Annotated[float, _kind("duration")]  # seconds
Days = Annotated[int, _kind("days")]  # signed, typed as `-1d`
TimeOfDay = Annotated[str, _kind("time")]  # HH:MM, or HH:MM:SS
TimeOrDuration = Annotated[str | float, _kind("time_or_duration")]
Moment = Annotated[str, _kind("moment")]  # ISO 8601; with no offset it is in the chain's zone
Day = Annotated[str, _kind("day")]  # YYYY-MM-DD
Window = Annotated[str, _kind("window")]  # two times of day, joined by `-`
Cron = Annotated[str, _kind("cron")]
Zone = Annotated[str, _kind("zone")]
Name = Annotated[str, _kind("name")]
Regex = Annotated[str, _kind("regex")]
ServerUrl = Annotated[str, _kind("server_url")]  # as a browser writes it, with no slash at the end
Count = Annotated[int, Meta(ge=1)]

_UNIT_SECONDS = {"w": 604800.0, "d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = rf"({_NUMBER})\s*(ms|[wdhms])\s*"


def parse_duration(text: str) -> float:
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    if not re.fullmatch(f"(?:{_PART})+", typed):
        raise PcError(f"{text!r} is not a duration.", hint="Write it like 500ms, 30s, 5m, 1h30m or 2d.")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_PART, typed))


def format_duration(seconds: float) -> str:
    """In the form that users type: tenths below a minute, whole seconds above."""
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{round(max(seconds, 0), 1):g}s"
    rest, text = round(seconds), ""
    for unit in "dhms":
        count, rest = divmod(rest, int(_UNIT_SECONDS[unit]))
        text += f"{count}{unit}" if count else ""
    return text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def brief_duration(seconds: float) -> str:
    """At most two units, and from ten minutes on no seconds."""
    unit = 3600 if seconds >= 36_000 else 60 if seconds >= 600 else 1 if seconds >= 10 else 0.001
    return format_duration(round(seconds / unit) * unit)

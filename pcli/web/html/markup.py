"""Filling the SVG and HTML templates. Every value is escaped."""

import re
from collections.abc import Callable, Hashable
from datetime import datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from pcli.core.chain import NO_COMPONENT
from pcli.core.run import STATUS_LOOKS
from pcli.core.text import harmless
from pcli.core.values import brief_duration, format_duration, plural
from pcli.web.html.diagram import LINE

_REMEMBERED_PARTS = 20_000


def fill(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "duration": format_duration,
        "plural": plural,
        "brief": brief_duration,
        "component": _component,
        "day": _day,
        "prose": _prose,
    }
    environment.globals |= {
        "remembered": _remembered,
        "LINE": LINE,
        "NO_COMPONENT": NO_COMPONENT,
        "SYMBOLS": {name: looks[0] for name, looks in STATUS_LOOKS.items()},
    }
    return environment


def _remembered(macro: Callable[..., Markup], *calls: tuple[Hashable, ...]) -> Markup:
    """For parts of a live page that seldom change. The macro must use nothing but each call's values."""
    return Markup("".join([_part(macro, values) for values in calls]))


@lru_cache(_REMEMBERED_PARTS)
def _part(macro: Callable[..., Markup], values: tuple[Hashable, ...]) -> Markup:
    return macro(*values)


@pass_context
def _prose(context: Context, text: str) -> Markup:
    """One of pc's own messages, with what it puts in backticks as code. On a served page, runs are links."""

    def marked(found: re.Match[str]) -> str:
        if found[1]:
            return f"<code>{found[1]}</code>"
        return f'<a href="{to.run(int(found[2]))}">{found[0]}</a>' if (to := context.get("to")) else found[0]

    return Markup(
        re.sub(r"`([^`\n]+)`|\b[Rr]un ([0-9]{1,18})\b(?![-:.,]\d)", marked, str(escape(harmless(text))))
    )


def _component(path: str) -> str:
    return "Chains with no component" if path == NO_COMPONENT else path.replace("/", " / ")


def _day(moment: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %d %b %Y}"


def _printable(value: object) -> object:
    """XML has no place for control characters."""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value

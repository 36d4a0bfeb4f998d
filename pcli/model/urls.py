"""URLs that hold a password. No part of it may be taken for the host."""

import re
from urllib.parse import quote

from pcli.errors import StepError
from pcli.model.placeholders import Scope, fill

_CREDENTIALS = re.compile(r"(?<=://)[^/?]*(?=@)|(?<=[?&]password=)[^&]*|(?<=[?&](?:user|pass)=)[^&]*")
_VALUE = re.compile(r"(?<!\$)\$\{[^{}]*\}")


def fill_url(text: str, scope: Scope) -> str:
    """Values are percent-encoded where they give the user or password, and stay as they are elsewhere."""

    def encoded(credentials: re.Match[str]) -> str:
        # In `//${env.LOGIN}@host`, one value may hold both.
        holds_both = _VALUE.fullmatch(credentials[0]) and text.endswith("://", 0, credentials.start())
        filled = _VALUE.sub(lambda value: percent_encoded(fill(value[0], scope)), credentials[0])
        return filled.replace("%3A", ":", 1) if holds_both else filled

    return fill(_CREDENTIALS.sub(encoded, text), scope)


def percent_encoded(value: str) -> str:
    return quote(value, safe="", errors="surrogateescape")


def checked_url(url: str, what: str) -> str:
    """Refuses a URL whose password would be cut short. The message quotes none of it."""
    scheme, _, rest = url.strip().partition("://")
    credentials = re.split(r"\?\w+=", rest)[0].rpartition("@")[0]
    ends = "@/" if scheme.lower().startswith("postgres") else "@/?#"
    if not rest.startswith("/") and any(mark in credentials for mark in ends):
        raise StepError(
            f"the URL of {what} has a second @, or a /, ? or # before its @, so its host is unclear.",
            hint="Write the password as ${env.NAME}; or in it, write @ as %40, / as %2F, ? as %3F, # as %23.",
        )
    return url

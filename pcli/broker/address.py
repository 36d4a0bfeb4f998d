"""Where the broker is. This loads none of its libraries."""

import re
from collections.abc import Mapping
from importlib.util import find_spec

from pcli.errors import StepError
from pcli.model.placeholders import Scope
from pcli.model.settings import Settings
from pcli.model.urls import checked_url, fill_url
from pcli.project import SETTINGS_FILE


def broker_url(settings: Settings, env: Mapping[str, str]) -> str:
    if not (find_spec("rq") and find_spec("redis")):
        raise StepError(
            "remote steps need the `workers` extra.", hint="In a clone of pc: pip install '.[workers]'"
        )
    if not settings.broker:
        raise StepError(f"remote steps need a `broker` in {SETTINGS_FILE}.")
    try:
        url = fill_url(settings.broker, Scope(env)).strip()
    except StepError as error:
        raise StepError(f"`broker`: {error}", hint="Set it in .env.") from error
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise StepError("`broker` must begin with redis://, rediss:// or unix://.")
    checked_url(url, "the `broker`")
    if not re.match(r"unix:|\w+://[^/?]*(/[0-9]*/?)?(\?|$)", url):  # the library would take it for 0
        raise StepError(
            "the database in `broker` is not a number.", hint="End the URL in /0, /1 or the like."
        )
    return url

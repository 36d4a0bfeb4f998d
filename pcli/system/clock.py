"""The machine's time zone."""

from functools import cache

from pcli.errors import PcError


@cache
def machine_zone() -> str:
    import warnings

    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            return get_localzone_name() or "UTC"
    except LookupError as error:
        raise PcError(
            "the machine's time zone has no name that pc knows.", hint="Set `timezone` in pc.yaml."
        ) from error

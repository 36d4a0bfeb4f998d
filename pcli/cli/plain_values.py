"""Spares most commands the import of pydantic, which would take a third of their time.

Typer hands every value to pydantic, also one that is absent, a default, or text that is to stay text.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partialmethod
from typing import Any

from typer.core import TyperArgument, TyperOption


class _PlainValuesFirst:
    """Stands in for typer's converter of one parameter, and makes that only for a value that needs it."""

    def __init__(self, param: Any, make_converter: Callable[[Any], Any]) -> None:
        self._param, self._make_converter = param, make_converter

    def coerce(self, value: Any, *args: Any, **keywords: Any) -> Any:
        wanted = getattr(getattr(self._param, "type_descriptor", None), "validation_annotation", None)
        if value is None or type(value) is wanted:  # what is typed is text, so any other type is a default's
            return value
        if wanted == list[str] and isinstance(value, list | tuple):
            return list(value)
        return self._make_converter(self._param).coerce(value, *args, **keywords)


def pass_plain_values() -> None:
    """Typer has no setting for this. A release that converts in another way is left as it is."""
    for kind in (TyperArgument, TyperOption):
        if make_converter := getattr(kind, "get_runtime_param", None):
            kind.get_runtime_param = partialmethod(_PlainValuesFirst, make_converter)  # type: ignore[assignment]

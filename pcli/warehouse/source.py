"""What another package writes to give loads a new kind of source. pc does all the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from pcli.core.connections import SCHEMES
from pcli.system import extras


class Source(ABC):
    """Serves `file: "CONNECTION://PATTERN"`, where the connection's URL has the scheme of its entry point."""

    def __init__(self, url: str) -> None:
        """`pc check` calls this too, so it must not connect. Raises StepError for a URL that cannot work."""
        self.url = url

    @abstractmethod
    def arrivals(self, pattern: str) -> Mapping[str, str]:
        """The name of each that is complete, with a version: any text that changes when its rows do.

        pc leaves out those that do not match the pattern. Raises StepError if it cannot look.
        """

    @abstractmethod
    def rows(self, name: str) -> Iterable[Mapping[str, object]]:
        """Each by the names of its fields."""

    def close(self) -> None:
        return


def source_class(url: str) -> type[Source] | None:
    """pc's own schemes come first."""
    if url.partition("://")[0].lower() in SCHEMES:
        return None
    return extras.plug_in("pcli.sources", url, Source)  # type: ignore[type-abstract]

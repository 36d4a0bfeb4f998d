"""Whose failures nobody would hear of."""

from collections.abc import Iterable

from pcli.model.chain import Chain
from pcli.store.state import State


def unheard(state: State, heads: Iterable[Chain]) -> list[str]:
    return [head.name for head in heads if not head.notify]

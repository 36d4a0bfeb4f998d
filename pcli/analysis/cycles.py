"""Ordering a graph and finding its cycles, without recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

N = TypeVar("N", bound=Hashable)


class Ordering(NamedTuple, Generic[N]):
    order: list[N]  # each node comes after those that it leads to, cycles aside
    cycles: list[list[N]]  # no two share a node


def order_graph(roots: Iterable[N], leads_to: Callable[[N], Iterable[N]]) -> Ordering[N]:
    done: dict[N, None] = {}
    cycles: list[list[N]] = []
    for root in roots:
        if root in done:
            continue
        path, depth_of, pending = [root], {root: 0}, [iter(leads_to(root))]
        clear_from = 0  # the path holds no node of a known cycle from here on
        while path:
            node = next(pending[-1], None)
            if node is None:
                pending.pop()
                done[path[-1]] = None
                del depth_of[path.pop()]
                clear_from = min(clear_from, len(path))
            elif node in depth_of:
                if depth_of[node] >= clear_from:
                    cycles.append(path[depth_of[node] :])
                    clear_from = len(path)
            elif node not in done:
                depth_of[node] = len(path)
                path.append(node)
                pending.append(iter(leads_to(node)))
    return Ordering(list(done), cycles)


def circle(names: list[str]) -> str:
    shown = names if len(names) <= 10 else [*names[:5], "…", *names[-4:]]
    return " → ".join([*shown, names[0]])

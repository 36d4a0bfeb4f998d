"""Where a diagram's boxes and arrows lie in a picture, by graphlay. Lengths are pixels."""

from collections import Counter
from typing import NamedTuple

from pcli.views.diagram import Arrow, Box, Diagram

# Laying out a fan takes time by the fourth power of its width: 0.1 s for 100 steps, 1.5 s for 200.
MOST_BOXES = 200
MOST_ARROWS = 400
CHARACTER = 7.3  # the width of one, in the pictures' 12px monospace font
LINE = 15
_PORT = 12  # of a box's edge, for each link that meets it
_MARGIN = 6
_LONGEST_STATUS = "■ cancelled"
_OPTIONS = {
    "direction": "topbottom",
    "effort": "fast",
    "spacing": {"layer_gap": 22, "node_gap": 24, "dummy_gap": 20, "port_gap": _PORT, "stub": 11},
}

Point = tuple[int, int]
Stop = str | Arrow  # a box, by name, or an arrow's label
Leg = tuple[Stop, Stop]


class Area(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class ArrowPath(NamedTuple):
    points: list[Point]
    label: Area | None


class Layout(NamedTuple):
    frame: Area
    boxes: list[tuple[Box, Area]]
    arrows: list[tuple[Arrow, ArrowPath]]


def lay_out(diagram: Diagram, *, with_status: bool = False) -> Layout | None:
    """None if it is too big, or if a link would run along another or through a box."""
    if len(diagram.boxes) > MOST_BOXES or len(diagram.arrows) > MOST_ARROWS:
        return None
    ports = Counter(arrow.source for arrow in diagram.arrows) | Counter(a.target for a in diagram.arrows)
    sizes: dict[Stop, tuple[float, float]] = {}
    for box in diagram.boxes:
        lines = (box.name, *box.notes, *[_LONGEST_STATUS] * with_status)
        sizes[box.name] = max(_width(*lines) + 20, _PORT * (ports[box.name] + 2)), LINE * len(lines) + 12
    # A label is a small box on its link's way, so that no other link can pass under or close beside it.
    sizes |= {arrow: (_width(arrow.label) + 4 * _MARGIN, LINE) for arrow in diagram.arrows if arrow.label}
    legs = {arrow: _legs(arrow) for arrow in diagram.arrows}
    placed = _place(sizes, [leg for each in legs.values() for leg in each])
    if placed is None:
        return None
    areas, ways = placed
    routes = [
        ArrowPath(
            [at for leg in legs[arrow] for at in ways[leg]], _inset(areas[arrow]) if arrow.label else None
        )
        for arrow in legs
    ]
    boxes = [(box, areas[box.name]) for box in diagram.boxes]
    return Layout(_frame(list(areas.values()), routes), boxes, list(zip(legs, routes, strict=True)))


def _legs(arrow: Arrow) -> list[Leg]:
    return [(arrow.source, arrow), (arrow, arrow.target)] if arrow.label else [(arrow.source, arrow.target)]


def _place(
    sizes: dict[Stop, tuple[float, float]], legs: list[Leg]
) -> tuple[dict[Stop, Area], dict[Leg, list[Point]]] | None:
    import graphlay

    graph = graphlay.Graph()
    for stop, (width, height) in sizes.items():
        graph.node(stop, width=width, height=height)
    for leg in legs:
        graph.edge(*leg)
    for style in ("orthogonal", "diagonal"):  # two links that swap columns can overlap in the first
        routing = {"style": style, "port_sides": "facing_only"}
        result = graphlay.layout(graph, options=_OPTIONS | {"routing": routing})
        faults = result.metrics()
        if not (faults["overlaps"] or faults["node_edge_hits"] or faults["unrouted_edges"]):
            areas = [_around(node["center"], **node["size"]) for node in result.nodes]
            ways = [[(round(at["x"]), round(at["y"])) for at in edge["points"]] for edge in result.edges]
            return dict(zip(sizes, areas, strict=True)), dict(zip(legs, ways, strict=True))
    return None


def _width(*lines: str) -> float:
    return CHARACTER * max(map(len, lines))


def _around(centre: dict[str, float], width: float, height: float) -> Area:
    return Area(round(centre["x"] - width / 2), round(centre["y"] - height / 2), round(width), round(height))


def _inset(area: Area) -> Area:
    return area._replace(x=area.x + _MARGIN, width=area.width - 2 * _MARGIN)


def _frame(boxes: list[Area], routes: list[ArrowPath]) -> Area:
    areas = boxes + [Area(x, y, 0, 0) for route in routes for x, y in route.points]
    left, top = min(area.x for area in areas) - _MARGIN, min(area.y for area in areas) - _MARGIN
    right, bottom = max(area.x + area.width for area in areas), max(area.y + area.height for area in areas)
    return Area(left, top, right + _MARGIN - left, bottom + _MARGIN - top)

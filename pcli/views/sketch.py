"""A diagram drawn in characters, by termaid.

On some shapes termaid runs two links along one line, or puts a label where it could belong to either. So
each drawing is read back as a person would read it, and is used only if it shows exactly the chain's links.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from rich.text import Text

from pcli.model.chain import ALWAYS, ERROR
from pcli.views.diagram import Arrow, Diagram, mermaid_lines

MOST_BOXES = 40  # more would scroll for many screens
MOST_ARROWS = 80
_GAPS = (4, 6, 10, 16)  # cells between boxes; more room untangles links, and what stays unused is taken out

Place = tuple[int, int]  # row and column; also a direction
UP, DOWN, LEFT, RIGHT = (-1, 0), (1, 0), (0, -1), (0, 1)
_HEADS = {"▲": UP, "▼": DOWN, "◄": LEFT, "►": RIGHT}
_ARMS = {
    character: arms
    for characters, arms in {
        "│┆┃": (UP, DOWN),
        "─┄━": (LEFT, RIGHT),
        "╭┌┏": (DOWN, RIGHT),
        "╮┐┓": (DOWN, LEFT),
        "╰└┗": (UP, RIGHT),
        "╯┘┛": (UP, LEFT),
        "├┣┝┞┟┠┡┢": (UP, DOWN, RIGHT),
        "┤┫┥┦┧┨┩┪": (UP, DOWN, LEFT),
        "┬┳┭┮┯┰┱┲": (LEFT, RIGHT, DOWN),
        "┴┻┵┶┷┸┹┺": (LEFT, RIGHT, UP),
    }.items()
    for character in characters
}
_CROSSINGS = "┼╋┿╂"
_STROKES = {"┆": ERROR, "┄": ERROR, "┃": ALWAYS, "━": ALWAYS}
_BOX = "nodestyle:s"
_LINK = "linkstyle:"


class Cell(NamedTuple):
    character: str
    role: str  # termaid's style key

    @property
    def box(self) -> int | None:
        return int(self.role.removeprefix(_BOX).partition(":")[0]) if self.role.startswith(_BOX) else None


Cells = dict[Place, Cell]
_BLANK = Cell(" ", "default")


def sketch(diagram: Diagram, width: int) -> list[Text] | None:
    """None if no drawing is both narrow enough and true."""
    if len(diagram.boxes) > MOST_BOXES or len(diagram.arrows) > MOST_ARROWS:
        return None
    for gap in _GAPS:
        rows = _tightened(draw(diagram, gap))
        if max(map(len, rows)) <= width and Counter(read_arrows(rows, diagram)) == Counter(diagram.arrows):
            return [_coloured(row, diagram) for row in rows]
    return None


def draw(diagram: Diagram, gap: int) -> list[list[Cell]]:
    from termaid import render_styled

    # The styles only make termaid tell which cells belong to which box or link.
    marks = [f"style s{index} stroke:#000" for index in range(len(diagram.boxes))]
    marks += [f"linkStyle {index} stroke:#000" for index in range(len(diagram.arrows))]
    source = "\n".join(["flowchart TD", *mermaid_lines(diagram), *marks])
    lines = render_styled(source, padding_x=2, gap=gap, max_label_width=1000)["lines"]
    return [[Cell(each, chunk["style"]) for chunk in line for each in chunk["text"]] for line in lines]


def read_arrows(rows: list[list[Cell]], diagram: Diagram) -> Iterator[Arrow]:
    """Every way along the lines from a box to an arrowhead, with the labels on that way."""
    cells = {(y, x): cell for y, row in enumerate(rows) for x, cell in enumerate(row)}
    for place, cell in cells.items():
        for heading in _ARMS.get(cell.character, ()) if cell.box is not None else ():
            if cells.get(_moved(place, heading), _BLANK).box != cell.box:
                for target, label in _follow(cells, place, heading):
                    yield Arrow(diagram.boxes[cell.box or 0].name, diagram.boxes[target].name, label)


def _follow(cells: Cells, port: Place, heading: Place) -> Iterator[tuple[int, str]]:
    pending: list[tuple[Place, Place, frozenset[str]]] = [(port, heading, frozenset())]
    seen = set()
    while pending:
        place, heading, marks = pending.pop()
        place = _moved(place, heading)
        cell, back = cells.get(place, _BLANK), (-heading[0], -heading[1])
        if cell.box is not None or (place, heading, marks) in seen:
            continue
        seen.add((place, heading, marks))
        if _HEADS.get(cell.character) == heading:
            if (target := cells.get(_moved(place, heading), _BLANK).box) is not None:
                yield target, _meaning(marks)
        elif cell.role == "edge_label":
            pending.append((place, heading, marks | {_label_at(cells, place)}))
        elif cell.character in _CROSSINGS:
            pending.append((place, heading, marks))
        elif back in (arms := _ARMS.get(cell.character, ())):
            marks |= {cell.character} & _STROKES.keys()
            pending += [(place, arm, marks) for arm in arms if arm != back]


def _meaning(marks: frozenset[str]) -> str:
    """The labels on a way, and any dashed or heavy stretch that they do not explain."""
    return " ".join(sorted(mark for mark in marks if _STROKES.get(mark) not in marks))


def _label_at(cells: Cells, place: Place) -> str:
    while cells.get(_moved(place, LEFT), _BLANK).role == "edge_label":
        place = _moved(place, LEFT)
    text = ""
    while (cell := cells.get((place[0], place[1] + len(text)), _BLANK)).role == "edge_label":
        text += cell.character
    return text


def _moved(place: Place, heading: Place) -> Place:
    return place[0] + heading[0], place[1] + heading[1]


def _tightened(rows: list[list[Cell]]) -> list[list[Cell]]:
    """Without the rows and columns that only make lines longer."""
    kept = _without_repeats((row for row in rows if _text(row).strip(" │")), " │┆┃", keep=1)
    columns = _without_repeats(zip_longest(*kept, fillvalue=_BLANK), " ─┄━", keep=2)
    return [list(row) for row in zip(*columns, strict=True)]


def _without_repeats(strips: Iterable[Sequence[Cell]], filler: str, keep: int) -> Iterator[Sequence[Cell]]:
    for _, equals in groupby(strips, key=lambda strip: _text(strip).rstrip()):
        first, *rest = equals
        is_filler = all(cell.character in filler and cell.box is None for cell in first)
        yield from [first, *rest][: keep if is_filler else None]


def _text(strip: Sequence[Cell]) -> str:
    return "".join(cell.character for cell in strip)


def _coloured(row: list[Cell], diagram: Diagram) -> Text:
    line = Text()
    for cell in row:
        line.append(cell.character, _style(cell, diagram))
    line.rstrip()
    return line


def _style(cell: Cell, diagram: Diagram) -> str:
    if cell.role.startswith(_LINK):
        return link_style(diagram.arrows[int(cell.role.removeprefix(_LINK))].label)
    if cell.box is not None and not cell.role.endswith(":text"):
        return "cyan" if diagram.boxes[cell.box].is_round else "blue"
    return "italic" if cell.role == "edge_label" else ""


def link_style(label: str) -> str:
    return {"": "green", ERROR: "red", ALWAYS: "yellow"}.get(label, "cyan")

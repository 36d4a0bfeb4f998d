"""A chain's graph in the terminal, with a row for each step and its links as lanes beside them.

A line comes into a step from above or from the left, and leaves it downwards or to the right. Links share a
lane if they are of one kind and have one source or one target, so a wide fan or a shared error handler takes
one column. The steps and the lanes of sources stand on the left, then those of joins, then those of handlers.
A link that finds no free column, or closes a cycle, is left to be written in words.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from pcli.api.chains import only_steers
from pcli.cli.screens.console import plain, short_time, status_text, table
from pcli.cli.screens.runs import account, status_with_symbol
from pcli.core.chain import ALWAYS, END, ERROR, START, SUCCESS, Chain, Step
from pcli.core.run import LIVE
from pcli.core.text import harmless
from pcli.core.values import brief_duration
from pcli.web.html.diagram import notes_on

if TYPE_CHECKING:
    from pcli.api.logs import RunGraph, StepReport


STEPS, JOINS, HANDLERS = range(3)  # the groups of columns, from left to right
Column = tuple[int, int]  # its group, and its place in the group


class Edge(NamedTuple):
    source: str
    target: str
    on: str

    @property
    def kind(self) -> str:
        """A decision's branch is drawn as a success is, and named beside its target."""
        return self.on if self.on in (ERROR, ALWAYS) else SUCCESS


class Stroke(NamedTuple):
    """What a lane does in one row."""

    kind: str
    fired: bool
    up: bool = True
    down: bool = True
    is_met: bool = False  # by the row's horizontal line


class Row(NamedTuple):
    step: str | None  # None if the row only carries lanes on
    at: Column  # of the step, or of the column to which a lane moves
    strokes: dict[Column, Stroke]
    below: dict[Column, Stroke]  # the lanes that go on
    unlaid: Sequence[Edge] = ()  # links into the step that have no lane


@dataclass
class _Lane:
    kind: str
    ahead: int  # links that have yet to reach their target
    fired: int  # how many of those have fired
    has_forked: bool = False


@dataclass
class _Links:
    """A step's links, by who owns their lane."""

    into: list[Edge] = field(default_factory=list)
    own: list[Edge] = field(default_factory=list)
    joining: list[Edge] = field(default_factory=list)


def in_order(steps: Sequence[Step]) -> list[str]:
    """Each step below all that it follows, and each branch to its end. Includes `start` and `end`."""
    followers = defaultdict(list)
    for step in steps:
        for link in step.after:
            followers[link.source].append((link.on != ERROR, step.name))
    unmet = {step.name: len(step.after) for step in steps}
    joins = {step.name for step in steps if len(step.after) > 1}
    handlers = {step.name for step in steps if all(link.on == ERROR for link in step.after)} & joins
    order: dict[str, None] = {}
    # The roots in the middle are the steps in or behind a cycle.
    for root in (START, *(step.name for step in steps if not step.is_cleanup), END, *unmet):
        pending = [root] if root in unmet or root in followers else []
        held: list[str] = []  # shared handlers, which would cut the last branch of a fan in two
        while pending or held:
            if held and (not pending or pending[-1] in joins):
                pending += reversed(held)
                held.clear()
            if (name := pending.pop()) in order:
                continue
            order[name] = None
            for _, follower in sorted(followers.get(name, ()), key=lambda each: each[0])[::-1]:
                unmet[follower] -= 1
                if not unmet[follower]:
                    (held if follower in handlers else pending).append(follower)
    return list(order)


def rows_of(steps: Sequence[Step], most_lanes: int, fired: Container[Edge] | None = None) -> list[Row]:
    """`most_lanes` is for each group of columns. Without `fired`, every link counts as fired."""
    order = in_order(steps)
    edges = [Edge(link.source, step.name, link.on) for step in steps for link in step.after]
    links = _share_lanes(order, edges)
    forks_below: set[str] = set()
    for name in reversed(order):
        own = [edge for edge in links[name].own if edge.kind == SUCCESS]
        if len(own) > 1 or any(edge.target in forks_below for edge in own):
            forks_below.add(name)
    layout = _Layout(most_lanes, set(edges) if fired is None else fired)
    for name in order:
        layout.add(name, links[name], is_trunk=name in forks_below)
    return layout.rows


def _share_lanes(order: list[str], edges: list[Edge]) -> dict[str, _Links]:
    """A link goes into its source's lane or its target's, whichever more links can share."""
    place = {name: index for index, name in enumerate(order)}
    forward = [edge for edge in edges if place.get(edge.source, len(order)) < place[edge.target]]
    leaving = Counter((edge.source, edge.kind) for edge in forward)
    arriving = Counter((edge.target, edge.kind) for edge in forward)
    joining = {e for e in forward if arriving[e.target, e.kind] >= leaving[e.source, e.kind]}
    sharing = Counter((edge.target, edge.kind) for edge in joining)
    links = {name: _Links() for name in order}
    for edge in edges:
        links[edge.target].into.append(edge)
    for edge in forward:
        is_joining = edge in joining and sharing[edge.target, edge.kind] > 1
        (links[edge.source].joining if is_joining else links[edge.source].own).append(edge)
    return links


class _Layout:
    def __init__(self, most_lanes: int, fired: Container[Edge]) -> None:
        self.rows: list[Row] = []
        self._most, self._fired = most_lanes, fired
        self._lanes: dict[Column, _Lane] = {}
        self._of_source: dict[Edge, Column] = {}
        self._of_target: dict[str, dict[str, Column]] = defaultdict(dict)  # by kind
        self._laid: set[Edge] = set()

    def add(self, name: str, links: _Links, is_trunk: bool) -> None:
        gathered = sorted(self._of_target.pop(name, {}).values())
        if len(gathered) > 1 or links.own or links.joining:
            gathered = [self._move_left(column) for column in gathered]
        arriving = {column: (self._lanes[column].ahead, self._lanes[column].fired) for column in gathered}
        for edge in links.into:
            if column := self._of_source.get(edge):
                ahead, fired = arriving.get(column, (0, 0))
                arriving[column] = ahead + 1, fired + (edge in self._fired)
        at = self._place(arriving, is_trunk)
        if self._is_below_a_step(at) and self._needs_room(at, arriving, links):
            self.rows.append(Row(None, at, self._passing(), self._passing()))
        strokes = self._passing()
        for column, (ahead, fired) in arriving.items():
            lane = self._lanes[column]
            lane.ahead, lane.fired, lane.has_forked = lane.ahead - ahead, lane.fired - fired, True
            strokes[column] = Stroke(lane.kind, fired > 0, down=lane.ahead > 0, is_met=True)
            if not lane.ahead:
                del self._lanes[column]
        strokes.update(self._leave(at, links))
        strokes.pop(at, None)
        unlaid = [edge for edge in links.into if edge not in self._laid]
        self.rows.append(Row(name, at, strokes, self._passing(), unlaid))

    def _needs_room(self, at: Column, arriving: Collection[Column], links: _Links) -> bool:
        """Whether a row must part it from the step above. Only a row of steps, or a plain fan, needs none."""
        if at in arriving:
            return len(arriving) > 1
        above_begins_branch = any(c < at and stroke.is_met for c, stroke in self.rows[-1].strokes.items())
        return not above_begins_branch or any(edge.kind == SUCCESS for edge in links.own)

    def _place(self, arriving: dict[Column, tuple[int, int]], is_trunk: bool) -> Column:
        if not arriving:
            return next(column for column in self._free(STEPS) if not self._is_below_a_step(column))
        last = max(arriving)
        lane = self._lanes[last]
        # The last step of a fan lines up with the others, unless the chain goes on to fork from it.
        if lane.ahead == arriving[last][0] and (is_trunk or not lane.has_forked):
            return last
        return next(self._free(STEPS, last[1] + 1))

    def _leave(self, at: Column, links: _Links) -> Iterator[tuple[Column, Stroke]]:
        for kind in (SUCCESS, ALWAYS, ERROR):
            own = [edge for edge in links.own if edge.kind == kind]
            if own and (column := at if kind == SUCCESS else next(self._free(STEPS, at[1] + 1))):
                if column[1] >= self._most:
                    continue
                lane = self._lanes[column] = _Lane(kind, len(own), sum(e in self._fired for e in own))
                self._of_source.update(dict.fromkeys(own, column))
                self._laid.update(own)
                yield column, Stroke(kind, lane.fired > 0, up=False, is_met=True)
        met: dict[Column, Stroke] = {}
        for edge in links.joining:
            lanes = self._of_target[edge.target]
            column = lanes.get(edge.kind) or next(self._free(JOINS if edge.kind == SUCCESS else HANDLERS))
            if column[1] < self._most:
                stroke = met.get(column) or Stroke(edge.kind, False, up=edge.kind in lanes, is_met=True)
                met[column] = stroke._replace(fired=stroke.fired or edge in self._fired)
                lanes[edge.kind] = column
                self._lanes.setdefault(column, _Lane(edge.kind, 1, 0)).fired |= edge in self._fired
                self._laid.add(edge)
        yield from met.items()

    def _move_left(self, column: Column) -> Column:
        """Brings a join's or handler's lane back among the steps, in a row of its own."""
        strokes, to = self._passing(), next(self._free(STEPS))
        self._lanes[to] = self._lanes.pop(column)
        strokes[to] = strokes[column]._replace(up=False, is_met=True)
        strokes[column] = strokes[column]._replace(down=False, is_met=True)
        self.rows.append(Row(None, to, strokes, self._passing()))
        return to

    def _passing(self) -> dict[Column, Stroke]:
        return {column: Stroke(lane.kind, lane.fired > 0) for column, lane in self._lanes.items()}

    def _free(self, group: int, first: int = 0) -> Iterator[Column]:
        return ((group, place) for place in count(first) if (group, place) not in self._lanes)

    def _is_below_a_step(self, column: Column) -> bool:
        """A step right below another follows it, unless a line comes in from the left."""
        return bool(self.rows) and self.rows[-1].step is not None and self.rows[-1].at == column


Piece = tuple[str, str]  # text and style

_STYLES = {SUCCESS: "green", ERROR: "red", ALWAYS: "yellow"}
_SHAPES = "│├┤┼╰╯┴╭╮┬"
_GLYPHS = {SUCCESS: _SHAPES, ERROR: "║╟╢╫╙╜╨╓╖╥", ALWAYS: "┃┠┨╂┖┚┸┎┒┰"}
_MEETINGS = {(True, True): "├┤┼", (True, False): "╰╯┴", (False, True): "╭╮┬"}  # by up and down
_DOTTED = str.maketrans("─│┃", "┄┊┋")
_NARROWEST_NOTE = 16  # columns; with fewer, a note begins on the next line


class Label(NamedTuple):
    """What stands in a step's row."""

    symbol: Piece
    cells: Sequence[Piece]  # its name, and what lines up after it
    note: str = ""


class Drawing:
    """It writes its own segments, since rich would take seconds to lay out thousands of lines."""

    def __init__(
        self,
        steps: Sequence[Step],
        label_of: Callable[[str], Label],
        width: int,
        fired: Container[Edge] | None = None,
    ) -> None:
        self._rows = rows_of(steps, min(max(width // 16, 2), 10), fired)
        self._width = width
        self._steps = {step.name: step for step in steps}
        self._labels = {row.step: label_of(row.step) for row in self._rows if row.step}
        self._columns = sorted({column for row in self._rows for column in (row.at, *row.strokes)})
        columns = zip(*(label.cells for label in self._labels.values()), strict=True)
        self._cell_widths = [min(max(len(text) for text, _ in cells), width * 2 // 5) for cells in columns]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in self.lines():
            yield from (Segment(text, console.get_style(style) if style else None) for text, style in line)
            yield Segment.line()

    def lines(self) -> Iterator[list[Piece]]:
        for row in self._rows:
            if row.step == END:
                yield []
            for line in self._lines_of(row):
                while line and not line[-1][0].strip():
                    line.pop()
                yield [*line[:-1], *((text.rstrip(), style) for text, style in line[-1:])]

    def _lines_of(self, row: Row) -> Iterator[list[Piece]]:
        line = [*self._lanes(row), (" ", "")]
        if row.step is None:
            yield line
            return
        label, margin = self._labels[row.step], 2 * len(self._columns) + 1
        for (text, style), width in zip(label.cells, self._cell_widths, strict=True):
            line += [(text, style), (" " * (max(width - len(text), 0) + 2 * bool(width)), "")]
        indent = sum(len(text) for text, _ in line) - margin
        note = harmless(" · ".join(filter(None, [self._links_in_words(row), label.note])))
        if self._width - margin - indent < min(len(note), _NARROWEST_NOTE):
            yield line
            line, indent = self._between(row, 2), 2
        room = max(self._width - margin - indent, _NARROWEST_NOTE)
        for text in [note] if len(note) <= room else wrap(note, room, break_on_hyphens=False):
            yield [*line, (text, "dim")]
            line = self._between(row, indent)

    def _between(self, row: Row, indent: int) -> list[Piece]:
        return [*self._lanes(Row(None, row.at, row.below, row.below)), (" " * (indent + 1), "")]

    def _links_in_words(self, row: Row) -> str:
        """The links that have no lane, and the branches, which a lane does not name."""
        step = self._steps.get(row.step or "")
        edges = (Edge(link.source, step.name, link.on) for link in step.after) if step else ()
        named = dict.fromkeys([*(edge for edge in edges if edge.on != edge.kind), *row.unlaid])
        return f"after {', '.join(_link(edge.source, edge.on) for edge in named)}" if named else ""

    def _lanes(self, row: Row) -> Iterator[Piece]:
        met = {column: stroke for column, stroke in row.strokes.items() if stroke.is_met}
        first, last = min([row.at, *met]), max([row.at, *met])
        for column in self._columns:
            line = _line_after(column, row.at, met) if first <= column < last else (" ", "")
            if row.step and column == row.at:
                yield self._labels[row.step].symbol
            elif stroke := row.strokes.get(column):
                yield _glyph(stroke, left=column > first, right=column < last)
            else:
                yield line
            yield line


def _line_after(column: Column, at: Column, met: dict[Column, Stroke]) -> Piece:
    """The horizontal line, in the style of the nearest lane that it serves on the far side from the step."""
    served = sorted((c for c in met if (c <= column if column < at else c > column)), reverse=column < at)
    fired = next((met[each] for each in served if met[each].fired), None)
    return ("─", _STYLES[fired.kind]) if fired else ("─".translate(_DOTTED), "dim")


def _glyph(stroke: Stroke, left: bool, right: bool) -> Piece:
    shape = _MEETINGS[stroke.up, stroke.down][left + (left and right)] if stroke.is_met else "│"
    glyph = _GLYPHS[stroke.kind][_SHAPES.index(shape)]
    return (glyph, _STYLES[stroke.kind]) if stroke.fired else (glyph.translate(_DOTTED), "dim")


def _link(source: str, on: str) -> str:
    return source if on == SUCCESS else f"{source} ({on})"


def planned(chain: Chain, width: int) -> Drawing:
    steps = {step.name: step for step in chain.steps}

    def label_of(name: str) -> Label:
        if (step := steps.get(name)) is None:
            return Label(("○", "cyan"), [(name, "dim")])
        symbol = ("◆", "cyan") if only_steers(step) else ("●", "")
        return Label(symbol, [(harmless(name), "")], " · ".join(notes_on(step)))

    return Drawing(chain.steps, label_of, width)


def as_run(graph: RunGraph, width: int) -> Drawing:
    run, now = graph.report.run, graph.report.now
    steps = {step.name: step for step in graph.chain.steps}
    reports = {step.name: step for step in graph.report.steps}
    warned = {each.step for each in graph.report.warnings}

    def label_of(name: str) -> Label:
        if (step := reports.get(name)) is None:
            return Label(("○", "cyan"), [(name, "dim"), *[("", "")] * 3])
        look = status_with_symbol(step.shown_status, name in warned)
        (symbol, _, status), style = look.plain.partition(" "), str(look.style)
        until = step.ended or (now if step.status in LIVE and run.status in LIVE else None)
        cells = [
            (harmless(name), "" if status == "success" else style),
            (status, style),
            (short_time(step.started, run.zone, run.started or now, name_zone=False), "dim"),
            (brief_duration(until - step.started) if until and step.started else "", ""),
        ]
        return Label((symbol, style), cells, _outcome(step, steps[name]))

    return Drawing(graph.chain.steps, label_of, width, {Edge(*each) for each in graph.fired})


def run_screen(graph: RunGraph, width: int) -> Iterator[RenderableType]:
    run = graph.report.run
    yield Text("  ").join([plain(f"Run {run.id}  {run.chain}", "bold"), status_text(run.status)])
    yield plain(f"date {run.date}", "dim")
    yield ""
    yield as_run(graph, width)
    yield Text("\n") + Text("   ").join(legend(graph.chain, of_run=True))
    if trouble := list(account(graph.report)):
        yield ""
        yield from trouble


def _outcome(report: StepReport, step: Step) -> str:
    child = f"run {report.child}" if report.child else ""
    reason = "" if report.unreached else report.reason  # the lanes say what blocks it
    told = f"took {report.branch}" if report.branch else reason.partition("\n")[0] or child
    return " · ".join(filter(None, [told, "may fail" * (step.may_fail and report.status == "failed")]))


def legend(chain: Chain, *, of_run: bool = False) -> list[Text]:
    """Explains the kinds of line, if there are several."""
    used = {SUCCESS, *(link.on for step in chain.steps for link in step.after)}
    notes = [Text(f"{_GLYPHS[on][0]} {on}", style) for on, style in _STYLES.items() if on in used]
    notes += [Text("┄ did not fire", "dim")] * of_run
    return notes if len(notes) > 1 else []


def listed(chain: Chain) -> RenderableType:
    """The drawing's rows, with every link in words."""
    steps = {step.name: step for step in chain.steps}
    ordered = (steps[name] for name in in_order(chain.steps) if name in steps)
    rows = [
        (step.name, ", ".join(notes_on(step)), ", ".join(_link(each.source, each.on) for each in step.after))
        for step in ordered
    ]
    return table(["Step", "Type", "After"], rows, fold=["Type", "After"])

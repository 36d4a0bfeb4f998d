"""The report and the summary, each one page with no script and nothing to fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.api.reports import HISTORY_DAYS, Failure, Lane, Review, Summary
from pcli.core.chain import Chain
from pcli.core.run import PASSED, STATUS_LOOKS, Run
from pcli.core.text import harmless_output
from pcli.web.html.diagram import Diagram, Layout, diagrams_of, lay_out
from pcli.web.html.markup import fill

_GRAPH_STEPS = 80  # a larger graph cannot be taken in, and is slow to lay out
_COLUMNS = 160  # of a chain's timeline
_OPENED_CHAINS = 3
_UNFOLDED_CARDS = 12
_SHORTEST_BREAK = 2.0  # seconds
_DAY = 86_400  # seconds
# The status whose symbol and colour each kind of trouble borrows, where it is not a status itself.
_LOOKS_LIKE = {
    "failing": "failed",
    "missed": "crashed",
    "late": "waiting",
    "no_worker": "waiting",
    "unanswered": "waiting",
    "repaired": "success",
}


class Axis(NamedTuple):
    begin: float
    end: float
    breaks: tuple[tuple[float, float], ...] = ()  # stretches that take no room, each from and to

    def share(self, moment: float) -> float:
        """From 0 to 1."""
        return min(1.0, max(0.0, self._drawn(moment) / max(self._drawn(self.end), 0.001)))

    def _drawn(self, moment: float) -> float:
        return moment - self.begin - sum(max(min(moment, end) - begin, 0) for begin, end in self.breaks)

    @property
    def left_out(self) -> float:
        return sum(end - begin for begin, end in self.breaks)

    def ticks(self, count: int) -> list[float]:
        return [self.begin + (self.end - self.begin) * index / (count - 1) for index in range(count)]


def report_page(review: Review) -> str:
    zone = ZoneInfo(review.zone)
    axis = _busy_axis(review)
    open_troubles = [trouble for trouble in review.troubles if trouble.is_open]
    closed = [trouble for trouble in review.troubles if not trouble.is_open]
    warned = [each for each in closed if each.kind == "warning" and not each.runs[0].acknowledged]
    # The components and chains that need attention come first, then those with warnings.
    urgency = {each.runs[0].chain: 1 for each in warned} | {each.runs[0].chain: 0 for each in open_troubles}
    components = [
        (name, sorted(chains, key=lambda chain: urgency.get(chain.header.name, 2)))
        for name, chains in review.components.items()
    ]
    components.sort(key=lambda component: urgency.get(component[1][0].header.name, 2))
    return fill(
        "report.html.j2",
        review=review,
        components=components,
        axis=axis,
        tick_form=_tick_form(axis, zone),
        open_troubles=open_troubles,
        warned=warned,
        settled=[each for each in closed if each.kind != "warning" or each.runs[0].acknowledged],
        opened_runs={trouble.runs[0].id for trouble in open_troubles[:_OPENED_CHAINS]},
        when=lambda moment, form="%a %d %b %H:%M": datetime.fromtimestamp(moment, zone).strftime(form),
        timeline=lambda runs: _timeline(runs, axis, review.now),
        graphs=graphs_of,
        axis_of=axis_of,
        tally=tally,
        by_reason=_by_reason,
        output_text=lambda lines: "\n".join(harmless_output(line).expandtabs() for line in lines),
        CARDS=_UNFOLDED_CARDS,
        COLUMNS=_COLUMNS,
        HISTORY_DAYS=HISTORY_DAYS,
        LOOKS_LIKE=_LOOKS_LIKE,
    )


def graphs_of(chain: Chain, with_status: bool = True) -> list[Layout]:
    """Empty if the chain is too large to draw."""
    diagrams = diagrams_of(chain) if len(chain.steps) <= _GRAPH_STEPS else []
    layouts = [_laid_out(each, with_status) for each in diagrams]
    return [layout for layout in layouts if layout] if all(layouts) else []


@lru_cache(maxsize=256)
def _laid_out(diagram: Diagram, with_status: bool) -> Layout | None:
    return lay_out(diagram, with_status=with_status)


def _busy_axis(review: Review) -> Axis:
    """The part of the interval in which something ran."""
    runs = [run for chains in review.components.values() for chain in chains for run in chain.runs]
    first = min((run.started or run.created for run in runs), default=review.begin)
    last = max((run.ended or review.now for run in runs), default=review.end)
    return Axis(max(review.begin, first), min(review.end, last))


def _tick_form(axis: Axis, zone: ZoneInfo) -> str:
    if axis.end - axis.begin > 5 * _DAY:
        return "%d %b"
    if len({datetime.fromtimestamp(moment, zone).date() for moment in (axis.begin, axis.end)}) > 1:
        return "%a %H:%M"
    return "%H:%M" if axis.end - axis.begin > 600 else "%H:%M:%S"


def _timeline(runs: list[Run], axis: Axis, now: float) -> list[tuple[str, str]]:
    """An SVG path for each status, with the green at the back. Runs that touch share a stroke."""
    covered: dict[str, set[int]] = defaultdict(set)
    for run in runs:
        left, right = (
            round(axis.share(at) * (_COLUMNS - 1)) for at in (run.started or run.created, run.ended or now)
        )
        covered[run.status].update(range(left, right + 1))
    paths = []
    for status in sorted(covered, key=lambda status: (status not in PASSED, status in ("failed", "crashed"))):
        columns = covered[status]
        strokes = ("h1" if x - 1 in columns else f"M{x} 9h1" for x in sorted(columns))
        paths.append((status, "".join(strokes)))
    return paths


def axis_of(lanes: list[Lane]) -> Axis:
    """A long time between the bars, as before a repair, would squeeze them, so it becomes a break."""
    spans = sorted((span.begin, span.end) for lane in lanes for span in lane.spans)
    begin, reached, gaps = spans[0][0], spans[0][1], []
    for first, last in spans:
        gaps += [(reached, first)] * (first > reached)
        reached = max(reached, last)
    busy = reached - begin - sum(last - first for first, last in gaps)
    return Axis(
        begin, reached, tuple(gap for gap in gaps if gap[1] - gap[0] > max(busy / 2, _SHORTEST_BREAK))
    )


def tally(statuses: Iterable[str]) -> list[tuple[str, int]]:
    counts = Counter(statuses)
    return [(status, counts[status]) for status in STATUS_LOOKS if counts[status]]


def _by_reason(failures: list[Failure]) -> list[list[Failure]]:
    """Those with output stand alone."""
    groups = defaultdict(list)
    for failure in failures:
        groups[failure.reason, failure.instance if failure.output else None].append(failure)
    return list(groups.values())


def summary_page(summary: Summary) -> str:
    return fill("summary.html.j2", summary=summary)

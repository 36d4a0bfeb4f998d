"""The forecasts: of one chain or run, and of the whole schedule."""

import shutil
from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.console import RenderableType
from rich.text import Text

from pcli.api.reports import Doubt, ExpectedRun, Forecast, PathStep, ScheduleForecast, SubjectForecast
from pcli.cli.screens.console import plain, short_time, table
from pcli.core.text import listed
from pcli.core.values import format_duration, plural

_MOST_DOUBTS = 30
_LONGEST_PATH = 50  # rows; a longer path shows its slowest steps


def overview(forecasts: Sequence[Forecast], now: float) -> Iterator[RenderableType]:
    def row(each: Forecast) -> list[str | Text]:
        has_start = each.run is not None or each.is_scheduled
        times = [short_time(at, each.zone, now) if has_start else "" for at in (each.start, each.end)]
        takes = "no past run" if each.seconds is None else format_duration(each.seconds)
        return [
            each.chain + " (modified)" * each.is_modified,
            str(each.run or ""),
            takes,
            *times,
            _margin(each) if has_start else "",
        ]

    headers = ("Chain", "Run", "Takes", "Start", "End", "Deadline")
    yield table(headers, map(row, forecasts), right=("Run", "Takes"), fold=("Deadline",))
    yield from doubt_lines([doubt for each in forecasts for doubt in each.doubts])


def doubt_lines(doubts: Sequence[Doubt]) -> Iterator[Text]:
    messages = list(dict.fromkeys(each.message for each in doubts))
    yield from (plain(f"! {each}.", "yellow") for each in messages[:_MOST_DOUBTS])
    if messages[_MOST_DOUBTS:]:
        yield plain(f"And {len(messages) - _MOST_DOUBTS:,} more; --json has all.", "yellow")


def in_full(found: SubjectForecast) -> Iterator[RenderableType]:
    """With its critical path, and a chain's live runs in a few lines."""
    yield from _summary(found.forecast, found.now)
    if found.forecast.is_modified:
        yield plain(f"{found.forecast.chain} is modified. This is of its active version.", "yellow")
    yield from doubt_lines([doubt for each in (found.forecast, *found.live) for doubt in each.doubts])
    if found.forecast.path:
        yield from _path(found.forecast)
    for other in found.live:
        yield ""
        yield from _summary(other, found.now)


def _path(forecast: Forecast) -> Iterator[RenderableType]:
    slowest = set(sorted(forecast.path, key=lambda leg: leg.start - leg.end)[:_LONGEST_PATH])
    legs = [leg for leg in forecast.path if leg in slowest]
    total = forecast.seconds or 1
    rows = [
        [
            leg.step,
            f"+{format_duration(leg.start - forecast.start)}",
            format_duration(leg.end - leg.start),
            f"{(leg.end - leg.start) / total:.0%}",
        ]
        for leg in legs
    ]
    yield ""
    yield table(("Critical path", "Starts", "Takes", "Share"), rows, right=("Starts", "Takes", "Share"))
    if len(legs) < len(forecast.path):
        yield f"These are the slowest of its {len(forecast.path):,} steps; --json has all."


def _summary(forecast: Forecast, now: float) -> Iterator[Text]:
    subject = f"Run {forecast.run} of {forecast.chain}" if forecast.run else forecast.chain
    if forecast.seconds is None:
        yield plain(f"{subject} has no forecast yet: none of its steps has succeeded in a run that is over.")
        return
    start, end, deadline = (
        short_time(at, forecast.zone, now) for at in (forecast.start, forecast.end, forecast.deadline)
    )
    takes = format_duration(forecast.seconds)
    if forecast.run:
        left = format_duration(forecast.start + forecast.seconds - now)
        yield plain(f"{subject} should end at {end}, in {left}, after {takes} in all.", "bold")
    else:
        basis = f", going by {plural(forecast.past_runs, 'run')}" if forecast.past_runs else ""
        yield plain(f"{subject} takes about {takes}{basis}.", "bold")
        begun = f"Its next start is at {start}, so it" if forecast.is_scheduled else "Started now, it"
        yield plain(f"{begun} should end at {end}.")
    if forecast.deadline is not None:
        yield Text.assemble(f"Deadline {deadline}: ", _margin(forecast))
    if forecast.overdue:
        yield plain(f"Slower than usual, so the end may be later: {listed(forecast.overdue)}.", "yellow")
    if forecast.unknown:
        yield plain(f"With no past time, and so counted as instant: {listed(forecast.unknown)}.", "yellow")


def _margin(forecast: Forecast) -> Text:
    margin = forecast.margin
    if margin is None:
        return Text()
    if margin < 0:
        return Text(f"✘ {format_duration(-margin)} late", "bold red")
    if forecast.doubts:
        return Text(f"! {format_duration(margin)} to spare, but in doubt", "yellow")
    return Text(f"✔ {format_duration(margin)} to spare", "green")


_NARROWEST, _WIDEST = 12, 96  # columns of the timeline
_MOST_ROWS = 30  # of deadlines, and of a path
_LEGEND = "█ runs  ░ is queued  ▓ is past its deadline  | deadline"


def screen(found: ScheduleForecast) -> Iterator[RenderableType]:
    interval = f"from {_time(found, found.begin, True)} to {_time(found, found.end, True)}"
    if not found.runs:
        hint = (
            "" if found.doubts or found.unforeseen else " `pc schedule` puts active chains on the schedule."
        )
        yield f"No run is expected {interval}.{hint}"
    else:
        yield plain(f"{plural(len(found.runs), 'run')} {interval} ({found.zone})", "bold")
        yield from ("", _timeline(found), plain(_LEGEND, "dim"), "")
    yield from _deadlines(found)
    yield from doubt_lines(found.pressing_doubts)
    if found.path:
        yield from _risk_path(found, found.path)
    unknown = list(dict.fromkeys(f"{each.chain}.{step}" for each in found.runs for step in each.unknown))
    remarks = {
        "With no past time, and so counted as instant": unknown,
        "Starts that a run of the same chain would crowd out": [
            f"{name} ({n:,})" for name, n in found.skipped.items()
        ],
        "Still to start, at a time that cannot be foretold": [
            f"{each.chain} (deadline {_time(found, each.deadline)}, waits for {each.waits_for})"
            for each in found.open_deadlines
        ],
        "With no bearing on a deadline": list(dict.fromkeys(each.message for each in found.other_doubts)),
        "Modified, and played as they are active (see --draft)": found.modified,
        "Not shown, as no scheduled run starts them": found.unforeseen,
        "Without an end": list(
            dict.fromkeys(
                f"{each.chain} ({each.problem})" for each in found.runs if each.problem and not each.is_missed
            )
        ),
    }
    for remark, names in remarks.items():
        if names:
            yield plain(f"{remark}: {listed(names)}.", "yellow")


def _timeline(found: ScheduleForecast) -> RenderableType:
    """One row for each chain."""
    by_chain = found.by_chain()
    first = max(found.begin, min(each.due for each in found.runs))
    last = max(first + 1, *(max(each.end or each.due, each.deadline or 0) for each in found.runs))
    rows: list[list[str | Text]] = []
    for shown, its in by_chain:
        label = f"{shown.chain} ×{len(its):,}" if its[1:] else shown.chain
        rows.append(
            [label, _time(found, shown.start), _time(found, shown.end), _deadline_margin(shown, found)]
        )
    headers = ["Chain", "Start", "End", "Margin"]
    taken = sum(max(len(title), *(len(row[at]) for row in rows)) + 2 for at, title in enumerate(headers))
    width = max(_NARROWEST, min(shutil.get_terminal_size().columns - taken - 1, _WIDEST))
    for row, (_, its) in zip(rows, by_chain, strict=True):
        row.append(_bar(its, first, last, width))
    ends = _time(found, first), _time(found, last)
    return table([*headers, f"{ends[0]} {ends[1]:>{max(width - len(ends[0]) - 1, 0)}}"], rows)


def _bar(its: Sequence[ExpectedRun], first: float, last: float, width: int) -> Text:
    cells = ["·"] * width

    def draw(begin: float, end: float, mark: str) -> None:
        left, right = (
            min(max(int((at - first) / (last - first) * width), 0), width - 1) for at in (begin, end)
        )
        cells[left : right + 1] = mark * (right + 1 - left)

    for each in its:
        draw(each.due, each.start or last, "░")
        if each.deadline:
            draw(each.deadline, each.deadline, "|")
    for each in its:
        if each.start:
            draw(each.start, each.end or last, "█")
        if each.is_missed and each.deadline:
            draw(max(each.deadline, each.start or 0), each.end or last, "▓")
    styles = {"·": "dim", "░": "cyan", "|": "bold", "█": "blue", "▓": "red"}
    return Text.assemble(*((cell, styles[cell]) for cell in cells))


def _deadlines(found: ScheduleForecast) -> Iterator[RenderableType]:
    missed = found.at_risk
    if found.is_green and found.verdict:
        yield plain(f"✔ {found.verdict}.", "green")
    elif found.is_green and found.runs:
        yield "No run has a deadline."
    elif not (found.is_green or missed):
        yield plain(f"! {found.verdict}:", "bold yellow")
    for each in missed[:_MOST_ROWS]:
        why = each.problem or f"it ends {_length(-(each.margin or 0))} late"
        yield plain(
            f"✘ {each.chain} would miss its deadline, {_time(found, each.deadline)}: {why}.", "bold red"
        )
    if missed[_MOST_ROWS:]:
        yield f"So would {plural(len(missed) - _MOST_ROWS, 'more run')}; --json has all."


def _risk_path(found: ScheduleForecast, path: Sequence[PathStep]) -> Iterator[RenderableType]:
    longest = set(sorted(path, key=lambda step: (not step.waits_for, step.start - step.end))[:_MOST_ROWS])
    rows = [
        [
            f"{step.chain}.{step.step}",
            _time(found, step.start),
            _length(step.end - step.start),
            step.waits_for,
        ]
        for step in path
        if step in longest
    ]
    yield ""
    headers = (f"Critical path to {path[-1].chain}", "Starts", "Takes", "After")
    yield table(headers, rows, right=("Takes",), fold=("After",))
    if len(rows) < len(path):
        yield f"These are {len(rows)} of its {len(path):,} steps; --json has all."


def _deadline_margin(run: ExpectedRun, found: ScheduleForecast) -> Text:
    if run.is_missed:
        return Text("✘ no end" if run.margin is None else f"✘ -{_length(-run.margin)}", "bold red")
    if run.margin is None or run.margin < 0:
        return Text()
    mark, style = ("!", "yellow") if run.chain in found.in_doubt else ("✔", "green")
    return Text(f"{mark} {_length(run.margin)}", style)


def _length(seconds: float) -> str:
    """No forecast of hours is good to the second."""
    return format_duration(round(seconds / 60) * 60 if seconds >= 600 else seconds)


def _time(found: ScheduleForecast, moment: float | None, with_date: bool = False) -> str:
    if moment is None:
        return ""
    length = found.end - found.begin
    form = "%H:%M:%S" if length < 3600 else "%H:%M"
    day = "%Y-%m-%d " if with_date else "%m-%d " if length > 6 * 86_400 else "%a "
    return datetime.fromtimestamp(moment, ZoneInfo(found.zone)).strftime(day + form)

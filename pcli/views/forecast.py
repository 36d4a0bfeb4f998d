"""Forecasts, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from pcli.check.logic.outcomes import listed
from pcli.model.values import format_duration, plural
from pcli.reports.forecast import Forecast
from pcli.views.console import iso_time, plain, short_time, table

_LONGEST_PATH = 50  # rows; a longer path shows its slowest steps


def as_json(forecast: Forecast) -> dict[str, Any]:
    return {
        "chain": forecast.chain,
        "seconds": _rounded(forecast.seconds),
        "critical_path": [leg.step for leg in forecast.path],
        "run": forecast.run,
        "start": iso_time(forecast.start, forecast.zone),
        "end": iso_time(forecast.end, forecast.zone),
        "deadline": iso_time(forecast.deadline, forecast.zone),
        "margin": _rounded(forecast.margin),
        "past_runs": forecast.past_runs,
        "unknown_steps": forecast.unknown,
        "overdue_steps": forecast.overdue,
    }


def with_live_runs(forecasts: Sequence[Forecast]) -> dict[str, Any]:
    return as_json(forecasts[0]) | {"live": [as_json(each) for each in forecasts[1:]]}


def overview(forecasts: Sequence[Forecast], now: float) -> RenderableType:
    def row(each: Forecast) -> list[str | Text]:
        has_start = each.run is not None or each.is_scheduled
        times = [short_time(at, each.zone, now) if has_start else "" for at in (each.start, each.end)]
        takes = "no past run" if each.seconds is None else format_duration(each.seconds)
        return [each.chain, str(each.run or ""), takes, *times, _margin(each) if has_start else ""]

    headers = ("Chain", "Run", "Takes", "Start", "End", "Deadline")
    return table(headers, map(row, forecasts), right=("Run", "Takes"), fold=("Deadline",))


def in_full(forecasts: Sequence[Forecast], now: float) -> Iterator[RenderableType]:
    """The first with its critical path, and the others in a few lines."""
    yield from _summary(forecasts[0], now)
    if forecasts[0].path:
        yield from _path(forecasts[0])
    for other in forecasts[1:]:
        yield ""
        yield from _summary(other, now)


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
    return Text(f"✔ {format_duration(margin)} to spare", "green")


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)

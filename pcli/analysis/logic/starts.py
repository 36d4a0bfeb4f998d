"""Findings about clock starts."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pcli.analysis.logic.codes import Finding
from pcli.analysis.logic.network import Network
from pcli.model.chain import CLOCK_STARTS, Chain, Start
from pcli.model.settings import Settings
from pcli.timing.calendar import calendar_for
from pcli.timing.slots import Timetable


def scheduled_subchains(network: Network, wanted: set[str]) -> Iterator[Finding]:
    """Told at the calling step or, if that chain is not being checked, at the subchain's start."""
    for name, subchain in network.chains.items():
        if subchain.start.kind not in CLOCK_STARTS:
            continue
        for chain, step, _ in network.users("runs_chain", name):
            message = (
                f"step {step.name} of {chain.name} runs {subchain.name}, which the clock starts too, so its "
                f"work is done twice. Give {subchain.name} `start: api`."
            )
            if not step.skip and chain.name.lower() in wanted:
                yield Finding("scheduled-subchain", message, chain.name, step.name, "chain")
            elif not step.skip and name in wanted:
                yield Finding("scheduled-subchain", message, subchain.name, key="start")


def start_never_comes(chain: Chain, settings: Settings, zone_name: str, now: float) -> Iterator[Finding]:
    start = chain.start
    if start.kind not in CLOCK_STARTS:
        return
    zone = ZoneInfo(chain.timezone or zone_name)
    uses_calendar = start.kind == "workday" or start.on_day_off != "run"
    calendar = calendar_for(chain.calendar if uses_calendar else None, settings)

    def comes(start: Start) -> bool:
        return Timetable(start, zone, calendar, now).next_slot(now) is not None

    # Where an interval's slots fall depends on when the chain is scheduled, so a short one stands in.
    if comes(replace(start, every=1.0) if start.kind == "every" else start):
        return
    if start.window and start.kind != "window" and comes(replace(start, window=None)):
        cause = f"all its times lie outside the window {start.window}, whose end does not count"
    elif start.on_day_off != "run" and comes(replace(start, on_day_off="run")):
        cause = f"all its slots fall on days off, and `on_day_off` is {start.on_day_off}"
    elif start.kind == "at":
        cause = f"{(start.at or '').replace('T', ' ')} has passed"
    else:
        cause = "no month has that many workdays" if start.kind == "workday" else "it has no slot"
    yield Finding(
        "start-never-comes", f"the clock will never start {chain.name}: {cause}.", chain.name, key="start"
    )

"""The pages of `pc serve`, made from the api's records. They share their parts with `pc report`."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import cache
from importlib.resources import files
from itertools import accumulate, groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup

from pcli.api.actions import LONGEST_REASON
from pcli.api.limited_reads import RunPage
from pcli.api.logs import StepReport
from pcli.api.monitor_page import STATUSES, MonitorPage
from pcli.api.pages import ChainPage, RunDetailPage, StepPage
from pcli.api.rejected_rows import ROWS_IN_A_PAGE, RejectedPage
from pcli.api.reports import ScheduleForecast, Summary
from pcli.api.rights import Order
from pcli.api.status import Overview
from pcli.api.tokens import Visitor
from pcli.core.run import LIVE, PASSED, REPAIRABLE, repair_label
from pcli.core.text import harmless_output
from pcli.core.token import Token
from pcli.web.html.forms import ActionForm, label_of
from pcli.web.html.links import Links
from pcli.web.html.markup import fill
from pcli.web.html.report import Axis, axis_of, graphs_of, tally

SUMMARY_DAYS = (7, 30, 90)
CARDS = 50  # in one part of each of the monitor's lists
_STEPS = 200  # in one part of a run's steps, or of a chain's grid
_NOT_REACHED = ("not_run", "not needed", "blocked")
_RUNS_TITLE = (("of", "chain"), ("for", "date"))
_ASSETS = {
    "pages.css": ("graph.css", "report.css", "summary.css", "pages/pages.css"),
    "pages.js": ("pages/pages.js", "pages/forms.js"),
    "icon.svg": ("pages/icon.svg",),
}


class PageBody(NamedTuple):
    """What a page shows below the navigation."""

    title: str
    html: str
    section: str = ""  # of the navigation
    is_live: bool = True


def whole(body: PageBody, to: Links, visitor: Visitor, told: Sequence[str] = ()) -> str:
    """`told` is what came of the visitor's last action."""
    values = {
        "body": body,
        "content": Markup(body.html),
        "project": visitor.requester.root.name,
        "told": told,
    }
    return fill("pages/frame.html.j2", to=to, token=visitor.token, asset=_asset_address, **values)


def verdict_on(overview: Overview) -> tuple[str, str]:
    """Its look, and its words."""
    findings = len(overview.troubles) + overview.more_troubles + len(overview.health.faults)
    if findings := findings + len(overview.stuck) + bool(overview.daemon_down):
        return "failed", f"{findings:,} {'finding needs' if findings == 1 else 'findings need'} attention"
    if waiting := len(overview.approvals):
        return "waiting", f"{waiting:,} {'step waits' if waiting == 1 else 'steps wait'} for approval"
    if overview.is_all_paused:
        return "waiting", "All chains are paused"
    if paused := len({each.chain for each in overview.pauses}):
        return "waiting", f"{paused:,} {'chain is' if paused == 1 else 'chains are'} paused"
    return ("warning", "Green, with warnings") if overview.warned else ("success", "All is well")


def monitor(to: Links, page: MonitorPage, token: Token) -> PageBody:
    found, (look, verdict) = page.found, verdict_on(page.whole)
    troubled = {each.finding.chain for each in found.troubles}
    components = [(name, list(rows)) for name, rows in groupby(found.chains, lambda row: row.component)]
    components.sort(key=lambda component: troubled.isdisjoint(row.chain for row in component[1]))
    paths = (accumulate(row.component.split("/"), "{}/{}".format) for row in page.whole.chains)
    html = _fill(
        "monitor", to, found.zone, found.now, page=page, overview=found, look=look, verdict=verdict,
        components=components, every_component=list(dict.fromkeys(path for each in paths for path in each)),
        answers=token.may("approve"), operates=token.may("ack"), STATUSES=STATUSES, CARDS=CARDS,
    )  # fmt: skip
    return PageBody(verdict, html, "/")


def chain(to: Links, page: ChainPage) -> PageBody:
    columns = [each.run for each in reversed(page.runs)]
    seconds = {
        run.id: round(run.seconds(page.now) or 0, 3 if run.ended else 0) for run in columns if run.started
    }

    def address(step: str) -> str:
        """Of its subchain, or else of its latest run."""
        if step in page.subchains:
            return to.chain(page.subchains[step])
        looks = ((run.id, page.columns[run.id].looks.get(step, "not_run")) for run in reversed(columns))
        return next((to.step(run, step) for run, look in looks if look not in _NOT_REACHED), "")

    html = _fill(
        "chain", to, page.zone, page.now, page=page, columns=columns, seconds=seconds, address=address,
        layouts=graphs_of(page.chain, with_status=False), steps=to.part("steps", page.chain.steps, _STEPS),
        cells_of=lambda step: [(to.root, run.id, step, page.columns[run.id].looks[step]) for run in columns],
        times=sorted(page.times.items(), key=lambda each: -each[1].growth),
        late={each.run.id for each in page.runs if each.is_late},
        short_date=lambda day: f"{date.fromisoformat(day):%d %b}",
    )  # fmt: skip
    return PageBody(page.chain.name, html)


def runs(to: Links, page: RunPage, buttons: Sequence[Order]) -> PageBody:
    title = "Runs" + "".join(f" {word} {to.text(key)}" for word, key in _RUNS_TITLE if to.text(key))
    return PageBody(
        title, _fill("runs", to, page.zone, page.now, page=page, title=title, own=buttons), "/runs"
    )


def run(to: Links, page: RunDetailPage) -> PageBody:
    report, detail = page.report, page.detail
    children = {each.name: each.child for each in report.steps if each.child}

    def address(step: str) -> str:
        if step in children:
            return to.run(children[step])
        return to.step(report.run.id, step) if step in detail.statuses else ""

    html = _fill(
        "run", to, report.run.zone, report.now, page=page, run=report.run, address=address,
        layouts=graphs_of(detail.chain), counts=tally(detail.statuses.values()),
        scale=axis_of(detail.lanes) if detail.lanes else None,
        steps=to.part("steps", _worst_first(report.steps) if report.steps[_STEPS:] else report.steps, _STEPS),
    )  # fmt: skip
    return PageBody(f"{report.run.chain} #{report.run.id} {report.run.status}", html)


def step(to: Links, page: StepPage) -> PageBody:
    items, wanted, words = _worst_first(page.step.items or ()), to.text("status"), to.text("q").casefold()
    counts = Counter(each.status for each in items) + Counter(
        "rejecting" for each in items if page.loads and _count(each, "rejected")
    )
    found = [
        each
        for each in items
        if words in (each.item or "").casefold()
        and (_count(each, "rejected") if wanted == "rejecting" else wanted in ("", each.status))
    ]
    values = {"page": page, "run": page.run, "step": page.step, "counts": counts, "found": found}
    html = _fill("step", to, page.run.zone, page.now, **values)
    return PageBody(f"{page.step.name} in {page.run.chain} #{page.run.id}", html)


def rejected(to: Links, page: RejectedPage) -> PageBody:
    """It is not live, since each look would open the warehouse that the loads need."""
    skip = max((to.number("rows") or 1) - 1, 0)
    rows = to.part_from("rows", page.rows, skip, ROWS_IN_A_PAGE, page.kept)
    html = _fill("rejected", to, page.run.zone, page.now, page=page, run=page.run, rows=rows)
    return PageBody(f"Rejected rows of {page.step}", html, is_live=False)


def forecast(to: Links, found: ScheduleForecast) -> PageBody:
    first = max(found.begin, min((each.due for each in found.runs), default=found.begin))
    last = max([first + 60, *(max(each.end or each.due, each.deadline or 0) for each in found.runs)])
    unknown = list(dict.fromkeys((each.chain, name) for each in found.runs for name in each.unknown))
    values = {"found": found, "rows": found.by_chain(), "scale": Axis(first, last), "unknown": unknown}
    return PageBody("Forecast", _fill("forecast", to, found.zone, found.now, **values), "/forecast")


def summary(to: Links, found: Summary, days: int) -> PageBody:
    html = _fill("summary", to, found.zone, found.end, summary=found, days=days, choices=SUMMARY_DAYS)
    return PageBody("Summary", html, "/summary")


def form(to: Links, asked: ActionForm) -> PageBody:
    html = _fill(
        "form", to, "UTC", 0, form=asked, order=asked.order, facts=asked.facts, longest=LONGEST_REASON
    )
    return PageBody(asked.title, html, is_live=False)


def problem(to: Links, message: str) -> PageBody:
    return PageBody("That did not work", fill("pages/problem.html.j2", to=to, message=message), is_live=False)


@cache
def asset(name: str) -> bytes | None:
    folder = files(__package__) / "templates"
    return b"\n".join((folder / part).read_bytes() for part in _ASSETS[name]) if name in _ASSETS else None


@cache
def _asset_address(name: str) -> str:
    """It changes with the content, so a browser may keep the file."""
    return f"/static/{name}?{hashlib.sha256(asset(name) or b'').hexdigest()[:12]}"


def _fill(name: str, to: Links, zone: str, now: float, /, **values: object) -> str:
    return fill(
        f"pages/{name}.html.j2", to=to, now=now, when=_clock(zone, now), zone=zone, LIVE=LIVE,
        REPAIRABLE=REPAIRABLE, label_of=label_of, repair_label=repair_label, output_text=harmless_output,
        worst_first=_worst_first, count=_count, **values,
    )  # fmt: skip


def _clock(usual_zone: str, now: float) -> Callable[..., str]:
    def when(moment: float, form: str = "", zone: str = usual_zone) -> str:
        """By default as short as is clear, and with the zone if that is not the page's."""
        then, today = (datetime.fromtimestamp(each, ZoneInfo(zone)) for each in (moment, now))
        days = abs((then.date() - today.date()).days)
        day = "" if not days else "%a " if days < 4 else "%d %b " if days < 300 else "%d %b %Y "
        return then.strftime(form or f"{day}%H:%M{' %Z' * (zone != usual_zone)}")

    return when


def _worst_first(steps: Iterable[StepReport]) -> list[StepReport]:
    def rank(each: StepReport) -> tuple[bool, ...]:
        is_at_work = each.status in ("running", "waiting")
        return (
            each.status not in REPAIRABLE,
            not is_at_work,
            each.status in PASSED,
            not _count(each, "rejected"),
        )

    return sorted(steps, key=rank)


def _count(step: StepReport, output: str) -> int:
    """A load's `rows` or `rejected`, or the sum of its items'."""
    values = (each.outputs.get(output, "") for each in ([step] if step.items is None else step.items))
    return sum(int(value) for value in values if value.isdecimal() and len(value) < 19)

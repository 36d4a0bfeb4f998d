"""The monitor of `pc serve`: what needs attention and every chain, less what a search leaves out."""

from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from pcli.api import limited_reads
from pcli.api.buttons import Buttons, PlacedButtons
from pcli.api.limited_reads import opened_for
from pcli.api.tokens import Visitor
from pcli.errors import PcError
from pcli.reports.status import Overview

# What a chain can be found by. It has several at once: of its last run, its live runs and its findings.
STATUSES = {
    "attention": "needs attention", "failed": "failed or crashed", "late": "late", "running": "running",
    "waiting": "waiting", "queued": "queued", "paused": "paused", "warning": "with warnings",
    "success": "success", "cancelled": "cancelled", "not_run": "no run yet",
}  # fmt: skip


class Search(NamedTuple):
    words: str = ""  # each must be in the chain's name, component or description; * stands for anything
    component: str = ""  # or one below it
    status: str = ""


class MonitorPage(NamedTuple):
    whole: Overview
    found: Overview
    search: Search
    buttons: PlacedButtons


def monitor_page(visitor: Visitor, search: Search, rows: int | None) -> MonitorPage:
    """The search sees only what the token may. `rows` limits each list of runs, unless there is a search."""
    if search.status and search.status not in STATUSES:
        raise PcError(f"`status` must be one of {', '.join(STATUSES)}.")
    whole = limited_reads.overview(visitor, None if any(search) else rows, with_chains=True)
    found = _narrowed(whole, _finder(whole, search)) if any(search) else whole
    has_buttons = whole.health.can_read and visitor.token.role != "viewer"
    return MonitorPage(whole, found, search, _buttons(visitor, found) if has_buttons else {})


def _finder(whole: Overview, search: Search) -> Callable[[str], bool]:
    rows, statuses = {row.chain: row for row in whole.chains}, _statuses(whole)
    patterns = [f"*{word.replace('[', '[[]')}*" for word in search.words.casefold().split()]

    def finds(chain: str) -> bool:
        component, description = (row.component, row.description) if (row := rows.get(chain)) else ("", "")
        text = f"{chain} {component} {description}".casefold()
        return (
            all(fnmatchcase(text, pattern) for pattern in patterns)
            and (not search.component or f"{component}/".startswith(f"{search.component}/"))
            and (not search.status or search.status in statuses[chain])
        )

    return finds


def _statuses(whole: Overview) -> dict[str | None, set[str]]:
    pairs: list[tuple[str | None, str]] = [(each.run.chain, "warning") for each in whole.warned]
    pairs += [(row.chain, row.last.status if row.last else "not_run") for row in whole.chains]
    pairs += [(row.chain, "paused") for row in whole.chains if row.is_paused]
    pairs += [(each.run.chain, each.run.status) for each in whole.live]
    pairs += [(each.run.chain, "late") for each in whole.live if each.is_late]
    pairs += [(each.run.chain, status) for each in whole.approvals for status in ("attention", "waiting")]
    pairs += [(finding.chain, kind) for finding, _ in whole.troubles for kind in ("attention", finding.kind)]
    found = defaultdict(set)
    for chain, status in pairs:
        found[chain].add("failed" if status == "crashed" else status)
    return found


def _narrowed(whole: Overview, finds: Callable[[str], bool]) -> Overview:
    """What is about the whole project stays."""
    return whole._replace(
        chains=[row for row in whole.chains if finds(row.chain)],
        troubles=[each for each in whole.troubles if not each.finding.chain or finds(each.finding.chain)],
        warned=[each for each in whole.warned if finds(each.run.chain)],
        approvals=[each for each in whole.approvals if finds(each.run.chain)],
        live=[each for each in whole.live if finds(each.run.chain)],
        pauses=[each for each in whole.pauses if not each.chain or finds(each.chain)],
        unscheduled=list(filter(finds, whole.unscheduled)),
    )


def _buttons(visitor: Visitor, found: Overview) -> PlacedButtons:
    with opened_for(visitor) as state:
        buttons = Buttons(state, visitor.token)
        placed = buttons.of_pauses(found.pauses) | buttons.of_approvals(found.approvals)
        placed["page", ""] = buttons.of_all_chains() if found.chains else []
        for finding, _ in found.troubles:
            placed["finding", finding.identity.key] = buttons.of_finding(finding)
        for warned in found.warned:
            placed["warned", warned.run.id] = buttons.of_warnings(warned.run.id)
        live = {each.run.id for each in found.live} | {row.live.run for row in found.chains if row.live}
        return placed | {("run", run): buttons.of_waits(run) for run in live}

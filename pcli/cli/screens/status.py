"""The morning's one screen."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from pcli.api.status import Finding, OpenFinding, Overview, Pause
from pcli.cli.screens.alerts import kind_text, stuck_text
from pcli.cli.screens.console import Prose, one_line, short_time, status_text, table
from pcli.core.remedy import Remedy, ending_pause
from pcli.core.run import item_label
from pcli.core.text import listed
from pcli.core.values import format_duration, plural

_SHORT_LIST = 3  # pauses, or addresses with stuck messages
_MOST_FAULTS = 5
_MOST_APPROVALS = 8


def status_screen(overview: Overview) -> list[RenderableType]:
    if not overview.health.can_read:
        return list(_faults(overview))
    sections: list[list[RenderableType]] = [
        [*_faults(overview), *_daemon(overview), *_unscheduled(overview), *_pauses(overview)],
        list(_troubles(overview)),
        list(_approvals(overview)),
        list(_warned(overview)),
        list(_live(overview)),
        list(_stuck(overview)),
        list(_next_starts(overview)),
    ]
    return [line for section in sections if section for line in (Text(), *section)][1:]


def _faults(overview: Overview) -> Iterator[Text]:
    faults = overview.health.faults
    for fault in faults[:_MOST_FAULTS]:
        text = fault.sentence
        yield Prose(f"✘ {text if text.startswith('pc') else text[0].upper() + text[1:]}", "bold red")
    if len(faults) > _MOST_FAULTS:
        yield Prose(f"… and {len(faults) - _MOST_FAULTS:,} more; `pc status --json` has all.", "dim")


def _daemon(overview: Overview) -> Iterator[Text]:
    if down := overview.daemon_down:
        yield Prose(f"✘ {down.message[0].upper()}{down.message[1:]}. {down.advice}", "bold red")
    elif any(fault.kind == "daemon" for fault in overview.health.faults):
        pass  # the fault has said it
    elif overview.is_draining:
        yield Prose("! The daemon is draining: running steps may finish, and nothing new starts.", "yellow")
    elif daemon := overview.daemon:
        since = short_time(daemon.started, overview.zone, overview.now)
        yield Prose(f"✔ The daemon is running, since {since}.", "green")
    else:
        yield Prose("· The daemon is not running, and no start waits for it.", "dim")
    if overview.needs_boot_service:
        yield Prose("! A reboot would stop the schedule, until you run `pc daemon install`.", "yellow")


def _unscheduled(overview: Overview) -> Iterator[Text]:
    if names := overview.unscheduled:
        more = f" and {len(names) - _SHORT_LIST} more" if len(names) > _SHORT_LIST else ""
        chains = ", ".join(names[:_SHORT_LIST]) + more
        yield Prose(
            f"! Active, but not started by the clock until you run `pc schedule`: {chains}.", "yellow"
        )


def _pauses(overview: Overview) -> Iterator[Text]:
    alike: dict[tuple[str, str, str | None, bool], list[Pause]] = {}
    for pause in overview.pauses:
        since = short_time(pause.at, overview.zone, overview.now)
        alike.setdefault((since, pause.user, pause.reason, not pause.chain), []).append(pause)
    for (since, user, reason, _), pauses in list(alike.items())[:_SHORT_LIST]:
        names = ", ".join(pause.chain or "all chains" for pause in pauses[:_SHORT_LIST])
        names += f" and {len(pauses) - _SHORT_LIST} more" if len(pauses) > _SHORT_LIST else ""
        why = f": {reason}" if reason else ""
        ending = ending_pause(user, (pause.chain for pause in pauses[:_SHORT_LIST])).line()
        yield Prose(f"‖ Paused: {names}, since {since} by {user}{why}. `{ending}` ends it.", "yellow")
    if len(alike) > _SHORT_LIST:
        yield Prose(
            f"‖ And {plural(len(alike) - _SHORT_LIST, 'more pause')}; `pc jobs` shows them.", "yellow"
        )


def _troubles(overview: Overview) -> Iterator[RenderableType]:
    if not overview.troubles:
        if not overview.health.faults:
            yield Prose("✔ No open failures.", "green")
        return
    rows = [_trouble_row(each, overview) for each in overview.troubles]
    lines = 2 if overview.more_troubles else 4  # a flood must still fit one screen
    yield table(["Needs attention", "Chain", "Run", "When", "Cause"], rows, cause=True, cause_lines=lines)
    if overview.more_troubles:
        yield Prose(f"… and {overview.more_troubles:,} more; `pc status --json` has all.", "dim")
    first = overview.troubles[0].finding
    repair = first.remedies[0].line() if _is_plain_repair(first) else None
    advised = [
        each.finding
        for each in overview.troubles
        if each.finding.advice and not _is_plain_repair(each.finding)
    ]
    yield from map(Prose, advice_for(advised))
    is_many = len(overview.troubles) > 1 or len(overview.troubles[0].runs) > 1
    hints = []
    if first.run:
        hints.append(f"see `pc status {first.run.id}`")
        hints += [f"retry with `{repair}`"] if repair else []
    hints.append(f"dismiss with `pc ack {'--all' if is_many or not first.run else first.run.id}`")
    sentence = listed(hints, "or")
    yield Prose(f"{sentence[0].upper()}{sentence[1:]}.", "dim")


def advice_for(findings: list[Finding]) -> Iterator[str]:
    """Several findings may have one remedy. Whoever pasted it twice would run a date twice."""
    given: list[Remedy] = []
    for finding in findings:
        new = [each for each in finding.remedies if each not in given]
        given += new
        if advice := finding._replace(remedies=new).advice:
            yield advice


def _is_plain_repair(finding: Finding) -> bool:
    """That needs no line of its own."""
    commands = [command for each in finding.remedies for command in each.commands]
    return len(commands) == 1 and commands[0].verb == "repair" and finding.kind != "at_risk"


def _trouble_row(trouble: OpenFinding, overview: Overview) -> list[str | Text]:
    finding, run = trouble.finding, trouble.finding.run
    earlier = f" +{len(trouble.runs) - 1:,}" if len(trouble.runs) > 1 else ""
    moment = run and (run.deadline if finding.kind == "late" else run.ended or run.started)
    ago = _ago(moment, overview.now) if moment else ""
    number = f"{run.id}{earlier}" if run else ""
    kind = kind_text(finding.kind) + (f", {finding.steps:,} steps" if finding.steps > 1 else "")
    return [kind, finding.chain or "", number, ago, one_line(finding.message)]


def _approvals(overview: Overview) -> Iterator[RenderableType]:
    rows: list[list[str | Text]] = [
        [
            step,
            item_label(run.chain, item),
            str(run.id),
            run.date,
            _ago(since or overview.now, overview.now),
            one_line(text),
        ]
        for _, run, step, text, since, _, item in overview.approvals[:_MOST_APPROVALS]
    ]
    if not rows:
        return
    yield table(["To approve", "Chain", "Run", "Date", "Asked", "Question"], rows, cause=True)
    if more := len(overview.approvals) - len(rows):
        yield Prose(f"… and {more:,} more; `pc status --json` has all.", "dim")
    first = f"{overview.approvals[0].run.id} {overview.approvals[0].step}"
    yield Prose(f"Answer with `pc approve {first}` or `pc reject {first}`.", "dim")


def _warned(overview: Overview) -> Iterator[RenderableType]:
    rows: list[list[str | Text]] = [
        [
            Prose(f"! {plural(len(warnings), 'warning')}", "yellow"),
            run.chain,
            f"{run.id} +{len(runs) - 1:,}" if runs[1:] else str(run.id),
            _ago(run.ended or overview.now, overview.now),
            one_line(str(warnings[0])),
        ]
        for run, warnings, runs in overview.warned
    ]
    if rows:
        yield table(["Green, but", "Chain", "Run", "When", "Warning"], rows, cause=True)
    if overview.more_warned:
        yield Prose(f"… and {overview.more_warned:,} more; `pc status --json` has all.", "dim")


def _live(overview: Overview) -> Iterator[RenderableType]:
    rows: list[list[str | Text]] = [
        [
            status_text(run.status) + Text(", late" if is_late else "", "bold yellow"),
            f"{run.chain} (trial)" if run.trial else run.chain,
            str(run.id),
            format_duration(round(overview.now - (run.started or run.created))),
            one_line(doing),
        ]
        for run, doing, is_late in overview.live
    ]
    if rows:
        yield table(["Live", "Chain", "Run", "For", "Doing"], rows, cause=True)
    if overview.more_live:
        yield Prose(f"… and {overview.more_live:,} more; `pc log` lists them.", "dim")


def _stuck(overview: Overview) -> Iterator[Text]:
    for each in overview.stuck[:_SHORT_LIST]:
        yield stuck_text(each, overview.zone, overview.now)
    if len(overview.stuck) > _SHORT_LIST:
        yield Prose(f"… and messages to {len(overview.stuck) - _SHORT_LIST:,} more addresses.", "dim")
    if overview.stuck:
        yield Prose("`pc notify --retry` tries now, `pc notify --drop ADDRESS` gives up.", "dim")


def _next_starts(overview: Overview) -> Iterator[RenderableType]:
    rows = [
        [
            short_time(at, zone, overview.now),
            chain,
            _until(at, overview.now) + (", deleted" if is_deleted else ", modified" * is_modified),
        ]
        for chain, at, zone, is_modified, is_deleted in overview.next_starts
    ]
    if rows:
        yield table(["Next start", "Chain", ""], rows)
    for name in (each.chain for each in overview.next_starts if each.is_deleted):
        yield Prose(f"! The file of {name} is gone, but it starts until `pc deactivate {name}`.", "yellow")


def _until(moment: float, now: float) -> str:
    return f"in {_roughly(moment - now)}" if moment >= now else f"{_roughly(now - moment)} overdue"


def _ago(moment: float, now: float) -> str:
    return f"{_roughly(now - moment)} ago"


def _roughly(seconds: float) -> str:
    """Down to the largest unit, but hours keep their minutes for a while."""
    unit = next(
        size for size, limit in ((86_400, 172_800), (3600, 36_000), (60, 60), (1, 0)) if abs(seconds) >= limit
    )
    return format_duration(seconds // unit * unit)

"""The subject and text of a message."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from pcli.alerts.findings.repairs import Culprit
from pcli.alerts.findings.run_findings import Finding, with_repairs
from pcli.alerts.messages import trackers
from pcli.alerts.messages.message import Message, mentions_in
from pcli.core.chain import Step
from pcli.core.placeholders import Scope, fill
from pcli.core.remedy import in_words
from pcli.core.run import Run
from pcli.core.secrets import Masker
from pcli.core.text import wall_time
from pcli.core.values import format_duration, plural
from pcli.errors import PcError
from pcli.steps.registry import works_on_rows
from pcli.store import liveness, runs, versions
from pcli.store.approvals import Asking
from pcli.store.outbox import ANY_PARAMS, MessageKind, QueuedMessage
from pcli.store.state import State
from pcli.system.logs import last_lines

_OUTPUT_LINES = 15
_LINE_LENGTH = 300  # characters
_SUBJECTS_IN_SUMMARY = 200
_STEPS_IN_FULL = 3
_STEPS_BY_NAME = 50
_FINDINGS_IN_FULL = 10
_OUTCOMES: dict[str, tuple[str, MessageKind]] = {
    "success": ("succeeded", "success"),
    "recovery": ("is green again", "success"),
    "warning": ("has warnings", "warning"),
    "cancelled": ("was cancelled", "warning"),
}
_VERBS = {
    "superseded": "was superseded",
    "late": "is late",
    "slow": "is slow",
    "at_risk": "may miss its deadline",
    "missed": "missed slots",
    "no_worker": "has no worker",
    "unanswered": "holds up a start, and waits for approval",
}


def of_finding(state: State, finding: Finding) -> Message:
    steps = sorted({culprit.instance.step for culprit in finding.culprits})
    subject = f"[pc] {finding.chain} {_VERBS.get(finding.kind, finding.kind)}"
    subject += f" at {', '.join(steps[:_STEPS_IN_FULL])}" if steps else ""
    subject += f" ({_run_label(finding.run)})" if finding.run else ""
    facts = [*_whereabouts(state), *_details(state, finding)]
    return Message(
        subject,
        _paragraphs(headline(finding), _aligned(facts), *_outputs(state, finding)),
        "warning" if finding.kind in ("slow", "at_risk") else "failure",
        incident=trackers.of_finding(state, finding),
    )


def of_outcome(
    state: State, run: Run, outcome: str, step: str | None = None, warnings: Sequence[str] = ()
) -> Message:
    """For an end that is no finding."""
    what = f"{run.chain} step {step}" if step else run.chain
    verb, kind = _OUTCOMES[outcome]
    facts = [*_whereabouts(state), *_run_facts(state, run), ("See", _command(state, "log", run.id))]
    listed = [f"- {warning}" for warning in warnings[:_STEPS_BY_NAME]]
    listed += [f"- and {len(warnings) - len(listed):,} more"] if len(warnings) > len(listed) else []
    heading = f"{what} {verb}." + (" Its warnings:" if warnings and outcome != "warning" else "")
    text = _paragraphs(heading, "\n".join(listed), _aligned(facts))
    return Message(f"[pc] {what} {verb} ({_run_label(run)})", text, kind)


def of_question(state: State, asking: Asking, step: Step) -> Message:
    run, wait = asking.run, asking.instance.wait
    assert wait is not None
    facts = [*_whereabouts(state), *_run_facts(state, run)]
    facts += [("Until", wall_time(wait.give_up, run.zone))] if wait.give_up else []
    facts += [(verb.title(), _command(state, verb, run.id, step.name)) for verb in ("approve", "reject")]
    what = f"{run.chain} waits for approval at {step.name}"
    text = _paragraphs(wait.question or f"{what}.", _aligned(facts))
    mentions = mentions_in(step.params.get("text"), step.description)
    return Message(f"[pc] {what} ({_run_label(run)})", text, "info", mentions)


def of_digest(state: State, findings: Sequence[Finding]) -> Message:
    names = list(dict.fromkeys(finding.chain or "the daemon" for finding in findings))
    listed = ", ".join(names[:_STEPS_IN_FULL]) + (" and more" if len(names) > _STEPS_IN_FULL else "")
    count = plural(len(findings), "finding")
    parts = [f"The watchdog has {count}.", _aligned(_whereabouts(state))]
    if len(findings) > 1:
        parts.append("\n".join(f"- {headline(finding)}" for finding in findings))
    # Each chain's latest of each kind: a night of one failure must not crowd out another.
    latest = {(finding.chain, finding.kind): finding for finding in findings}
    for finding in list(latest.values())[:_FINDINGS_IN_FULL]:
        facts = _aligned(_details(state, finding))
        parts += [f"== {headline(finding)}", facts, *_outputs(state, finding)]
    incident = trackers.of_finding(state, findings[0]) if len(findings) == 1 else ""
    return Message(f"[pc] {count}: {listed}", _paragraphs(*parts), incident=incident)


def of_queued_messages(state: State, queued_messages: Sequence[QueuedMessage]) -> Message:
    """One message as it is, or the summary of its repeats."""
    first, last = queued_messages[0], queued_messages[-1]
    identity = f"{last.id} {last.created}"
    latest = Message(last.subject, last.text, last.kind, tuple(last.mentions), identity, last.incident)
    if len(queued_messages) == 1:
        return latest
    begin, end = (wall_time(queued.created, state.zone_name()) for queued in (first, last))
    numbers = ", ".join(str(queued.run) for queued in queued_messages if queued.run)
    summary = f"This happened {len(queued_messages):,} times, from {begin} to {end}"
    summary += f", in the runs {numbers}." if numbers else "."
    subject = f"{last.subject} [{len(queued_messages):,} times]"
    parts = [summary, "The latest:", last.text]
    if (last.signature or "").endswith(ANY_PARAMS):  # their subjects name the params
        subjects = (f"- {queued.subject}" for queued in queued_messages[:_SUBJECTS_IN_SUMMARY])
        parts += [
            "Their params differ:",
            "\n".join(subjects),
            "…" * (len(queued_messages) > _SUBJECTS_IN_SUMMARY),
        ]
    return latest._replace(subject=subject, text=_paragraphs(*parts))


def of_test(state: State, user: str) -> Message:
    text = f"This is a test, sent by {user} with `pc notify`."
    return Message("[pc] Test message", _paragraphs(text, _aligned(_whereabouts(state))), "info")


def customised(default: Message, subject: str | None, text: str | None, scope: Scope) -> Message:
    """A template that cannot be filled in gives way to the default, which then says so."""
    parts, remarks = {"subject": default.subject, "text": default.text}, []
    for key, template in (("subject", subject), ("text", text)):
        try:
            if template and (filled := fill(template, scope)).strip():
                parts[key] = filled
        except (PcError, ValueError) as error:
            remarks.append(f"This message's own `{key}` could not be used: {error}")
    body = _paragraphs(parts["text"], *remarks)
    return default._replace(subject=parts["subject"], text=body, mentions=mentions_in(subject, text))


def headline(finding: Finding) -> str:
    run = f" run {finding.run.id}" if finding.run else ""
    return (
        f"{finding.kind}: " + (f"{finding.chain}{run}: " if finding.chain else "") + finding.sendable_message
    )


def _run_label(run: Run) -> str:
    """With the params that its start gave, which tell one chain's messages apart."""
    given = (f"{name}={value}" for name, value in run.shown_params.items() if name in run.given)
    return ", ".join([f"run {run.id}", *given])


def _whereabouts(state: State) -> list[tuple[str, str]]:
    return [("Host", os.uname().nodename), ("Project", str(state.root))]


def _run_facts(state: State, run: Run) -> Iterator[tuple[str, str]]:
    description = versions.header(state, run.chain, run.version).description
    yield "Chain", f"{run.chain} ({description.strip()})" if description else run.chain
    facts = [str(run.id), f"date {run.date}", *(f"{key}={value}" for key, value in run.shown_params.items())]
    if run.started is not None:
        facts.append(f"started {wall_time(run.started, run.zone)}")
        facts += [f"took {format_duration(run.seconds(run.ended) or 0)}"] if run.ended else []
    yield "Run", ", ".join(facts)
    if state.settings.url:
        yield "Page", f"{state.settings.url}/runs/{run.id}"
    for above in runs.ancestors(state, run):
        yield "Part of", f"{above.chain} run {above.id}"


def _details(state: State, finding: Finding) -> Iterator[tuple[str, str]]:
    project, is_failure = str(state.root), finding.kind in ("failed", "crashed")
    if finding.advice and not is_failure:
        yield "Next", f"{finding.hint} {in_words(finding.remedies, project)}".strip()
    if finding.run is None:
        yield from () if finding.remedies else [("See", _command(state, "jobs"))]
        return
    run = finding.run
    yield from _run_facts(state, run)
    for culprit in finding.culprits[:_STEPS_IN_FULL]:
        attempts = culprit.instance.attempts
        yield "Step", _step_name(culprit, run) + (f", attempt {attempts}" if attempts > 1 else "")
        yield "Cause", _cause(culprit)
    if more := finding.culprits[_STEPS_IN_FULL:_STEPS_BY_NAME]:
        yield "Also", ", ".join(_step_name(culprit, run) for culprit in more)
    if is_failure and run.status != "superseded":
        if run.resumable and not liveness.daemon_lives(state):
            yield "Next", "no daemon is running, so the run stays crashed until it is repaired"
        elif run.resumable:
            yield "Next", "the daemon resumes the run; a step that was under way counts as an error"
        repairs = with_repairs(state, finding).remedies
        for each in repairs:
            yield "Repair", f"{each.purpose}: " * (len(repairs) > 1) + each.line(project)
        later = run.later_days()  # beside this one, other days may still start the next
        if later.next_date and not run.keep_going and (later.parallel == 1 or run.range_stopped):
            yield "Later days", run.rest_of_range().line(project)
    blocker = run.other_run if run.skip_cause == "behind" else None
    yield "See", _command(state, "status", blocker or run.id)


def _cause(culprit: Culprit) -> str:
    was_cut_off = culprit.instance.status == "running"
    return culprit.run.reason if was_cut_off else culprit.instance.sendable_reason or culprit.run.reason


def _step_name(culprit: Culprit, run: Run) -> str:
    below = f" of {culprit.run.chain} run {culprit.run.id}" if culprit.run.id != run.id else ""
    return culprit.instance.label + below


def _outputs(state: State, finding: Finding) -> Iterator[str]:
    for run, instance, step in finding.culprits[:_STEPS_IN_FULL]:
        log = runs.log_path(state, run.id, instance.number, instance.attempts)
        # The log of an attempt that was cut off is not masked yet.
        lines = last_lines(log, _OUTPUT_LINES, Masker(runs.secrets_of(state, run.id)))
        if lines and works_on_rows(step):
            yield f"For the output, which may show rows: {_command(state, 'log', run.id, instance.label)}"
        elif lines:
            shown = (f"  {line[:_LINE_LENGTH]}" for line in lines)
            yield "\n".join([f"Last output of {instance.label}:", *shown])


def _command(state: State, *words: object) -> str:
    return shlex.join(["pc", *map(str, words), "--project", str(state.root)])


def _aligned(facts: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name + ':':<9} " + value.replace("\n", "\n" + " " * 10) for name, value in facts)


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part.rstrip("\n") for part in parts if part) + "\n"

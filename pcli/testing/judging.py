"""Holding a run that has ended to what the test expects of it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pcli.alerts.findings.repairs import what_failed
from pcli.alerts.messages.recipients import Address
from pcli.chains.check.placeholders import texts_in
from pcli.core.run import Run
from pcli.core.text import first_few, lookup
from pcli.core.values import plural
from pcli.reports.run import RunReport, StepReport, report_of
from pcli.steps.stand_ins import is_caught, role_name
from pcli.store import outbox, runs
from pcli.testing.databases import split_table
from pcli.testing.project import ScratchProject
from pcli.testing.reading import Entry, Night, Rows
from pcli.testing.rows import differing, text_of, unmatched
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import NoDatabaseError
from pcli.warehouse.db.registry import column_of, connect
from pcli.warehouse.specs import OWN_COLUMNS
from pcli.warehouse.sqltext import quote

ShownRow = Mapping[str, str | None]
_MOST_LINES = 40  # of a file's differences
_OUTPUT = re.compile(r"\bsteps\.([\w-]+)\.(?!(?:status|exit_code)\b)([\w-]+)", re.IGNORECASE)


class Failure(NamedTuple):
    place: str  # file:line
    message: str
    run: int | None = None  # its place among the test's runs, from 1
    missing: Sequence[ShownRow] = ()
    unexpected: Sequence[ShownRow] = ()
    lines: Sequence[str] = ()  # what a failed step printed last, how a file differs, or what was sent


class Caught(NamedTuple):
    to: str
    subject: str
    text: str


class Judge:
    """Of one run."""

    def __init__(self, project: ScratchProject, night: Night, run: Run) -> None:
        self._project, self._night, self._run = project, night, run
        self._reports = [report_of(project.state, each) for each in runs.family(project.state, run)]
        self._roles = project.cast.roles(night)
        self._messages = list(self._take_messages())
        self._cause = self._why() if run.status != "success" else ""

    def _why(self) -> str:
        """Why the run has not succeeded."""
        cause = what_failed(self._project.state, self._run)
        notes = dict.fromkeys(note for report in self._reports for note in self._forgotten_outputs(report))
        return " ".join([cause.removesuffix(".") + ".", *notes]) if notes else cause

    def _forgotten_outputs(self, report: RunReport) -> Iterator[str]:
        """Those that a failed step names, and a mocked step has not given."""
        if not (chain := self._project.cast.chains.get(report.run.chain.lower())):
            return
        steps = {step.name.lower(): step for step in chain.steps}
        for step in (each for each in chain.steps if report.step(each.name).status == "failed"):
            is_mocked = self._roles.mock_of(chain.name, step, None)  # then only its list is read
            for text in texts_in([step.for_each, {} if is_mocked else step.params]):
                for name, key in _OUTPUT.findall(text):
                    giver = steps.get(name.lower())
                    if not (giver and self._roles.mock_of(chain.name, giver, None)):
                        continue
                    given = report.step(giver.name)
                    if given.status == "success" and lookup(given.outputs, key) is None:
                        yield _was_mocked(giver.name, key)

    def items(self) -> Iterator[tuple[str, list[str]]]:
        """Each step that has listed its items, by its `role_name`, with those."""
        for report in self._reports:
            for step in report.steps:
                if step.items is not None and (step.items or step.status == "success"):
                    yield role_name(report.run.chain, step.name), [each.item or "" for each in step.items]

    def remark(self, *, test_has_failed: bool) -> str:
        """Why the run has failed, unless that is no news."""
        status, expected = self._run.status, self._night.expect.status
        # A status that is not the expected one is a failure, which gives the cause itself.
        is_news = not expected or (test_has_failed and expected.value == status)
        return f"has {status}. {self._cause}" if status != "success" and is_news else ""

    def failures(self) -> Iterator[Failure]:
        """Raises PcError for a step or a fixture that is not there."""
        expect, status = self._night.expect, self._run.status
        if expect.status and expect.status.value != status:
            message = f"the run is {status}, not {expect.status.value}."
            if status != "success":
                message = f"the run has {status}. {self._cause}"
            yield self._failure(expect.status.line, message)._replace(lines=self._last_lines())
        for step in expect.steps:
            for each in self._steps(step):
                if each.status != step.value:
                    message = f"{step.name} is {each.status}, and should be {step.value}. {each.reason}"
                    yield self._failure(step.line, message.strip())
        for outputs in expect.outputs:
            yield from self._outputs(outputs)
        for table in expect.tables:
            with self._project.at(table.line):
                yield from self._table(table)
        for file in expect.files:
            with self._project.at(file.line):
                yield from self._file(file)
        if expect.messages:
            yield from self._sent(expect.messages)

    def _failure(self, line: int, message: str) -> Failure:
        return Failure(f"{self._project.test.file}:{line}", message)

    def _last_lines(self) -> list[str]:
        steps = (each for report in self._reports for step in report.steps for each in step.items or [step])
        return next((each.lines for each in steps if each.status == "failed" and each.lines), [])

    def _steps(self, entry: Entry[str] | Entry[dict[str, str]]) -> list[StepReport]:
        """The step in each run of its chain."""
        chain, step, item = self._project.cast.find(entry.name, entry.line, self._night)
        name = step.name if item is None else f"{step.name}[{item}]"
        found = [each.step(name) for each in self._reports if each.run.chain == chain.name]
        return found or [StepReport(name, step.type, "not_run")]

    def _outputs(self, entry: Entry[dict[str, str]]) -> Iterator[Failure]:
        chain, typed, item = self._project.cast.find(entry.name, entry.line, self._night)
        for step in self._steps(entry):
            for key, expected in entry.value.items():
                if (found := lookup(step.outputs, key)) is None:
                    has = f"It has {first_few(list(step.outputs)) or 'none'}."
                    if step.status == "success" and self._roles.mock_of(chain.name, typed, item):
                        has += f" {_was_mocked(entry.name, key)}"
                    yield self._failure(entry.line, f"{entry.name} has no output {key}. {has}")
                elif found != expected:
                    message = f"the output {key} of {entry.name} is {found!r}, and should be {expected!r}."
                    yield self._failure(entry.line, message)

    def _table(self, entry: Entry[Rows]) -> Iterator[Failure]:
        connection, name = split_table(entry.name, self._project.connections)
        with suppress(NoDatabaseError), connect(self._project.connections[connection], access="write") as db:
            if (table := db.table(name)).columns:
                named = {key: column_of(table, key) for row in entry.value for key in row}
                columns = named or {each.name: each for each in table.columns if each.name not in OWN_COLUMNS}
                listed = ", ".join(quote(each.name) for each in columns.values())
                actual = [
                    dict(zip(columns, row, strict=True))
                    for row in db.rows(f"SELECT {listed} FROM {table.sql}")
                ]
                missing, unexpected = differing(
                    entry.value, actual, {key: x.kind for key, x in columns.items()}
                )
                if missing or unexpected:
                    yield self._difference(
                        entry.line, entry.name, "row", _expected(missing), _found(unexpected)
                    )
                return
        # A table that a step has yet to make is empty. Any other name may be misspelt.
        if entry.value or not self._project.cast.writes(name):
            yield self._failure(entry.line, f"there is no table {entry.name}.")

    def _difference(
        self, line: int, subject: str, noun: str, missing: Sequence[ShownRow], unexpected: Sequence[ShownRow]
    ) -> Failure:
        parts = [f"{plural(len(missing), noun)} missing"] * bool(missing)
        parts += [f"{plural(len(unexpected), noun)} not expected"] * bool(unexpected)
        return self._failure(line, f"{subject}: {', '.join(parts)}.")._replace(
            missing=missing, unexpected=unexpected
        )

    def _file(self, entry: Entry[str | None]) -> Iterator[Failure]:
        path = self._project.path(entry.name, self._night)
        if entry.value is None:
            yield from [
                self._failure(entry.line, f"{entry.name} is there, and should not be.")
            ] * path.exists()
            return
        expected = self._project.fixture(entry).read_bytes()
        if not path.is_file():
            yield self._failure(entry.line, f"there is no file {entry.name}.")
        elif (wanted := _lines(expected)) != (found := _lines(path.read_bytes())):
            changes = list(difflib.unified_diff(wanted, found, lineterm="", n=1))[2 : 2 + _MOST_LINES]
            yield self._failure(entry.line, f"{entry.name} differs from {entry.value}.")._replace(
                lines=changes
            )

    def _sent(self, entry: Entry[list[str]]) -> Iterator[Failure]:
        wanted, caught = entry.value, self._messages
        missing, unexpected = unmatched(
            len(wanted), len(caught), lambda one, other: wanted[one] in "\n".join(caught[other])
        )
        if missing or unexpected:
            shown = [caught[each]._asdict() for each in unexpected]
            sent = [f"Sent to {x.to}: {x.subject}" for at, x in enumerate(caught) if at not in unexpected]
            yield self._difference(
                entry.line, "messages", "message", [{"text": wanted[x]} for x in missing], shown
            )._replace(lines=sent if caught else ["No message was sent."])

    def _take_messages(self) -> Iterator[Caught]:
        """Those of `notify` and approvals, which wait in the outbox, and those of `message` steps."""
        state = self._project.state
        for address, to in self._project.recipients.items():
            queued = outbox.for_address(state, address)
            yield from (Caught(_labels(to), each.subject, each.text) for each in queued)
            with state.write():
                outbox.remove_messages(state, [each.id for each in queued])
        for report in self._reports:
            chain = self._project.cast.chains.get(report.run.chain.lower())
            for step in filter(is_caught, chain.steps) if chain else ():
                for sent in _passed(report, step.name):
                    yield Caught(_labels(step.params["to"]), sent.outputs["subject"], sent.outputs["text"])


def check_items(project: ScratchProject, judges: Sequence[Judge]) -> None:
    """After the last run. Raises PcError for an item that its step has had in none of its lists."""
    had: dict[str, list[str]] = {}
    for step, items in (each for judge in judges for each in judge.items()):
        had[step] = list(dict.fromkeys([*had.get(step, ()), *items]))
    for night in project.test.nights:
        entries: list[Entry[Any]] = [*night.mock, *night.sources, *night.expect.steps, *night.expect.outputs]
        for entry in entries:
            named = project.cast.find(entry.name, entry.line, night)
            known = had.get(role_name(named.chain.name, named.step.name))
            if named.item is not None and known is not None and named.item not in known:
                raise project.cast.no_item(named, entry.line, known)


def _was_mocked(step: str, key: str) -> str:
    return f"{step} was mocked, so give it `outputs: {{{key}: …}}` under `mock`, or make it `real`."


def _passed(report: RunReport, name: str) -> list[StepReport]:
    step = report.step(name)
    return [each for each in ([step] if step.items is None else step.items) if each.status == "success"]


def _labels(recipients: Sequence[str]) -> str:
    return ", ".join(Address(each, each).label for each in recipients)


def _lines(content: bytes) -> list[str]:
    """Git and editors change line ends and byte order marks."""
    return (
        content.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n").removesuffix("\n").split("\n")
    )


def _expected(rows: Rows) -> list[ShownRow]:
    return [{name: text_of(cell) for name, cell in row.items()} for row in rows]


def _found(rows: Sequence[Mapping[str, object]]) -> list[ShownRow]:
    return [{name: None if value is None else as_text(value) for name, value in row.items()} for row in rows]

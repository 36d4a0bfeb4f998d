"""`pc log RUN STEP`: the step's attempts, each with its output."""

from __future__ import annotations

import codecs
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pcli.model.run import LIVE, Run
from pcli.model.secrets import Masker
from pcli.opening import project_masker
from pcli.reports import run as reports
from pcli.reports.run import AttemptReport
from pcli.runs.manual import find_step
from pcli.store import liveness, runs, versions
from pcli.store.state import State
from pcli.system.logs import growing_chunks, last_lines
from pcli.views.attempts import attempt_ending, attempt_heading, attempt_json
from pcli.views.console import harmless_output, say, show, show_json
from pcli.views.runs import note_line, step_json

_POLL = 0.1  # seconds
_JSON_LINES = 1000  # of each attempt's output; `--raw` gives all


def show_step(state: State, run: Run, typed: str, *, follow: bool, raw: bool, as_json: bool) -> None:
    step = find_step(versions.chain(state, run.chain, run.version), typed).name
    log = _StepLog(state, run.id, step, follow, raw)
    if as_json:
        show_json(log.as_json())
    else:
        with suppress(KeyboardInterrupt):
            log.print()


class _StepLog:
    def __init__(self, state: State, run_id: int, step: str, follow: bool, raw: bool) -> None:
        self._state, self._run_id, self._step, self._follow, self._raw = state, run_id, step, follow, raw
        # Today's secrets too: a step's background child may have written after the log was masked.
        self._project_secrets = project_masker(state).secrets

    def as_json(self) -> dict[str, object]:
        report, masker = reports.report_of(self._state, self._run()), self._masker()
        zone = report.run.zone
        history = [
            attempt_json(
                each, "\n".join(last_lines(each.log, _JSON_LINES, masker)) if each.log else None, zone
            )
            for each in self._attempts()
        ]
        return step_json(next(each for each in report.steps if each.name == self._step), zone) | {
            "history": history
        }

    def print(self) -> None:
        done: set[str] = set()
        while True:
            is_over = not (self._follow and self._may_come())
            attempts = self._attempts()
            instances = list(dict.fromkeys(each.instance.number for each in attempts))
            for report in attempts:
                if report.attempt.id not in done:
                    done.add(report.attempt.id)
                    self._print_attempt(
                        report, instances.index(report.instance.number) + 1 if instances[1:] else None
                    )
            if is_over:
                break
            time.sleep(_POLL)
        if not self._raw:
            self._print_notes(has_attempts=bool(done))

    def _print_attempt(self, report: AttemptReport, ordinal: int | None) -> None:
        def current() -> AttemptReport:
            return next(each for each in self._attempts() if each.attempt.id == report.attempt.id)

        def may_grow() -> bool:
            if not (self._follow and current().attempt.status in LIVE):
                return False
            time.sleep(_POLL)
            return True

        if not self._raw:
            show(attempt_heading(report, ordinal, self._run().zone, self._state.clock()))
        if report.log:
            while not report.log.exists() and may_grow():
                pass
            self._print_output(report.log, growing_chunks(report.log, self._masker(), may_grow))
        while may_grow():
            pass
        if not self._raw:
            show(attempt_ending(current() if self._follow else report))

    def _print_output(self, path: Path, chunks: Iterable[bytes]) -> None:
        if not path.exists():
            say(f"Its log, {path}, is not there.", "yellow")
            return
        last = b"\n"
        for chunk in _as_text(chunks) if sys.stdout.isatty() else chunks:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
            last = chunk[-1:] or last
        if last != b"\n" and not self._raw:
            show("")

    def _print_notes(self, has_attempts: bool) -> None:
        report = reports.report_of(self._state, self._run())
        step = next(each for each in report.steps if each.name == self._step)
        if not has_attempts:
            show(f"{step.name} has had no attempt in run {self._run_id}: it is {step.status}.")
        show(
            *(note_line(note, report.run.zone, report.now) for note in report.notes if note.step == step.name)
        )
        if step.child:
            say(f"Its subchain: pc log {step.child}")

    def _may_come(self) -> bool:
        """Whether the step may have another attempt without a person's help."""
        statuses = [
            each.status for each in runs.instances(self._state, self._run_id) if each.step == self._step
        ]
        return self._run().status in LIVE and (not statuses or any(status in LIVE for status in statuses))

    def _run(self) -> Run:
        return liveness.as_it_stands(self._state, runs.get(self._state, self._run_id))

    def _attempts(self) -> list[AttemptReport]:
        return reports.attempts_of(self._state, self._run(), self._step)

    def _masker(self) -> Masker:
        return Masker(self._project_secrets | runs.secrets_of(self._state, self._run_id))


def _as_text(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A terminal must show what a step printed, and not obey it."""
    for text in codecs.iterdecode(chunks, "utf-8", errors="backslashreplace"):
        yield harmless_output(text).encode(sys.stdout.encoding, errors="backslashreplace")

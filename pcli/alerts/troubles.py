"""What went wrong in some runs, for the HTML report. Runs that went wrong in the same way are told once."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pcli.alerts.findings import findings_of
from pcli.model.run import LIVE, REPAIRABLE, Run, StepWarning
from pcli.model.secrets import Masker
from pcli.store import environments, liveness, lookback, runs
from pcli.store.state import State
from pcli.system.logs import last_lines

_CLOSED_KINDS = ("repaired", "warning")
_TROUBLES_WITH_OUTPUT = 100
_STEPS_WITH_OUTPUT = 3  # in each trouble
_OUTPUT_LINES = 8
_LINE_LENGTH = 300  # characters


class Failure(NamedTuple):
    step: str
    reason: str
    instance: int
    attempt: int
    output: Sequence[str] = ()


class Trouble(NamedTuple):
    # A finding's kind, or `cancelled`, `failing` (live, with a failed step), `repaired` or `warning`.
    kind: str
    message: str  # what the failures do not tell
    runs: list[Run]  # newest first
    failures: list[Failure]  # of the newest
    warnings: Sequence[StepWarning] = ()  # of the newest, but not those that `failures` tell

    @property
    def is_open(self) -> bool:
        return self.kind not in _CLOSED_KINDS and not self.runs[0].acknowledged


def troubles_in(
    state: State, found: list[Run], warnings: Mapping[int, list[StepWarning]], masker: Masker
) -> list[Trouble]:
    """`found` is newest first, and as the runs stand."""
    with_failed_steps = lookback.with_failed_steps(state, found[-1].id, found[0].id) if found else set()
    alike: dict[object, Trouble] = {}
    for run in found:
        failures = _failures(state, run) if run.status in REPAIRABLE or run.id in with_failed_steps else []
        if trouble := _trouble(state, run, failures, run.id in warnings):
            failed = {failure.step for failure in failures}
            untold = [each for each in warnings.get(run.id, ()) if each.step not in failed]
            trouble = trouble._replace(warnings=untold)
            causes = [(failure.step, failure.reason) for failure in trouble.failures]
            key = (run.chain, trouble.kind, run.reason, run.acknowledged, *causes, *untold)
            alike.setdefault(key, trouble).runs.append(run)
    troubles = _by_urgency(alike.values())
    for trouble in troubles[:_TROUBLES_WITH_OUTPUT]:
        shown = trouble.failures[:_STEPS_WITH_OUTPUT]
        trouble.failures[:_STEPS_WITH_OUTPUT] = _with_output(state, trouble.runs[0], shown, masker)
    return troubles


def _by_urgency(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Open ones first, and each chain's newest before any chain's next, so that none buries the others."""
    seen: Counter[tuple[str, bool]] = Counter()

    def rank(trouble: Trouble) -> tuple[bool, int, bool]:
        seen[group := (trouble.runs[0].chain, trouble.is_open)] += 1
        return not trouble.is_open, seen[group], not trouble.failures

    return sorted(troubles, key=rank)


def _trouble(state: State, run: Run, failures: list[Failure], has_warnings: bool) -> Trouble | None:
    if run.status in REPAIRABLE:
        return Trouble(run.status, run.reason, [], failures)
    finding = next(iter(findings_of(state, run, state.clock())), None)
    if finding and run.status in LIVE and finding.kind in ("failed", "crashed"):
        return Trouble("failing", "" if failures else finding.message, [], failures)
    if finding:
        return Trouble(finding.kind, finding.message, [], failures)
    if has_warnings or failures:
        return Trouble("warning", "", [], failures)
    if run.round and run.status == "success":
        return Trouble("repaired", "", [], _repaired_failures(state, run))
    return None


def _failures(state: State, run: Run) -> list[Failure]:
    return [
        Failure(instance.step, instance.reason, instance.number, instance.attempts)
        for instance in liveness.instances_as_they_stand(state, run)
        if instance.status in REPAIRABLE and not instance.replaced
    ]


def _repaired_failures(state: State, run: Run) -> list[Failure]:
    """Each instance's last attempt that went wrong."""
    steps = {instance.number: instance.step for instance in runs.instances(state, run.id)}
    last = {each.instance: each for each in runs.attempts(state, run.id) if each.status in REPAIRABLE}
    return [Failure(steps[number], each.reason, number, each.number) for number, each in last.items()]


def _with_output(state: State, run: Run, failures: list[Failure], masker: Masker) -> Iterable[Failure]:
    masker = Masker(masker.secrets | environments.secrets(state, run.id))  # a crash leaves its log unmasked
    for failure in failures:
        log = runs.log_path(state, run.id, failure.instance, failure.attempt)
        yield failure._replace(
            output=[line[:_LINE_LENGTH] for line in last_lines(log, _OUTPUT_LINES, masker)]
        )

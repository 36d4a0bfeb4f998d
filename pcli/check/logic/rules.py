"""The logical check: what can go wrong in chains whose structure is sound."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pcli.check.codes import ERRORS, LogicProblem
from pcli.check.logic import steps, tables
from pcli.check.logic.circuit import OverBudgetError
from pcli.check.logic.network import Network
from pcli.check.logic.outcomes import MOST_INSTANCES, Wiring, listed
from pcli.check.logic.starts import (
    endless_loops,
    mutual_waits,
    scheduled_subchains,
    start_never_comes,
    unraised_events,
)
from pcli.check.logic.steps import missing_outputs
from pcli.definition.definitions import Definition, Definitions
from pcli.model.chain import Chain
from pcli.model.problem import Problem
from pcli.model.settings import Settings


def logical_problems(
    definitions: Definitions, names: Sequence[str], settings: Settings, zone_name: str, now: float
) -> list[Problem]:
    """`names` are the structurally sound chains to report on; `zone_name` is the project's zone."""
    network = Network(definition.chain for definition in definitions.chains.values())
    wanted = {name.lower() for name in names}
    findings = [
        *endless_loops(network, wanted),
        *mutual_waits(network, settings, wanted),
        *scheduled_subchains(network, wanted),
    ]
    for name in names:
        chain = network.chains[name.lower()]
        findings += findings_within(chain, network, settings)
        findings += start_never_comes(chain, settings, zone_name, now)
        findings += unraised_events(chain, network, settings)
    return [_problem(finding, definitions.chains[finding.chain.lower()]) for finding in findings]


def findings_within(chain: Chain, network: Network, settings: Settings) -> list[LogicProblem]:
    """What the outcomes of one run can lead to."""
    wiring = Wiring(chain)
    rules: dict[str, Callable[[Wiring], Iterator[LogicProblem]]] = {
        "never-runs": steps.never_runs,
        "runs-twice": steps.runs_twice,
        "needs-all-failures": steps.needs_all_failures,
        "work-undone": steps.work_undone,
        "missing-output": missing_outputs,
        "indexes-left-dropped": partial(tables.dropped_indexes, network=network),
        "parallel-writes": partial(tables.parallel_writes, network=network, settings=settings),
    }
    findings: list[LogicProblem] = []
    unfinished = []
    for code, rule in rules.items():
        try:
            findings.extend(rule(wiring))
        except OverBudgetError:
            unfinished.append(code)
    if wiring.crowded:
        findings = list(_short_of_the_crowd(wiring, findings))
    if unfinished:
        message = (
            f"{chain.name} is past the budget of the logical check, which could not rule out "
            f"{', '.join(unfinished)}. Move parts of it into subchains."
        )
        findings.append(LogicProblem("unproved", message, chain.name))
    return findings


def _short_of_the_crowd(wiring: Wiring, findings: list[LogicProblem]) -> Iterator[LogicProblem]:
    """Behind a step with too many instances only `runs-twice` is certain, for more cannot undo it."""
    beyond = wiring.beyond_the_crowd
    yield from (each for each in findings if each.step not in beyond or each.code == "runs-twice")
    message = (
        f"{listed(wiring.crowded)} can fire more than {MOST_INSTANCES} times in a run, which is past the "
        "budget of the logical check, so it could prove nothing about the steps that follow."
    )
    yield LogicProblem("unproved", message, wiring.chain.name, wiring.crowded[0], "after")


def _problem(finding: LogicProblem, definition: Definition) -> Problem:
    return Problem(
        severity="error" if finding.code in ERRORS else "warning",
        code=finding.code,
        chain=finding.chain,
        step=finding.step,
        file=definition.file,
        line=definition.line_of(finding.step, finding.key),
        message=finding.message,
    )

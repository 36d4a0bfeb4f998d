"""The outcomes that lead to a finding, in words."""

from collections.abc import Iterable

from pcli.analysis.logic.circuit import OverBudgetError, Solution
from pcli.analysis.logic.outcomes import Outcome, Outcomes
from pcli.model.chain import ALWAYS, ERROR, SUCCESS, Link

_MOST_NAMES = 5


def listed(names: Iterable[str], last_word: str = "and") -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} more"]
    return f" {last_word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def link_text(link: Link) -> str:
    if link.on in (SUCCESS, ALWAYS):
        return link.source
    return f"the failure of {link.source}" if link.on == ERROR else f"branch {link.on} of {link.source}"


def happens(outcome: Outcome) -> str:
    return f"{outcome.step} {({ERROR: 'fails', SUCCESS: 'succeeds'}).get(outcome.on, f'takes {outcome.on}')}"


def circumstances(outcomes: Outcomes, goal: int, *given: int) -> str:
    """Like "if LOAD fails and CHECK takes full": with every other step succeeding, that leads to the goal."""
    circuit = outcomes.circuit
    try:
        solution = _fewest_failures(outcomes, (outcomes.over, goal, *given))
        failed = [each if each in solution else -each for each in outcomes.failures]
        taken = [each for each in outcomes.branches if each in solution]
        decisive = circuit.conflict(taken, outcomes.over, *given, *failed, -goal)
    except OverBudgetError:
        return "under some outcomes"
    facts = outcomes.failures | outcomes.branches
    causes = [happens(facts[each]) for each in sorted((*failed, *decisive)) if each > 0]
    return f"if {listed(causes)}" if causes else "even if no step fails"


def _fewest_failures(outcomes: Outcomes, given: tuple[int, ...]) -> Solution:
    circuit = outcomes.circuit
    if solution := circuit.solve(*given, outcomes.flawless):
        return solution
    sound = [-each for each in outcomes.failures]
    let_fail = []
    while not circuit.can(*given, *sound):
        let_fail.append(circuit.blamed(sound)[0])
        sound.remove(let_fail[-1])
    for each in let_fail[:-1]:
        if circuit.can(*given, *sound, each):
            sound.append(each)
    solution = circuit.solve(*given, *sound)
    assert solution is not None
    return solution

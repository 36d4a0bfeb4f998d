"""Gates over a SAT solver, and a budget for its work. A literal is a variable's number, or minus it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

K = TypeVar("K")
TRUE, FALSE = 1, -1
# Counted in the solver's propagations, not in time, so every machine gives the same findings.
BUDGET = 30_000_000
_CLAUSE_COST = 30  # in propagations; also bounds the memory
_CONFLICT_COST = 400  # learnt clauses slow every later propagation
_READING_COST = 2  # of one variable's value


class OverBudgetError(Exception):
    pass


class Budget:
    def __init__(self) -> None:
        self.left = BUDGET

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left <= 0:
            raise OverBudgetError


class Solution:
    def __init__(self, values: list[int]) -> None:
        self._values = values

    def __contains__(self, literal: int) -> bool:
        variable = abs(literal)
        return literal == (self._values[variable - 1] if variable <= len(self._values) else -variable)


class Circuit:
    def __init__(self, budget: Budget) -> None:
        from pysat.solvers import Minisat22

        self._solver = Minisat22()
        self._budget = budget
        self._variables = TRUE
        self._work = 0
        self.require(TRUE)

    def variable(self) -> int:
        self._variables += 1
        return self._variables

    def require(self, *one_of: int) -> None:
        self._budget.spend(_CLAUSE_COST + len(one_of))
        self._solver.add_clause(one_of)

    def prefer(self, literals: Iterable[int]) -> None:
        self._solver.set_phases(list(literals))

    def all_of(self, literals: Iterable[int]) -> int:
        inputs = [literal for literal in dict.fromkeys(literals) if literal != TRUE]
        if len(inputs) < 2 or FALSE in inputs:
            return FALSE if FALSE in inputs else inputs[0] if inputs else TRUE
        output = self.variable()
        for literal in inputs:
            self.require(-output, literal)
        self.require(output, *(-literal for literal in inputs))
        return output

    def any_of(self, literals: Iterable[int]) -> int:
        return -self.all_of(-literal for literal in literals)

    def counts(self, literals: Sequence[int]) -> Iterator[int]:
        """Literals for "at least one holds", "at least two", and so on, each built on demand."""
        yield self.any_of(literals)
        if len(literals) < 2:
            return
        enough = self._running([TRUE] * len(literals), literals)
        for _ in literals[1:]:
            enough = self._running([FALSE, *enough], literals)
            yield enough[-1]

    def several_of(self, literals: Sequence[int]) -> int:
        counts = self.counts(literals)
        next(counts)
        return next(counts, FALSE)

    def _running(self, one_fewer_before: list[int], literals: Sequence[int]) -> list[int]:
        reached = [FALSE]
        for before, literal in zip(one_fewer_before, literals, strict=False):
            reached.append(self.any_of((reached[-1], self.all_of((before, literal)))))
        return reached[1:]

    def can(self, *literals: int) -> bool:
        """Whether all can hold at once."""
        self._budget.spend(len(literals))
        self._solver.prop_budget(self._budget.left)
        self._solver.conf_budget(self._budget.left // _CONFLICT_COST + 1)
        answer: bool | None = self._solver.solve_limited(literals)
        totals = self._solver.accum_stats()
        total = totals["propagations"] + totals["conflicts"] * _CONFLICT_COST
        work, self._work = total - self._work, total
        self._budget.spend(self._budget.left if answer is None else work)
        return bool(answer)

    def solve(self, *literals: int) -> Solution | None:
        if not self.can(*literals):
            return None
        self._budget.spend(self._variables * _READING_COST)
        return Solution(self._solver.get_model())

    def possible(self, goals: Mapping[K, int], *given: int) -> set[K]:
        """The goals that can hold, each by itself. One solution settles all that hold in it."""
        left = dict(goals)
        while left:
            some = self.variable()
            self.require(-some, *left.values())
            self.prefer(left.values())
            solution = self.solve(*given, some)
            self.require(-some)
            if solution is None:
                break
            left = {key: goal for key, goal in left.items() if goal not in solution}
        return set(goals) - set(left)

    def blamed(self, literals: Iterable[int]) -> list[int]:
        """Those that the last "no" rested on."""
        core = set(self._solver.get_core() or ())
        return [literal for literal in literals if literal in core]

    def conflict(self, literals: Sequence[int], *given: int) -> list[int]:
        """Some of the literals that cannot hold together, none of which can be spared."""
        if self.can(*given, *literals):
            return list(literals)
        kept = self.blamed(literals)
        for literal in list(kept):
            rest = [each for each in kept if each != literal]
            if literal in kept and not self.can(*given, *rest):
                kept = self.blamed(rest)
        return kept

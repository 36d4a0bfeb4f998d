"""The admission rules: what a new start does, whether a run may work now, and whether a step may start.

Real runs, the forecast and `pc why` all decide here.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from pcli.core.run import Run

ObstacleKind = Literal["paused", "overlap", "items", "crashed_day", "draining", "parent", "max_runs"]


class Obstacle(NamedTuple):
    kind: ObstacleKind
    words: str
    runs: Sequence[Run] = ()  # those that are in the way


class Admission:
    """The live runs at one moment, and what they keep from starting."""

    def __init__(
        self,
        live: Iterable[Run],
        max_runs: int,
        *,
        is_paused: Callable[[Run], bool] | None = None,
        is_draining: bool = False,
        crashed: Iterable[Run] = (),
    ) -> None:
        """`crashed` are the runs that will be resumed."""
        self.live = {run.id: run for run in live}
        self.queued = sorted((run for run in self.live.values() if run.status == "queued"), key=turn_of)
        self._max_runs, self._is_paused, self._is_draining = max_runs, is_paused, is_draining
        self._holders: dict[tuple[str, bool], dict[int, Run]] = defaultdict(dict)
        for run in self.live.values():
            if run.holds_chain:
                self._holders[_line_of(run)][run.id] = run
        self._working = {run.id for run in self.live.values() if run.status == "running"}
        self._working_items: dict[tuple[int, ...], list[Run]] = defaultdict(list)
        for number in self._working:
            self._count_item(self.live[number])
        running = (run for run in self.live.values() if run.status == "running")
        self._placed = [run for run in running if self._takes_place(run)]
        self._crashed_days = {run.chain.lower(): run for run in crashed if _is_counted_slot(run)}
        self._nested_in_line: dict[str, bool] = defaultdict(bool)
        for run in self.queued:
            self._nested_in_line[run.chain.lower()] |= self._is_nested(run) and not run.trial

    def turns(self) -> Iterator[Run]:
        """Each queued run that can start, and each waiting parent that must wake for its subchain.

        `count` a run that starts before asking for the next.
        """
        for run in self.queued:
            parent = self.parent_of(run)
            if parent and parent.status == "waiting" and not self.own_obstacle(run):
                yield parent
            elif not self.find_obstacle(run):
                yield run

    def obstacle(self, run: Run) -> str:
        """Why a queued run cannot start, in words. Empty if it can."""
        found = self.find_obstacle(run)
        return found.words if found else ""

    def find_obstacle(self, run: Run) -> Obstacle | None:
        if reason := self.own_obstacle(run):
            return reason
        if self._is_draining:
            return Obstacle("draining", "the daemon's container is ending")
        parent = self.parent_of(run)
        if parent and parent.status != "running":
            return Obstacle("parent", f"its parent, run {parent.id}, is {parent.status}", [parent])
        # A run that stands in a subchain's way borrows that one's place, or the two would wait for ever.
        needs_place = not (parent or run.trial or run.stopping or self._nested_in_line[run.chain.lower()])
        if needs_place and len(self._placed) >= self._max_runs:
            return Obstacle("max_runs", f"all {self._max_runs} places of max_runs are taken", self._placed)
        return self.share_obstacle(run) if needs_place else None

    def share_obstacle(self, run: Run) -> Obstacle | None:
        """A limited token gets half of the places, so that it cannot keep other chains from all of them."""
        most = max(self._max_runs // 2, 1)
        if run.share and len(own := [each for each in self._placed if each.share == run.share]) >= most:
            words = f"a limited token's runs may take only {most} of the {self._max_runs} places of max_runs"
            return Obstacle("max_runs", words, own)
        return None

    def own_obstacle(self, run: Run) -> Obstacle | None:
        if run.holds_chain and not run.for_items:
            return None
        if run.started is None and self._is_paused and self._is_paused(run):
            return Obstacle("paused", "the chain is paused")
        if run.overlap != "allow" and (holder := self._holder_in_the_way(run)):
            return Obstacle("overlap", f"behind run {holder.id}", [holder])
        if run.item_places and not run.stopping:
            others = self._working_items[_step_of_item(run)]
            if len(others) >= run.item_places:
                return Obstacle("items", "as many items of its step work as `parallel` allows", others)
        if (
            run.started is None
            and _is_counted_slot(run)
            and (day := self._crashed_days.get(run.chain.lower()))
        ):
            return Obstacle(
                "crashed_day", f"behind run {day.id}, which has crashed and will be resumed", [day]
            )
        return None

    def _holder_in_the_way(self, run: Run) -> Run | None:
        """The items of one `for_each` share their turn: one may work while the others wait."""
        for holder in reversed(self._holders[_line_of(run)].values()):
            if holder.id in self._working if run.is_other_item_than(holder) else not run.holds_chain:
                return holder
        return None

    def parent_of(self, run: Run) -> Run | None:
        """A subchain that is under way goes on without a parent that has lost its turn in a crash.

        The run that has taken that turn may be waiting for this very subchain to end.
        """
        parent = self.live.get(run.parent or 0)
        return None if parent and run.holds_chain and not parent.holds_chain else parent

    def count(self, run: Run) -> None:
        self._holders[_line_of(run)][run.id] = run
        self._working.add(run.id)
        self._count_item(run)
        if self._takes_place(run):
            self._placed.append(run)

    def _count_item(self, run: Run) -> None:
        if run.item_places:
            self._working_items[_step_of_item(run)].append(run)

    def _takes_place(self, run: Run) -> bool:
        return not (run.trial or self._is_nested(run))

    def _is_nested(self, run: Run) -> bool:
        parent = self.parent_of(run)
        return parent is not None and parent.status == "running"


class StartDecision(NamedTuple):
    """What becomes of a new start, and of its chain's live runs."""

    skipped_behind: Run | None = None  # then it does not run
    replaces: Run | None = None  # the queued clock start whose turn it takes
    holder: Run | None = None  # the run that it has to wait for
    supersedes: Sequence[Run] = ()


def decide_start(run: Run, rivals: Sequence[Run], must_queue: bool) -> StartDecision:
    """`rivals` are the chain's live runs, oldest first."""
    superseded = [each for each in rivals if may_supersede(run, each)]
    others = [each for each in rivals if each not in superseded]
    if others and run.overlap == "skip" and not must_queue:
        return StartDecision(skipped_behind=others[0])
    keeps_newest = run.overlap == "queue" and is_plain_slot(run)
    older = next(filter(is_plain_slot, others), None) if keeps_newest else None
    return StartDecision(None, older, next((each for each in others if each.holds_chain), None), superseded)


def turn_of(run: Run) -> tuple[str, int]:
    """Queued runs start by priority, and then by age."""
    return run.priority, run.id


def waits_for_resume(run: Run, top: Run, is_paused: Callable[[str, bool], bool]) -> bool:
    """A pause of all chains lets a meta chain finish; a pause of its subchain by name delays that.

    `top` is the run's outermost caller, or itself. `is_paused` takes a chain, and whether only by name.
    """
    return "manual" not in (run.trigger, top.trigger) and is_paused(run.chain, run.trigger == "parent")


def range_waits_for_resume(run: Run, paused_at: float) -> bool:
    """A pause delays the later days of a range, unless somebody has started the range during that pause."""
    return bool(run.previous and not run.parent) and paused_at > run.later_days().began


def is_for_file(run: Run) -> bool:
    """Or is caused by a run for one file or date."""
    return bool(run.file or (run.pinned and run.slot is None and run.trigger != "manual"))


def same_work(one: Run, other: Run) -> bool:
    """Of two runs of one chain: whether the newer makes the older needless."""

    def work(run: Run) -> object:
        return run.params, (run.date, run.file, run.slot) if run.pinned else None

    return not (one.trial or other.trial or one.is_other_item_than(other)) and work(one) == work(other)


def may_supersede(later: Run, waiting: Run) -> bool:
    return (
        waiting.status == "waiting"
        and bool(waiting.awaits_signal)
        and later.id > waiting.id
        and later.overlap != "allow"
        and not later.pinned
        and not (later.parent or waiting.parent)  # a subchain is superseded only with its meta chain
        and same_work(waiting, later)
    )


def is_plain_slot(run: Run) -> bool:
    return run.trigger == "clock" and run.started is None and not run.pinned


def _line_of(run: Run) -> tuple[str, bool]:
    """Runs of one line take turns. A chain's trials have their own, so that they hold up no real run."""
    return run.chain.lower(), bool(run.trial)


def _step_of_item(run: Run) -> tuple[int, ...]:
    """The calling run, and its instance of the `for_each` step."""
    return tuple(run.for_items[-1][:2]) if run.for_items else ()


def _is_counted_slot(run: Run) -> bool:
    return run.trigger == "clock" and bool(run.pinned)


# `leftover`: a worker may still be running a step of a crashed run of the chain.
StepObstacle = Literal["draining", "items", "lock", "lock_line", "parallel", "leftover"]
Holder = tuple[int, int]  # a run, and its instance


class Places(NamedTuple):
    taken: int
    most: int


class Lock(NamedTuple):
    """A lock as one run finds it."""

    most: int  # holders at once
    holders: Sequence[Holder]
    ahead: Sequence[int] = ()  # the runs that are in line before this one


def lock_for(
    run: int, most: int, holders: Sequence[Holder], line: Iterable[int], lenders: Container[object]
) -> Lock:
    """`lenders` are the steps that wait for the run. It borrows their lock at once, or both would hang."""
    others = [each for each in holders if each not in lenders]
    is_lent = len(others) < len(holders)
    return Lock(most, others, [] if is_lent else list(takewhile(lambda each: each != run, line)))


def step_obstacle(
    places: Places | None = None,
    lock: Lock | None = None,
    items: Places | None = None,
    *,
    is_draining: bool = False,
    has_leftover: bool = False,
) -> StepObstacle | None:
    """None if the step may start. `places` are its run's, and `items` those of its `for_each`.

    What is left out is no obstacle, so a caller can ask about what is cheap to know first.
    """
    if is_draining:
        return "draining"
    if items and items.taken >= items.most:
        return "items"
    if lock and len(lock.holders) + len(lock.ahead) >= lock.most:
        return "lock" if len(lock.holders) >= lock.most else "lock_line"
    if places and places.taken >= places.most:
        return "parallel"
    return "leftover" if has_leftover else None

"""A run's `for_each` steps: listing their items, letting `parallel` of them work, and summing them up."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

from pcli.core.chain import FileItems, Step
from pcli.core.flow.admission import Places, step_obstacle
from pcli.core.flow.machine import step_status
from pcli.core.placeholders import check_items, fill, item_names, listed_items, output_lists
from pcli.core.run import Instance, items_in_words
from pcli.errors import PcError, StepError
from pcli.runner.run_state import RunState
from pcli.steps.registry import type_of
from pcli.store import runs
from pcli.system import scratch
from pcli.system.file_servers.access import find_files
from pcli.system.files import File
from pcli.system.tasks import TimedCall

_SEARCH_POLL = 0.1  # seconds


class Items:
    def __init__(self, run_state: RunState) -> None:
        self._run_state = run_state
        # A search for files may take long, so `read_lists` works between two commits.
        self.unlisted: list[Instance] = []
        self._lists: dict[int, list[str] | PcError] = {}
        self._searches: dict[int, TimedCall[list[File]]] = {}
        # Both by the step's instance.
        self._lines: dict[int, deque[Instance]] = {}
        self._working: dict[int, dict[int, Instance]] = defaultdict(dict)
        for number in run_state.open:
            if (item := run_state.flow.instances[number]).item_of:
                self._working[item.item_of][number] = item

    def take_over(self, instance: Instance) -> bool:
        """For an instance that is ready. False if it is to have an attempt now."""
        if instance.item_of:
            if instance.number in self._working[instance.item_of]:
                return False
            line = self._lines.setdefault(instance.item_of, deque())
            (line.appendleft if instance.attempts > instance.attempts_before else line.append)(instance)
        elif not self._run_state.step_of(instance).for_each:
            return False
        elif instance.item_count is None:
            self.unlisted.append(instance)
        elif added := self._newly_written(instance):
            self._add(instance, added)
        else:
            self._sum_up(instance)
        return True

    def read_lists(self) -> None:
        """Call outside a transaction."""
        for instance in self.unlisted:
            try:
                self._lists[instance.number] = self._read(instance)
            except PcError as error:
                self._lists[instance.number] = error
            except TimeoutError:  # the search goes on
                continue
            self._searches.pop(instance.number, None)
        self.unlisted = [each for each in self.unlisted if each.number in self._searches]

    @property
    def pause(self) -> float:
        """The seconds until `read_lists` is due, if any are unlisted."""
        return _SEARCH_POLL if all(each.number in self._searches for each in self.unlisted) else 0.0

    def store_lists(self) -> None:
        run_state, lists = self._run_state, self._lists
        self._lists = {}
        for number, found in lists.items():
            instance = run_state.flow.instances[number]
            instance.started, instance.round = run_state.state.clock(), run_state.run.round
            self._add(instance, found)

    def _add(self, instance: Instance, found: list[str] | PcError) -> None:
        run_state = self._run_state
        had = [each.item_value or "" for each in run_state.flow.items[instance.number]]
        try:
            if isinstance(found, PcError):
                raise found
            named = self._named(run_state.step_of(instance), [*had, *found])
            run_state.flow.add_items(instance, dict(islice(named.items(), len(had), None)))
        except PcError as error:
            run_state.show(instance, "running", str(error))
            run_state.finish(instance, "failed")

    def _newly_written(self, instance: Instance) -> list[str]:
        """The items that the step's list has gained, if a repair has moved the run to a later version."""
        (source,) = self._run_state.step_of(instance).for_each.values()
        if not (self._run_state.run.round and isinstance(source, tuple)):
            return []
        had = {each.item_value for each in self._run_state.flow.items[instance.number]}
        return [each for each in source if "${" not in each and each not in had]

    def release(self) -> bool:
        """Makes ready the items for which their step has room. False if there are none."""
        released = list(self._with_room())
        self._run_state.flow.ready.extend(released)
        return bool(released)

    def _with_room(self) -> Iterator[Instance]:
        for number, working in self._working.items():
            for item in [each for each in working.values() if not self._is_working(each)]:
                del working[item.number]
            line = self._lines.get(number)
            while line and not step_obstacle(items=Places(len(working), self._places(line[0]))):
                item = line.popleft()
                working[item.number] = item
                yield item

    def _places(self, item: Instance) -> int:
        return self._run_state.step_of(item).item_places(self._run_state.chain.parallel)

    def _is_working(self, item: Instance) -> bool:
        """One that waits, for a retry or inside its subchain, leaves its place to the next."""
        if item.status == "waiting" and item.child and item.number in self._run_state.open:
            return runs.stored_status(self._run_state.state, item.child) != "waiting"
        return item.status in ("queued", "running")

    def _read(self, instance: Instance) -> list[str]:
        """Raises TimeoutError while it searches: a silent server must not hold up the run's other steps."""
        state, scope = self._run_state.state, self._run_state.context.scope
        (source,) = self._run_state.step_of(instance).for_each.values()
        if not isinstance(source, FileItems):
            return listed_items(source, scope)
        if instance.number not in self._searches:
            connect = state.settings.file_connections(scope, state.root)
            pattern = fill(source.file, scope)
            if self._run_state.context.is_test:
                pattern = scratch.inside(state.root, pattern)
            search = partial(find_files, state.root, pattern, connect)
            self._searches[instance.number] = TimedCall.start(search, search)
        return sorted(each.name for each in self._searches[instance.number].result(_SEARCH_POLL))

    def _named(self, step: Step, values: list[str]) -> dict[str, str]:
        """The values by the names under which people see them. Raises StepError."""
        run_state, loads = self._run_state, type_of(step).loads
        run_state.hide_items(step, values)
        check_items(values, may_be_empty=step.may_be_empty, any_case=loads)
        if loads and any(run_state.masker.text(value) != value for value in values):
            raise StepError("an item holds a secret, which the warehouse would keep as a name.")
        return item_names(values, run_state.masker.text)

    def _sum_up(self, instance: Instance) -> None:
        run_state = self._run_state
        items = run_state.flow.items[instance.number]
        instance.outputs = output_lists([each.outputs or {} for each in items])
        shown = output_lists([each.shown_outputs or each.outputs or {} for each in items])
        shown = run_state.masker.values(shown)
        instance.shown_outputs = shown if shown != instance.outputs else None
        status = step_status(items)
        has_passed = status in ("success", "skipped", "not_run")
        instance.exit_code = next((each.exit_code for each in items if each.status == status), None)
        if any(each.attempts_before or each.status == "skipped" for each in items):
            instance.attempts_before = 1  # its time includes the wait for a repair, so forecasts leave it out
        instance.round = run_state.run.round
        run_state.show(instance, "running", "" if has_passed else items_in_words(items))
        run_state.finish(
            instance, "success" if has_passed else "cancelled" if status == "cancelled" else "failed"
        )

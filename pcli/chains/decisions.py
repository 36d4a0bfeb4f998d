"""What an activation means for the rows that loads and transfers have written.

It compares each step's definition with that of its earlier self. Where old rows stay, a person decides.
"""

from __future__ import annotations

import io
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import chdir, redirect_stdout, suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pcli.chains.load_steps import LoadStep, NothingLoadedError, load_steps
from pcli.core.chain import Chain
from pcli.core.process_type import StepRecord
from pcli.core.text import listed
from pcli.core.values import Decision
from pcli.errors import StepError
from pcli.steps.loading import connection_url, replaces_all
from pcli.store import versions
from pcli.store.state import State
from pcli.warehouse.db.tables import type_change
from pcli.warehouse.ledger.definitions import changed_keys, differing_keys, in_words, is_same_step
from pcli.warehouse.ledger.delta_records import note_query
from pcli.warehouse.ledger.feeds import drafted, has_loaded, stale_keys
from pcli.warehouse.ledger.requests import lock_tables, rolled_back
from pcli.warehouse.load.columns import is_wider, retyped, widen
from pcli.warehouse.redo import redo_obstacle
from pcli.warehouse.specs import Load


class ChangedStep(Struct, frozen=True):
    """A step whose tables hold rows that another definition has made."""

    chain: str
    step: str
    tables: list[str]
    keys: list[str]  # that differ
    was: str | None  # the removed step whose place it may take
    decision: Decision | None = None
    is_load: bool = False  # so its rows can only be made again from files or a query

    def __str__(self) -> str:
        tables, keys = listed(self.tables), in_words(self.keys)
        if self.was:
            return (
                f"it may be {self.was} under a new name, whose rows in {tables} were made with another {keys}"
            )
        return f"the rows that it has written into {tables} were made with another {keys}"

    @property
    def outcome(self) -> str:
        if self.decision == "rebuild":
            return f"{self.step} makes its rows in {listed(self.tables)} again at its next run"
        rows = f"the rows of {self.step} in {listed(self.tables)}"
        return f"{rows} stay as another {in_words(self.keys)} made them"


class Refusal(NamedTuple):
    step: LoadStep
    code: str
    message: str
    key: str | None = None


class Decisions(NamedTuple):
    steps: list[LoadStep]  # with the records that they are to have
    changes: list[ChangedStep]
    refusals: list[Refusal]


class _Descent(NamedTuple):
    """A step of the new versions, with the id that it is to have, and its earlier self."""

    step: LoadStep
    earlier: LoadStep | None = None
    is_guess: bool = False  # it has neither the name nor the definition of that one
    rivals: Sequence[LoadStep] = ()  # the steps whose feed it may mean, where no decision can tell


def decide(state: State, new: Sequence[Chain], gone: Sequence[str], given: Decision | None) -> Decisions:
    """For chains that are to become active, and those that go. `given` is what the person has said."""
    found = Decisions([], [], [])
    for descent in _descents(state, new, gone):
        step, change = descent.step, _change(state, descent)
        said = {given, step.typed.on_change}
        may_widen = replaces_all(step.typed) or (change is not None and "keep" not in said)
        if any(_loaded_tables(state, each) for each in descent.rivals):
            found.refusals.append(Refusal(step, "unclear-feed", _unclear(descent)))
        elif descent.earlier and _is_edited(descent) and (clash := _type_clash(state, step, may_widen)):
            found.refusals.append(Refusal(step, "changed-type", clash, "fields"))
        elif change:
            _note_query(state, descent.earlier)
            decision: Decision | None = "keep" if "keep" in said else "rebuild" if "rebuild" in said else None
            step = _decided(step, decision)
            found.changes.append(replace(change, decision=decision))
        elif _is_edited(descent):
            step = _decided(step, None)
        found.steps.append(step)
    _refuse_changes(state, found)
    return found


def decide_again(state: State, chains: Sequence[Chain], given: Decision) -> Decisions:
    """For active chains: rows that nobody has decided on, or whose rebuild is called off."""
    found = Decisions([], [], [])
    for step in load_steps(state, chains):
        is_open = step.record.decision is None or (step.record.decision, given) == ("rebuild", "keep")
        unknown = ["definition"] if step.record.decision else []
        is_open = is_open or (step.record.decision == "keep" and _has_drafted_rows(state, step))
        if is_open and not replaces_all(step.typed) and (change := _stale(state, step, unknown)):
            found.steps.append(_decided(step, given))
            found.changes.append(replace(change, decision=given))
    _refuse_changes(state, found)
    return found


def decide_rollback(state: State, restored: Chain) -> Decisions:
    """It keeps all rows, and is never refused."""
    found = Decisions([], [], [])
    for descent in _descents(state, [restored], []):
        # While a rebuild is yet to run, the rows from before the upgrade are still those of the old step.
        is_undone = descent.earlier is not None and descent.earlier.record.decision == "rebuild"
        if change := _change(state, descent, knows_all=is_undone):
            found.changes.append(replace(change, decision="keep"))
        found.steps.append(_decided(descent.step, "keep") if _is_edited(descent) else descent.step)
    return found


def _decided(step: LoadStep, decision: Decision | None) -> LoadStep:
    """An edited snapshot of files reads its file again, whatever was said."""
    is_snapshot = isinstance(step.typed, Load) and step.typed.snapshot and bool(step.typed.file)
    return step.with_record(StepRecord(step.record.id, "rebuild" if is_snapshot else decision, time.time()))


def _descents(state: State, new: Sequence[Chain], gone: Sequence[str]) -> list[_Descent]:
    if not (steps := list(load_steps(state, new))):
        return []
    leaving = {name.lower() for name in (*gone, *(chain.name for chain in new))}
    by_place: dict[object, tuple[list[LoadStep], list[LoadStep]]] = {_place(each): ([], []) for each in steps}
    for each in steps:
        by_place[_place(each)][0].append(each)
    for each in load_steps(state, versions.ActiveChains(state).values()):
        if _place(each) in by_place:
            by_place[_place(each)][1].append(each)
    return [each for fresh, active in by_place.values() for each in _match(fresh, active, leaving)]


def _match(new: list[LoadStep], active: list[LoadStep], leaving: set[str]) -> Iterable[_Descent]:
    """Among the steps of one type and target. A definition tells more than a name, which can be reused."""
    after = [*new, *(each for each in active if each.chain.name.lower() not in leaving)]
    names = {each.name for each in after}
    old_names = {each.name for each in active}

    def goes_on(old: LoadStep, step: LoadStep) -> bool:
        is_renamed = old.name not in names and step.name not in old_names
        may_share = not step.identity.is_particular or old.name == step.name or is_renamed
        return may_share and is_same_step(old.identity.definition, step.identity.definition)

    lost = [old for old in active if old.name not in names and not any(goes_on(old, each) for each in after)]
    strangers = [
        each for each in new if each.name not in old_names and not any(goes_on(old, each) for old in active)
    ]
    for step in new:
        namesake = next((each for each in active if each.name == step.name), None)
        if twins := [old for old in active if goes_on(old, step)]:
            earlier = namesake if namesake in twins else twins[0]
            yield _Descent(step.with_record(earlier.record), earlier)
        elif namesake and (heirs := {each.name for each in after if goes_on(namesake, each)}):
            # Its feed goes on with another step. If both filled it, only a `name` or another file parts them.
            shared = [each for each in active if each.name in heirs and goes_on(namesake, each)]
            differing = differing_keys(namesake.identity.definition, step.identity.definition)
            yield _Descent(_with_new_id(step), rivals=[] if {"name", "file"} & {*differing} else shared)
        elif namesake:
            yield _Descent(step, namesake)
        elif len(lost) == len(strangers) == 1:
            yield _Descent(step.with_record(lost[0].record), lost[0], is_guess=True)
        else:
            is_taken = any(each.record.id == step.record.id for each in active)
            yield _Descent(_with_new_id(step) if is_taken else step, rivals=lost)


def _place(step: LoadStep) -> object:
    return type(step.typed), step.typed.connection.lower(), step.typed.target.lower()


def _with_new_id(step: LoadStep) -> LoadStep:
    return step.with_record(StepRecord(f"{step.name}#{secrets.token_hex(4)}", None))


def _is_edited(descent: _Descent) -> bool:
    """Whether the decision that its earlier self had no longer holds."""
    step, earlier = descent.step, descent.earlier
    return (
        earlier is None
        or bool(changed_keys(earlier.identity.definition, step.identity.definition))
        or (replaces_all(earlier.typed) and not replaces_all(step.typed))
    )


def _change(state: State, descent: _Descent, *, knows_all: bool = False) -> ChangedStep | None:
    step, earlier = descent.step, descent.earlier
    definitions = (earlier.identity.definition, step.identity.definition) if earlier else ({}, {})
    if earlier and descent.is_guess:
        tables = _loaded_tables(state, earlier)
        keys = differing_keys(*definitions)
        change = ChangedStep(
            step.chain.name, step.step.name, tables, keys, str(earlier), is_load=isinstance(step.typed, Load)
        )
        return change if tables else None
    if replaces_all(step.typed) or not _is_edited(descent):
        return None
    return _stale(state, step, [] if knows_all else changed_keys(*definitions))


def _stale(state: State, step: LoadStep, unknown: list[str]) -> ChangedStep | None:
    """`unknown` are the keys that differ for rows whose definition the warehouse does not tell."""
    today, stale = step.identity.definition, []
    try:
        with step.opened(state) as (db, feeds):
            stale = [(feed.target, key) for feed in feeds for key in stale_keys(db, feed, today, unknown)]
    except NothingLoadedError:
        pass
    except StepError:  # the warehouse cannot be asked, so the step may have loaded
        stale = [(step.typed.target, key) for key in unknown]
    tables, keys = sorted({table for table, _ in stale}), sorted({key for _, key in stale})
    is_load = isinstance(step.typed, Load)
    return (
        ChangedStep(step.chain.name, step.step.name, tables, keys, None, is_load=is_load) if stale else None
    )


def _has_drafted_rows(state: State, step: LoadStep) -> bool:
    with suppress(StepError), step.opened(state) as (db, feeds):
        return any(drafted(db, feed, step.identity) for feed in feeds)
    return False


def _note_query(state: State, step: LoadStep | None) -> None:
    """A rebuild may need a delta's old query, which is not on record if it last ran before the upgrade."""
    if step and isinstance(step.typed, Load) and step.typed.delta_by:
        with suppress(StepError), step.opened(state) as (db, feeds):
            note_query(db, step.typed.asked, (each.number for each in feeds))


def _type_clash(state: State, step: LoadStep, may_widen: bool) -> str | None:
    """What would fail the load at its next run. A wider type is tried out, since a view can be in its way."""
    if not isinstance(step.typed, Load) or not step.typed.fields:
        return None
    kinds = step.typed.kinds
    with suppress(StepError), step.opened(state) as (db, feeds):
        for table in (db.table(name) for name in sorted({feed.target for feed in feeds})):
            for column, kind in (changed := retyped(table, kinds)):
                clash = type_change(table, column, kind)
                if not is_wider(column, kind):
                    return str(clash)
                if not may_widen:
                    return f"{clash.message} Only a rebuild of its rows widens a column."
            try:
                if changed:
                    lock = lock_tables(db, [table.id], downstream=True)
                    with lock, rolled_back(db), redirect_stdout(io.StringIO()):
                        widen(db, table, kinds)
            except StepError as error:
                return f"{changed[0][0].name} in {table} cannot be widened: {error}"
    return None


def _loaded_tables(state: State, step: LoadStep) -> list[str]:
    try:
        with step.opened(state) as (db, feeds):
            return sorted({feed.target for feed in feeds if has_loaded(db, feed)})
    except NothingLoadedError:
        return []
    except StepError:
        return [step.typed.target]


def _refuse_changes(state: State, found: Decisions) -> None:
    """A rebuild is offered only where nothing is known to stop it."""
    steps = {(each.chain.name, each.step.name): each for each in found.steps}
    rebuilt = [each for each in found.changes if each.decision != "keep"]
    reread = {
        table
        for each in rebuilt
        if isinstance(steps[each.chain, each.step].typed, Load)
        for table in each.tables
    }
    for change in rebuilt:
        step, key = steps[change.chain, change.step], change.keys[0].partition(".")[0]
        other = " If it is another feed, remove the old step first, in an activation of its own."
        other *= bool(change.was and not change.decision)
        if obstacle := _obstacle(state, step, reread, asks_source=bool(change.decision)):
            way = "Activate with `--keep-rows`: the old rows then stay, with nulls in any new column."
            rows = f"its rows in {listed(change.tables)}" if change.decision else f"{change}. They"
            message = f"{rows} cannot be made again: {obstacle} {way}{other}"
            found.refusals.append(Refusal(step, "cannot-rebuild", message, key))
        elif change.decision is None:
            way = "Activate with `--rebuild` to make them again, or with `--keep-rows` to keep them."
            found.refusals.append(Refusal(step, "undecided-change", f"{change}. {way}{other}", key))


def _obstacle(state: State, step: LoadStep, reread: set[str], *, asks_source: bool) -> str | None:
    if replaces_all(step.typed):
        return None
    try:
        scope, today = step.scope(state), step.identity.definition
        spec, url = step.spec(scope), None
        if asks_source and isinstance(spec, Load) and spec.delta_by and spec.source and spec.query:
            with suppress(StepError):  # only a run can tell
                url = connection_url(state.settings, spec.source, scope)
        with step.opened(state) as (db, feeds), chdir(state.root):
            stale = [each for each in feeds if stale_keys(db, each, today, ["definition"])]
            return redo_obstacle(db, step.caller(state, scope), spec, stale, reread, url)
    except StepError as error:
        return str(error)


def _unclear(descent: _Descent) -> str:
    step, rivals = descent.step, listed([str(each) for each in descent.rivals])
    return (
        f"it is open whether it goes on with the rows that {rivals} wrote into {step.typed.target}. "
        "Rename steps in one activation and edit them in the next. Edit two steps that do the same work "
        "alike, or give one a `name`."
    )

"""Feeds. A feed is what one load or transfer fills, and its requests, deliveries and marks hang on it.

A step keeps its feeds while its id or its definition stays. It has one for each `name` and each item.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Values
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.ledger.definitions import changed_keys, in_words, is_same_step
from pcli.warehouse.ledger.requests import LANDED, RequestKind
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller, Definition, Identity, Load, Transfer
from pcli.warehouse.sqltext import number_list

_HAS_LOADED = f"{LANDED} AND (rows_read > 0 OR EXISTS (SELECT 1 FROM _pc_moves WHERE request = number))"
_HIDDEN = "***"  # begins a value of which only a hash is kept


class Feed(Struct, frozen=True):
    number: int
    kind: RequestKind
    source: str  # of a transfer or a query
    target: str
    name: str  # the step's `name`, and the items that it uses
    steps: list[str]  # the ids of those that fill it
    items: list[str]  # the params whose values follow the `name`
    definition: Definition  # of the step that filled it last; empty if it has not run since the upgrade


class RunValues(Struct, frozen=True):
    """The params with which a request ran, by lower-case name."""

    values: dict[str, str] = {}
    defaulted: list[str] = []  # those that the run was not given


def open_feed(db: Database, caller: Caller, spec: Load | Transfer) -> Feed:
    """Finds or makes the running step's feed. It needs the lock on the target, and no open transaction."""
    with db.transaction():
        db.lock_bookkeeping()
        return _open(db, caller, spec)


def feeds_of(db: Database, identity: Identity, kind: RequestKind, target: str | None = None) -> list[Feed]:
    """All of a step, in any table or in one. There, those of a twin that does the same work count too."""
    where = "kind = :kind" + (" AND target = :target" if target else "")
    found = _find(db, where, {"kind": kind, "target": target})
    own = [each for each in found if identity.id in each.steps]
    if not target or identity.is_particular:
        return own
    # Twins that filled feeds of their own before the upgrade stay apart.
    twins = [
        each
        for each in found
        if _is_twin(each, identity) and not any(each.name == other.name for other in own)
    ]
    return own + twins


def has_loaded(db: Database, feed: Feed) -> bool:
    return bool(db.rows(f"SELECT 1 FROM _pc_requests WHERE feed = {feed.number} AND {_HAS_LOADED} LIMIT 1"))


def stale_keys(db: Database, feed: Feed, today: Definition, unknown: Sequence[str] = ()) -> list[str]:
    """The keys in which the definitions that made the feed's rows differ from today's.

    `unknown` are those that differ for the rows from before pc kept definitions.
    """
    query = f"SELECT DISTINCT definition FROM _pc_requests WHERE feed = {feed.number} AND {_HAS_LOADED}"
    made = (changed_keys(json.loads(text), today) if text else unknown for (text,) in db.rows(query))
    return sorted({key for keys in made for key in keys})


def drafted(db: Database, feed: Feed, identity: Identity) -> dict[int, list[str]]:
    """The requests that trials have made in another way since the decision, with the keys that differ."""
    if identity.decision and identity.decided is None:
        return {}
    found = db.rows(
        f"SELECT number, definition FROM _pc_requests WHERE feed = {feed.number} AND is_trial = 1 "
        f"AND started > {identity.decided or 0} AND {_HAS_LOADED}"
    )
    return {n: keys for n, text in found if (keys := changed_keys(json.loads(text), identity.definition))}


def feeds_to_redo(db: Database, caller: Caller, feed: Feed) -> list[Feed]:
    """Those of the step's feeds in this table whose rows are to be made again, before any new one lands."""
    identity = caller.identity
    if identity.decision == "rebuild":
        own = {each.number: each for each in (*feeds_of(db, identity, feed.kind, feed.target), feed)}
        return [each for each in own.values() if stale_keys(db, each, identity.definition, ["any"])]
    if not caller.is_trial and (drafts := drafted(db, feed, identity)):
        raise StepError(
            f"{feed.target} has rows that a trial made with another {in_words(drafts[max(drafts)])}.",
            hint=f"Take them back with `pc requests delete {max(drafts)}`, or keep them with "
            f"`pc activate {caller.chain} --keep-rows`. Then repair the run.",
            sendable=True,
        )
    if identity.decision != "keep" and (keys := stale_keys(db, feed, identity.definition)):
        raise StepError(
            f"{feed.target} has rows that this step made with another {in_words(keys)}.",
            hint=f"Make them again with `pc activate {caller.chain} --rebuild`, or keep them with "
            "`--keep-rows`. Then repair the run.",
            sendable=True,
        )
    return []


def mark_redone(db: Database, caller: Caller, feeds: Iterable[Feed]) -> None:
    """Notes that today's definition has made all rows of these feeds."""
    db.execute(
        f"UPDATE _pc_requests SET definition = :today WHERE feed IN {number_list(f.number for f in feeds)}",
        {"today": _text(caller.identity.definition)},
    )


def request_facts(caller: Caller, feed: Feed) -> dict[str, object]:
    """What a new request keeps of its feed, its step and its run."""
    values = {name.lower(): _kept(caller, value) for name, value in caller.params.items()}
    defaulted = [name.lower() for name in caller.defaulted]
    return {
        "feed": feed.number, "kind": feed.kind, "target": feed.target, "name": feed.name,
        "definition": _text(caller.identity.definition), "params": _text(RunValues(values, defaulted)),
        "is_trial": int(caller.is_trial),
    }  # fmt: skip


def as_of(db: Database, caller: Caller, request: int) -> Caller:
    """Today's step, with the date and params of an earlier request. A param's default is today's."""
    query = (
        "SELECT run, run_date, params, items FROM _pc_requests AS r JOIN _pc_feeds AS f ON f.number = feed"
    )
    ((run, run_date, params, items),) = db.rows(f"{query} WHERE r.number = {request}")
    then, params = msgspec.json.decode(params, type=RunValues), dict(caller.params)
    keeps_apart = {*json.loads(items), *caller.identity.named_by}
    for name, value in then.values.items():
        if name in then.defaulted and name not in keeps_apart and name in caller.defaults:
            value = caller.defaults[name]
        if not value.startswith(_HIDDEN):
            params[spelling(name, params) or name] = value
    return replace(caller, run=run, run_date=run_date, params=params)


def params_of(db: Database, request: int) -> dict[str, str]:
    """The values that it ran with, by lower-case name, but for secrets."""
    kept = db.value(f"SELECT params FROM _pc_requests WHERE number = {request}")
    values = msgspec.json.decode(kept, type=RunValues).values
    return {name: value for name, value in values.items() if not value.startswith(_HIDDEN)}


def check_mark(db: Database, caller: Caller, feed: Feed, used: Collection[str]) -> None:
    """A delta's mark holds for the values of the `used` params. Under others it would pass over rows."""
    if not used or not has_loaded(db, feed):
        return
    latest = f"FROM _pc_requests WHERE feed = {feed.number} AND {LANDED} ORDER BY number DESC LIMIT 1"
    ((last, day, params),) = db.rows(f"SELECT number, run_date, params {latest}")
    if "run_date" in used and caller.run_date < day:
        raise StepError(
            f"this delta has read up to {day} (request {last}), "
            f"so it would pass over the rows for {caller.run_date}.",
            hint="If the delta has those rows already, skip the step. If it has not, put ${run.date} into "
            "the step's `name`, and each day has a delta of its own.",
        )
    then = msgspec.json.decode(params, type=RunValues)
    for param, value in caller.params.items():
        name = param.lower()
        earlier = then.values.get(name, value)
        is_default = name in then.defaulted and caller.defaults.get(name) == value
        is_vouched_for = caller.identity.has_name and name not in caller.item_params
        if name in used and not (is_vouched_for or is_default or _is_value(earlier, value)):
            raise StepError(
                f"this delta has read with {param}={earlier} (request {last}), "
                f"so with {param}={_kept(caller, value)} it would pass over rows that it has never read.",
                hint=f"Give the step `name: ${{params.{param}}}`, and each value has a delta of its own.",
            )


def _open(db: Database, caller: Caller, spec: Load | Transfer) -> Feed:
    identity, target = caller.identity, db.table(spec.target).id
    is_transfer = isinstance(spec, Transfer)
    kind: RequestKind = "dtp" if is_transfer else "infopackage"
    source = db.table(spec.source or "").id if is_transfer else (spec.source or "").lower()
    family = feeds_of(db, identity, kind, target)
    if identity.source_varies:
        family = [each for each in family if each.source == source]
    # A subchain that is run by itself goes on with the feed that it has as an item.
    known_items = {*caller.item_params, *(name for each in family for name in each.items)}
    items = [name for name in identity.may_be_items if name in known_items]
    if items and any(_is_shared(db, each, items) for each in family if each.name == spec.name.lower()):
        items = []
    values = caller.bound
    name = "-".join(filter(None, (spec.name, *(_kept(caller, str(values[each])) for each in items)))).lower()
    today = Feed(0, kind, source, target, name, [identity.id], items, identity.definition)
    own = next((each for each in family if each.name == name), None) or _by_tables(db, today, spec)
    number = own.number if own else db.value("SELECT coalesce(max(number), 0) + 1 FROM _pc_feeds")
    feed = replace(today, number=number, steps=sorted({identity.id, *(own.steps if own else ())}))
    if feed != own:
        db.execute(f"DELETE FROM _pc_feeds WHERE number = {number}")
        row = msgspec.structs.asdict(feed)
        db.insert("_pc_feeds", row | {key: _text(row[key]) for key in ("steps", "items", "definition")})
    for other in family:
        if other.number != number and (not own or other.definition) and not _is_named_alike(other, feed):
            _take_over(db, caller, other, feed, is_prefix=other.name in ("", spec.name.lower()))
    return feed


def _by_tables(db: Database, today: Feed, spec: Load | Transfer) -> Feed | None:
    """A transfer is also known by its tables and `name`, and so is a delta until its definition is known."""
    if isinstance(spec, Load) and not spec.delta_by:
        return None
    alike = _find(
        db,
        "kind = :kind AND source = :source AND target = :target AND name = :name",
        {"kind": today.kind, "source": today.source, "target": today.target, "name": today.name},
    )
    marked = "SELECT 1 FROM _pc_deliveries WHERE kind = 'delta' AND request IN "
    return next(
        (
            each
            for each in alike
            if each.kind == "dtp"
            or (
                not each.definition
                and db.rows(f"{marked} (SELECT number FROM _pc_requests WHERE feed = {each.number}) LIMIT 1")
            )
        ),
        None,
    )


def _is_shared(db: Database, feed: Feed, items: Sequence[str]) -> bool:
    """Whether loads from before the upgrade do not say which item they were for. Then no item can part."""
    loads = _values_of(db, feed, f"definition = '' AND {_HAS_LOADED}")
    return any(not then.keys() >= set(items) for _, then in loads)


def _is_named_alike(other: Feed, feed: Feed) -> bool:
    naming = [(each.definition.get("name"), each.items) for each in (other, feed)]
    return bool(other.definition) and naming[0] == naming[1]


def _take_over(db: Database, caller: Caller, other: Feed, feed: Feed, *, is_prefix: bool) -> None:
    """A step's `name` or items have changed. Those of its requests that had today's values go with it."""
    today, names = caller.bound, [*caller.identity.named_by, *feed.items]
    if_unknown = is_prefix or bool(other.definition)
    numbers = [
        number
        for number, then in _values_of(db, other, "1 = 1")
        if all(_is_value(then[name], str(today.get(name))) if name in then else if_unknown for name in names)
    ]
    if not numbers:
        return
    keys = {"target": feed.target, "old": other.name, "new": feed.name}
    db.execute(
        f"UPDATE _pc_requests SET feed = {feed.number}, name = :new WHERE number IN {number_list(numbers)}",
        keys,
    )
    db.execute(
        "INSERT INTO _pc_changes SELECT source, target, :new, first_row, last_row FROM _pc_changes "
        "WHERE target = :target AND name = :old AND source = :source",
        keys | {"source": other.source},
    )
    if not db.rows(f"SELECT 1 FROM _pc_requests WHERE feed = {other.number} LIMIT 1"):
        db.execute(f"DELETE FROM _pc_feeds WHERE number = {other.number}")
        db.execute(
            "DELETE FROM _pc_changes WHERE target = :target AND name = :old AND source = :source",
            keys | {"source": other.source},
        )
    say(f"this step goes on from request {numbers[-1]}, which ran under another `name`")


def _values_of(db: Database, feed: Feed, where: str) -> Iterator[tuple[int, dict[str, str]]]:
    query = f"SELECT number, run_date, params FROM _pc_requests WHERE feed = {feed.number} AND {where}"
    for number, run_date, params in db.rows(f"{query} ORDER BY number"):
        yield number, msgspec.json.decode(params, type=RunValues).values | {"run_date": run_date}


def _is_twin(feed: Feed, identity: Identity) -> bool:
    return bool(feed.definition) and is_same_step(feed.definition, identity.definition)


def _kept(caller: Caller, value: str) -> str:
    """A secret is kept as its hash, which is enough to compare it."""
    is_secret = caller.holds_secret(value) or value.startswith(_HIDDEN)
    return _hidden(value) if is_secret else value


def _hidden(value: str) -> str:
    return _HIDDEN + short_hash(value)[:6]


def _is_value(kept: str, value: str) -> bool:
    return kept in (value, _hidden(value))


def _text(value: object) -> str:
    # Not msgspec's encoder, which refuses the stray bytes that a param can hold.
    return json.dumps(value, default=msgspec.to_builtins, sort_keys=True, separators=(",", ":"))


def _find(db: Database, where: str, values: Values) -> list[Feed]:
    query = f"SELECT {', '.join(Feed.__struct_fields__)} FROM _pc_feeds WHERE {where} ORDER BY number"
    return [
        Feed(number, kind, source, target, name, *map(json.loads, texts))
        for number, kind, source, target, name, *texts in db.rows(query, values)
    ]

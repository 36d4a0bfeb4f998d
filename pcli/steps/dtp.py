"""`dtp`: moves rows from table to table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import ClassVar

import msgspec

from pcli.core.chain import Chain, Step
from pcli.core.placeholders import Scope, could_be
from pcli.core.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use
from pcli.core.text import spelling
from pcli.errors import StepError, did_you_mean
from pcli.steps.loading import (
    CATEGORY,
    feed_call,
    named_by_item,
    sql_flaws,
    target_flaws,
    unnamed_delta_flaws,
)
from pcli.warehouse.specs import Transfer
from pcli.warehouse.sqltext import parameter_names, parameters

_NAME_THEM = (
    "They would share one delta, and each would miss what the other has moved. "
    "Give the new one a `name`, and leave one that has run as it is."
)


class DtpParams(Transfer, Params, frozen=True):
    pass


class Dtp(ProcessType[DtpParams]):
    name = "dtp"
    category = CATEGORY
    summary = "Moves rows from table to table: those of new loads, or all"
    params = DtpParams
    needs_write = True
    loads = True
    code_keys = {"select": "sql", "where": "sql", "require": "sql"}

    def read(self, step: Step, scope: Scope | None = None) -> DtpParams:
        return super().read(named_by_item(step), scope)

    def act(self, params: DtpParams, context: Context) -> Action:
        # Among the active versions alone: this run may have an older one of the same transfer.
        alike = [
            each for each in transfers(context.active_steps(self.name)) if _delta(params) == _delta(each[1])
        ]
        for name, other in alike:
            if _work(other) != _work(alike[0][1]):
                raise StepError(f"{_clash(alike[0][0], name, other)} {_NAME_THEM}")
        return feed_call("transfer.dtp:run", params.connection, context, spec=params)

    def flaws(self, params: DtpParams, site: Site) -> Iterator[Flaw]:
        yield from target_flaws(params.target, "select", params.select)
        yield from sql_flaws("select", params.select.values(), site)
        yield from sql_flaws("where", [params.where], site)
        yield from sql_flaws("require", params.require.values(), site)
        if params.mode == "delta" and "run_date" in map(str.lower, parameters(params.where or "")):
            message = (
                "a delta reads each request once, so the rows that :run_date leaves out are never moved. "
                "Take it out of `where`, or move one day's rows with an sql step."
            )
            yield Flaw("dated-delta", message, "where", "warning")
        if params.mode == "delta" and not params.name:
            yield from unnamed_delta_flaws("where", parameter_names(params.where or ""), site)
        if params.source.lower() == params.target.lower():
            yield Flaw("bad-value", f"{params.source} is both the source and the target.", "target")
        if params.latest_by and not params.key:
            yield Flaw("bad-value", "`latest_by` goes only with `key`.", "latest_by")
        yield from _history_flaws(params, site)
        if params.filter_first and not (params.key and params.where):
            yield Flaw("bad-value", "`filter_first` goes only with `key` and `where`.", "filter_first")
        for name in params.key:
            if params.select and "${" not in name and not spelling(name, params.select):
                message = f"the key {name} is not among the columns of `select`."
                yield Flaw("bad-value", f"{message} {did_you_mean(name, params.select)}".strip(), "key")
        yield from _flaws_beside_others(params, site)

    def uses(self, params: DtpParams) -> Iterator[Use]:
        yield Use("connects_to", params.connection)
        yield Use("reads_table", params.source, params.connection.lower())
        yield Use("writes_table", params.target, params.connection.lower(), only_appends=not params.key)


def transfers(steps: Iterable[Step]) -> Iterator[tuple[str, Transfer]]:
    """The dtp steps among these, by name. Placeholders are unfilled."""
    for step in steps:
        if step.type == Dtp.name:
            with suppress(msgspec.ValidationError):  # the check has a finding for that step
                yield step.name, msgspec.convert(named_by_item(step).params, Transfer)


def readers(context: Context, connection: str, table: str) -> list[Transfer]:
    """The active transfers that may read a table."""
    return [
        each
        for _, each in transfers(context.active_steps(Dtp.name))
        if could_be(each.connection, connection) and could_be(each.source, table)
    ]


class _Neighbours:
    """What one chain's transfers say of each other, gathered once for all its steps."""

    _latest: ClassVar[_Neighbours | None] = None

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.first_by_delta: dict[tuple[str, ...], tuple[str, Transfer]] = {}
        self.keyed: set[tuple[str, ...]] = set()
        for name, each in transfers(chain.steps):
            self.first_by_delta.setdefault(_delta(each), (name, each))
            if each.key:
                self.keyed.add(_lower(each.connection, each.target))

    @classmethod
    def of(cls, chain: Chain) -> _Neighbours:
        if cls._latest is None or cls._latest.chain is not chain:
            cls._latest = cls(chain)
        return cls._latest


def _history_flaws(params: Transfer, site: Site) -> Iterator[Flaw]:
    if not (history := params.history):
        if "history" in site.step.params:
            yield Flaw("bad-value", "`history` is empty, so none is kept. Write `history: {}`.", "history")
        return
    if not params.key:
        yield Flaw("bad-value", "`history` goes only with `key`.", "history")
    if params.latest_by:
        yield Flaw(
            "bad-value", "a history has no `latest_by`. Its `from` puts the rows in order.", "latest_by"
        )
    for name in history.track:
        if spelling(name, [*params.key, history.since or ""]):
            yield Flaw("bad-value", f"{name} is the key or the `from`, so `track` cannot have it.", "history")
        elif params.select and "${" not in name and not spelling(name, params.select):
            message = f"the tracked column {name} is not among those of `select`."
            yield Flaw("bad-value", f"{message} {did_you_mean(name, params.select)}".strip(), "history")


def _flaws_beside_others(params: Transfer, site: Site) -> Iterator[Flaw]:
    neighbours = _Neighbours.of(site.chain)
    name, first = neighbours.first_by_delta.get(_delta(params), ("", params))
    if _work(params) != _work(first):
        yield Flaw("shared-delta", f"{_clash(name, site.step.name, params)} {_NAME_THEM}", "target")
    if (
        params.mode == "delta"
        and not params.key
        and _lower(params.connection, params.source) in neighbours.keyed
    ):
        message = f"{params.source} is a keyed table, so a delta would count its changed rows twice."
        yield Flaw("keyed-source", f"{message} Give the step a `key`, or `mode: full`.", "source")


def _delta(transfer: Transfer) -> tuple[str, ...]:
    """What its bookkeeping belongs to."""
    return _lower(transfer.connection, transfer.source, transfer.target, transfer.name)


def _work(transfer: Transfer) -> object:
    """Not the mode: a weekly full run of a daily delta is the same transfer."""
    return transfer.where, transfer.select, set(transfer.require.values())


def _clash(one: str, other: str, transfer: Transfer) -> str:
    return f"the steps {one} and {other} are different transfers from {transfer.source} to {transfer.target}."


def _lower(*names: str) -> tuple[str, ...]:
    return tuple(name.lower() for name in names)

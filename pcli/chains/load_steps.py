"""The loads and transfers of chains, as the warehouse sees them outside any run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from pcli.chains.opening import environment
from pcli.core.chain import Chain, Step
from pcli.core.placeholders import Scope, could_be, fill
from pcli.core.process_type import StepRecord
from pcli.core.secrets import secrets_in
from pcli.core.settings import project_secrets
from pcli.errors import StepError
from pcli.steps.loading import (
    connection_url,
    fetching_of,
    file_connections,
    fills_feed,
    identity_of,
    typed_spec,
)
from pcli.steps.registry import type_of
from pcli.store import step_records
from pcli.store.state import State
from pcli.warehouse.db.base import Database, NoDatabaseError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.ledger.feeds import Feed, feeds_of
from pcli.warehouse.ledger.migrations import migrate
from pcli.warehouse.ledger.requests import RequestKind, has_bookkeeping
from pcli.warehouse.specs import Caller, Identity, Load, Transfer


class NothingLoadedError(StepError):
    """No step has written to the warehouse yet."""


class LoadStep(NamedTuple):
    chain: Chain
    step: Step
    typed: Load | Transfer  # its placeholders are unfilled
    record: StepRecord
    identity: Identity

    def __str__(self) -> str:
        return f"{self.step.name} in {self.chain.name}"

    @property
    def name(self) -> str:
        return step_records.name_of(self.chain.name, self.step.name)

    def with_record(self, record: StepRecord) -> LoadStep:
        return self._replace(record=record, identity=identity_of(self.step, record, self.chain.params))

    def scope(self, state: State) -> Scope:
        """That of a run today with no params given. A param whose value only a run knows is left out."""
        today = datetime.fromtimestamp(state.clock(), ZoneInfo(state.zone_name(self.chain.timezone))).date()
        params: dict[str, str] = {}
        variables, run = environment(state.root), {"id": "0", "chain": self.chain.name, "date": str(today)}
        scope = Scope(variables, params, run, connections=state.settings.all_connections)
        for values, typed in ((params, self.chain.params), (variables, self.chain.env)):
            for name, text in typed.items():
                if text is not None and name.lower() not in map(str.lower, self.step.for_each):
                    with suppress(StepError):
                        values[name] = fill(text, scope)
        return scope

    def spec(self, scope: Scope) -> Load | Transfer:
        """A key that needs a value which the scope lacks stays as typed."""
        kind, keys = type_of(self.step), msgspec.to_builtins(self.typed)
        for key, value in keys.items():
            with suppress(StepError):
                keys[key] = kind.filled(key, value, scope)
        return msgspec.convert(keys, type(self.typed))

    def caller(self, state: State, scope: Scope, instance: str = "") -> Caller:
        """Raises StepError if only a run can tell the connection."""
        secrets = {
            *project_secrets(state.settings, scope.env),
            *secrets_in(scope.params, state.settings.secrets),
        }
        fetching = fetching_of(self.step, state.settings, scope)
        return Caller(
            url=connection_url(state.settings, fill(self.typed.connection, scope), scope),
            instance=instance,
            chain=self.chain.name,
            step=self.step.name,
            run=0,
            run_date=scope.run["date"],
            params=dict(scope.params),
            secrets=tuple(sorted(secrets, key=len, reverse=True)),
            defaulted=tuple(scope.params),
            defaults={name.lower(): value for name, value in scope.params.items()},
            identity=self.identity,
            file_connections=file_connections(state.settings, scope, state.root),
            fetching=replace(
                fetching, env=dict(scope.env), declared=(*self.chain.params, *self.step.for_each)
            ),
        )

    @contextmanager
    def opened(self, state: State) -> Iterator[tuple[Database, list[Feed]]]:
        """Its warehouse, and its feeds there."""
        url = self.caller(state, self.scope(state)).url
        with ExitStack() as stack:
            try:
                db = stack.enter_context(connect(url, state.root, "write"))
            except NoDatabaseError as error:
                raise NothingLoadedError(error.message) from error
            if not has_bookkeeping(db):
                raise NothingLoadedError("nothing has been loaded yet.")
            migrate(db)
            yield db, self.feeds(db)

    def feeds(self, db: Database) -> list[Feed]:
        """With a placeholder in its target, they are in several tables."""
        kind: RequestKind = "dtp" if isinstance(self.typed, Transfer) else "infopackage"
        if "${" not in self.typed.target:
            try:
                return feeds_of(db, self.identity, kind, db.table(self.typed.target).id)
            except StepError:  # its schema is not there, which matters only if it has loaded
                if feeds_of(db, self.identity, kind):
                    raise
        return [
            each for each in feeds_of(db, self.identity, kind) if could_be(self.typed.target, each.target)
        ]


def load_steps(state: State, chains: Iterable[Chain]) -> Iterator[LoadStep]:
    """Each with what the state knows under its name."""
    for chain in chains:
        for step in chain.steps:
            if fills_feed(step):
                record = step_records.record_of(state, chain.name, step.name)
                yield LoadStep(chain, step, typed_spec(step), record, identity_of(step, record, chain.params))

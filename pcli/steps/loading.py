"""What the load types share: their connection, and the checks of their SQL."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from pcli.core.chain import Step
from pcli.core.connections import Connection, split_file
from pcli.core.placeholders import Scope, fill, find_placeholders
from pcli.core.process_type import Call, Context, Flaw, Site, StepRecord
from pcli.core.run import item_label
from pcli.core.secrets import secrets_in
from pcli.core.settings import Settings, project_secrets
from pcli.errors import PcError, StepError
from pcli.steps.registry import LOADING
from pcli.warehouse.ledger.definitions import identify
from pcli.warehouse.source import source_class
from pcli.warehouse.specs import OWN_COLUMNS, OWN_PREFIX, Caller, Fetching, Identity, Load, Transfer
from pcli.warehouse.sqltext import (
    Dialect,
    check_parameters,
    dialect_of_url,
    refuse_quoted_parameters,
)

CATEGORY = LOADING
DRIVERS = {"sqlite": "pcli.warehouse.db.sqlite", "postgres": "pcli.warehouse.db.postgres"}


def connection_url(settings: Settings, name: str, scope: Scope) -> str:
    """Of a database."""
    return settings.connection(name, scope, Path(), "database").url


def source_url_of(spec: Load, settings: Settings, scope: Scope, root: Path) -> str | None:
    """Of its database or plug-in. Raises StepError if the load's connection cannot be used."""
    if spec.source and spec.is_fetched:
        settings.connection(spec.source, scope, root, "api")
        return None
    if spec.source:
        return connection_url(settings, spec.source, scope)
    if not (name := split_file(spec.file or "")[0]):
        return None
    if source_class(url := settings.connection(name, scope, root).url):
        return url
    settings.connection(name, scope, root, "files")
    return None


def file_connections(settings: Settings, scope: Scope, root: Path) -> dict[str, Connection]:
    """All that can be used, since a load's earlier files may have come from another one than today's."""
    found = {}
    for name in settings.connections:
        with suppress(StepError):
            found[name.lower()] = settings.connection(name, scope, root, "files")
    return found


def fills_feed(step: Step) -> bool:
    return step.type in ("infopackage", "dtp")


def identity_of(step: Step, record: StepRecord, defaults: Mapping[str, str | None]) -> Identity:
    typed = typed_spec(step)
    decision = record.decision or ("keep" if replaces_all(typed) else None)
    found = identify(typed, record.id, defaults)
    decided, has_name = None if replaces_all(typed) else record.decided, bool(step.params.get("name"))
    return msgspec.structs.replace(found, decision=decision, decided=decided, has_name=has_name)


def typed_spec(step: Step) -> Load | Transfer:
    """Its placeholders are unfilled."""
    params = named_by_item(step).params
    return msgspec.convert(params, Transfer) if step.type == "dtp" else msgspec.convert(params, Load)


def replaces_all(spec: Load | Transfer) -> bool:
    """Whether each run of the step takes the place of the one before."""
    return spec.snapshot if isinstance(spec, Load) else spec.mode == "full" and not spec.history


def feed_call(
    function: str, connection: str, context: Context, *, feeds_history: bool = False, **arguments: Any
) -> Call:
    """The call of a step that fills a feed."""
    given = {name.lower() for name in context.given}
    defaulted = {name: value for name, value in context.scope.params.items() if name.lower() not in given}
    plain = {name: text for name, text in context.defaults.items() if text is not None and "${" not in text}
    caller = msgspec.structs.replace(
        _caller(connection, context),
        identity=identity_of(context.step, context.record, context.defaults),
        feeds_history=feeds_history,
        earlier_instances=tuple(context.earlier_instances),
        defaulted=tuple(defaulted),
        fetching=fetching_of(context.step, context.settings, context.scope),
        defaults={name.lower(): value for name, value in (plain | defaulted).items()},
        file_connections=file_connections(context.settings, context.scope, context.root),
    )
    return _call(function, caller, arguments)


def fetching_of(step: Step, settings: Settings, scope: Scope) -> Fetching:
    if (path := step.params.get("path")) is None:
        return Fetching()
    api = None
    with suppress(PcError):  # the load says so, if it comes to need it
        api = settings.connection_keys(fill(step.params.get("source", ""), scope))
    steps = {each.path.partition(".")[0].lower() for each in find_placeholders(path) if each.root == "steps"}
    return Fetching(api, dict(scope.run), {name: dict(scope.outputs(name) or {}) for name in steps})


def warehouse_call(function: str, connection: str, context: Context, **arguments: Any) -> Call:
    """`function` is module:name within the warehouse package."""
    return _call(function, _caller(connection, context), arguments)


def _caller(connection: str, context: Context) -> Caller:
    scope = context.scope
    return Caller(
        url=connection_url(context.settings, connection, scope),
        instance=context.instance_id,
        chain=scope.run["chain"],
        step=context.step.name,
        run=int(scope.run["id"]),
        run_date=scope.run["date"],
        params=dict(scope.params),
        secrets=tuple(sorted(_secrets(context), key=len, reverse=True)),
        label=item_label(context.step.name, context.item),
        item_params=tuple(context.item_params),
        is_trial=context.trial is not None,
        holds=context.holds,
    )


def _call(function: str, caller: Caller, arguments: Mapping[str, Any]) -> Call:
    target = f"pcli.warehouse.{function}"
    # DuckDB is not imported ahead: it starts threads, which a fork would lose.
    drivers = [module for scheme, module in DRIVERS.items() if caller.url.startswith(scheme)]
    args = msgspec.to_builtins({"caller": caller, **arguments})
    return Call(target, args, imports=(target.partition(":")[0], *drivers))


def names_item(step: Step, *keys: str) -> bool:
    """Whether one of these keys holds the placeholder of the step's item."""
    return any(step.is_item(each) for key in keys for each in find_placeholders(str(step.params.get(key))))


def named_by_item(step: Step) -> Step:
    """Puts the item into the step's `name`, so that each item has a delta and deliveries of its own."""
    has_source = step.params.get("source") or step.params.get("call")
    if not (step.for_each and has_source) or names_item(step, "name", "source", "target"):
        return step
    name = "-".join(filter(None, (step.params.get("name"), f"${{params.{step.item_param}}}")))
    return msgspec.structs.replace(step, params=step.params | {"name": name})


def _secrets(context: Context) -> set[str]:
    scope, settings = context.scope, context.settings
    return {*project_secrets(settings, scope.env), *secrets_in(scope.params, settings.secrets)}


def dialect_of(connection: str, site: Site) -> Dialect | None:
    """None where only the run will know, as when a variable holds the URL."""
    return dialect_of_url(site.settings.all_connections.get(connection.lower(), ""))


def sql_flaws(
    key: str, texts: Iterable[str | None], site: Site, dialect: Dialect | None = None
) -> Iterator[Flaw]:
    for text in texts:
        if text is not None and not text.strip():
            yield Flaw("bad-value", f"`{key}` has no SQL.", key)
        elif text and "${" not in text:  # a placeholder has a finding of its own
            try:
                for check in (check_parameters, refuse_quoted_parameters):
                    check(text, ["run_date", "run_id", *site.chain.params, *site.step.for_each], dialect)
            except PcError as error:
                yield Flaw("bad-sql", str(error), key)


def unnamed_delta_flaws(key: str, used: Collection[str], site: Site) -> Iterator[Flaw]:
    """For a delta that has no `name`. `used` are the params that pick its rows, in lower case."""
    names = [name for name in site.chain.params if name.lower() in used]
    if any(name.lower() not in site.item_params for name in names):  # an item names the delta by itself
        message = (
            f"this delta has one mark, so it will fail once {names[0]} has another value. "
            f"Set `name: {'-'.join(f'${{params.{name}}}' for name in names)}`."
        )
        yield Flaw("unnamed-delta", message, key, "warning")


def target_flaws(table: str, key: str, columns: Iterable[str]) -> Iterator[Flaw]:
    """`key` is the one that names the columns."""
    if table.lower().startswith(OWN_PREFIX):
        yield Flaw("bad-value", f"table names that start with {OWN_PREFIX} are kept for pc's own.", "target")
    seen: set[str] = set()
    for name in columns:
        if name.lower() in OWN_COLUMNS:
            yield Flaw("bad-value", f"the column {name} is filled in by pc. Use another name.", key)
        elif name.lower() in seen or not name.strip():
            yield Flaw("bad-value", f"the column name {name!r} is empty or given twice.", key)
        seen.add(name.lower())

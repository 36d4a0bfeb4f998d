"""`infopackage`: loads files, a query, a web API or a function's rows into a staging table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from pcli.core.chain import Start, Step
from pcli.core.placeholders import Scope
from pcli.core.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use, file_uses
from pcli.core.text import spelling
from pcli.core.values import parse_duration
from pcli.errors import PcError, StepError, did_you_mean
from pcli.steps.command import call_flaws
from pcli.steps.dtp import readers
from pcli.steps.loading import (
    CATEGORY,
    dialect_of,
    feed_call,
    named_by_item,
    source_url_of,
    sql_flaws,
    target_flaws,
    unnamed_delta_flaws,
)
from pcli.system import extras
from pcli.system.files import matching_files
from pcli.warehouse.ledger.definitions import values_used
from pcli.warehouse.load.file_names import days_of, unclear_date
from pcli.warehouse.source import source_class
from pcli.warehouse.specs import FieldSpec, Load

_LAYOUT_KEYS = ("encoding", "sheet", "rows", "nulls", "quotes", "totals", "notes", "header", "comment")
_FILE_KEYS = (
    *_LAYOUT_KEYS,
    "reload",
    "settle",
    "duplicates",
    "name_dates",
    "from_name",
    "replaces",
    "max_unpacked_mb",
)
_LOCAL_KEYS = (*(key for key in _LAYOUT_KEYS if key != "nulls"), "settle", "max_unpacked_mb")
_API_KEYS = ("path", "pages")
_QUERY_KEYS = (*_API_KEYS, "query", "delta_by", "lookback", "key", "append_only", "deletes")
_PAGINGS = (set[str](), {"link"}, {"cursor", "param"}, {"offset"}, {"number"})
_DAY = 86_400
_CLASHES = (("snapshot", "delta_by"), ("changed", "delta_by"))


class InfoPackageParams(Load, Params, frozen=True):
    pass


class InfoPackage(ProcessType[InfoPackageParams]):
    name = "infopackage"
    category = CATEGORY
    summary = "Loads files, a query or a web API into a staging table"
    params = InfoPackageParams
    names_file = True
    needs_write = True
    loads = True
    code_keys = {"query": "sql"}
    late_keys = ("path",)

    def read(self, step: Step, scope: Scope | None = None) -> InfoPackageParams:
        return super().read(named_by_item(step), scope)

    def act(self, params: InfoPackageParams, context: Context) -> Action:
        if not (params.file or params.source or params.call):
            raise StepError("`file`, `source` or `call` is empty once its placeholders are filled in.")
        source_url = source_url_of(params, context.settings, context.scope, context.root)
        further = (
            readers(context, params.connection, params.target) if params.delta_by or params.snapshot else []
        )
        # With no transfer, whatever reads the staging table would get both forms of a changed row.
        unkeyed = [each.target for each in further if not each.key] if further else [params.target]
        arguments = {"spec": params, "source_url": source_url, "unkeyed": unkeyed}
        history = any(each.takes_past for each in further)
        return feed_call(
            "load.infopackage:run", params.connection, context, feeds_history=history, **arguments
        )

    def flaws(self, params: InfoPackageParams, site: Site) -> Iterator[Flaw]:
        yield from target_flaws(params.target, "fields", params.fields)
        yield from _format_flaws(params)
        yield from _clashing_keys(params)
        yield from _field_flaws(params)
        if (given := [key for key in ("file", "source", "call") if getattr(params, key)])[1:]:
            yield Flaw("bad-value", f"give `{given[0]}` or `{given[1]}`, not both.", given[1])
        elif params.file:
            yield from _file_flaws(params, params.file, site)
        elif params.source and params.query is not None:
            yield from _misplaced(params, _FILE_KEYS, "`file`")
            yield from _misplaced(params, _API_KEYS, "a web API, which takes no `query`")
            yield from sql_flaws("query", [params.query], site, dialect_of(params.source, site))
            yield from _result_flaws(params, "query", site)
        elif params.call or (params.source and params.path is not None):
            yield from _fetch_flaws(params)
            yield from _result_flaws(params, "call" if params.call else "path", site)
        else:
            message = "an infopackage needs `file`, `call`, or `source` with `query` or `path`."
            yield Flaw("missing-key", message)

    def uses(self, params: InfoPackageParams) -> Iterator[Use]:
        yield Use("connects_to", params.connection)
        if params.source:
            yield Use("connects_to", params.source, purpose="database" if params.path is None else "api")
        yield from (use._replace(only_queries=True) for use in file_uses(params.file))
        yield Use("writes_table", params.target, params.connection.lower())


def _file_flaws(params: Load, file: str, site: Site) -> Iterator[Flaw]:
    url = site.settings.all_connections.get(params.file_connection or "", "")
    if has_only_rows := _is_plug_in(url):
        yield from _misplaced(params, _LOCAL_KEYS, "real files, and not with a plug-in's rows")
    else:
        yield from _file_format_flaws(file)
    yield from _misplaced(params, _QUERY_KEYS, "`source`")
    if not params.fields:
        sample = file if re.fullmatch(r"[\w./-]+", file) else "FILE"
        message = "a load from a file needs `fields`, like {order_id: integer, day: date}."
        yield Flaw("missing-key", f"{message} `pc fields {sample}` prints them.")
    yield from _from_name_flaws(params)
    yield from _name_date_flaws(params, file, site)
    is_fixed = not (has_only_rows or re.search(r"[*?\[]|\$\{|://.*@", file))
    if is_fixed and not (
        params.changed or params.reload or params.snapshot or params.replaces or _runs_once(site)
    ):
        message = (
            f"{file} is a fixed name, so the load will fail once the file has new content. "
            "Set `changed: add` if that is new data, or `snapshot: true` if only the newest file counts."
        )
        yield Flaw("fixed-file", message, "file", "warning")


def _is_plug_in(url: str) -> bool:
    with suppress(StepError):  # a broken one has a finding of its own
        return bool(source_class(url))
    return False


def _field_flaws(params: Load) -> Iterator[Flaw]:
    for name, field in params.fields.items():
        if isinstance(field, FieldSpec) and (field.columns or field.optional):
            key = f"`{'from' if field.columns else 'optional'}` of the field {name}"
            if params.query is not None:
                way = f"{field.columns[-1] if field.columns else 'null'} as {name}"
                yield Flaw("bad-value", f"{key} is for files. In a query, select `{way}`.", "fields")
            elif not params.header:
                yield Flaw("bad-value", f"{key} needs a header, and this step has `header: false`.", "fields")


def _file_format_flaws(file: str) -> Iterator[Flaw]:
    from pcli.warehouse.formats.registry import format_by_name

    try:
        format_by_name(file)
    except StepError as error:
        yield Flaw("bad-value", str(error), "file")
    if message := extras.lack(extras.for_file(file), file):
        yield Flaw("missing-extra", message, "file")


def _from_name_flaws(params: Load) -> Iterator[Flaw]:
    from pcli.warehouse.load.file_names import name_kinds, pattern_mistake

    for name in params.replaces:
        if "${" not in name + (params.from_name or "") and not spelling(name, name_kinds(params)):
            hint = did_you_mean(name, name_kinds(params)) or f'Add it there, like "sales_{{{name}}}_*".'
            yield Flaw(
                "bad-value", f"`replaces` names {name}, which is no field of `from_name`. {hint}", "replaces"
            )
    if not params.from_name:
        return
    if mistake := pattern_mistake(params.from_name, params.kinds):
        yield Flaw("bad-value", mistake, "from_name")
    elif params.fields and params.fields.keys() <= name_kinds(params).keys():
        yield Flaw("bad-value", "`fields` must name a column of the file too.", "fields")
    else:
        yield from target_flaws(params.target, "from_name", name_kinds(params).keys() - params.fields.keys())


def _name_date_flaws(params: Load, pattern: str, site: Site) -> Iterator[Flaw]:
    with suppress(StepError):  # the load will say what is wrong with the folder
        days = days_of((file.name for file in matching_files(site.root, pattern)), params)
        if unclear := [name for name, day in days.items() if not day]:
            yield Flaw("unclear-name-date", str(unclear_date(unclear[0])), "file", "warning")


def _fetch_flaws(params: Load) -> Iterator[Flaw]:
    yield from _misplaced(params, tuple(key for key in _FILE_KEYS if key not in ("rows", "nulls")), "`file`")
    if not params.fields:
        yield Flaw("missing-key", "this load needs `fields`. `pc fields` proposes them.")
    if params.call:
        yield from _misplaced(params, ("query", "rows", *_API_KEYS), "`source`")
        yield from call_flaws(params.call)
        return
    if re.match(r"\s*\w+://", params.path or "") or "#" in (params.path or ""):
        yield Flaw("bad-value", "`path` is what follows the connection's URL, with no host and no #.", "path")
    if params.asks_from_mark and not params.delta_by:
        yield Flaw("bad-placeholder", "${delta.from} needs `delta_by`, the field that rises.", "path")
    forms = (
        "{link: PATH}, {link: header}, {cursor: PATH, param: NAME}, {offset: NAME}, {number: NAME}, "
        "or {} if one answer has all rows"
    )
    if params.pages is None:
        yield Flaw("missing-key", f"a load from a web API needs `pages`: {forms}.")
    elif {*msgspec.to_builtins(params.pages)} - {"optional"} not in _PAGINGS:
        yield Flaw("bad-value", f"`pages` must be {forms}.", "pages")


def _result_flaws(params: Load, key: str, site: Site) -> Iterator[Flaw]:
    """`key` is the one that says what the source is asked for."""
    used = values_used(params, ())
    yield from _delta_flaws(params)
    if params.deletes and params.delta_by:
        yield from _deletes_flaws(params, "run_date" in used)
    if params.delta_by and not params.name:
        yield from unnamed_delta_flaws(key, used, site)
    yield from _repeat_flaws(params, key, "run_date" in used, site)


def _delta_flaws(params: Load) -> Iterator[Flaw]:
    if not params.delta_by:
        yield from _misplaced(params, ("lookback", "key", "append_only", "deletes"), "`delta_by`")
    for name in params.key:
        if params.fields and "${" not in name and not spelling(name, params.fields):
            message = f"the key {name} is not among the `fields`. {did_you_mean(name, params.fields)}"
            yield Flaw("bad-value", message.strip(), "key")
    try:
        if params.lookback is not None and "${" not in params.lookback:
            parse_duration(params.lookback)  # which takes a bare number too
    except PcError:
        yield Flaw("bad-value", "`lookback` must be a duration like 6h, or a number like 5000.", "lookback")


def _deletes_flaws(params: Load, names_day: bool) -> Iterator[Flaw]:
    from pcli.warehouse.load.delta_reading import reads_one_day

    if not params.key:
        yield Flaw("bad-value", "`deletes` needs `key`, the columns that identify a row.", "deletes")
    if names_day and (params.is_fetched or reads_one_day(params.query or "")):
        message = "this step reads one day at a time, so `deletes` would remove the rows of all other days."
        yield Flaw("bad-value", message, "deletes")


def _repeat_flaws(params: Load, key: str, is_daily: bool, site: Site) -> Iterator[Flaw]:
    if params.delta_by or params.changed or params.snapshot or _runs_once(site):
        return
    if not is_daily:
        lack = {"query": "neither :run_date nor", "path": "neither ${run.date} nor", "call": "no"}[key]
        message = (
            f"this {key} has {lack} `delta_by`, so it will fail once it runs again with the "
            "same params. Set `snapshot: true` if only the newest result counts, "
            "or `changed: add` if each is new data."
        )
    elif _recurs_within_a_day(site.chain.start):
        message = (
            "the chain starts more than once a day, so the load will run again for one run date, and fail. "
            "Set `changed: replace` if a day's newest result counts, or `changed: add` if each is new data."
        )
    else:
        return
    yield Flaw("repeated-query", message, key, "warning")


def _recurs_within_a_day(start: Start) -> bool:
    times = {tuple(line.split()[:2]) for line in start.cron if not line.startswith("@") or line == "@hourly"}
    is_cron_often = any(not "".join(time).isdecimal() for time in times)
    return is_cron_often or len(start.daily) > 1 or bool(start.every and start.every < _DAY)


def _runs_once(site: Site) -> bool:
    return site.chain.start.kind in ("at", "immediate")


def _clashing_keys(params: Load) -> Iterator[Flaw]:
    for key in ("snapshot", "replaces"):
        if getattr(params, key) and params.changed == "add":
            message = f"`{key}` keeps only the newest delivery, so it does not go with `changed: add`."
            yield Flaw("bad-value", message, key)
    for key, other in _CLASHES:
        if getattr(params, key) and getattr(params, other):
            yield Flaw("bad-value", f"`{key}` does not go with `{other}`.", key)


def _misplaced(params: Load, keys: tuple[str, ...], needed: str) -> Iterator[Flaw]:
    defaults = Load(target=params.target)
    for key in keys:
        if getattr(params, key) != getattr(defaults, key):
            yield Flaw("bad-value", f"`{key}` goes only with {needed}.", key)


def _format_flaws(params: Load) -> Iterator[Flaw]:
    if params.date_format is not None and "${" not in params.date_format:
        from pcli.warehouse.formats.values import is_date_format

        if not is_date_format(params.date_format):
            message = "`date_format` must give day, month and year, like DD/MM/YYYY or %d/%m/%Y."
            yield Flaw("bad-value", message, "date_format")
    try:
        if "${" not in params.encoding and params.encoding != "hex":
            "".encode(params.encoding)
    except (LookupError, ValueError):
        message = f"there is no encoding {params.encoding}. Common ones are utf-8, cp1252 and utf-16."
        yield Flaw("bad-value", message, "encoding")

"""`export`: writes a table or a query to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from pcli.core.connections import normal_file, split_file
from pcli.core.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use, file_uses
from pcli.errors import StepError
from pcli.steps.loading import CATEGORY, dialect_of, names_item, sql_flaws, warehouse_call
from pcli.system import extras
from pcli.warehouse.export.spec import CSV, FileExport
from pcli.warehouse.sqltext import statements

_CSV_KEYS = ("separator", "decimal", "formulas")


class ExportParams(FileExport, Params, frozen=True):
    pass


class ExportStep(ProcessType[ExportParams]):
    name = "export"
    category = CATEGORY
    summary = "Writes a table or a query to a CSV, xlsx, JSON Lines or Parquet file"
    params = ExportParams
    names_file = True
    needs_write = True
    code_keys = {"query": "sql"}

    def act(self, params: ExportParams, context: Context) -> Action:
        name, path = split_file(params.file)
        params.format()
        server = name and context.settings.connection(name, context.scope, context.root, "files")
        if server:
            place = f"{server.endpoint} {server.user} {server.url.rstrip('/')}/{path}"
        else:
            place = os.path.realpath(context.root / os.path.expanduser(path))
        if other := context.reserve_file(place):
            raise StepError(
                f"{params.file} is also the file of {other} in this run, so one would replace the other.",
                hint="Give each step or item a file of its own.",
            )
        return warehouse_call("export.step:run", params.connection, context, spec=params, server=server)

    def flaws(self, params: ExportParams, site: Site) -> Iterator[Flaw]:
        if params.table and params.query is not None:
            yield Flaw("bad-value", "give `table` or `query`, not both.", "query")
        elif params.query is not None:
            yield from _query_flaws(params.query, params.connection, site)
        elif not params.table:
            yield Flaw("missing-key", "an export needs `table` or `query`.")
        try:
            if "${" not in (params.separator or ""):
                params.separator_mark()
        except StepError as error:
            yield Flaw("bad-value", str(error), "separator")
        # An item's param is a variable too.
        if (
            (item := site.step.item_param)
            and not names_item(site.step, "file")
            and "${env." not in params.file
        ):
            message = f"every item would write {params.file}. Put ${{params.{item}}} into its name."
            yield Flaw("same-file", message, "file")
        name = PurePath(params.file).name
        if "}" not in name.rpartition(".")[2]:  # else only the run knows the ending
            yield from _format_flaws(params)

    def uses(self, params: ExportParams) -> Iterator[Use]:
        yield Use("connects_to", params.connection)
        yield from file_uses(params.file)
        with suppress(StepError):  # a URL has a finding of its own
            yield Use("writes_file", normal_file(params.file))
        if params.table:
            yield Use("reads_table", params.table, params.connection.lower())


def _query_flaws(query: str, connection: str, site: Site) -> Iterator[Flaw]:
    dialect = dialect_of(connection, site)
    yield from sql_flaws("query", [query], site, dialect)
    try:
        if len(statements(query, dialect)) > 1:
            yield Flaw("bad-sql", "`query` takes one SELECT. Put other statements in an sql step.", "query")
    except StepError as error:
        yield Flaw("bad-sql", str(error), "query")


def _format_flaws(params: FileExport) -> Iterator[Flaw]:
    try:
        form = params.format()
    except StepError as error:
        yield Flaw("bad-value", str(error), "file")
        return
    if message := extras.lack(extras.for_file(params.file), params.file):
        yield Flaw("missing-extra", message, "file")
    for key in _CSV_KEYS:
        if form is not CSV and getattr(params, key) is not None:
            yield Flaw("bad-value", f"`{key}` goes only with a CSV file.", key)

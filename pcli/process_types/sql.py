"""`sql`: runs statements in one transaction."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pcli.errors import PcError
from pcli.model.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use
from pcli.model.values import doc
from pcli.process_types.loading import CATEGORY, sql_flaws, warehouse_call
from pcli.warehouse.specs import Connected
from pcli.warehouse.sqltext import statements


class SqlParams(Connected, Params, frozen=True, kw_only=True):
    sql: Annotated[str, doc("One statement or several. A last single row gives the outputs.")]
    file: Annotated[str | None, doc("A file with the SQL. It is part of the version.")] = None


class Sql(ProcessType[SqlParams]):
    name = "sql"
    category = CATEGORY
    summary = "Runs SQL in one transaction"
    params = SqlParams
    code_keys = {"sql": "sql"}
    file_keys = {"file": "sql"}

    def act(self, params: SqlParams, context: Context) -> Action:
        return warehouse_call("script:run", params.connection, context, sql=params.sql)

    def flaws(self, params: SqlParams, site: Site) -> Iterator[Flaw]:
        key = "file" if params.file else "sql"
        try:
            yield from sql_flaws(key, statements(params.sql) or [""], site)
        except PcError as error:
            yield Flaw("bad-sql", str(error), key)

    def uses(self, params: SqlParams) -> Iterator[Use]:
        yield Use("connects_to", params.connection)

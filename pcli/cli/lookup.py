"""The commands that look things up: variants, types, fields, search, where-used and schema."""

import json
from typing import Annotated

import typer

from pcli.api.chains import fields_of, fields_of_source
from pcli.cli.options import JsonOption, complete_chain, requester
from pcli.cli.screens import lookup as view
from pcli.cli.screens.console import say, show, show_json
from pcli.core.connections import connection_of
from pcli.core.text import harmless_output
from pcli.errors import PcError


def variants(
    pattern: Annotated[
        str, typer.Argument(metavar="[PATTERN]", help="Only these names.", show_default=False)
    ] = "*",
    type_name: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Only of this type.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the variants, and the chains that use each.

    Example: `pc variants --type dtp`
    """
    from pcli.api.chains import list_variants

    rows = list_variants(requester(), pattern, type_name)
    if as_json:
        show_json(rows)
    elif rows:
        show(view.variants_table(rows))
    else:
        say("No variants. Define them under `variants:` in any file in chains/.")


def types(
    type_name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Show this type's keys.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the process types, or the keys of one.

    Example: `pc types`, then `pc types infopackage`
    """
    from pcli.api.chains import describe_type, list_types

    if type_name:
        kind = describe_type(requester(new_project=True), type_name)
        show_json(kind) if as_json else show(*view.type_details(kind))
        return
    kinds = list_types(requester(new_project=True))
    if as_json:
        show_json(kinds)
    else:
        show(view.types_table(kinds))
        say("`pc types TYPE` shows a type's keys.", "dim")


def search(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to find, in any letter case.")],
    as_json: JsonOption = False,
) -> None:
    """Find text in names, descriptions, commands and SQL.

    Example: `pc search psa_sales`
    """
    from pcli.api import chains as api

    hits = api.search(requester(), text)
    if as_json:
        show_json(hits)
    elif hits:
        show(*(view.hit_line(hit, text) for hit in hits))
    else:
        say("No chain or variant holds that text.")


def where_used(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name or a pattern.", autocompletion=complete_chain)
    ],
    downstream: Annotated[
        bool, typer.Option("--downstream", help="For a table: also all that depends on what is made from it.")
    ] = False,
    connection: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --downstream: its database, if not `warehouse`.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what uses a chain, variant, event or table.

    It also knows connections, locks, calendars and recipients, and looks at active versions too.

    Example: `pc where-used Z_MASTER_DATA`, or `pc where-used psa_sales --downstream`
    """
    from pcli.api import chains as api

    if downstream:
        found = api.downstream_of(requester(), name, connection or "warehouse")
        show_json(found) if as_json else view.show_downstream(found)
        return
    if connection:
        raise PcError("--connection goes only with --downstream.")
    usages = api.where_used(requester(), name)
    if as_json:
        show_json(usages)
    elif usages:
        show(view.usages_table(usages))
    else:
        say(f"No chain uses {name}. `pc search` also looks in commands and descriptions.")


def schema(
    settings: Annotated[bool, typer.Option("--settings", help="That of pc.yaml instead.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print the JSON Schema of chain files, for editors.

    Example: `pc schema > chain.schema.json`
    """
    from pcli.api import chains as api

    print(json.dumps(api.schema(requester(new_project=True), settings=settings), indent=2))


def fields(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A sample of what is to be loaded.")],
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="If it is not UTF-8.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the rows stand in JSON, like page.results.")
    ] = None,
    nulls: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A text that means no value. Repeat it for more.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="FILE is a path of this web API, like /orders.")
    ] = None,
    call: Annotated[bool, typer.Option("--call", help="FILE is a generator, as module:function.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the `fields` of a sample file, to paste into an infopackage.

    It adds the keys that the sample's values need, like `decimal` and `date_format`.
    A `# check` marks what the sample leaves open. It prints no key that could drop a row.

    Example: `pc fields inbox/sales_1.csv`
    """
    if source or call:
        proposal = fields_of_source(requester(), file, source, rows, nulls or ())
    else:
        proposal = fields_of(
            file, encoding, sheet, rows, nulls or (), requester() if connection_of(file) else None
        )
    if as_json:
        show_json(proposal)
    else:
        print(harmless_output(proposal.as_yaml()))  # a folded line would be no YAML

"""The commands that look things up: variants, types, search, where-used and schema."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import JsonOption, complete_chain, opened
from pcli.errors import PcError
from pcli.views.console import say, show, show_json

if TYPE_CHECKING:
    from pcli.definition.definitions import Definitions
    from pcli.model.secrets import Masker
    from pcli.store.state import State


def _read() -> tuple[State, Definitions, Masker]:
    from pcli.definition.definitions import read_definitions
    from pcli.opening import project_masker
    from pcli.reports.lookup import with_defined_secrets

    state = opened()
    definitions = read_definitions(state.root, state.settings)
    if broken := dict.fromkeys(
        [*definitions.unreadable, *(each.file for each in definitions.drafts.values())]
    ):
        say(f"Parts of {', '.join(broken)} cannot be read and are left out; `pc check` says why.", "yellow")
    return (
        state,
        definitions,
        with_defined_secrets(project_masker(state), definitions, state.settings.secrets),
    )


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
    from pcli.model.names import matches
    from pcli.process_types.registry import process_type
    from pcli.reports.lookup import list_variants
    from pcli.views.lookup import variants_table

    _, definitions, masker = _read()
    wanted = type_name and process_type(type_name).name
    rows = [
        row
        for row in list_variants(definitions, masker)
        if matches(row.variant, [pattern]) and wanted in (None, row.type)
    ]
    if as_json:
        show_json([row._asdict() for row in rows])
    elif rows:
        show(variants_table(rows))
    else:
        say("No variants. Define them under `variants:` in any file in chains/.")


def types(
    type_name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Show this type's keys.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the process types, or the keys of one.

    Example: `pc types`, then `pc types infopackage`
    """
    from pcli.definition.schema import describe_keys
    from pcli.definition.steps import loadable_types
    from pcli.process_types.registry import process_type
    from pcli.views.lookup import type_details, type_record, types_table

    kinds = (
        [process_type(type_name)]
        if type_name
        else list(loadable_types(lambda error: say(str(error), "yellow")))
    )
    if as_json:
        records = [type_record(kind, describe_keys(kind)) for kind in kinds]
        show_json(records[0] if type_name else records)
    elif type_name:
        show(*type_details(kinds[0], describe_keys(kinds[0])))
    else:
        show(types_table(kinds))
        say("`pc types TYPE` shows a type's keys.", "dim")


def search(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to find, in any letter case.")],
    as_json: JsonOption = False,
) -> None:
    """Find text in names, descriptions, commands and SQL.

    Example: `pc search psa_sales`
    """
    from pcli.reports import lookup
    from pcli.views.lookup import hit_line

    if not text.strip():
        raise PcError("the text to search for is empty.")
    _, definitions, masker = _read()
    hits = lookup.search(definitions, text, masker)
    if as_json:
        show_json([hit._asdict() for hit in hits])
    elif hits:
        show(*(hit_line(hit, text) for hit in hits))
    else:
        say("No chain or variant holds that text.")


def where_used(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name or a pattern.", autocompletion=complete_chain)
    ],
    as_json: JsonOption = False,
) -> None:
    """Show what uses a chain, variant, event or table.

    It also knows connections, locks, calendars and recipients, and looks at active versions too.

    Example: `pc where-used Z_MASTER_DATA`
    """
    from pcli.reports import lookup
    from pcli.store.versions import ActiveChains
    from pcli.views.lookup import how_used, usages_table

    state, definitions, _ = _read()
    usages = lookup.where_used(definitions, ActiveChains(state), name)
    if as_json:
        show_json([{"chain": each.chain, "step": each.step, "how": how_used(each)} for each in usages])
    elif usages:
        show(usages_table(usages))
    else:
        say(f"No chain uses {name}. `pc search` also looks in commands and descriptions.")


def schema(
    settings: Annotated[bool, typer.Option("--settings", help="That of pc.yaml instead.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print the JSON Schema of chain files, for editors.

    Example: `pc schema > chain.schema.json`
    """
    from pcli.definition.schema import chain_schema, settings_schema

    print(json.dumps(settings_schema() if settings else chain_schema(), indent=2))

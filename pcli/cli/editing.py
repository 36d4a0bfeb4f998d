"""The commands that edit chain files: create, copy, add and connect."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pcli.cli.options import ChainArgument, opened, pairs
from pcli.errors import PcError
from pcli.model.text import harmless
from pcli.views.console import err, say, show

if TYPE_CHECKING:
    from pcli.editing.chains import Edited
    from pcli.editing.draft import Draft
    from pcli.store.state import State

OnOption = Annotated[str, typer.Option("--on", metavar="OUTCOME", help="success, error, always or a branch.")]
DescriptionOption = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")]


def open_draft() -> tuple[State, Draft]:
    from pcli.editing.draft import Draft

    state = opened(strict=True)
    return state, Draft(state.root, state.settings)


def _tell(edited: Edited, result: str, next_step: str) -> None:
    from pcli.views.planning import say_problems

    show(result)
    say_problems(edited.problems)
    say(f"Next: {next_step}", "dim")


def _can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def create(
    chain: Annotated[str, typer.Argument(metavar="CHAIN", help="The new chain's name.")],
    start: Annotated[
        str, typer.Option("--start", metavar="START", help="As in a file, like 'daily: 06:00'.")
    ] = "api",
    description: DescriptionOption = None,
    component: Annotated[str | None, typer.Option(metavar="PATH", help="Like Sales/Orders.")] = None,
) -> None:
    """Make the file of a new chain, with no steps yet.

    Example: `pc create Z_SALES --start 'daily: 06:00'`
    """
    from pcli.editing import chains

    edited = chains.create(open_draft()[1], chain, start, description, component)
    _tell(edited, f"Created {chain} in {edited.file}.", f"pc add {chain} STEP --run COMMAND --after start")


def copy(
    chain: ChainArgument, new: Annotated[str, typer.Argument(metavar="NEW", help="The copy's name.")]
) -> None:
    """Copy a chain, with its comments, to a new file.

    The copy has the same start, and shares the original's variants and subchains.

    Example: `pc copy Z_SALES Z_SALES_US`
    """
    from pcli.editing import chains

    edited = chains.copy(open_draft()[1], chain, new)
    _tell(edited, f"Copied to {new} in {edited.file}.", f"edit it, mind its start, then pc activate {new}")


def add(
    chain: ChainArgument,
    step: Annotated[str, typer.Argument(metavar="STEP", help="The new step's name.")],
    variant: Annotated[
        str | None, typer.Option("--variant", metavar="VARIANT", help="The variant that it runs.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="The shell command that it runs.")
    ] = None,
    type_name: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Its process type.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other key.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="The step before it, or STEP:OUTCOME. May be repeated."),
    ] = None,
    on: OnOption = "success",
    description: DescriptionOption = None,
    default_chain: Annotated[
        bool | None,
        typer.Option(help="Drop and rebuild indexes around a load. Default: suggest it.", show_default=False),
    ] = None,
) -> None:
    """Add a step to a chain's file.

    With neither --variant nor --run it offers the variants, those that this chain uses first.

    Example: `pc add Z_SALES FETCH --run ./fetch.sh --after start`
    """
    from pcli.editing import chains
    from pcli.editing import chains as defaults
    from pcli.views.planning import default_chain_commands, default_chain_question, link_words

    state, draft = open_draft()
    definition = draft.definitions.editable(chain)
    name, links = definition.chain.name, chains.links_after(definition, after or (), on)
    given = {"description": description, "type": type_name, "variant": variant, "run": run}
    keys = chains.step_keys(draft, given, pairs(settings, "--set"))
    if chains.needs_variant(keys):
        keys = chains.step_keys(
            draft, {"description": description, "variant": _offer(state, draft, name, keys)}, {}
        )
    wanted = draft.settings.suggest if default_chain is None else default_chain
    suggested = defaults.suggest(draft.definitions, definition, keys, links) if wanted else None
    steps: dict[str, dict[str, Any]] = {step: keys | {"after": chains.after_key(links)}}
    if suggested and default_chain is None and _can_ask():
        default_chain = typer.confirm(harmless(default_chain_question(step, suggested)), err=True)
    if suggested and default_chain:
        steps = defaults.around(suggested, step, steps[step])
    edited = chains.add(draft, definition, steps)
    result = f"Added {', '.join(steps)} to {name}, after {link_words(links)}, in {edited.file}."
    _tell(edited, result, f"pc plan {name}, then pc activate {name}")
    if suggested and default_chain is None:
        say(default_chain_commands(name, step, links, suggested))


def _offer(state: State, draft: Draft, chain: str, keys: dict[str, Any]) -> str:
    from pcli.opening import project_masker
    from pcli.reports.lookup import list_variants, with_defined_secrets
    from pcli.views.lookup import variants_table

    masker = with_defined_secrets(project_masker(state), draft.definitions, state.settings.secrets)
    rows = [
        row
        for row in list_variants(draft.definitions, masker, chain)
        if row.type == keys.get("type", row.type)
    ]
    if rows:
        err().print(variants_table(rows, numbered=_can_ask()))
    if not rows or not _can_ask():
        ways = "--run COMMAND, or --type TYPE with --set KEY=VALUE."
        hint = f"Give --variant with one of these, {ways}" if rows else f"Give {ways}"
        raise PcError("say what the step does.", hint=hint)
    answer: str = typer.prompt("Variant (number or name)", err=True).strip()
    if answer.isdecimal() and not 0 < int(answer) <= len(rows):
        raise PcError(f"there is no number {answer} in the list.")
    return {str(number): row.variant for number, row in enumerate(rows, 1)}.get(answer, answer)


def connect(
    chain: ChainArgument,
    source: Annotated[str, typer.Argument(metavar="FROM", help="The step that comes first, or start.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The step that follows it.")],
    on: OnOption = "success",
) -> None:
    """Link two steps of a chain.

    A step with several links waits for all of them. If the two are linked already, the outcome changes.

    Example: `pc connect Z_SALES LOAD TICKET --on error`
    """
    from pcli.editing import chains

    draft = open_draft()[1]
    edited = chains.connect(draft, draft.definitions.editable(chain), source, target, on)
    result = f"{target} {'now' if edited.changed else 'already'} follows {source} on {on}, in {edited.file}."
    _tell(edited, result, f"pc check {edited.chain}, then pc activate {edited.chain}")

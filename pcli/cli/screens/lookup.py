"""Tables of variants, process types, search hits and usages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from pcli.cli.screens.console import plain, say, show, table
from pcli.core.text import first_few, listed

if TYPE_CHECKING:
    from pcli.api.chains import Downstream, Hit, Key, TypeDescription, Usage, VariantRow

_USERS_SHOWN = 3
_SUMMARY_WIDTH = 100  # characters


def variants_table(rows: Sequence[VariantRow], numbered: bool = False) -> RenderableType:
    def users(names: list[str]) -> str:
        more = len(names) - _USERS_SHOWN
        return ", ".join(names[:_USERS_SHOWN]) + (f" and {more} more" if more > 0 else "") or "-"

    cells = [
        (
            str(number) if numbered else "",
            plain(row.variant, "bold"),
            row.type or "?",
            users(row.used_by),
            row.description
            if len(row.description) <= _SUMMARY_WIDTH
            else f"{row.description[:_SUMMARY_WIDTH]}…",
        )
        for number, row in enumerate(rows, 1)
    ]
    return table(["#", "Variant", "Type", "Used by", "Does"], cells, right=["#"], fold=["Used by", "Does"])


def _outcomes(kind: TypeDescription) -> str:
    return ", ".join([*kind.outcomes, *["BRANCH"] * kind.has_branches])


def types_table(kinds: Sequence[TypeDescription]) -> RenderableType:
    rows: list[tuple[Text | str, ...]] = []
    for category in dict.fromkeys(kind.category for kind in kinds):
        rows.append((plain(category, "bold"), "", ""))
        members = (kind for kind in kinds if kind.category == category)
        rows += [(plain(f"  {kind.type}", "cyan"), _outcomes(kind), kind.summary) for kind in members]
    return table(["Type", "Ends in", "Does"], rows, fold=["Does"])


def type_details(kind: TypeDescription) -> list[RenderableType]:
    header = Text.assemble(plain(kind.type, "bold"), plain(f" ({kind.category}): {kind.summary}."))
    rows = [(plain(key.name, "cyan"), key.takes, _meaning(key)) for key in kind.keys]
    body = (
        table(["Key", "Takes", "Meaning"], rows, fold=["Takes", "Meaning"])
        if kind.keys
        else "It has no keys of its own."
    )
    return [header, f"Ends in: {_outcomes(kind)}", "", body]


def _meaning(key: Key) -> str:
    ending = "Required." if key.required else f"Default: {key.default}." if key.default else ""
    return f"{key.description} {ending}".strip()


def hit_line(hit: Hit, wanted: str) -> Text:
    owner = f"variant {hit.variant}" if hit.variant else " ".join(filter(None, (hit.chain, hit.step)))
    text = plain(hit.text)
    text.highlight_words(wanted.split(), "bold yellow", case_sensitive=False)
    return Text.assemble(
        plain(f"{hit.file}:{hit.line}: ", "dim"), plain(owner, "bold"), f"  {hit.key}: ", text
    )


def show_downstream(found: Downstream) -> None:
    rows = [
        (
            "  " * (each.depth - 1) + each.table,
            f"{each.step} in {each.chain}" + " (in the active version only)" * each.active_only,
            each.type + f", {each.how}" * (each.how == "names it in SQL"),
            ", ".join(each.writes),
        )
        for each in found.steps
    ]
    if rows:
        show(table(["Table", "Used by", "How", "Writes"], rows, fold=["Used by", "How", "Writes"]))
    else:
        say(f"No step reads {found.table}.")
    for sql in (each for each in found.unseen if each.names):
        show(f"Not followed: the SQL of {sql.step} in {sql.chain}, which names {listed(sql.names)}.")
    if others := [f"{each.step} in {each.chain}" for each in found.unseen if not each.names]:
        show(f"Other SQL may read through a view or a procedure: {first_few(others)}.")


def usages_table(usages: Sequence[Usage]) -> RenderableType:
    rows = [(plain(each.chain, "bold"), each.step or "-", each.in_words, each.name) for each in usages]
    return table(["Chain", "Step", "How", "Name"], rows, fold=["How"])

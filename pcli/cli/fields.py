"""`pc fields`."""

from typing import Annotated

import typer

from pcli.api.fields import fields_of
from pcli.cli.options import JsonOption
from pcli.views.console import harmless_output, show_json


def fields(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A sample of what is to be loaded.")],
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="If it is not UTF-8.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the `fields` of a sample file, to paste into an infopackage.

    It adds the keys that the sample's values need, like `decimal` and `date_format`.
    A comment marks each key whose value the sample leaves open.

    Example: `pc fields inbox/sales_1.csv`
    """
    proposal = fields_of(file, encoding, sheet)
    if as_json:
        show_json(proposal)
    else:
        print(harmless_output(proposal.as_yaml()))  # a folded line would be no YAML

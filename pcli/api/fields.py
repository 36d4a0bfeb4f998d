"""The `fields` of a sample file."""

import io
from contextlib import redirect_stdout

from pcli.errors import PcError, StepError
from pcli.warehouse.files.sample import Proposal, propose

__all__ = ["Proposal", "fields_of"]


def fields_of(path: str, encoding: str | None = None, sheet: str | None = None) -> Proposal:
    """It needs no project."""
    try:
        with redirect_stdout(io.StringIO()):  # what a load would log
            return propose(path, encoding, sheet)
    except StepError as error:
        hint = error.hint and error.hint.replace("`encoding`", "--encoding").replace("`sheet`", "--sheet")
        raise PcError(error.message, hint=hint, place=error.place) from None

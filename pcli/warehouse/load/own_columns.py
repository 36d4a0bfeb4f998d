"""A file's own column for a field that `from_name` fills."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.cells import as_text
from pcli.warehouse.formats.batch import Batch
from pcli.warehouse.formats.fields import Field, typed_row
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.specs import Load


def warn_of_own_column(
    name: str, read: Callable[[Load], Iterator[Batch]], spec: Load, field: Field, value: str | None
) -> None:
    """If it says something else than the name."""
    agreeing: set[str] = set()
    # The load has read the file, so only the further field can be at fault: it has no column.
    with suppress(StepError):
        for batch in read(replace(spec, fields={**spec.fields, field.name: "text"})):
            for at, cell in enumerate(batch.columns[-1]):
                if (text := as_text(cell)) in agreeing or at in (batch.total_labels or ()):
                    continue
                if not _agrees(field, cell, value):
                    warn(
                        f"{name}:{batch.lines[at]}: the column {field.name} has {text[:60]!r}, but all rows "
                        f"get {value} from the name. To load both, rename the field in `from_name`.",
                        sendable=f"the column {field.name} of {name} differs from what its name gives.",
                    )
                    return
                agreeing.add(text)


def _agrees(field: Field, cell: object, value: str | None) -> bool:
    try:
        (own,) = typed_row([field], [cell])
    except BadValueError:
        return False
    return own is None or own.casefold() == (value or "").casefold()

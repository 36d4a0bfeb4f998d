"""Writing JSON Lines: one object for each row."""

from pathlib import Path

import msgspec

from pcli.warehouse.export.rows import ExportedRows, plain_value
from pcli.warehouse.export.spec import FileExport

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def write(rows: ExportedRows, spec: FileExport, path: Path) -> None:
    with path.open("wb") as file:
        for columns in rows.batches(with_dates=False):
            lines = zip(*(map(plain_value, cells) for cells in columns), strict=True)
            file.write(_ENCODER.encode_lines([dict(zip(rows.names, line, strict=True)) for line in lines]))

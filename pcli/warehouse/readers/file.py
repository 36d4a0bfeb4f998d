"""Opening a file with the reader that its name calls for."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from pcli.errors import StepError
from pcli.warehouse.readers.batch import Batch
from pcli.warehouse.readers.delimited import read_delimited
from pcli.warehouse.readers.json_lines import read_json_lines
from pcli.warehouse.specs import Load

_WORKBOOKS = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".parquet")


def read_file(path: Path, name: str, spec: Load) -> Iterator[Batch]:
    is_packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_packed else path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise StepError(f"{name} cannot be loaded.", hint="Save it as CSV, TSV, JSON Lines or xlsx.")
    fields = list(spec.fields)
    try:
        with cast(IO[bytes], gzip.open(path) if is_packed else path.open("rb")) as file:
            if suffix in _WORKBOOKS:
                from pcli.warehouse.readers.workbook import read_workbook

                yield from read_workbook(file, name, fields, spec.sheet)
            else:
                encoding = "utf-8-sig" if codecs.lookup(spec.encoding).name == "utf-8" else spec.encoding
                read = read_json_lines if suffix in _JSON_LINES else read_delimited
                yield from read(io.TextIOWrapper(file, encoding), name, fields)
    except UnicodeError as error:
        hint = "Set `encoding` to the one it was saved in, like cp1252 or utf-16."
        raise StepError(f"{name} is not {spec.encoding} text.", hint=hint) from error
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise StepError(f"{name} cannot be read: {error}.") from error

"""Opening a file with the reader that its name calls for."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
    suffix = Path(unpacked_name(path.name)).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise StepError(f"{name} cannot be loaded.", hint="Save it as CSV, TSV, JSON Lines or xlsx.")
    fields = list(spec.fields)
    try:
        with unpacked(path, name) as file:
            if suffix in _WORKBOOKS:
                from pcli.warehouse.readers.workbook import read_workbook

                yield from read_workbook(file, name, fields, spec.sheet)
            else:
                encoding = "utf-8-sig" if codecs.lookup(spec.encoding).name == "utf-8" else spec.encoding
                if "utf" not in codecs.lookup(encoding).name and file.read(3) == codecs.BOM_UTF8:
                    message = f"{name} is not {encoding} text: it begins with the byte order mark of UTF-8."
                    raise StepError(message, hint="Take `encoding` out, or set it to utf-8.")
                file.seek(0)
                text = io.TextIOWrapper(file, encoding)
                if suffix in _JSON_LINES:
                    yield from read_json_lines(text, name, fields)
                else:
                    yield from read_delimited(text, name, fields, spec.quotes)
    except UnicodeError as error:
        hint = "Set `encoding` to the one it was saved in, like cp1252 or utf-16."
        raise StepError(f"{name} is not {spec.encoding} text.", hint=hint) from error


def unpacked_name(name: str) -> str:
    return name[: -len(".gz")] if name.lower().endswith(".gz") else name


@contextmanager
def unpacked(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        with cast(IO[bytes], path.open("rb") if unpacked_name(name) == name else gzip.open(path)) as file:
            yield file
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise StepError(f"{name} cannot be read: {error}.") from error

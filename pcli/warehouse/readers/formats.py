"""The table of file formats, and opening a file with the reader that its name calls for."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from pcli.errors import StepError
from pcli.system import extras
from pcli.warehouse.readers.batch import Batch
from pcli.warehouse.readers.delimited import read_delimited
from pcli.warehouse.readers.json_lines import read_json_lines
from pcli.warehouse.readers.lines import Lines
from pcli.warehouse.specs import Load

Reader = Callable[[IO[bytes], str, Load], Iterator[Batch]]


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None  # a pattern for the first bytes
    read: Reader | None = None
    advice: str = (
        "Save it as CSV, TSV, JSON Lines, Parquet or xlsx."  # where it is refused, or has the wrong name
    )


def _as_text(read: Callable[[Lines, str, Load], Iterator[Batch]]) -> Reader:
    def read_text(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
        encoding = "utf-8-sig" if codecs.lookup(spec.encoding).name == "utf-8" else spec.encoding
        if "utf" not in codecs.lookup(encoding).name and file.read(3) == codecs.BOM_UTF8:
            message = f"{name} is not {encoding} text: it begins with the byte order mark of UTF-8."
            raise StepError(message, hint="Take `encoding` out, or set it to utf-8.")
        file.seek(0)
        try:
            yield from read(Lines(io.TextIOWrapper(file, encoding), name), name, spec)
        except UnicodeError as error:
            hint = "Set `encoding` to the one it was saved in, like cp1252 or utf-16."
            raise StepError(f"{name} is not {spec.encoding} text.", hint=hint) from error

    return read_text


def _read_workbook(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
    from pcli.warehouse.readers.workbook import read_workbook  # openpyxl is an extra

    return read_workbook(file, name, spec)


def _read_parquet(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
    extras.require("parquet", name)
    from pcli.warehouse.readers.parquet import read_parquet

    return read_parquet(file, name, spec)


_UNPACK = "Unpack it in a step before the load, or have it packed as .gz."
_TEXT = Format("text", (), read=_as_text(read_delimited))
FORMATS = (
    Format("JSON Lines", (".jsonl", ".ndjson", ".json"), read=_as_text(read_json_lines)),
    Format(
        "a workbook or a zip archive",
        (".xlsx", ".xlsm"),
        rb"PK\x03\x04",
        _read_workbook,
        "Give a workbook a name that ends in .xlsx, and unpack an archive.",
    ),
    Format("an old Excel workbook, or one with a password", (".xls",), rb"\xd0\xcf\x11\xe0"),
    Format("a spreadsheet of a kind that pc does not read", (".xlsb", ".ods", ".numbers")),
    Format(
        "a Parquet file",
        (".parquet",),
        rb"PAR1\x15",
        _read_parquet,
        "Give a Parquet file a name that ends in .parquet.",
    ),
    Format("a PDF document", (), rb"%PDF-"),
    Format("packed with gzip", (), rb"\x1f\x8b", advice="Give it a name that ends in .gz."),
    Format("packed with bzip2", (".bz2",), rb"BZh\d1AY&SY", advice=_UNPACK),
    Format("packed with xz", (".xz",), rb"\xfd7zXZ", advice=_UNPACK),
    Format("packed with zstd", (".zst",), rb"\x28\xb5\x2f\xfd", advice=_UNPACK),
    Format("an archive", (".zip", ".7z", ".rar", ".tar", ".tgz"), rb"7z\xbc\xaf|Rar!\x1a", advice=_UNPACK),
)


def format_by_name(name: str) -> Format:
    """Of a file or a pattern. Raises StepError if pc does not read that format."""
    suffix = Path(unpacked_name(name)).suffix.lower()
    named = next((each for each in FORMATS if suffix in each.suffixes), _TEXT)
    if not named.read:
        raise StepError(f"{name} cannot be loaded: its name says that it is {named.name}.", hint=named.advice)
    return named


def read_file(path: Path, name: str, spec: Load) -> Iterator[Batch]:
    named = format_by_name(str(Path(name).with_name(path.name)))
    assert named.read
    with unpacked(path, name) as file:
        start = file.read(16)
        found = next((each for each in FORMATS if each.signature and re.match(each.signature, start)), named)
        if found is not named:
            raise StepError(f"{name} is not what its name says: it is {found.name}.", hint=found.advice)
        file.seek(0)
        yield from named.read(file, name, spec)


def unpacked_name(name: str) -> str:
    return name[: -len(".gz")] if name.lower().endswith(".gz") else name


@contextmanager
def unpacked(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        with cast(IO[bytes], path.open("rb") if unpacked_name(name) == name else gzip.open(path)) as file:
            yield file
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise StepError(f"{name} cannot be read: {error}.") from error

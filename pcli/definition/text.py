"""Reading and writing a user's text file."""

import io
import os
import shutil
from codecs import BOM_UTF8
from pathlib import Path

from pcli.errors import PcError
from pcli.model.limits import CHAIN_FILE_BYTES
from pcli.project import DOTENV_FILE


class BadFile(PcError):
    """A file that cannot be read as text. `code` is its check code."""

    def __init__(self, message: str, file: str, line: int = 0, code: str = "unreadable") -> None:
        super().__init__(message, place=f"{file}:{line}" if line else file)
        self.line = line
        self.code = code


def read_text(path: Path, shown_as: str) -> str:
    """UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(CHAIN_FILE_BYTES + 1)
        if len(data) > CHAIN_FILE_BYTES:
            message = f"the file is past the limit of {CHAIN_FILE_BYTES // 1_000_000} MB."
            raise BadFile(message, shown_as, code="limit")
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFile("the file is not UTF-8 text. Save it as UTF-8.", shown_as, line) from None
    except OSError as error:
        raise BadFile(f"the file cannot be read: {error.strerror}.", shown_as) from None


def write_text(path: Path, text: str) -> None:
    """Whole or not at all. A file that exists keeps its mode, byte order mark, line ends and links to it."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.read_bytes() if path.exists() else None
    if old is not None and not os.access(path, os.W_OK):
        raise PcError("the file is read-only.", place=str(path))
    data = (text.replace("\n", "\r\n") if old and b"\r\n" in old else text).encode()
    fresh = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        fresh.touch(0o600 if old is not None or path.name == DOTENV_FILE else 0o666)
        fresh.write_bytes(BOM_UTF8 + data if old and old.startswith(BOM_UTF8) else data)
        if old is not None:
            shutil.copymode(path, fresh)
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)

"""Reading a user's text file."""

import stat
from pathlib import Path

from pcli.errors import PcError
from pcli.model.limits import CHAIN_FILE_BYTES


class BadFile(PcError):
    """A file that cannot be read as text. `code` is its check code."""

    def __init__(self, message: str, file: str, line: int = 0, code: str = "unreadable") -> None:
        super().__init__(message, place=f"{file}:{line}" if line else file)
        self.line = line
        self.code = code


def read_text(path: Path, shown_as: str) -> str:
    """UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise BadFile("this is a folder, not a file.", shown_as)
        if status.st_size > CHAIN_FILE_BYTES:
            message = f"the file is past the limit of {CHAIN_FILE_BYTES // 1_000_000} MB."
            raise BadFile(message, shown_as, code="limit")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFile("the file is not UTF-8 text. Save it as UTF-8.", shown_as, line) from None
    except OSError as error:
        raise BadFile(f"the file cannot be read: {error.strerror}.", shown_as) from None

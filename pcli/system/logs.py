"""Reading and masking an attempt's log, in flat memory."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pcli.core.secrets import BEFORE_A_PASSWORD, Masker
from pcli.system.files import replacing

_CHUNK = 1 << 20  # bytes
_TAIL = 16_384  # bytes; more than any screen or message shows
_LONGEST_URL = 1024  # bytes, up to the end of its password


def masked_chunks(
    file: BinaryIO, masker: Masker, may_grow: Callable[[], bool] = lambda: False
) -> Iterator[bytes]:
    """The rest of the file. No chunk ends inside a secret. At the file's end, `may_grow` waits for more."""
    reach = max(_LONGEST_URL, len(masker.encoded[0]) if masker.encoded else 0)
    held, is_last_pass = b"", False
    while True:
        if chunk := file.read(_CHUNK):
            data = masker.data(held + chunk)
            # Each line of a secret is masked by itself too, so a whole line is safe to show.
            safe = (
                max(len(data) - reach, 0)
                if len(chunk) == _CHUNK
                else max(len(data) - reach, data.rfind(b"\n") + 1)
            )
            held = data[safe:]
            yield data[:safe]
        elif is_last_pass:
            yield held
            return
        else:
            is_last_pass = not may_grow()


def growing_chunks(path: Path, masker: Masker, may_grow: Callable[[], bool]) -> Iterator[bytes]:
    with path.open("rb") as log:
        yield from masked_chunks(log, masker, may_grow)


def end_of_log(path: Path, size: int, masker: Masker, is_growing: bool) -> tuple[bytes, int]:
    """About the last `size` bytes, masked, and how many come before them. Raises OSError."""
    reach = max(_LONGEST_URL, len(masker.encoded[0]) if masker.encoded else 0)
    with path.open("rb") as log:
        start = log.seek(max(0, log.seek(0, os.SEEK_END) - size - reach))
        written = log.read(size + reach)
    data = masker.data(written)
    if is_growing and (settled := _before_half_a_secret(written, masker, reach)) < len(written):
        # The cut may itself divide a whole secret, so only what both agree on is safe.
        data = os.path.commonprefix([data, masker.data(written[:settled])]) or b""  # noqa: RUF071
    if start:  # the read may have begun inside a secret
        cut = data.find(b"\n", 0, reach) + 1 or reach
        data, start = data[cut:], start + cut
    return data, start


def _before_half_a_secret(data: bytes, masker: Masker, reach: int) -> int:
    """Up to where the open last line holds nothing that the next bytes could make a secret."""
    line = max(len(data) - reach, data.rfind(b"\n") + 1, data.rfind(b"\r") + 1)
    lead = re.compile(BEFORE_A_PASSWORD.encode()).search(data, line)
    for place in range(line, end := lead.start() if lead else len(data)):
        rest = data[place:]
        if any(secret.startswith(rest) for secret in masker.encoded):
            return place
    return end


def mask_log(path: str, masker: Masker, has_writer: bool = False) -> None:
    """Rewrites the log if it holds a secret, so that it stays masked once the secret is forgotten.

    A process that still has it open could add one later, so then it is rewritten in any case.
    """
    try:
        if not masker.encoded or not (has_writer or os.stat(path).st_size):
            return
        with open(path, "rb") as log:
            if has_writer or _holds_secret(log, masker):
                log.seek(0)
                _replace(path, log, masker)
    except FileNotFoundError:
        pass


def last_lines(path: Path, count: int, masker: Masker) -> list[str]:
    """Empty if the log is gone. A carriage return ends a line, as progress bars mean it to."""
    margin = sum(map(len, masker.encoded[:1]))
    try:
        with path.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            start = log.seek(max(0, size - _TAIL - margin))
            data = masker.data(log.read(_TAIL * 4 + margin))
    except OSError:
        return []
    if start:  # the read may have begun inside a secret
        data = data[min(margin, data.find(b"\n") + 1 or margin) :]
    text = (data[-_TAIL // 2 :] if size > _TAIL else data).decode(errors="backslashreplace")
    return [line for line in re.split(r"[\r\n]+", text) if line.strip()][-count:]


def _holds_secret(log: BinaryIO, masker: Masker) -> bool:
    held = b""
    while chunk := log.read(_CHUNK):
        data = held + chunk
        if masker.finds(data):
            return True
        held = data[-len(masker.encoded[0]) :]
    return False


def _replace(path: str, log: BinaryIO, masker: Masker) -> None:
    try:
        with replacing(Path(path), 0o600) as output:
            output.writelines(masked_chunks(log, masker))
    except FileNotFoundError:
        return  # another process has masked the log too, and has cleared our copy away
    except OSError as error:
        # Losing most of the log is better than showing a secret later. Its end has the cause of a failure.
        note = f"pc: no room for a masked copy of this log ({error.strerror}), so only its end is kept."
        end = last_lines(Path(path), _TAIL, masker)
        with suppress(OSError):
            Path(path).write_bytes("\n".join([*end, note, ""]).encode())

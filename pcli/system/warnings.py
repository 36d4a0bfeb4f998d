"""How a step's process hands warnings to its runner: as the lines of the file that $PC_WARNINGS names."""

import os

from pcli.core import limits
from pcli.errors import sendable_form

VARIABLE = "PC_WARNINGS"
sendable_forms: dict[str, str] = {}  # of this process's warnings
told: list[str] = []  # the same for all of them, in their order


def warn(message: str, *, sendable: str | bool = False) -> None:
    """Prints a warning and, inside a step, keeps it with the run. `sendable` is as for an error."""
    line = " ".join(message.splitlines()).strip()
    told.append(sendable_form(line, sendable))
    if sendable:
        sendable_forms[line] = told[-1]
    print(f"warning: {line}", flush=True)
    if path := os.environ.get(VARIABLE):
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{line}\n")


def take_warnings(path: str) -> list[str]:
    """The first warnings in the file, and a count of the others. It is deleted, since it is not masked."""
    if not os.access(path, os.F_OK):  # most steps have none, and asking is quicker than failing
        return []
    try:
        with open(path, "rb") as file:
            text = file.read(limits.OUTPUT_BYTES).decode(errors="replace")
        os.unlink(path)
    except OSError as error:
        return [f"its warnings cannot be read: {error.strerror}"]
    return first_warnings(list(dict.fromkeys(filter(None, map(str.strip, text.split("\n"))))))


def first_warnings(messages: list[str]) -> list[str]:
    """No more than an instance keeps."""
    if len(messages) <= limits.WARNINGS_PER_INSTANCE:
        return messages
    kept = limits.WARNINGS_PER_INSTANCE - 1
    return [*messages[:kept], f"and {len(messages) - kept:,} more warnings"]

"""What to tell a requester of an exception that a use case has raised."""

from pcli.errors import PcError
from pcli.system import machine


def as_expected(error: Exception) -> PcError:
    if isinstance(error, PcError):
        return error
    if isinstance(error, OSError):
        return PcError(f"{error.strerror or error}.", place=str(error.filename or ""))
    if isinstance(error, UnicodeError):
        return PcError("an argument or a file's name is not UTF-8 text.")
    if type(error).__module__ == "sqlite3":
        if machine.is_lack_of_room(error):
            return machine.DiskFullError()
        return PcError(f"the state cannot be used: {error}.")
    return PcError(
        f"a fault in pc itself: {error!r}.", hint="Please report it; PC_TRACEBACK=1 shows the details."
    )

"""Expected errors. The command line prints them in one place, without a traceback."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

NOT_SENDABLE = "its text may quote rows, so only `pc log` shows it"


def sendable_form(text: str, sendable: str | bool) -> str:
    """What may leave the machine: the text if `sendable` is True, or the words that it gives instead."""
    return text if sendable is True else sendable or NOT_SENDABLE


class PcError(Exception):
    """A wrong call or a refusal.

    If it fails a step that works on rows, people are sent only what `sendable` allows, and never the hint.
    """

    exit_code = 2

    def __init__(
        self, message: str, *, hint: str = "", place: str = "", sendable: str | bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.place = place
        self.sendable = sendable_form(message, sendable)

    def __str__(self) -> str:
        text = f"{self.place}: {self.message}" if self.place else self.message
        return f"{text} {self.hint}" if self.hint else text


class StepError(PcError):
    """Fails the attempt in which it is raised, and is shown as the cause."""

    exit_code = 1


@contextmanager
def refusing(mask: Callable[[str], str] = str) -> Iterator[None]:
    """Outside a run, what would fail a step refuses the command. Its text may quote a secret."""
    try:
        yield
    except StepError as error:
        raise PcError(mask(error.message), hint=mask(error.hint), place=mask(error.place)) from None


class NotAllowedError(PcError):
    """A token's role or limit forbids it."""


class NotFoundError(PcError):
    """A request by HTTP names a chain or run that does not exist."""


class StaleError(PcError):
    """What a form is about has changed since the form was opened."""


class FieldError(PcError):
    """One value of a request by HTTP is wrong. A form marks `field`, and says `plain` beside it."""

    def __init__(self, field: str, message: str, *, hint: str = "", plain: str = "") -> None:
        super().__init__(message, hint=hint)
        self.field, self.plain = field, plain


class UnavailableError(PcError):
    """A request by HTTP cannot be served, through no fault of its own."""


class OtherAccountError(PcError):
    def __init__(self, folder: object, owner: str) -> None:
        message = f"{folder} belongs to {owner}, and only that account may use the project's state."
        super().__init__(message, hint=f"Work as {owner}.")
        self.owner = owner


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or nothing if none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f"Did you mean {spellings[near[0]]}?" if near else ""

"""Held rows: what a run writes into a table is held until the run is past its gates and approvals."""

from typing import Literal

from msgspec import Struct

# ahead: the run is at work, and the step has yet to decide. gone: the run was pruned.
# missed: another chain has loaded the rows after the gate began.
HoldStatus = Literal["ahead", "waiting", "failed", "unreached", "gone", "missed"]


class HeldRows(Struct, frozen=True):
    connection: str
    table: str  # in lower case, with * for what only a later step will know
    writer: str = ""  # the id of the instance that wrote them
    # If the run loads nothing into the table: those that others have loaded within this time.
    since: float = 0.0
    until: float = 0.0


class Hold(Struct, frozen=True):
    """As a load or a transfer is told of it."""

    rows: HeldRows
    status: HoldStatus
    run: int
    chain: str
    step: str  # with its item, like CHECK[DE]
    is_approval: bool


class Holds(Struct, frozen=True):
    standing: tuple[Hold, ...] = ()
    as_of: float | None = None  # set in a chain with gates or approvals, whose other runs may load meanwhile
    repaired: tuple[Hold, ...] = ()  # of this run itself, on the rows of loads that a repair runs again

"""`notify` on chains and steps."""

from pcli.model.chain import Chain
from pcli.model.placeholders import Scope
from pcli.model.run import Instance, Run
from pcli.model.secrets import Masker
from pcli.store.state import State


def step_ended(
    state: State, run: Run, chain: Chain, instance: Instance, scope: Scope, masker: Masker
) -> None:
    """Call in the transaction that saves the instance."""


def run_ended(state: State, run: Run) -> None:
    """Call in the transaction that ends the run."""

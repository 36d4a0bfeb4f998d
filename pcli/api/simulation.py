"""What a chain would do."""

from pcli.api.access import opened
from pcli.api.requester import Requester
from pcli.reports import simulation
from pcli.reports.run import RunReport, StepReport
from pcli.reports.simulation import Scenario, Simulation

__all__ = ["RunReport", "Scenario", "Simulation", "StepReport", "simulate"]


def simulate(requester: Requester, chain: str, scenario: Scenario) -> Simulation:
    """Walks the modified version, and runs and records nothing."""
    with opened(requester, strict=True) as state:
        return simulation.simulate(state, chain, scenario)

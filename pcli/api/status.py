"""What needs attention in a project, and which chains it has."""

from contextlib import closing

from pcli.alerts.findings.run_findings import Finding
from pcli.alerts.findings.unsettled import OpenFinding
from pcli.api.access import acting_for, located
from pcli.api.requester import Requester
from pcli.chains.opening import locate, open_at
from pcli.core.token import Token
from pcli.daemon.service import is_installed
from pcli.reports.monitor import STRIP_RUNS, LiveProgress, MonitorRow, chain_rows
from pcli.reports.status import Overview, checked_overview, overview_of
from pcli.store import versions
from pcli.store.outbox import Stuck
from pcli.store.schedules import Pause

__all__ = ["STRIP_RUNS", "Finding", "LiveProgress", "MonitorRow", "OpenFinding", "Overview", "Pause", "Stuck"]


def overview(
    requester: Requester, rows: int | None = None, *, with_chains: bool = False, token: Token | None = None
) -> Overview:
    """Answers also when the state cannot be read. `rows` limits each of its lists of runs.

    `with_chains` adds the monitor's row for each active chain.
    """

    def read() -> Overview:
        with closing((state := open_at(site)).db):
            hidden = [name for name in versions.known_names(state) if not token.covers(name)] if token else []
            found = overview_of(state, is_installed(state), rows, hidden)
            return found._replace(chains=chain_rows(state)) if with_chains else found

    with located(requester) as site:
        return checked_overview(site, read)


def chain_names(requester: Requester) -> list[str]:
    """Those that are active or have a file. For completing a name, so it gives no notices."""
    from pcli.chains.modified import read_project_files

    with acting_for(requester), closing((state := open_at(locate(requester.root))).db):
        return sorted({*versions.active_names(state), *read_project_files(state.root, state.settings).names})

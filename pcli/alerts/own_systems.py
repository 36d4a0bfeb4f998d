"""The watchdog's third check: what a step's own system says of it, beside the run's log.

A subchain's run needs nothing here: `findings` always follows a `chain` step down to it.
"""

from __future__ import annotations

from collections.abc import Mapping

from pcli.alerts.findings import Culprit, Finding
from pcli.errors import PcError
from pcli.model.placeholders import Scope, fill
from pcli.model.values import plural
from pcli.store import runs
from pcli.store.state import State

_LOADS = ("infopackage", "dtp")
_STEPS_ASKED = 3  # of one finding


class OwnSystems:
    def __init__(self, state: State, env: Mapping[str, str]) -> None:
        self._state, self._env = state, env
        self._unreadable: dict[str, str] = {}  # by URL, so that a database that hangs is waited for once

    def checked(self, finding: Finding) -> Finding:
        answers = [self._answer(culprit) for culprit in finding.culprits[:_STEPS_ASKED]]
        return finding._replace(message="; ".join([finding.message, *filter(None, answers)]))

    def _answer(self, culprit: Culprit) -> str:
        """Each kind of step that has a system of its own is asked here."""
        if culprit.step.type in _LOADS:
            return self._request(culprit)
        return ""

    def _request(self, culprit: Culprit) -> str:
        from pcli.process_types.loading import connection_url
        from pcli.warehouse.monitor import request_of

        run, instance, step = culprit
        scope, url = Scope(self._env, run.params), ""
        try:
            connection = fill(step.params.get("connection", "warehouse"), scope)
            url = connection_url(self._state.settings, connection, scope)
            if url in self._unreadable:
                return self._unreadable[url]
            request = request_of(url, self._state.root, runs.instance_id(run, instance))
        except PcError as error:
            self._unreadable[url] = f"its request cannot be read: {error.message.rstrip('.')}"
            return self._unreadable[url]
        if request is None:
            return f"{step.name} made no request, so no row landed"
        if request.status == "success":
            rows = plural(request.rows_written, "row")
            return f"request {request.number} did commit {rows}, and a repair will not load them again"
        if request.status in ("failed", "crashed"):
            return f"request {request.number} {request.status}, so no row landed"
        return f"request {request.number} is {request.status}"

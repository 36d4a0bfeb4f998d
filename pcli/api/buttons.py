"""Which buttons a page has: the orders that fit how things stand, and that the token may give."""

from collections.abc import Callable, Iterable, Iterator

from pcli.alerts.findings.run_findings import Finding
from pcli.api.rights import Order, Rights
from pcli.core.chain import Chain
from pcli.core.flow.machine import Flow, Graph
from pcli.core.flow.repair import run_afresh
from pcli.core.remedy import Command
from pcli.core.run import LIVE, PASSED, REPAIRABLE, Run
from pcli.core.secrets import Masker
from pcli.core.token import Token
from pcli.core.values import NAME_PATTERN
from pcli.errors import PcError
from pcli.reports.run import OpenApproval, RunReport, StepReport
from pcli.runs import reach, waits
from pcli.runs.manual import branch_when_skipped
from pcli.runs.repair import refuse_unmendable
from pcli.runs.targets import find_step
from pcli.steps.registry import control_uses
from pcli.store import runs, standing, versions
from pcli.store.schedules import Pause
from pcli.store.state import State

PlacedButtons = dict[tuple[str, object], list[Order]]  # by what they stand beside, such as ("step", "LOAD")
_MOST_FOR_A_FINDING = 5


class Buttons:
    """For one page. Runs are as they stand, and not masked."""

    def __init__(self, state: State, token: Token) -> None:
        self._state, self._token, self._rights = state, token, Rights(state, token)
        self._operates = token.may("repair")

    def of_chain(self, chain: Chain) -> list[Order]:
        """For an active one."""
        if not self._operates:
            return []
        events = [*chain.start.event, *chain.start.events]
        events = [each for each in events if reach.started_by(self._state, each)]
        events += [name for _, name in control_uses(chain, "waits_for_event")]
        return self._allowed([Order("start", chain.name), *_raises(events), Order("pause", chain.name)])

    def of_night(self, chain: str, date: str) -> list[Order]:
        return self._allowed([Order("start", chain, date=date)])

    def of_all_chains(self) -> list[Order]:
        return self._allowed([Order("pause", "")])

    def of_pauses(self, pauses: Iterable[Pause]) -> PlacedButtons:
        return {
            ("pause", (each.chain, each.user)): self._allowed([Order("resume", each.chain, by=each.user)])
            for each in pauses
        }

    def of_approvals(self, asking: Iterable[OpenApproval]) -> PlacedButtons:
        return {
            ("approval", each.id): self._allowed(
                Order(verb, str(each.run.id), step=each.step, wait_id=each.id)
                for verb in ("approve", "reject")
            )
            for each in asking
        }

    def of_finding(self, finding: Finding) -> list[Order]:
        commands = (command for each in finding.remedies for command in each.commands)
        orders = [*filter(None, map(_order_of, commands))][:_MOST_FOR_A_FINDING]
        if finding.run:
            if finding.kind in ("failed", "crashed") and not finding.remedies:
                orders.append(Order("repair", str(finding.run.id)))
            orders.append(Order("ack", str(finding.run.id)))
        elif finding.chain:
            orders.append(Order("ack", finding.chain, finding=finding.identity.key))
        return self._allowed(orders)

    def of_warnings(self, run: int) -> list[Order]:
        return self._allowed([Order("ack", str(run))])

    def is_beyond_limit(self, run: int) -> bool:
        """Whether an operator's token lacks a chain that it needs to act on the run."""
        return self._operates and not self.of_warnings(run)

    def of_waits(self, run: int) -> list[Order]:
        """To raise what it waits for, also in its subchains."""
        return self._allowed(_raises(self._awaited_in_family(run))) if self._operates else []

    def of_run(self, run: Run, report: RunReport) -> list[Order]:
        target, orders = str(run.id), list[Order]()
        for command in report.repair.commands if report.repair else ():
            # A run that could not begin needs a new start.
            orders += (
                [Order("repair", target)] if command.verb == "repair" else filter(None, [_order_of(command)])
            )
        orders += self.of_waits(run.id) if run.status in LIVE else []
        if report.has_open_finding or (report.warnings and run.status == "success" and not run.acknowledged):
            orders.append(Order("ack", target))
        if (run.status in LIVE or run.resumable) and not run.stopping:
            orders.append(Order("cancel", target))
        return self._allowed(orders)

    def of_steps(self, run: Run, chain: Chain, steps: Iterable[StepReport]) -> PlacedButtons:
        """Also of their items."""
        if not (self._operates and _passes(refuse_unmendable, self._state, run)):
            return {}
        target, awaited = str(run.id), self._awaited(run.id)

        def orders(step: StepReport, may_skip: bool) -> Iterator[Order]:
            if step.name in awaited:
                yield from _raises([awaited[step.name]])
            if step.status in REPAIRABLE or any(each.status in REPAIRABLE for each in step.items or ()):
                yield Order("repair", target, step=step.name)
            if may_skip and (step.status in REPAIRABLE or step.status == "waiting"):
                yield Order("skip", target, step=step.name)
            if step.status in LIVE and run.status in LIVE:
                yield Order("cancel", target, step=step.name)

        found: PlacedButtons = {}
        for step in (each for each in steps if each.status not in (*PASSED, "not_run")):
            may_skip = _passes(branch_when_skipped, find_step(chain, step.name.partition("[")[0]))
            for each in (step, *(step.items or ())):
                found["step", each.name] = list(filter(self._rights.allow, orders(each, may_skip)))
        return found

    def of_reloads(self, reloads: Iterable[tuple[int, str]]) -> list[Order]:
        """To repair from each of these runs and steps."""
        return self._allowed(Order("repair", str(run), afresh_from=step) for run, step in reloads)

    def _allowed(self, orders: Iterable[Order]) -> list[Order]:
        found: list[Order] = []
        for order in orders:
            if order not in found and self._rights.allow(order) and _passes(self._refuse_misfit, order):
                found.append(order)
        return found

    def _refuse_misfit(self, order: Order) -> None:
        state = self._state
        if order.verb in ("start", "pause") and order.target:
            versions.active(state, order.target)
        elif order.verb == "repair":
            refuse_unmendable(state, run := standing.get(state, int(order.target)))
            if order.afresh_from:
                graph = Graph(versions.chain(state, run.chain, run.version))
                run_afresh(Flow(graph, standing.instances(state, run)), order.afresh_from)

    def _awaited(self, run: int) -> dict[str, str]:
        """The event of each step or item that waits for one."""
        state = self._state
        found = {
            each.label: each.wait.event
            for each in runs.instances(state, run, "waiting")
            if each.wait and each.wait.event and not waits.is_over(state, runs.get(state, run), each)
        }
        return Masker(runs.secrets_of(state, run)).values(found) if found else {}

    def _awaited_in_family(self, run: int) -> Iterator[str]:
        yield from self._awaited(run).values()
        for child in runs.select(self._state, "parent = ? AND ended IS NULL", run):
            if self._token.covers(child.chain):
                yield from self._awaited_in_family(child.id)


def _raises(events: Iterable[str]) -> list[Order]:
    """Not of a name that has a placeholder, or is masked."""
    return [Order("raise", each) for each in dict.fromkeys(events) if NAME_PATTERN.fullmatch(each)]


def _order_of(command: Command) -> Order | None:
    """None if no form does the same."""
    options = dict(command.options)
    if command.verb == "repair":
        return Order("repair", command.arguments[0], afresh_from=options.get("--from"))
    if command.verb == "run" and options.keys() == {"--date"} and not command.params:
        return Order("start", command.arguments[0], date=options["--date"])
    return None


def _passes(check: Callable[..., object], *values: object) -> bool:
    try:
        check(*values)
    except PcError:
        return False
    return True

"""What a repair or a skip does to a run's instances."""

from collections.abc import Container, Iterable

from pcli.errors import PcError
from pcli.flow.graph import is_collector, join_of
from pcli.flow.machine import Flow
from pcli.model.chain import ALWAYS, END
from pcli.model.run import LIVE, PASSED, Instance


def reopen(flow: Flow, instances: Iterable[Instance]) -> None:
    """Gives ended instances a fresh set of attempts."""
    instances = list(instances)
    only_cleanups = all(instance.via == END for instance in instances)
    for instance in instances:
        if only_cleanups or instance.via != END:
            instance.status, instance.branch = "queued", None
            instance.attempts_before = instance.attempts
            instance.started = instance.ended = instance.exit_code = instance.retry_at = None
            instance.reason = ""
            flow.touch(instance)
    _go_on(flow, keep=instances if only_cleanups else [])


def run_afresh(flow: Flow, step: str) -> None:
    """Replaces the step's instances, and all that they led to."""
    originals = list(flow.standing[step])
    if not originals:
        raise PcError(
            f"the run never reached {step}.", hint="Repair or skip the step before it, or name that one."
        )
    replaced = _consequences(flow, originals)
    for instance in replaced:
        if instance.status == "running":
            raise PcError(f"{instance.label} is still running.", hint="Wait for it, or cancel it first.")
    for instance in replaced:
        _replace(flow, instance)
    fresh = [flow.add(step, original.cause, original.via) for original in originals]
    _go_on(flow, keep=fresh)


def ask_again(flow: Flow, reopened: list[Instance], approvals: Container[str]) -> list[str]:
    """Replaces the approvals that the reopened instances had led to, and gives their names.

    One stays if a step has acted on its answer, for that step must not run twice.
    """
    sources = [flow.instances[each.item_of or each.number] for each in reopened if each.step not in approvals]
    renewed = []
    for asked in (each for each in _consequences(flow, sources) if each.step in approvals):
        following = _consequences(flow, [asked])
        if not (asked.replaced or any(_has_acted(flow, x) for x in following if x.step not in approvals)):
            renewed.append(asked.step)
            for instance in following:
                _replace(flow, instance)
    if renewed:
        _go_on(flow, keep=[])
    return renewed


def acted_after(flow: Flow, earlier: str, step: str) -> str | None:
    """A step that has acted on the result of `earlier`, and would do so again if `step` ran afresh."""
    again = _consequences(flow, list(flow.standing[step]))
    if not any(each.status in PASSED and each not in again for each in flow.standing[earlier]):
        return None
    later = flow.graph.descendants([earlier])
    return next((each.step for each in again if each.step in later and _has_acted(flow, each)), None)


def count_as_success(flow: Flow, instances: Iterable[Instance], branch: str | None) -> None:
    instances = list(instances)
    for instance in instances:
        instance.status, instance.branch = "skipped", branch
        instance.retry_at = instance.wait = None
        flow.reopen_owner(instance)
        flow.touch(instance)
    _go_on(flow, keep=instances)


def always_successors(flow: Flow, instances: Iterable[Instance]) -> list[str]:
    """The steps that have run on an `always` link of these, and so will not run again."""
    sources = {instance.step for instance in instances}
    return sorted(
        {
            step.name
            for source in sources
            for step, link in flow.graph.successors[source]
            if link.on == ALWAYS and any(each.status not in LIVE for each in flow.standing[step.name])
        }
    )


def _has_acted(flow: Flow, instance: Instance) -> bool:
    """A subchain or an item that is under way or has failed may have done a part of its work."""
    if is_collector(flow.graph.steps[instance.step]):
        return False
    return instance.status in ("running", "success") or bool(instance.child or instance.item_count)


def _consequences(flow: Flow, instances: list[Instance]) -> list[Instance]:
    found = {instance.number: instance for instance in instances}
    pending = list(instances)
    caused: dict[int, list[Instance]] = {}
    for instance in flow.instances.values():
        if not instance.replaced:
            caused.setdefault(instance.cause, []).append(instance)
    while pending:
        source = pending.pop()
        joins = [step for step, _ in flow.graph.successors[source.step] if join_of(step) == "all"]
        joined = [each for step in joins for each in flow.standing[step.name]]
        for instance in (*caused.get(source.number, ()), *joined):
            if instance.number not in found:
                found[instance.number] = instance
                pending.append(instance)
    return list(found.values())


def _replace(flow: Flow, instance: Instance) -> None:
    instance.replaced = True
    if instance.status in LIVE:
        instance.status = "cancelled"
    flow.touch(instance)
    for item in flow.items.get(instance.number, ()):
        _replace(flow, item)


def _go_on(flow: Flow, keep: list[Instance]) -> None:
    """The run will end once more, so its `after: end` steps are due again."""
    kept = {instance.item_of or instance.number for instance in keep}
    for step in flow.graph.cleanups:
        for instance in flow.standing[step.name]:
            if instance.number in kept or instance.replaced:
                continue
            if any(each.status == "running" for each in (instance, *flow.items[instance.number])):
                raise PcError(f"{step.name} is cleaning up after the run.", hint="Try again when it is done.")
            _replace(flow, instance)
    flow.index()
    flow.advance()

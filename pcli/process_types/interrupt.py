"""`interrupt`: waits for an event, a time or a file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pcli.model.chain import Step
from pcli.model.process_type import Action, Context, Flaw, Params, ProcessType, Site, Use, Wait
from pcli.model.values import Duration, Name, TimeOfDay, doc


class InterruptParams(Params, frozen=True):
    event: Annotated[Name | None, doc("Waits until this event has been raised.")] = None
    at: Annotated[TimeOfDay | None, doc("Waits until this time of day.")] = None
    delay: Annotated[Duration | None, doc("Waits this long.")] = None
    file: Annotated[str | None, doc("Waits for a new or changed file that matches.")] = None
    settle: Annotated[Duration, doc("How long the file must have been still.")] = 2.0
    max_age: Annotated[Duration | None, doc("Older raises and files do not count.")] = None
    until: Annotated[TimeOfDay | None, doc("Gives up, in error, at this time of day.")] = None


class Interrupt(ProcessType[InterruptParams]):
    name = "interrupt"
    category = "Control"
    summary = "Waits for an event, a time or a file, using no process"
    params = InterruptParams
    runs_process = False
    has_effect = False

    def act(self, params: InterruptParams, context: Context) -> Action:
        moment = context.moment_of(params.at) if params.at else None
        if params.delay is not None:
            moment = context.now.timestamp() + params.delay
        give_up = context.moment_of(params.until) if params.until else None
        is_delay = params.delay is not None
        return Wait(params.event, moment, params.file, params.settle, params.max_age, give_up, is_delay)

    def flaws(self, params: InterruptParams, site: Site) -> Iterator[Flaw]:
        given = [key for key in ("event", "at", "delay", "file") if getattr(params, key) is not None]
        if not given:
            yield Flaw("missing-key", "an interrupt needs `event`, `at`, `delay` or `file`.")
        elif len(given) > 1:
            message = f"an interrupt waits for one thing, but has `{given[0]}` and `{given[1]}`."
            yield Flaw("bad-value", f"{message} Make two steps of it.", given[1])
        elif params.max_age is not None and given[0] in ("at", "delay"):
            yield Flaw("bad-value", "`max_age` goes only with `event` or `file`.", "max_age")

    def uses(self, params: InterruptParams) -> Iterator[Use]:
        if params.event:
            yield Use("waits_for_event", params.event)

    def planned_delay(self, step: Step) -> float | None:
        return float(step.params["delay"]) if "delay" in step.params else None

    def planned_time(self, step: Step) -> str | None:
        return step.params.get("at")

    def waits_for_file(self, step: Step) -> bool:
        return bool(step.params.get("file"))

    def can_give_up(self, step: Step) -> bool:
        return bool(step.params.get("until"))

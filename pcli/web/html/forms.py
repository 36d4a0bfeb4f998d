"""The words of the buttons and forms: what will happen, and what did."""

from collections.abc import Mapping
from typing import NamedTuple

from pcli.api.actions import Receipt
from pcli.api.forms import FormFacts
from pcli.api.rights import Order
from pcli.core.text import first_few
from pcli.errors import FieldError, PcError

_BUTTONS = {"ack": "Acknowledge", "cancel": "Cancel run"}
_EFFECTS = {
    "skip": "It counts as a success without doing its work, and the steps after it run.",
    "ack": "It no longer needs attention, and nobody is reminded. Nothing is repaired, and a run keeps its "
    "status.",
    "pause": "Starts are held until this pause is ended, except those by hand. Runs under way go on.",
    "resume": "This pause ends. The starts that it held begin, unless another pause holds them.",
    "approve": "The step succeeds, and the run goes on.",
    "reject": "The step fails. Only the steps that handle its failure run after it.",
}
_OVERLAPS = {
    "queue": "a new run waits its turn",
    "skip": "a start is skipped",
    "allow": "a new run works at the same time",
}
_DONE = {
    "skip": "Skipped", "cancel": "Cancelled", "ack": "Acknowledged", "pause": "Paused", "resume": "Resumed",
    "approve": "Approved", "reject": "Rejected", "raise": "Raised",
}  # fmt: skip


class ActionForm(NamedTuple):
    order: Order
    facts: FormFacts
    typed: Mapping[str, str]  # by field, the hidden ones too
    refusal: PcError | None = None

    @property
    def title(self) -> str:
        order, run = self.order, self.facts.run
        subject = _subject(order, f"{run.chain} #{run.id}" if run else "")
        verb = "Acknowledge" if order.verb == "ack" else order.verb.capitalize()
        return f"{verb} {subject}" + (f", paused by {order.by}" if order.by else "")

    @property
    def submit(self) -> str:
        order = self.order
        if order.verb == "cancel":
            return f"End this {_part(order.step)} now" if order.step else "End the whole run now"
        return "Acknowledge" if order.verb == "ack" else order.verb.capitalize()

    @property
    def effect(self) -> str:
        order, facts = self.order, self.facts
        live = first_few([f"run {each}" for each in facts.live], 5)
        if order.verb == "start" and facts.giving_way:
            return (
                f"With the same params and no date, this takes the place of run {facts.giving_way[0]}, "
                f"which only waits. Otherwise, {_OVERLAPS[facts.overlap]}."
            )
        if order.verb == "start":
            return (
                f"Not over yet: {live}. Until then, {_OVERLAPS[facts.overlap]}."
                if live
                else "A new run starts."
            )
        if order.verb == "raise":
            said = [f"These start on it: {first_few(facts.starts)}."] * bool(facts.starts)
            said += [f"These wait for it: {live}."] * bool(live)
            return " ".join(said) or "Nothing waits for it now. It is kept for a step that waits later."
        if order.afresh_from:
            return f"{order.afresh_from} and all that follows it run again, also what has succeeded."
        if order.verb == "repair":
            failed = order.step or first_few(facts.culprits, 5)
            return (
                f"What has failed runs again{f': {failed}' if failed else ''}. What has succeeded does not."
            )
        if order.verb == "cancel" and order.step:
            return f"Only this {_part(order.step)} is ended. It fails with no retry, and the others go on."
        if order.verb == "cancel":
            return "All its steps are ended, and only its clean-up still runs. A repair can take it up again."
        return _EFFECTS[order.verb]

    @property
    def wrong_field(self) -> str:
        field = self.refusal.field if isinstance(self.refusal, FieldError) else ""
        name = field.removeprefix("param.")
        return "more" if name != field and name not in self.facts.params else field

    @property
    def problem(self) -> str:
        if self.facts.outcome:
            return f"This question is no longer open, so your answer does not count: {self.facts.outcome}"
        text = (isinstance(self.refusal, FieldError) and self.refusal.plain) or str(self.refusal or "")
        return text[:1].upper() + text[1:]


def label_of(order: Order) -> str:
    """Of its button."""
    if order.afresh_from:
        return f"Repair from {order.afresh_from}"
    if order.verb == "raise":
        return f"Raise {order.target}"
    if order.date:
        return f"Start for {order.date}"
    if order.verb == "cancel" and order.step:
        return f"Cancel {_part(order.step)}"
    if order.verb == "pause" and not order.target:
        return "Pause all"
    return _BUTTONS.get(order.verb) or order.verb.capitalize()


def told(order: Order, receipt: Receipt) -> list[str]:
    """What came of it: its look, one sentence, and the remarks."""
    answer, remarks = receipt.answer, list(receipt.remarks)
    subject = _subject(order, f"run {receipt.run} of {answer['chain']}" if receipt.run else "")
    if order.verb == "start" and answer["status"] == "skipped":
        return ["warning", f"{order.target} was not started: {answer['reason']}.", *remarks]
    if order.verb in ("start", "repair"):
        what = subject if order.verb == "start" else f"the repair of {subject}"
        look = "warning" if receipt.is_doubtful else "waiting begun" if receipt.obstacle else "running begun"
        sentence = f"Queued {what}: {receipt.obstacle}." if receipt.obstacle else f"Started {what}."
        return [look, sentence, *remarks]
    if receipt.run is None:
        woken, more = answer.get("woken", ()), len(answer.get("started", ())) - len(receipt.starts)
        reached = [f"It has reached {first_few([f'run {each}' for each in woken])}."] * bool(woken)
        remarks = [*reached, *receipt.starts, *[f"And {more:,} more."] * bool(more), *remarks]
    is_void = order.verb == "raise" and not (answer["started"] or answer["woken"])
    look = "warning" if is_void or receipt.is_doubtful else "success"
    return [look, f"{_DONE[order.verb]} {subject}.", *remarks]


def _subject(order: Order, run: str) -> str:
    if order.verb == "raise":
        return f"the event {order.target}"
    whole = run or order.target or "all chains"
    if order.afresh_from:
        return f"{whole} from {order.afresh_from}"
    return f"{order.step} in {whole}" if order.step else whole


def _part(step: str | None) -> str:
    return "item" if "[" in (step or "") else "step"

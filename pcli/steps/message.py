"""`message`: sends a message, and fails if it cannot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pcli.core.chain import Step
from pcli.core.process_type import Action, Call, Context, Flaw, Params, ProcessType, Site, Use
from pcli.core.values import doc


class MessageParams(Params, frozen=True):
    to: Annotated[
        tuple[str, ...],
        doc("Who gets the message, as in `notify`."),
    ]
    subject: Annotated[str, doc("The message's subject. Default: the chain's and the step's name.")] = ""
    text: Annotated[
        str, doc("The message's text. Default: the step's description, else which run sends it.")
    ] = ""
    attach: Annotated[
        tuple[str, ...], doc("Files or patterns to attach, up to 25 MB in all. Each must match a file.")
    ] = ()


class MessageStep(ProcessType[MessageParams]):
    name = "message"
    category = "General"
    summary = "Sends an e-mail or a chat message, and fails if it cannot"
    params = MessageParams
    needs_write = True

    def act(self, params: MessageParams, context: Context) -> Action:
        run, step = context.scope.run, context.step
        origin = f"Sent by step {step.name} of {run['chain']}, in run {run['id']} for {run['date']}."
        arguments = {
            "root": str(context.root),
            "run": int(run["id"]),
            "instance": context.instance_id,
            "to": list(params.to),
            "subject": params.subject or f"[pc] {run['chain']}: {step.name}",
            "text": params.text.strip("\n") or step.description or origin,
            "attach": list(params.attach),
            "typed": " ".join([step.params.get("subject", ""), step.params.get("text", step.description)]),
        }
        return Call("pcli.alerts.messages.sender:message_step", arguments)

    def flaws(self, params: MessageParams, site: Site) -> Iterator[Flaw]:
        if not any(params.to):
            yield Flaw("bad-value", "`to` names nobody.", "to")

    def recipients(self, step: Step) -> tuple[str, ...]:
        return tuple(step.params.get("to", ()))

    def uses(self, params: MessageParams) -> Iterator[Use]:
        return (Use("sends_to", recipient) for recipient in params.to)

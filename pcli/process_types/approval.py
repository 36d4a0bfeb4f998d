"""`approval`: asks a person, and waits for the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated

from pcli.model.chain import Chain, Step
from pcli.model.process_type import Action, Context, Params, ProcessType, Use, Wait
from pcli.model.values import doc
from pcli.process_types.registry import subchain_of, type_of


class ApprovalParams(Params, frozen=True):
    to: Annotated[
        tuple[str, ...],
        doc(
            "Who gets the question, with the commands that answer it: e-mail addresses, Apprise URLs, and "
            "names from `recipients`."
        ),
    ] = ()
    text: Annotated[
        str,
        doc(
            "The question. Default: the step's description. Unless the step has a `timeout`, it waits for "
            "an answer for ever."
        ),
    ] = ""


class Approval(ProcessType[ApprovalParams]):
    name = "approval"
    category = "Control"
    summary = "Asks a person, and waits for `pc approve` or `pc reject`"
    params = ApprovalParams
    runs_process = False
    has_effect = False
    needs_answer = True

    def act(self, params: ApprovalParams, context: Context) -> Action:
        return Wait(question=params.text.strip() or context.step.description.strip())

    def recipients(self, step: Step) -> tuple[str, ...]:
        return tuple(step.params.get("to", ()))

    def uses(self, params: ApprovalParams) -> Iterator[Use]:
        return (Use("sends_to", recipient) for recipient in params.to)


def approval_in(step: Step, find_chain: Callable[[str], Chain | None]) -> str | None:
    """Words like "is an approval", if the step is one or runs one at any depth.

    `find_chain` gives a subchain by its name as typed.
    """
    if type_of(step).needs_answer:
        return "is an approval"
    pending, seen = [step], set()
    for each in pending:
        name = subchain_of(each)
        if name and name.lower() not in seen and (chain := find_chain(name)):
            seen.add(name.lower())
            if found := next((inner for inner in chain.steps if type_of(inner).needs_answer), None):
                return f"holds the approval {found.name} of {chain.name}"
            pending += chain.steps
    return None

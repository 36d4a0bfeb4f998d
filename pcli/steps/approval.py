"""`approval`: asks a person, and waits for the answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated

from pcli.core.chain import Chain, Step
from pcli.core.placeholders import could_be
from pcli.core.process_type import Action, Context, Params, ProcessType, Use, Wait
from pcli.core.values import doc
from pcli.steps.registry import subchain_of, type_of


class ApprovalParams(Params, frozen=True):
    to: Annotated[
        tuple[str, ...],
        doc("Who gets the question, as in `notify`."),
    ] = ()
    text: Annotated[
        str,
        doc("The question. Default: the step's description."),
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


def approval_in(step: Step, chains: Mapping[str, Chain], params: Mapping[str, str] = {}) -> str | None:
    """Words like "is an approval", if the step is one or could run one at any depth.

    `chains` are by lower-case name, and `params` are those of the step's run. A subchain's name counts as
    each chain that it could stand for. A subchain that is not among the chains is taken to ask.
    """
    if type_of(step).needs_answer:
        return "is an approval"
    items = {name.lower() for name in step.for_each}
    pending = [(step, {name: value for name, value in params.items() if name.lower() not in items})]
    seen = set()
    for each, known in pending:
        if (typed := subchain_of(each)) is None:
            continue
        possible = [name for name in chains if could_be(typed, name)] if "${" in typed else [typed.lower()]
        meant = [name for name in possible if could_be(typed, name, known)] or possible
        if not meant or meant[0] not in chains:
            return f"may hold an approval in the unknown chain {typed}"
        for chain in (chains[name] for name in meant if name not in seen):
            if found := next((inner for inner in chain.steps if type_of(inner).needs_answer), None):
                return f"holds the approval {found.name} of {chain.name}"
            pending += [(inner, {}) for inner in chain.steps]
        seen.update(meant)
    return None

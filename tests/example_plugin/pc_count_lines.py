"""A process type for pc: fails unless a file has enough lines."""

from typing import Annotated

from pcli.plugin import Action, Call, Context, Params, ProcessType, StepError, doc


class CountParams(Params, frozen=True):
    file: Annotated[str, doc("The file to count.")]
    at_least: Annotated[int, doc("Fewer lines fail the step.")] = 1


class CountLines(ProcessType[CountParams]):
    name = "count_lines"
    category = "Quality"
    summary = "Fails unless a file has enough lines"
    params = CountParams

    def act(self, params: CountParams, context: Context) -> Action:
        return Call("pc_count_lines:count", [params.file, params.at_least])


def count(file: str, at_least: int) -> dict[str, int]:
    with open(file, "rb") as lines:
        found = sum(1 for _ in lines)
    if found < at_least:
        raise StepError(f"{file} has {found} lines, and needs {at_least}.")
    return {"lines": found}

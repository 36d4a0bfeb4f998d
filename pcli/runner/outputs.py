"""Reading the outputs that a step has written to $PC_OUTPUT."""

import re

from pcli.errors import StepError

_BLOCK = re.compile(r"([^=<]+)<<([^=]+)")


def parse_outputs(text: str) -> dict[str, str]:
    """A line is `key=value`, or `key<<END`, which begins a value that goes on until the line `END`."""
    outputs = {}
    lines = enumerate((line.removesuffix("\r") for line in text.split("\n")), 1)
    for number, line in lines:
        key, equals, value = line.partition("=")
        if equals and key.strip():
            outputs[key.strip()] = value
        elif block := _BLOCK.fullmatch(line.strip()):
            end, taken = block[2].strip(), []
            for _, each in lines:
                if each == end:
                    break
                taken.append(each)
            else:
                raise StepError(f"line {number} of $PC_OUTPUT begins a value, and no line `{end}` ends it.")
            outputs[block[1].strip()] = "\n".join(taken)
        elif line.strip():
            raise StepError(
                f"line {number} of $PC_OUTPUT is not key=value.",
                hint="For a value of several lines, write `key<<END`, then the lines, then `END`.",
            )
    return outputs

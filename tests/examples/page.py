"""Finds the files and commands among a page's code blocks."""

import re
from dataclasses import dataclass

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)


@dataclass
class File:
    """A block whose first line is `# PATH` or `-- PATH`."""

    path: str
    text: str


@dataclass
class Command:
    """A line of a console block that begins with `$ `, and the output that is shown below it."""

    typed: str
    shown: str
    line: int
    span: tuple[int, int]  # of the shown output, in the page

    @property
    def exit_code(self):
        stated = re.search(r"# exit (\d+)", self.typed)
        return int(stated[1]) if stated else 0

    @property
    def awaited(self):
        stated = re.search(r'repeat until it shows "(.+)"$', self.typed)
        return stated and stated[1]


def examples_in(text):
    found = []
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        if named := re.match(r"(?:#|--) ([\w./-]*\.\w+)\n", body):
            has_comments = language in ("yaml", "python", "sql")
            found.append(File(named[1], body if has_comments else body[named.end() :]))
        elif language == "console":
            for each in COMMAND.finditer(text, *block.span(2)):
                found.append(Command(each[1], each[2], text.count("\n", 0, each.start()) + 1, each.span(2)))
    return found

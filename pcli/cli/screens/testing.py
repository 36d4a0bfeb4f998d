"""The results of `pc test`: for a terminal, and as JUnit XML."""

import re
import shlex
from collections.abc import Iterator
from xml.etree import ElementTree

from rich.console import RenderableType
from rich.text import Text

from pcli.api.testing import Failure, ShownRow, TestReport, TestResult
from pcli.cli.screens.console import Prose, output_line, plain, table
from pcli.core.text import harmless
from pcli.core.values import plural

_MOST_ROWS = 20  # of either side of a difference; the JSON has all
_AMBIGUOUS = re.compile(r"|null|\s.*|.*\s", re.DOTALL)  # texts that need quotes to be seen for what they are


def result_screen(result: TestResult) -> Iterator[RenderableType]:
    symbol = Text("✘ ", "bold red") if result.failures else Text("✔ ", "green")
    yield symbol + plain(f"{result.file}: {result.test}")
    for failure in result.failures:
        yield Prose(f"  {_headline(failure)}", indent="    ")
        if lines := _row_lines(failure):
            header, *rows = lines
            colours = {"-": "red", "+": "green"}
            cells = [[plain(f"    {sign}", colours[sign]), *map(plain, rest)] for sign, *rest in rows]
            yield table(header, cells, fold=header[1:])
        yield from (output_line(f"    {line}", "dim") for line in failure.lines)
    yield from (Prose(f"  {remark}", "yellow", "    ") for remark in result.remarks)
    if result.kept:
        yield plain(f"  pc log --project {shlex.quote(result.kept)}", "dim")


def summary(report: TestReport) -> Text:
    count = plural(len(report.tests), "test")
    return (
        Text(f"{report.failed} of {count} failed.", "bold red")
        if report.failed
        else Text(f"{count} passed.", "green")
    )


def _headline(failure: Failure) -> str:
    return f"{failure.place}: " + (f"in run {failure.run}, " if failure.run else "") + failure.message


def _row_lines(failure: Failure) -> list[list[str]]:
    """A header, the missing rows with a minus, and the unexpected ones with a plus."""
    names = list(dict.fromkeys(name for row in (*failure.unexpected, *failure.missing) for name in row))
    lines = []
    for sign, rows in (("-", failure.missing), ("+", failure.unexpected)):
        lines += [[sign, *(_cell(row, name) for name in names)] for row in rows[:_MOST_ROWS]]
        if more := len(rows[_MOST_ROWS:]):
            lines.append([sign, f"{more:,} more", *[""] * (len(names) - 1)])
    return [["", *map(harmless, names)], *lines] if names else []


def _cell(row: ShownRow, name: str) -> str:
    value = row.get(name)
    if value is None:
        return "null" if name in row else ""
    return repr(value) if _AMBIGUOUS.fullmatch(value) else value


def as_junit(report: TestReport) -> bytes:
    """A suite for each file."""
    top = ElementTree.Element("testsuites", _counts(report))
    for file in dict.fromkeys(each.file for each in report.tests):
        own = TestReport([each for each in report.tests if each.file == file])
        suite = ElementTree.SubElement(top, "testsuite", _counts(own), name=_xml(file))
        for result in own.tests:
            names = {"name": _xml(result.test), "classname": _xml(file), "file": _xml(file)}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
            if result.failures:
                failure = ElementTree.SubElement(case, "failure", message=_xml(_headline(result.failures[0])))
                failure.text = _xml("\n".join([*_as_text(result), *result.remarks]))
            elif result.remarks:
                ElementTree.SubElement(case, "system-out").text = _xml("\n".join(result.remarks))
    ElementTree.indent(top)
    return bytes(ElementTree.tostring(top, "utf-8", xml_declaration=True)) + b"\n"


def _counts(report: TestReport) -> dict[str, str]:
    seconds = sum(each.seconds for each in report.tests)
    return {
        "tests": str(len(report.tests)),
        "failures": str(report.failed),
        "errors": "0",
        "time": f"{seconds:.3f}",
    }


def _as_text(result: TestResult) -> Iterator[str]:
    for failure in result.failures:
        yield _headline(failure)
        yield from (f"{sign or ' '} {' | '.join(cells)}" for sign, *cells in _row_lines(failure))
        yield from failure.lines


def _xml(text: str) -> str:
    """XML has no way to write a control character, or these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", harmless(text))

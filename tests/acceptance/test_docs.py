"""The docs are true: their examples run, their links lead somewhere, and they name all that there is."""

import re
import subprocess
from pathlib import Path

import pytest

from pcli.check.codes import CODES
from pcli.cli.app import VIEWS
from pcli.model import chain, settings
from pcli.process_types.registry import process_type, type_names
from tests import reference
from tests.driver import PATIENCE, PC

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search(r"^```(console|yaml\n# \S+\n)", page.read_text(), re.M)]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(pc, page):
    """A block that begins with `# PATH` is a file. In a console block, `$ ` begins a command."""
    env = pc.env | {"PATH": f"{Path(PC).parent}:{pc.env['PATH']}"}
    is_checked = True
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if named := re.match(r"(?:#|--) ([\w./-]*\.\w+)\n", block):
            pc.write(named[1], block if language in ("yaml", "python", "sql") else block[named.end() :])
            is_checked = False
        elif language == "console":
            for line in re.findall(r"^\$ (.*)", block, re.M):
                code = int(stated[1]) if (stated := re.search(r"# exit (\d)$", line)) else 0
                done = subprocess.run(
                    ["bash", "-c", line],
                    cwd=pc.root,
                    env=env,
                    input="",
                    capture_output=True,
                    text=True,
                    timeout=PATIENCE,
                )
                assert done.returncode == code, f"{line}\n{done.stdout}{done.stderr}"
            is_checked = True
    if not is_checked:
        pc("check")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_command_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`"


def test_every_command_has_an_example():
    commands = [each for view in VIEWS for each in reference.commands(view)]
    assert [
        words for words, command in commands if not re.search(rf"Example:.*pc {words}", command.help, re.S)
    ] == []


def test_every_key_type_and_check_code_is_documented():
    records = [chain.Chain, chain.Step, chain.Start, chain.Retry, chain.Notify]
    records += [settings.Settings, settings.Mail, settings.CalendarSettings, settings.Watchdog]
    records += [process_type(name).params for name in type_names()]
    keys = {key for record in records for key in record.__struct_fields__} - {"kind", "name"}
    in_code_font = " ".join(re.findall(r"`([^`\n]+)`", "".join(page.read_text() for page in PAGES)))
    assert {*keys, *type_names(), *CODES} - set(re.findall(r"[\w-]+", in_code_font)) == set()

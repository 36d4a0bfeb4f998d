"""The docs are true: their examples run, their links lead somewhere, and they name all that there is."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pcli.chains.check.codes import CODES
from pcli.cli.app import VIEWS
from pcli.core import chain, settings
from pcli.steps.registry import process_type, type_names
from pcli.testing import reading
from tests import reference
from tests.examples.page import BLOCK, examples_in
from tests.examples.terminal import faults_of
from tests.reference.keys import OUTPUTS, built_in_types
from tests.reference.problems import RUN_WARNINGS

ROOT = Path(__file__).parents[2]
README, INDEX, TUTORIAL = ROOT / "README.md", ROOT / "docs/README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
FOR_MAINTAINERS = [ROOT / "docs/architecture.md", ROOT / "docs/performance.md"]
WITH_EXAMPLES = [page for page in PAGES if examples_in(page.read_text())]
EVERY_TYPE = """
    chain: SUB
    steps: {BOTH: {type: and}}
    ---
    chain: ALL
    steps:
      ASK: {type: approval}
      WAIT: {type: interrupt, file: erp.db, exists: true, settle: 0}
      RUN: "true"
      CALL: {type: python, call: "builtins:print"}
      BOTH: {type: and}
      EACH: {type: or}
      FIRST: {type: xor}
      CHOOSE: {type: decision, branches: {always_so: 1 == 1}}
      SUB: {type: chain, chain: SUB}
      RAISE: {type: event, event: DONE}
      TELL: {type: message, to: "${env.HOOK}"}
      SQL: {type: sql, sql: create table if not exists other (id integer)}
      LOAD: {type: load, source: erp, query: select id from t, delta_by: id, key: id, deletes: follow,
             target: psa}
      GATE: {type: quality, table: psa, expect: {rows: 1}}
      DROP: {type: drop_index, table: psa}
      MOVE: {type: dtp, source: psa, target: cube, select: {id: id + 1}, on_change: rebuild}
      BUILD: {type: create_index, table: psa}
      SEND: {type: export, table: cube, file: cube.csv}
      CLEAR: {type: delete_requests, table: psa, older_than: 30d}
"""


def name_of(page):
    return str(page.relative_to(ROOT))


def links_of(page):
    """Pairs of the file and the anchor that each link names."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_the_examples_run_and_print_what_the_page_shows(pc, page):
    faults = faults_of(page.read_text(), pc)
    assert not faults, "\n".join([*faults, f"`python -m tests.examples {name_of(page)}` fills in the output"])


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_page_is_linked_from_the_readme_or_the_index():
    linked = {target for target, _ in links_of(README)}
    if INDEX.resolve() in linked:
        linked |= {target for target, _ in links_of(INDEX)}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []


def test_the_manual_stays_short():
    """To add to it, say less elsewhere. A word is what `wc -w` counts."""
    words = {page: len(page.read_text().split()) for page in PAGES}
    assert words[README] + words[TUTORIAL] < 2200
    subjects = [page for page in PAGES if page.parent != reference.FOLDER and page not in FOR_MAINTAINERS]
    assert [name_of(page) for page in subjects if words[page] > 2100] == []
    assert sum(words.values()) < 43_700


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_up_to_date(name):
    assert (reference.FOLDER / name).read_text() == reference.PAGES[name](), "run `make reference`"


def test_every_command_has_an_example():
    commands = [each for view in VIEWS for each in reference.commands(view)]
    assert [
        words for words, command in commands if not re.search(rf"Example:.*pc {words}", command.help, re.S)
    ] == []


def test_every_key_type_and_check_code_is_in_the_reference():
    records = [chain.Chain, chain.Step, chain.Start, chain.Retry, chain.Notify]
    records += [settings.Settings, settings.Mail, settings.CalendarSettings, settings.Watchdog]
    records += [process_type(name).params for name in type_names()]
    keys = {key for record in records for key in record.__struct_fields__} - {"kind", "name"}
    in_code_font = " ".join(
        re.findall(r"`([^`\n]+)`", "".join(page.read_text() for page in reference.FOLDER.glob("*.md")))
    )
    assert {*keys, *type_names(), *CODES} - set(re.findall(r"[\w-]+", in_code_font)) == set()


def test_every_key_of_a_test_file_is_on_the_page_about_tests():
    keys = {*reading._TEST_KEYS, *reading._RUN_KEYS, *reading._EXPECT_KEYS, *reading._MOCK_KEYS}
    named = re.findall(r"`(\w+)`|^(\w+):", (ROOT / "docs/testing.md").read_text(), re.M)
    assert keys - {"".join(each) for each in named} == set()


def test_the_reference_has_a_case_for_each_warning_that_pc_gives():
    calls = {
        str(module.relative_to(ROOT)): count
        for module in (ROOT / "pcli").rglob("*.py")
        if (count := len(re.findall(r"^ +warn\(", module.read_text(), re.M)))
    }
    assert calls == {f"pcli/warehouse/{module}.py": len(cases) for module, cases in RUN_WARNINGS.items()}


def test_the_reference_has_the_outputs_that_each_type_gives(pc, web):
    pc.write("pc.yaml", "connections: {erp: 'sqlite:///erp.db'}")
    pc.write(".env", f"HOOK={web.url}")
    with closing(sqlite3.connect(pc.root / "erp.db")) as erp:
        erp.executescript("create table t (id integer); insert into t values (1)")

    for chains in (EVERY_TYPE, EVERY_TYPE.replace("id + 1", "id + 2")):  # the second run rebuilds
        pc.activate(chains)
        run = pc.start("ALL")
        pc.wait_for(run, "waiting")
        pc("approve", run, "--reason", "fine")
        given = {step["type"]: set(step["outputs"]) for step in pc.wait(run)["steps"]}

    assert given == {kind.name: set(OUTPUTS.get(kind.name, ())) for kind in built_in_types()}

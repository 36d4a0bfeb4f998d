"""docs/reference/json.md has the keys that the commands print, and no others."""

import re
from pathlib import Path

import yaml

from pcli.cli.app import VIEWS
from tests import reference
from tests.examples.page import BLOCK
from tests.mailroom import HOST, reserved_port

PAGE = Path(__file__).parents[2] / "docs/reference/json.md"
SHAPES = yaml.safe_load("".join(body for _, body in BLOCK.findall(PAGE.read_text())))
FILES = {
    "in/1.csv": "id\n1\nlots\n",
    "jobs.cron": "0 2 * * * true\n",
    "pc.yaml": "autostart: false\nexternal_events: [GO]\nconnections: {warehouse: 'sqlite:///w.db'}",
    "tests/t.yaml": "test: t\nchain: RED\nruns: [{expect: {status: failed}}]",
    "chains/chains.yaml": """
        chain: LOAD
        start: "06:00"
        deadline: 1m
        variants: {V: {run: "true"}}
        steps:
          IN: {type: load, file: in/*.csv, target: psa, fields: {id: integer}, max_errors: 1, settle: 0}
          MOVE: {type: dtp, source: psa, target: cube, select: {id: id, chance: random()}}
          EACH: {variant: V, for_each: {N: [1]}}
        ---
        chain: RED
        steps: {FAIL: exit 1}
        ---
        chain: ASK
        steps: {SIGN: {type: approval}}
        ---
        chain: LATE
        start: {after_chain: LOAD}
        deadline: 1m
        steps: {REST: {type: interrupt, delay: 1h}}
        ---
        chain: OUTSIDE
        start: {event: GO}
        deadline: "12:00"
        steps: {A: ./not-there.sh}
    """,
}
# In this order. Each is a shape's name, and after a colon what is typed for it. `-` only sets the scene.
CALLS = """
    check; diff; status; activate; run CHAIN: run LOAD; run CHAIN: run RED; log RUN STEP: log 1 IN
    -: start ASK; -: schedule; -: pause RED; -: token add anna --role viewer; status; log --journal
    why CHAIN: why RED; watchdog; notify WHO: notify URL; forecast CHAIN: forecast LOAD; forecast --schedule
    report --summary; list; versions CHAIN: versions LOAD; plan CHAIN: plan LOAD; variants; types
    search TEXT: search psa; where-used NAME: where-used psa; import FILE: import --crontab jobs.cron; test
    jobs; event raise EVENT: event raise NOBODYS; event list; requests N: requests 1
    fields FILE: fields in/1.csv; where-used TABLE --downstream: where-used psa --downstream
    table trace TABLE COLUMN=VALUE: table trace cube id=1; table rebuild TABLE: table rebuild cube --dry-run
    table erase TABLE COLUMN=VALUE: table erase psa id=1 --dry-run; requests retry N: requests retry 1
    EDIT; activate: activate --keep-rows; requests delete N: requests delete 2; connections; daemon status
    token list; prune: prune --older-than 1d; backup FILE: backup b.zip; restore FILE: restore b.zip
"""


def paths(value, shape, above=""):
    """Of all keys, except within what the page shows as `{}`."""
    if isinstance(value, list):
        inner = shape[0] if isinstance(shape, list) else None
        return {path for each in value for path in paths(each, inner, above)}
    if not isinstance(value, dict) or shape == {}:
        return set()
    shapes = shape if isinstance(shape, dict) else {}
    below = (paths(each, shapes.get(key), f"{above}{key}.") for key, each in value.items())
    return {f"{above}{key}" for key in value}.union(*below)


def test_the_page_has_the_keys_that_are_printed(pc):
    for path, text in FILES.items():
        pc.write(path, text)
    printed = {name: set() for name in SHAPES}
    with reserved_port() as closed:
        calls = CALLS.replace("URL", f"http://{HOST}:{closed.getsockname()[1]}/hook")
        for call in re.split(r"[;\n]\s*", calls.strip()):
            name, _, typed = call.partition(": ")
            if name == "EDIT":
                pc.write("chains/chains.yaml", FILES["chains/chains.yaml"].replace("random()", "id"))
            elif name == "-":
                pc(*typed.split())
            else:
                printed[name] |= paths(pc.json(*(typed or name).split(), code=None), SHAPES[name])
    assert printed == {name: paths(shape, shape) for name, shape in SHAPES.items()}


def test_the_page_names_each_command_that_prints_json():
    named = [*SHAPES, *re.findall(r"`pc ([^`]+)`", PAGE.read_text())]
    for words, command in (each for view in VIEWS for each in reference.commands(view)):
        if any("--json" in each.opts and not each.hidden for each in command.params):
            assert any(f"{name} ".startswith(f"{words} ") for name in named), words

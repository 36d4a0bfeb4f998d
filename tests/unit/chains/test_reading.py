import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from pcli.chains.changes import is_same
from pcli.chains.modified import read_project_files
from pcli.chains.schema import chain_schema
from pcli.chains.yaml.rendering import render_chain
from pcli.core.chain import Chain, Link, Notify, Retry, Start, Step
from pcli.core.settings import Settings
from pcli.errors import PcError
from tests.reading import STEP, chain_of, chain_with, problems_of, read

EVERYTHING = """
    x-patient: &patient {retry: {times: 2, wait: 1.5s, backoff: 2}, timeout: 1h30m}
    Chain: C
    description: "Orders: all of them"
    component: /Sales / Orders/
    start: {Daily: [6:00, 22:30], on_day_off: SKIP, window: 05:00 - 24:00}
    calendar: NO
    date_offset: -1d
    params: {PLANT: 0010, REGION: }
    deadline: 07:30
    notify: oncall
    timezone: europe/berlin
    steps:
      Fetch: {<<: *patient, run: true, after: START, timeout: 90, ok_codes: 3}
      Pick: {type: Decision, branches: {Big: steps.Fetch.n > 1}, otherwise: Small, after: [fetch, FETCH]}
      Call:
        type: python
        call: a:b
        args: [1, 1.5, TRUE, null, 0010, 22:30, NO, "2"]
        after: [{pick: BIG}, {fetch: Always}]
      Join: {type: EXOR, after: {pick: small, Call: }}
"""


def test_a_value_means_what_was_typed(tmp_path):
    chain = chain_of(tmp_path, EVERYTHING)
    fetch, pick, call, join = chain.steps
    assert chain.start == Start("daily", daily=("06:00", "22:30"), on_day_off="skip", window="05:00-00:00")
    assert (chain.calendar, chain.date_offset, chain.deadline) == ("NO", -1, "07:30")
    assert (chain.component, chain.timezone) == ("Sales/Orders", "Europe/Berlin")
    assert (chain.params, chain.notify) == ({"PLANT": "0010", "REGION": None}, (Notify(("oncall",)),))
    assert fetch.params == {"run": "true", "ok_codes": [3]}
    assert (fetch.retry, fetch.timeout) == (Retry(2, 1.5, 2), 90)
    assert call.params["args"] == [1, 1.5, True, None, "0010", "22:30", "NO", "2"]
    assert pick.after == (Link("Fetch"),)
    assert call.after == (Link("Pick", "Big"), Link("Fetch", "always"))
    assert (join.type, join.after) == ("xor", (Link("Pick", "Small"), Link("Call")))


def test_a_chain_survives_json_and_its_own_rendering(tmp_path):
    chain = chain_of(tmp_path, EVERYTHING)
    stored = msgspec.json.decode(msgspec.json.encode(chain), type=Chain)
    assert stored == chain
    assert render_chain(stored) == render_chain(chain)
    assert chain_of(tmp_path, render_chain(chain)) == chain


AWKWARD = st.text(" \n\t\r#:-'\"\\{}[],&*!|>%@`?~$0a.é\x1b\x85\u2028😀", max_size=8) | st.sampled_from(
    ["null", "true", "1", "1.0", "<<", "---", "a" * 200]
)


@given(text=AWKWARD, other=AWKWARD)
def test_any_text_is_rendered_so_that_it_reads_back(tmp_path_factory, text, other):
    params = {"call": "a:b", "args": [text, {other: text}], "env": {"X": text, "Y": other}}
    step = Step("A", (Link("start"),), "python", params=params, description=other)
    chain = Chain("C", (step,), description=text, params={"P": text}, job_name=other)
    edits = {"chains/c.yaml": render_chain(chain)}
    project_files = read_project_files(tmp_path_factory.getbasetemp() / "none", Settings(), edits=edits)
    assert project_files.problems == []
    assert project_files.chains["c"].chain == chain


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("", "api"),
        ("start: manual", "api"),
        ("start: 2:00", "{daily: 02:00}"),
        ("start: 0 2 * * *", "{cron: 0 2 * * *}"),
        ("start: '@daily'", "{cron: '@daily'}"),
    ],
)
def test_a_short_chain_is_its_long_form_and_the_schema_takes_both(tmp_path, short, long):
    short += """
steps:
  A: true
  B: {type: load, file: a.csv, target: t, fields: {id: integer}}
  C: {type: transfer, source: t, target: u}
  D: {run: d, after: {A: error}}
"""
    long = chain_with(
        "A: {run: 'true', after: start}",
        "B: {type: infopackage, file: a.csv, target: t, fields: {id: integer}, after: A}",
        "C: {type: dtp, source: t, target: u, after: B}",
        "D: {run: d, after: {A: error}}",
        head=f"start: {long}",
        name="c",
    )
    assert is_same(chain_of(tmp_path, short), chain_of(tmp_path, long))
    schema = Draft7Validator(chain_schema())
    texts = short, long, "start: nightly", short.replace("run: d", "rnu: d")
    assert [schema.is_valid(yaml.safe_load(text)) for text in texts] == [True, True, False, False]


def test_a_file_names_one_chain_even_while_it_is_broken_but_only_with_a_proper_name(tmp_path):
    steps = "steps: {A: a}\n"
    files = {"chains/01.yaml": steps, "chains/cut.yml": "steps: {A: a", "chains/v.yaml": "variants: {}"}
    project_files = read(tmp_path, f"{steps}---\nchain: B\n{steps}---\n{steps}", files)
    assert (project_files.names, list(project_files.chains)) == (["c", "B", "cut"], ["b"])
    assert sorted((each.place, each.code) for each in project_files.problems) == [
        ("chains/01.yaml:1", "missing-key"),
        ("chains/c.yaml:6", "duplicate-chain"),
        ("chains/cut.yml:1", "syntax"),
    ]


def test_a_step_overrides_its_variant_which_overrides_the_defaults(tmp_path):
    files = {
        "pc.yaml": "chain_defaults: {priority: A, parallel: 2, deadline: 07:30}",
        "chains/deep/v.yml": "variants: {Big: {run: big, timeout: 2m, dir: v}}",
    }
    head = "start: api\nparallel: 3\nstep_defaults: {retry: 1, timeout: 1m, dir: d, env: {A: 1}}"
    text = chain_with("A: {variant: BIG, dir: own, after: start}", "B: {type: and, after: A}", head=head)
    modified = read(tmp_path, text, files).chains["c"]
    chain, (step, collector) = modified.chain, modified.chain.steps
    assert (chain.priority, chain.parallel, chain.deadline) == ("A", 3, "07:30")
    assert (step.variant, step.retry.times, step.timeout) == ("Big", 1, 120)
    assert step.params == {"run": "big", "env": {"A": "1"}, "dir": "own"}
    assert (collector.retry.times, collector.timeout) == (0, None)
    assert modified.files == ("chains/c.yaml", "chains/deep/v.yml")
    assert (modified.line_of(), modified.line_of(None, "parallel"), modified.line_of("B")) == (1, 3, 7)


def test_a_sql_file_is_part_of_the_chain(tmp_path):
    text = chain_with("A: {type: sql, file: ./sql/a.sql, after: start}")
    modified = read(tmp_path, text, {"sql/a.sql": b"\xef\xbb\xbfselect 1\r\n"}).chains["c"]
    assert modified.chain.steps[0].params["sql"] == "select 1\n"
    assert modified.files == ("chains/c.yaml", "sql/a.sql")


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("run: echo a: b", "syntax", "Quote it"),
        ("run: echo done:", "syntax", "Quote it"),
        ("run: *.sh", "syntax", "Quote it"),
        ("run: ! test -f x", "syntax", "Quote it"),
        ('run: "$X" --all', "syntax", "Quote it"),
        ("run: [ -f x ] && echo", "syntax", "Quote it"),
        ("run: `date`", "syntax", "Quote it"),
        ("run: [echo, ${run.id}]", "syntax", "needs quotes"),
        ("run: [echo, x${run.id}.csv, b]", "syntax", "needs quotes"),
        ('run: "dir C:\\data"', "syntax", "backslash"),
        ("run: 'open", "syntax", "never closed"),
        ('run: echo "a #b"', "cut-value", "Quote it"),
        ("run: echo a #b", "cut-value", "Quote it"),
        ("run: {a: b}", "bad-value", "quote it"),
        ('run: "a\\0"', "bad-value", "NUL"),
        ("rnu: x", "unknown-key", "Did you mean run?"),
    ],
)
def test_yaml_traps_get_one_message_with_their_line(tmp_path, line, code, says):
    (problem,) = read(tmp_path, chain_with("A:", "  after: start", f"  {line}")).problems
    assert (problem.place, problem.code) == ("chains/c.yaml:6", code)
    assert says in problem.message


def test_a_comment_after_a_value_is_no_problem(tmp_path):
    assert read(tmp_path, chain_with("A:", "  after: start #first", "  run: echo a  # it's a")).problems == []


def test_all_errors_of_a_file_come_in_one_go_and_bring_no_others(tmp_path):
    text = """
        chain: C
        start:
          cron: */5 * * * *
        parallel: 0
        steps:
          A: {run: 'true', after: start, timeout: soon, retry: {time: 2}}
          B:
            run: echo a: b
            after: A
          D: {type: comand, run: x, after: B}
          E: {run: 'true', after: {D: branch}, env: {N: "${steps.D.n}"}}
          F: {run: 'true', after: EE}
          G: {run: 'true', after: F}
    """
    assert [(problem.line, problem.code) for problem in problems_of(tmp_path, text)] == [
        (3, "syntax"),
        (4, "bad-value"),
        (6, "bad-value"),
        (6, "unknown-key"),
        (8, "syntax"),
        (10, "unknown-type"),
        (12, "unknown-step"),
    ]


def test_a_broken_file_stops_only_the_chains_that_depend_on_it(tmp_path):
    files = {
        "chains/broken.yaml": "chain: Lost\nvariants:\n  V: {run: x\nsteps: [",
        "chains/user.yaml": chain_with("A: {variant: V, after: start}", name="USER"),
    }
    project_files = read(tmp_path, chain_with(STEP), files)
    assert (list(project_files.chains), project_files.unreadable) == (["c"], ["chains/broken.yaml"])
    assert project_files.names == ["Lost", "C", "USER"]
    assert [problem.code for problem in project_files.problems] == ["syntax"]
    assert problems_of(tmp_path, names=["C"]) == []
    assert [problem.file for problem in problems_of(tmp_path, names=["USER"])] == ["chains/broken.yaml"]


@pytest.mark.parametrize("text", ["chain:\nsteps: {}", "chian: C\nstart: api", "- a", b"\xff\xfe"])
def test_a_file_whose_chain_has_no_name_is_not_taken_for_empty(tmp_path, text):
    project_files = read(tmp_path, text)
    assert project_files.unreadable == ["chains/c.yaml"]
    assert project_files.problems[0].severity == "error"


def test_chains_are_chosen_by_name_pattern_or_path(tmp_path):
    two = chain_with(STEP, name="Z_ONE") + "---\n" + chain_with(STEP, name="Z_TWO")
    project_files = read(tmp_path, chain_with(STEP), {"chains/z/z.yaml": two, "chains/.#c.yaml": "["})
    assert project_files.select(["c", "z_*"]) == ["C", "Z_ONE", "Z_TWO"]
    for path in ("chains/z/z.yaml", "chains/z/", str(tmp_path / "chains/z/z.yaml")):
        assert project_files.select([path]) == ["Z_ONE", "Z_TWO"]
    files = {"chains/v.yaml": "variants: {V: {run: x}}"}
    assert read(tmp_path, chain_with("A: {variant: V, after: start}"), files).select([*files]) == ["C"]
    with pytest.raises(PcError, match=r"Did you mean Z_ONE\?"):
        project_files.select(["Z_ON"])


BOMB = "x-0: &a0 [x, x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
TOWER = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))
PAST_LIMITS = {
    "50 levels": lambda: "x-a: " + "[" * 1_000_000,
    "50 levels of": lambda: TOWER,
    "1,000,000": lambda: BOMB,
    "10 MB": lambda: "#" * 10_000_001,
    "20,000": lambda: chain_with(*(f"S{n}:" for n in range(20_001))),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_input_past_a_limit_is_refused_by_its_name(tmp_path, limit):
    (problem,) = read(tmp_path, PAST_LIMITS[limit]()).problems
    assert problem.code == "limit"
    assert limit in problem.message


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "  \n").encode(),
        lambda text: f"%YAML 1.2\n---\n{text}...\n---\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    text = chain_with(STEP, "B:", "  run: 'true'", "  after: A")
    assert chain_of(tmp_path, saved(text)) == chain_of(tmp_path, text)

import re
from pathlib import Path

import pytest

import pcli
from pcli.chains.check.codes import CODES, WARNINGS
from pcli.chains.check.project import settings_problems
from pcli.core.chain import Chain, Link, Step
from tests.reading import STEP, chain_with, problems_of

DECISION = "D: {type: decision, branches: {big: run.day > 1}, after: start}"
RUN = "run: 'true'"


def step(keys):
    return chain_with(STEP, f"B: {{{keys}}}")


def head(keys, start="api"):
    return chain_with(STEP, head=f"start: {start}\n{keys}")


def start(keys):
    return chain_with(STEP, head=f"start: {keys}")


def calling(name, callee, keys="", **options):
    return chain_with(f"A: {{type: chain, chain: {callee}, after: start{keys}}}", name=name, **options)


# The file, the one problem's code and line, and a part of its message.
FAULTS = [
    (chain_with(STEP, name="N" * 65), "long-name", 1, "max_name_length"),
    ("chain: C\nstart: api\nsteps: {}", "no-steps", 3, "pc add"),
    (chain_with(STEP) + "---\n" + chain_with(STEP, name="c"), "duplicate-chain", 6, "c.yaml:1"),
    ("variants: {V: {run: a}}\n---\nvariants: {v: {run: a}}", "duplicate-variant", 3, "c.yaml:1"),
    (head("start: api"), "duplicate-key", 3, "line 2"),
    (head("timezone: Mars/Base"), "bad-value", 3, "time zone"),
    (head("calendar: XX"), "unknown-calendar", 3, "XX"),
    (head("notify: {to: oncall}"), "unknown-recipient", 3, "oncall"),
    (head("notify: {to: 'nobody, '}"), "unknown-recipient", 3, "'nobody'"),
    (head("params: {A: '${params.B}', B: 1}"), "bad-placeholder", 3, "above"),
    (
        head("params: P", "{after_chain: S}") + "---\n" + chain_with(STEP, name="S"),
        "missing-param",
        3,
        "hand on",
    ),
    (head("notify: a@example.com"), "missing-setting", 3, "`mail`"),
    (head("env: {A: 1,2}"), "bad-value", 3, "comma"),
    (head("env: {A=B: 1}"), "bad-value", 3, "variable"),
    (head("env: {A: '${steps.A.n}'}"), "bad-placeholder", 3, "run starts"),
    (head("params: [P]", start="{daily: 06:00}"), "missing-param", 3, "cannot give"),
    *(
        (head(f"params: {{{name}: x}}"), "reserved-param", 3, name)
        for name in ("PATH", "HOME", "BASH_ENV", "LD_X", "PC_X")
    ),
    (start("daily"), "bad-start", 2, "like 06:00"),
    (start("25:00"), "bad-value", 2, "time of day"),
    (start("0 2 * *"), "bad-value", 2, "five"),
    (chain_with("A: echo", head="schedule: 02:00"), "unknown-key", 2, "Did you mean start?"),
    (chain_with("A: echo", "B: {command: echo}"), "unknown-key", 5, "Did you mean run?"),
    (chain_with("A: echo", "retry: 2"), "bad-name", 5, "indentation"),
    (chain_with("A: echo", "notify: https://example.com/hook"), "bad-name", 5, "indentation"),
    (chain_with("A: echo", "  retry: 2"), "syntax", 5, "`run: COMMAND`"),
    (chain_with("A: [./a.sh, ./b.sh]", "B: echo"), "bad-value", 4, "one command"),
    (chain_with("A: echo", "B: echo", f"D: {{{RUN}, after: [A, B]}}"), "not-parallel", 6, "side by side"),
    (chain_with("A: echo", f"B: {{{RUN}, after: start}}", "D: echo"), "no-link", 6, "first `after`"),
    (chain_with("A: {type: load, file: in/*.csv, target: t}"), "missing-key", 4, "`pc fields FILE`"),
    (start("{daily: 25:00}"), "bad-value", 2, "time of day"),
    (start("{cron: '@reboot'}"), "bad-value", 2, "@reboot"),
    (start("{cron: '61 * * * *'}"), "bad-value", 2, "minute"),
    (start("{daily: 06:00, every: 1h}"), "bad-start", 2, "one start"),
    (start("{daily: 06:00, settle: 1s}"), "bad-start", 2, "only with `file`"),
    (start("{events: [A, B]}"), "bad-start", 2, "max_age"),
    (start("{every: 0}"), "bad-start", 2, "at least"),
    (start("{workday: 0}"), "bad-start", 2, "-1"),
    (start("{missed: all}"), "bad-start", 2, "needs one of"),
    (start("{after_chain: GONE}"), "unknown-chain", 2, "GONE"),
    (chain_with(STEP, STEP.lower()), "duplicate-key", 5, "line 4"),
    (chain_with(STEP, f"End: {{{RUN}, after: A}}"), "bad-name", 5, "Choose another"),
    (chain_with(STEP, f"2nd: {{{RUN}, after: A}}"), "bad-name", 5, "letter"),
    (step(RUN), "no-link", 5, "after: start"),
    (step(f"{RUN}, after: []"), "no-link", 5, "after: start"),
    (step("after: A"), "missing-key", 5, "`run`"),
    (step(f"{RUN}, after: AA"), "unknown-step", 5, "Did you mean A?"),
    (step(f"{RUN}, after: 'A, C'"), "bad-value", 5, "[A, C]"),
    (step("type: pyton, after: A"), "unknown-type", 5, "Did you mean python?"),
    (step("variant: V, after: A"), "unknown-variant", 5, "V"),
    (step("type: and, variant: V, after: A") + "variants: {V: {run: a}}", "variant-type", 5, "command"),
    (step(f"{RUN}, after: {{A: eror}}"), "bad-outcome", 5, "Did you mean error?"),
    (step(f"{RUN}, after: {{start: error}}"), "bad-outcome", 5, "start"),
    (
        chain_with("A: {type: or, after: start}", f"B: {{{RUN}, after: {{A: error}}}}"),
        "bad-outcome",
        5,
        "never",
    ),
    (step(f"{RUN}, after: B"), "cycle", 5, "not reachable"),
    (chain_with(f"A: {{{RUN}, after: [start, B]}}", f"B: {{{RUN}, after: A}}"), "cycle", 4, "A → B → A"),
    (step(f"{RUN}, after: [A, end]"), "bad-cleanup", 5, "alone"),
    (
        chain_with(f"A: {{{RUN}, after: end}}", f"B: {{{RUN}, after: A}}"),
        "bad-cleanup",
        5,
        "nothing can follow",
    ),
    (
        chain_with(f"A: {{{RUN}, after: start, may_fail: yes}}", f"B: {{{RUN}, after: A}}"),
        "dropped-work",
        4,
        "always",
    ),
    (step("type: and, lock: L, after: A"), "bad-lock", 5, "no process"),
    (step("type: and, for_each: {N: [a]}, after: A"), "bad-for-each", 5, "for_each"),
    (step("type: interrupt, delay: 1s, lock: L, after: A"), "bad-lock", 5, "no process"),
    (step("type: chain, chain: '${env.X}', lock: L, after: A"), "bad-lock", 5, "no process"),
    (chain_with(DECISION.replace("after", "skip: true, after")), "bad-skip", 4, "otherwise"),
    (chain_with(DECISION.replace("run.day", "run.dya")), "bad-condition", 4, "dya"),
    (
        chain_with(DECISION.replace("run.day > 1", "'${run.id} > 1'")),
        "placeholder-in-code",
        4,
        "Write run.id",
    ),
    (step(f"{RUN}, timeout: 0, after: A"), "bad-value", 5, "more than 0"),
    (step(f"{RUN}, queue: Q, after: A"), "missing-setting", 5, "broker"),
    (step("run: ./gone.sh, after: A"), "missing-program", 5, "gone.sh"),
    (step("run: 'echo ${run.date}', after: A"), "placeholder-in-code", 5, '"$PC_RUN_DATE"'),
    (step("run: 'echo ${steps.A.n}', after: A"), "placeholder-in-code", 5, 'env: {N: "${steps.A.n}"}'),
    (
        step("type: dtp, source: a, target: b, where: \"day = '${run.date}'\", after: A"),
        "placeholder-in-code",
        5,
        ":run_date",
    ),
    (step("type: sql, file: gone.sql, after: A"), "unreadable", 5, "gone.sql"),
    (step("type: sql, sql: select 1, connection: dwh, after: A"), "unknown-connection", 5, "dwh"),
    (step("type: message, to: nobody, subject: a, text: b, after: A"), "unknown-recipient", 5, "nobody"),
    (step("run: [echo, '${params.X}'], after: A"), "bad-placeholder", 5, "no param"),
    (step("run: [echo, '${param.X}'], after: A"), "bad-placeholder", 5, "Did you mean params?"),
    (step("run: [echo, '${run.day}'], after: A"), "bad-placeholder", 5, "date:FORMAT"),
    (step("run: [echo, '${steps.A.n}'], after: start"), "bad-placeholder", 5, "does not come before"),
    (calling("C", "GONE"), "unknown-chain", 4, "GONE"),
    (calling("C", "c"), "recursion", 4, "runs itself"),
    (calling("C", "S", ", params: {P: 1}") + "---\n" + chain_with(STEP, name="S"), "unknown-param", 4, "P"),
    (
        calling("C", "S") + "---\n" + chain_with(STEP, name="S", head="start: api\nparams: P"),
        "missing-param",
        4,
        "P",
    ),
]


@pytest.mark.parametrize(("text", "code", "line", "says"), FAULTS, ids=[fault[1] for fault in FAULTS])
def test_a_fault_gives_one_problem_at_its_line(tmp_path, text, code, line, says):
    (problem,) = problems_of(tmp_path, text)
    assert (problem.code, problem.place) == (code, f"chains/c.yaml:{line}")
    assert says in problem.message
    assert (problem.severity == "warning") == (code in WARNINGS or "steps: {}" in text)


def test_the_table_of_codes_holds_those_that_types_and_rules_give():
    sources = "".join(file.read_text() for file in Path(pcli.__file__).parent.glob("steps/*.py"))
    given = set(re.findall(r'Flaw\(\s*"([\w-]+)"', sources)) | {fault[1] for fault in FAULTS}
    logic = "".join(file.read_text() for file in Path(pcli.__file__).parent.glob("chains/check/logic/*.py"))
    given |= set(re.findall(r'\.problem\(\s*"([\w-]+)"', logic))
    given |= {"lost-column", "snapshot-per-file", "undecided-change", "cannot-rebuild", "unclear-feed"}
    given |= {"changed-type"}
    assert given | {"syntax", "limit", "cut-value", "unknown-key", "calendar-gap"} == CODES


def test_what_only_looks_like_a_fault_is_none(tmp_path):
    text = chain_with(
        "A: {run: 'echo ${HOME} ${x.y}', after: start, may_fail: true}",
        "B: {run: [echo, '$${not.ours}', '${params.p}', '${run.date:%Y}'], after: {A: always}}",
        "E: {type: chain, chain: 'S_${steps.a.n}', after: B}",
        "N: {type: and, after: B, notify: {to: 'json://x', text: '${steps.N.status}'}}",
        "F: {type: chain, chain: S, after: E, may_fail: true}",
        "Z: {run: [echo, '${steps.F.status}'], after: end}",
        head="start: {event: GO}\nparams: [P]",
    )
    subchain = chain_with(STEP, name="S", head="start: api\nparams: [P]")
    assert problems_of(tmp_path, text, {"chains/s.yaml": subchain}) == []


def test_a_fault_in_a_variant_is_told_once(tmp_path):
    text = chain_with("A: {variant: V, after: start}", "B: {variant: V, after: A}")
    assert len(problems_of(tmp_path, text + "variants: {V: {run: 'echo ${run.id}'}}")) == 1
    assert len(problems_of(tmp_path, text + "variants: {V: {run: echo, retry: x}}")) == 1


def test_an_active_subchain_counts_only_while_it_stays_active(tmp_path):
    active = {"s": Chain("S")}
    assert problems_of(tmp_path, calling("C", "S"), names=["C"], active=active) == []
    assert [problem.code for problem in problems_of(tmp_path, active=active)] == ["unknown-chain"]


def test_recursion_through_an_active_version_is_found(tmp_path):
    active = {"s": Chain("S", (Step("A", (Link("start"),), "chain", params={"chain": "C"}),))}
    files = {"chains/s.yaml": chain_with(STEP, name="S")}
    (problem,) = problems_of(tmp_path, calling("C", "S"), files, names=["C"], active=active)
    assert "C → S → C" in problem.message
    assert problems_of(tmp_path, active=active) == []


def test_subchains_nest_twenty_levels_deep(tmp_path):
    chains = [*(calling(f"C{n}", f"C{n + 1}") for n in range(21)), chain_with(STEP, name="C21")]
    (problem,) = problems_of(tmp_path, "---\n".join(chains))
    assert (problem.chain, problem.code) == ("C0", "limit")


def test_a_long_cycle_needs_no_recursion(tmp_path):
    steps = (f"S{n}: {{type: and, after: S{(n + 1) % 3000}}}" for n in range(3000))
    assert [problem.code for problem in problems_of(tmp_path, chain_with(*steps))] == ["cycle"]


def test_the_settings_and_dotenv_are_checked_too(tmp_path):
    settings = "calendars:\n  PLANT: {country: XX}\nwatchdogs:\n  W:\n    every: 1h\n    to: nobody\n"
    problems = problems_of(tmp_path, files={"pc.yaml": settings, ".env": "oops"})
    assert [problem.place for problem in problems] == ["pc.yaml:2", "pc.yaml:6"]
    assert [(each.code, each.place) for each in settings_problems(tmp_path)] == [("syntax", ".env:1")]

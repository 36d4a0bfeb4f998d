"""The pages of what pc reports: the check's codes, findings, health faults and the reasons of `pc why`."""

from itertools import chain
from typing import get_args

from pcli.alerts.findings.health import FaultKind
from pcli.alerts.findings.meanings import FAULTS, FINDINGS
from pcli.alerts.findings.run_findings import Kind
from pcli.chains.check.codes import CODES_BY_SUBJECT, WARNINGS
from pcli.reports.why import reasons
from pcli.reports.why.reasons import REASONS
from tests.reference.markdown import code, page, table

_REJECTED = "Rows were rejected, within `max_errors`."
_NEW_COLUMN = "A file or a delta's source has a new column."
RUN_WARNINGS = {  # a case for each call of `warn`, by its module in pcli/warehouse
    "ledger/running": [_REJECTED],
    "quality/gate": ["A rule under a gate's `warn` is broken."],
    "load/columns": [_NEW_COLUMN],
    "load/own_columns": ["A file's column differs from the value that `from_name` gives it."],
    "load/partitions": ["A file is passed over, since a newer one replaces it."],
    "load/delta_landing": ["A delta with no `key` finds old rows that it has never read.", _NEW_COLUMN],
    "load/deletes": ["`deletes` cannot follow rows that were cleared before the step had its `key`."],
    "load/load_redo": ["A rebuild cannot make a snapshot again.", _REJECTED],
    "transfer/past_rows": ["A history leaves out earlier rows that fail its checks."],
    "script": ["PostgreSQL answers an `sql` step with a warning."],
    "export/parquet": ["A Parquet export writes numbers as text, since their column has no type."],
}


def codes_page():
    parts = []
    for subject, codes in CODES_BY_SUBJECT.items():
        rows = [(code(name) + " (warning)" * (name in WARNINGS), codes[name]) for name in codes]
        parts += [f"## {subject}", table(("code", "meaning"), rows)]
    return page(
        "Check codes",
        "`pc check` ends each problem with its code, like `[unknown-step]`. Unless it is a warning, the\n"
        "problem keeps the chain from being activated. No code is ever renamed, so scripts can rely on them.",
        *parts,
    )


def _reasons(kinds):
    return table(("kind", "meaning"), [(code(kind), REASONS[kind]) for kind in get_args(kinds)])


def findings_page():
    findings = [(code(kind), *FINDINGS[kind]) for kind in get_args(Kind)]
    faults = [(code(kind), *each) for kind in get_args(FaultKind) for each in FAULTS[kind].items()]
    return page(
        "Findings, health faults, warnings and reasons",
        "Each name in these tables is a value of `kind` in pc's JSON.",
        "## Findings",
        "A finding is something that needs a person's attention. `pc status` and `pc watchdog` list them.",
        table(("kind", "is reported when", "but not if"), findings),
        "## Health faults",
        "A health fault is a problem of pc itself or of its machine, and not of one chain.",
        table(("kind", "cause", "what to do"), faults),
        "## Warnings",
        "A warning leaves its run green. Besides those of your code and of subchains, a step gets one if\n"
        "it fails with `may_fail`, and if:",
        "\n".join(f"- {case}" for case in dict.fromkeys(chain(*RUN_WARNINGS.values()))),
        "## Reasons",
        "`pc why` gives these reasons for what a chain, a run or a step is doing or waiting for.",
        "### A person must act",
        _reasons(reasons.Blocking),
        "### It goes on by itself, once what it waits for does",
        _reasons(reasons.Passing),
        "### Nothing is wrong, and nothing is under way",
        _reasons(reasons.Resting),
    )

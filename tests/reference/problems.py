"""The pages of what pc reports: the check's codes, findings, health faults and the reasons of `pc why`."""

from itertools import chain
from typing import get_args

from pcli.alerts.findings.health import FaultKind
from pcli.alerts.findings.meanings import FAULTS, FINDINGS
from pcli.alerts.findings.run_findings import Kind
from pcli.chains.check.codes import ERRORS, WARNINGS
from pcli.reports.why import reasons
from tests.reference.markdown import code, codes, page, table

_REJECTED = "Rows were rejected, within `max_errors`."
_NEW_COLUMN = "A file or a delta's source has a new column."
RUN_WARNINGS = {  # a case for each call of `warn`, by its module in pcli/warehouse
    "ledger/running": [_REJECTED, "A load or transfer that a repair runs afresh had a warning before."],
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
    return page(
        "Check codes",
        "`pc check` and `pc activate` explain each problem in words, and end it with a code like\n"
        "`[unknown-step]`. No code is ever renamed, so scripts can rely on them.",
        "## Errors",
        "An error keeps the chain from being activated. The mild cases of `no-steps` and `bad-for-each` are\n"
        "only warnings.",
        codes(sorted(ERRORS)),
        "## Warnings",
        codes(sorted(WARNINGS)),
    )


def findings_page():
    findings = [(code(kind), *FINDINGS[kind]) for kind in get_args(Kind)]
    faults = [(code(kind), FAULTS[kind]) for kind in get_args(FaultKind)]
    situations = {
        "A person must act.": reasons.Blocking,
        "It will go on by itself, or when the thing that it waits for does.": reasons.Passing,
        "Nothing is wrong, and nothing is under way.": reasons.Resting,
    }
    return page(
        "Findings, health faults, warnings and reasons",
        "Each name in these tables is a value of `kind` in pc's JSON.",
        "## Findings",
        "A finding is something that needs a person's attention. `pc status` and `pc watchdog` list them.",
        table(("kind", "is reported when", "but not if"), findings),
        "## Health faults",
        "A health fault is a problem of pc itself or of its machine. `pc status` shows it, with advice.",
        table(("kind", "cause"), faults),
        "## Warnings",
        "A warning leaves its run green. Your code and subchains can give warnings, and a step with\n"
        "`may_fail` gives one when it fails. pc also warns in these cases:",
        "\n".join(f"- {case}" for case in dict.fromkeys(chain(*RUN_WARNINGS.values()))),
        "## Reasons",
        "`pc why` says in words what a chain, a run or a step is waiting for. Each reason also has a kind:",
        table(("situation", "kinds"), [(what, codes(get_args(kinds))) for what, kinds in situations.items()]),
    )

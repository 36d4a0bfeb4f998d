"""The codes of the check. Scripts may depend on them, so none is renamed."""

ERRORS = {
    "unreadable", "syntax", "limit", "unknown-key", "duplicate-key", "missing-key", "bad-value", "bad-name",
    "long-name", "duplicate-chain", "no-steps", "bad-start", "reserved-param", "missing-param",
    "unknown-type", "unknown-variant", "duplicate-variant", "variant-type", "bad-lock", "bad-for-each",
    "bad-skip", "bad-condition", "bad-sql", "shared-delta", "lost-column", "snapshot-per-file",
    "keyed-source", "no-link", "unknown-step", "bad-outcome", "cycle", "bad-cleanup", "dropped-work",
    "placeholder-in-code", "bad-placeholder", "unknown-chain", "recursion", "unknown-param",
    "unknown-calendar", "unknown-connection", "unknown-recipient", "missing-setting", "missing-extra",
    "undecided-change", "changed-type", "cannot-rebuild", "unclear-feed", "never-runs", "endless-loop",
    "same-file",
}  # fmt: skip
WARNINGS = {
    "cut-value", "missing-program", "call-in-transaction", "fixed-file", "repeated-query",
    "unclear-name-date", "unnamed-delta", "dated-delta", "not-parallel", "calendar-gap", "needs-all-failures",
    "runs-twice", "work-undone", "missing-output", "skipped-into-xor", "parallel-writes",
    "indexes-left-dropped", "event-never-raised", "mutual-wait", "scheduled-subchain", "start-never-comes",
    "unproved",
}  # fmt: skip
CODES = ERRORS | WARNINGS

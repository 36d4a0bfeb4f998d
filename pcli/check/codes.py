"""The codes of the check, and what each means. Scripts may depend on them, so none is renamed."""

from typing import NamedTuple

STRUCTURAL_CODES = {
    # Files
    "unreadable": "A file cannot be opened, or is not UTF-8 text",
    "syntax": "The file is not valid YAML",
    "limit": "A file, a chain or a nest of subchains is past a stated limit",
    "cut-value": "An unquoted value ends at ` #`, and the rest does not look like a comment",
    "unknown-key": "A key that does not exist at this place",
    "duplicate-key": "A key or a step's name is given twice",
    "missing-key": "A key that is needed is not there",
    "bad-value": "A value is not of its key's kind, such as a bad duration, cron line or zone",
    # Chains
    "bad-name": "A step's name breaks the naming rule, or is `start` or `end`",
    "long-name": "A chain's name is longer than `max_name_length`",
    "duplicate-chain": "Two chains have one name",
    "no-steps": "`steps` is empty; only a warning for the `{}` that `pc create` writes",
    "missing-start": "The chain has no `start`",
    "bad-start": "The keys under `start` do not make one start",
    "reserved-param": "A param would replace a variable that programs depend on",
    "missing-param": "A param has no default, and a start or a meta chain does not give it",
    # Steps
    "unknown-type": "There is no such process type",
    "unknown-variant": "There is no such variant",
    "duplicate-variant": "Two variants have one name",
    "variant-type": "A step's type is not its variant's",
    "bad-lock": "`lock` stands on a step that runs no process",
    "bad-skip": "`skip` stands on a decision that has no `otherwise`",
    "bad-condition": "A decision's condition cannot be read, or names something that is not there",
    "missing-program": "The program that a step starts is not there (a warning)",
    "bad-sql": "SQL names a parameter that has no value or is in quotes, or cannot run in a transaction",
    "call-in-transaction": "An `sql` step calls a procedure, and `transaction` is not set (a warning)",
    "fixed-file": "A load's file has a fixed name, and `changed` is not set (a warning)",
    "repeated-query": "A query will run again with the same values, and `changed` is not set (a warning)",
    "unclear-name-date": "A date in a file's name could begin with the day or the month (a warning)",
    "shared-delta": "Two different transfers between one pair of tables have no `name`",
    "dated-delta": "A delta's `where` has `:run_date`, so other days' rows are never moved (a warning)",
    "keyed-source": "A delta goes from a keyed table into one without a key",
    # Links
    "no-link": "A step has no `after`, so nothing reaches it",
    "unknown-step": "A link comes from a step that does not exist",
    "bad-outcome": "A link is on an outcome that its step cannot have",
    "cycle": "Steps follow each other in a circle",
    "bad-cleanup": "A step with `after: end` has another link, or is followed",
    "dropped-work": "A `may_fail` step's failure would drop its successors and leave the run green",
    # Placeholders
    "placeholder-in-code": "A placeholder stands in shell text, SQL or a condition",
    "bad-placeholder": "A placeholder names nothing, or a step that does not come first",
    # What lies outside the chain
    "unknown-chain": "A subchain or an `after_chain` names a chain that does not exist",
    "recursion": "A chain runs itself, directly or through its subchains",
    "unknown-param": "A subchain is given a param that it does not declare",
    "unknown-calendar": "There is no such calendar or country",
    "calendar-gap": "A calendar lacks its region's holidays, or its data ends within two years (a warning)",
    "unknown-connection": "There is no such connection in pc.yaml",
    "unknown-recipient": "A recipient is no address, no usable URL and no name under `recipients`",
    "missing-setting": "An e-mail recipient needs `mail`, or a `queue` needs `broker`",
}
ERRORS = {
    "never-runs": "A step can run under no outcomes at all.",
    "endless-loop": "Events or `after_chain` starts feed themselves for ever.",
}
WARNINGS = {
    "needs-all-failures": "A shared error handler runs only if all of its steps fail.",
    "runs-twice": "A working step can run more than once behind an `or`.",
    "work-undone": "An `and` can leave the run green with its work undone.",
    "missing-output": "A step uses the output of a step that may not have run.",
    "parallel-writes": "Two steps can write one table at the same time.",
    "indexes-left-dropped": "A green run can leave a table's indexes dropped.",
    "event-never-raised": "An event is waited for, but no chain raises it.",
    "mutual-wait": "Chains wait for each other's events.",
    "scheduled-subchain": "A subchain is also started by the clock.",
    "start-never-comes": "A clock start has no slot left.",
    "unproved": "The chain is past the check's budget, so a part of it was not checked.",
}
LOGICAL_CODES = ERRORS | WARNINGS


class LogicProblem(NamedTuple):
    code: str
    message: str
    chain: str
    step: str | None = None
    key: str | None = None  # gives the line

"""The codes of the check, and what each means. Scripts may depend on them, so none is renamed."""

CODES_BY_SUBJECT = {
    "Files": {
        "unreadable": "A file cannot be opened, or is not UTF-8 text.",
        "syntax": "The file is not valid YAML, or .env cannot be read.",
        "limit": "A file, a chain or the nesting of subchains is past one of pc's limits.",
        "cut-value": "An unquoted value ends at ` #`, and the rest does not look like a comment.",
        "unknown-key": "There is no such key at this place.",
        "duplicate-key": "A key or a step's name is given twice.",
        "missing-key": "A required key is missing.",
        "bad-value": (
            "A value is not of the kind that its key takes, such as a bad duration, cron line or time zone."
        ),
    },
    "Chains": {
        "bad-name": "A step's name breaks the naming rule, is `start` or `end`, or is a misplaced key.",
        "long-name": "A chain's name is longer than `max_name_length`.",
        "duplicate-chain": "Two chains have one name.",
        "no-steps": "`steps` is empty. For the `{}` that `pc create` writes, this is only a warning.",
        "bad-start": "`start` is no start, or its keys do not go together.",
        "reserved-param": "A param would replace an environment variable that programs depend on.",
        "missing-param": "A param has no default, and a start or a calling chain does not give it.",
    },
    "Steps": {
        "unknown-type": "There is no such process type.",
        "unknown-variant": "There is no such variant.",
        "duplicate-variant": "Two variants have one name.",
        "variant-type": "A step has another type than its variant.",
        "bad-lock": "A step that runs no process has a `lock`.",
        "bad-for-each": (
            "A step that cannot have `for_each` has it, or its list or `parallel` is wrong. A `parallel` "
            "above the chain's, and a subchain that does not get the item, are only warnings."
        ),
        "bad-skip": (
            "An approval, a subchain with one, or a decision without `otherwise` has `skip` or `if`."
        ),
        "bad-condition": "A condition cannot be read, or names something that is not there.",
        "missing-program": "The program that a step starts is not there.",
        "bad-sql": (
            "SQL names a parameter that has no value or is in quotes, or cannot run in a transaction."
        ),
        "call-in-transaction": "An `sql` step calls a procedure, and `transaction` is not set.",
        "fixed-file": (
            "A load's file has a fixed name, and `changed` does not say what its new content means."
        ),
        "repeated-query": "A query will run again with the same values, and `changed` is not set.",
        "unclear-name-date": "A date in a file's name could begin with the day or the month.",
        "shared-delta": "Two different transfers between one pair of tables have no `name`.",
        "unnamed-delta": (
            "A step that moves only new rows has a param in its SQL but no `name`, so a second value of "
            "the param would fail."
        ),
        "dated-delta": (
            "A transfer of new rows has `:run_date` in its `where`, so the rows of other days are never "
            "moved."
        ),
        "lost-column": "A transfer names a column that the steps before it no longer bring.",
        "snapshot-per-file": "A snapshot uses the item of a `for_each` over files, so none is replaced.",
        "keyed-source": "A transfer of new rows goes from a table with a key into one without.",
    },
    "Links": {
        "no-link": "A step's `after` is empty, or is missing below a step that has one.",
        "not-parallel": "A step waits for two steps that have no `after`, and so run one after the other.",
        "unknown-step": "A link comes from a step that does not exist.",
        "bad-outcome": "A link waits for an outcome that the earlier step cannot have.",
        "cycle": "Steps follow each other in a circle.",
        "bad-cleanup": "A step with `after: end` has another link, or another step follows it.",
        "dropped-work": (
            "If a `may_fail` step failed, the steps after it would not run, and the run would still succeed."
        ),
    },
    "Placeholders": {
        "placeholder-in-code": "Shell text, SQL or a condition holds a placeholder.",
        "bad-placeholder": (
            "A placeholder names something that does not exist, or a step that does not come earlier."
        ),
    },
    "What lies outside the chain": {
        "unknown-chain": "A subchain or an `after_chain` names a chain that does not exist.",
        "recursion": "A chain runs itself, directly or through its subchains.",
        "unknown-param": "A subchain is given, or `param_patterns` names, a param that is not declared.",
        "unknown-calendar": "There is no such calendar or country.",
        "calendar-gap": "A calendar lacks its region's holidays, or its data ends within two years.",
        "unknown-connection": "There is no such connection in pc.yaml.",
        "unknown-recipient": "A recipient is no address, no usable URL and no name under `recipients`.",
        "missing-setting": (
            "pc.yaml lacks the `mail` that an e-mail recipient needs, or the `broker` that a `queue` needs."
        ),
        "missing-extra": "A step needs an optional package that is not installed.",
    },
    "Old rows, which only `pc activate` looks at": {
        "undecided-change": "A load or transfer has changed, and it is open what becomes of its old rows.",
        "changed-type": "A load's `fields` give a column another type than it has, and no rebuild widens it.",
        "cannot-rebuild": "A step's old rows cannot be made again, as when a file that it needs has gone.",
        "unclear-feed": "Steps of one table have changed so that it is open whose rows are whose.",
    },
    "Logic": {
        "never-runs": "A step can never run, however the steps before it end.",
        "endless-loop": "Chains would start each other for ever, through events or `after_chain`.",
        "same-file": "Two steps or items of a run export to one file.",
        "needs-all-failures": "An error handler that follows several steps runs only if all of them fail.",
        "runs-twice": "A step that changes something can run more than once, because it follows an `or`.",
        "work-undone": "An `and` can be left waiting, so that the run succeeds without the steps after it.",
        "missing-output": "A step uses the output of a step that may not have run.",
        "skipped-into-xor": (
            "An `xor` directly follows a step with `if`, and so goes on even when that step is skipped."
        ),
        "parallel-writes": "Two steps can write one table at the same time.",
        "indexes-left-dropped": "A run can succeed and leave a table's indexes dropped.",
        "event-never-raised": "A chain or a step waits for an event that no chain raises.",
        "mutual-wait": "Chains wait for each other's events.",
        "scheduled-subchain": "A subchain is also started by the clock.",
        "start-never-comes": "A start by the clock has no start time left.",
        "unproved": "The chain is too complex for the check's budget, so a part of it was not checked.",
    },
}
CODES = {code: meaning for codes in CODES_BY_SUBJECT.values() for code, meaning in codes.items()}
LOGICAL_ERRORS = ("never-runs", "endless-loop", "same-file")  # the other problems of logic are warnings
WARNINGS = {
    "cut-value", "not-parallel", "missing-program", "call-in-transaction", "fixed-file", "repeated-query",
    "unclear-name-date", "unnamed-delta", "dated-delta", "calendar-gap",
    *(code for code in CODES_BY_SUBJECT["Logic"] if code not in LOGICAL_ERRORS),
}  # fmt: skip

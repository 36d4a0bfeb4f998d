"""The codes of the structural check. Scripts may depend on them, so none is renamed."""

CODES = {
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
    "bad-sql": "SQL text names a parameter that has no value or is in quotes, or ends its own transaction",
    "fixed-file": "A load's file has a fixed name, and `changed` is not set (a warning)",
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
    "unknown-connection": "There is no such connection in pc.yaml",
    "unknown-recipient": "A recipient is no address, no URL and no name under `recipients`",
    "missing-setting": "An e-mail recipient needs `mail`, or a `queue` needs `broker`",
}

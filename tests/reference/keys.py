"""The pages of keys and of process types, from the records that the files are read into."""

from pcli.chains.read_chain import START_COMPANIONS
from pcli.chains.schema import Key, chain_schema, describe_keys, describe_record, nested_records
from pcli.core import limits
from pcli.core.chain import Chain, Notify, Retry, Slow, Start, Step
from pcli.core.connections import ConnectionKeys, OAuth2
from pcli.core.settings import CalendarSettings, Mail, Settings, Watchdog
from pcli.steps.registry import ALIASES, process_type, type_names
from tests.reference.markdown import code, in_a_sentence, page, table

VALUES = {
    "name": "A letter, then letters, digits, `_` and `-`. No step can be named `start` or `end`.",
    "duration": "`500ms`, `30s`, `5m`, `1h30m`, `2d` or `1w`. A number alone is seconds.",
    "time of day": "`6:00`, `22:30` or `22:30:15`.",
    "date": "`2027-12-24`, and with a time `2027-01-04 06:00`.",
    "days": "A whole number of days, like `-1d`.",
    "time zone": "A name like `Europe/Berlin` or `UTC`.",
    "pattern": (
        "A path in any letter case, with `*`, `?`, `[0-9]`, and `**` for any depth of folders. Unless it "
        "names them, it leaves out `.*`, `~$*`, `*~`, `#*#`, system files like `Thumbs.db`, and the endings "
        "tmp, temp, part, partial, filepart, crdownload, download and swp."
    ),
    "boolean": "`true` or `false`; also `yes`, `no`, `on` and `off`.",
    "list": "`[a, b]`, or one value alone for a list of one.",
    "mapping": "`{a: 1, b: 2}`, or each key on a line of its own.",
}
LIMITS = {
    "CHAIN_FILE_BYTES": "bytes in a chain file or SQL file",
    "YAML_DEPTH": "levels of YAML",
    "YAML_NODES": "YAML nodes in a file, with aliases expanded",
    "YAML_CHARACTERS": "characters in a file, with aliases expanded",
    "PARAM_CHARACTERS": "characters in a run's params",
    "FILLED_CHARACTERS": "characters that placeholders add to one text",
    "STEPS_PER_CHAIN": "steps in a chain",
    "INSTANCES_PER_RUN": "turns of steps in a run",
    "ITEMS_PER_STEP": "items of one `for_each`",
    "ITEM_CHARACTERS": "characters in an item",
    "DAYS_PER_RANGE": "days in a range of dates",
    "SUBCHAIN_DEPTH": "levels of subchains",
    "OUTPUT_BYTES": "bytes in a step's outputs",
    "WARNINGS_PER_INSTANCE": "warnings that a step keeps",
}
VARIABLES_IN_SETTINGS = """
Any value may hold `${env.NAME}`. As a rule, that variable must be set whenever pc reads the file. But in
`recipients`, `connections`, `broker`, `ping`, `chain_defaults`, a watchdog's messages, and `mail` except its
`port` and `security`, it need be set only when the value is used.
"""
CONDITIONS = """
| value | is |
|---|---|
| `params.X`, `env.X` | A param, or an environment variable. |
| `steps.S.key`, `steps.S["bad-rows"]` | An earlier step's output, or its `status` or `exit_code`. |
| `now.time` | The time of day in the chain's zone, like `"06:30"`. |
| `run.date`, `run.year`, `run.month`, `run.day`, `run.weekday` | The run date and its parts. Monday is 1. |
| `run.is_workday` | Whether the run date is a workday. |
| `run.is_last_day`, `run.is_last_workday` | Whether it is its month's last day, or last workday. |
| `run.is_backfill` | Whether the run was started for a range of dates or a past date. |
| `run.id`, `run.chain`, `run.file`, `run.trigger` | As in a [run's JSON](json.md#runs). |

Besides comparisons, `in`, `and`, `or` and `not`, there are `+`, `-`, `*`, `/`, `//`, `%`, `abs`, `min`,
`max`, `int`, `float` and `len`. Texts have `.startswith()`, `.endswith()`, `.lower()`, `.upper()` and
`.strip()`. Arithmetic is exact, and the case of a text counts. A param's name may hold a `-`, so put spaces
around a minus.
"""
OUTPUTS = {  # test_docs.py runs a step of each type, and compares
    "decision": {"branch": ""},
    "interrupt": {"file": "if it waits for one"},
    "approval": {"by": "", "reason": ""},
    "chain": {"run": "the number of the subchain's run"},
    "message": {"recipients": "a count"},
    "infopackage": {"request": "", "rows": "", "rejected": "", "deleted": "with `deletes`"},
    "dtp": {"request": "", "rows": "", "rejected": "", "rebuilt": "in a rebuild"},
    "quality": {"rows": ""},
    "export": {"file": "", "rows": ""},
    "drop_index": {"indexes": "a count"},
    "create_index": {"indexes": "a count"},
    "delete_requests": {"requests": "a count", "rows": "", "spared": "a count of requests"},
}
# The page that explains the keys inside a type's mappings.
INNER_KEYS = {
    "infopackage": "../other-systems.md#pages",
    "dtp": "../deltas.md#history-tables",
    "quality": "../gates-and-exports.md#rules",
}
DOT_ENV = r"""
Each line is `NAME=value`, with or without `export`. Single quotes keep a value as you typed it. Otherwise
`${NAME}` is replaced if that variable is set, and `${NAME:-default}` always. But inside quotes of either
kind, `\\` is one backslash, and a backslash before a quote keeps it from ending the value. pc refuses a
line that could mean two things, such as `"one\ntwo"`, except in a PEM key.
"""


def _table(keys):
    def takes(key):
        choices = key.takes.split(" | ")
        if "true | false" in key.takes or " or " in key.takes:
            return key.takes.replace("true | false", "boolean")
        return in_a_sentence(choices, "or") if choices[1:] else key.takes

    def default(key):
        return " (required)" if key.required else f" (`{key.default}`)" if key.default else ""

    rows = [(code(key.name), takes(key) + default(key), key.description) for key in keys]
    return table(("key", "takes (default)", "meaning"), rows)


def _keys(record, required=(), **takes):
    """A field with no description is pc's own, and no key of the file.

    `takes` is for the keys that a file spells in another shape than the record keeps.
    """
    keys = [
        key._replace(takes=takes.get(key.name, key.takes))
        for key in describe_record(record)
        if key.description
    ]
    return [key._replace(required=True) if key.name in required else key for key in keys]


def _chain_keys():
    """The schema also has the keys that are used up while the file is read."""
    schema = chain_schema()["properties"]
    name = Key("chain", "name", False, "", schema["chain"]["description"])
    keys = [name, *_keys(Chain, required=("steps",), steps="mapping", start="text or mapping")]
    rest = [each for each in schema if each not in {key.name for key in keys}]
    return keys + [Key(each, "mapping", False, "", schema[each]["description"]) for each in rest]


def _limits():
    names = filter(str.isupper, vars(limits))
    return table(("what", "at most"), [(LIMITS[name], f"{getattr(limits, name):,}") for name in names])


def keys_page():
    return page(
        "Keys",
        "These are the keys of a chain file and of `pc.yaml`. [Process types](types.md) has the other keys\n"
        "of each type of step. [Values](#values) says how to write a duration, a list and the like.",
        "## Chain",
        _table(_chain_keys()),
        "## Start",
        f"A `start` has one main key: {in_a_sentence(START_COMPANIONS, 'or')}. The others adjust it.",
        _table(_keys(Start)),
        "## Step",
        _table(_keys(Step, retry="integer or mapping")),
        "## Retry",
        _table(_keys(Retry)),
        "## Notify",
        _table(_keys(Notify)),
        "## Slow",
        _table(_keys(Slow)),
        "## pc.yaml",
        _table(_keys(Settings)),
        VARIABLES_IN_SETTINGS,
        "### Connections",
        "Each meaning begins with the kinds of URL that take the key.",
        _table(_keys(ConnectionKeys)),
        "Under `oauth2`:",
        _table(_keys(OAuth2)),
        "### Mail",
        _table(_keys(Mail)),
        "### Calendars",
        _table(_keys(CalendarSettings)),
        "### Watchdogs",
        _table(_keys(Watchdog)),
        "## Values",
        table(("kind", "is written as"), VALUES.items()),
        "## Conditions",
        CONDITIONS,
        "## .env",
        DOT_ENV,
        "## Limits",
        _limits(),
    )


def built_in_types():
    return [kind for kind in map(process_type, type_names()) if type(kind).__module__.startswith("pcli.")]


def _type(kind, explained_under):
    """A key that several types share is explained under the first of them."""
    yield f"## `{kind.name}`"
    aliases = "".join(f" It is also called `{alias}`." for alias in ALIASES if ALIASES[alias] == kind.name)
    yield f"{kind.summary}.{aliases}"
    places = {}
    for key in describe_keys(kind):
        places.setdefault(explained_under.setdefault(key, kind.name), []).append(key)
    if own := places.pop(kind.name, None):
        yield _table(own)
    notes = [
        f"Like [`{other}`](#{other}), it takes {in_a_sentence(key.name for key in keys)}."
        for other, keys in places.items()
    ]
    notes += [
        f"[Under {in_a_sentence(names)}]({INNER_KEYS[kind.name]}), the keys are "
        f"{in_a_sentence(key.name for key in _keys(record))}."
        for record, names in nested_records(kind.params).items()
    ]
    yield "\n".join(notes)


def _outputs(notes):
    return ", ".join(f"`{name}` ({note})" if note else code(name) for name, note in notes.items())


def types_page():
    explained_under = {}
    return page(
        "Process types",
        "A step's `type` says what the step does. Besides the keys of its type, it takes the\n"
        "[keys of every step](keys.md#step). `pc types TYPE` also lists a type's keys, even a plug-in's.",
        *(part for kind in built_in_types() for part in _type(kind, explained_under)),
        "## Outputs",
        "Every step has the outputs `status` and `exit_code`. A command, a function or SQL\n"
        "[gives its own](../your-code.md#outputs-and-warnings), also in an interrupt.",
        table(("type", "also has"), [(code(name), _outputs(notes)) for name, notes in OUTPUTS.items()]),
    )

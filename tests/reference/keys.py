"""The pages of keys and of process types, from the records that the files are read into."""

from pcli.chains.read_chain import START_COMPANIONS
from pcli.chains.schema import Key, chain_schema, describe_keys, describe_record, nested_records
from pcli.core.chain import Chain, Notify, Retry, Slow, Start, Step
from pcli.core.connections import ConnectionKeys, OAuth2
from pcli.core.settings import CalendarSettings, Mail, Settings, Watchdog
from pcli.steps.registry import ALIASES, process_type, type_names
from tests.reference.markdown import code, page, table

VALUES = {
    "name": "A letter, then letters, digits, `_` and `-`. No step can be named `start` or `end`.",
    "duration": "`500ms`, `30s`, `5m`, `1h30m`, `2d` or `1w`. A number alone is seconds.",
    "time of day": "`6:00`, `22:30` or `22:30:15`.",
    "date": "`2027-12-24`, and with a time `2027-01-04 06:00`.",
    "days": "A whole number of days, like `-1d`.",
    "time zone": "A name like `Europe/Berlin` or `UTC`.",
    "true or false": "Also `yes`, `no`, `on` and `off`.",
    "list": "`[a, b]`, or one value alone for a list of one.",
    "mapping": "`{a: 1, b: 2}`, or each key on a line of its own.",
}


def _table(keys):
    def takes(key):
        choices = key.takes.split(" | ")
        if " or " in key.takes:
            return key.takes.replace("true | false", "`true` or `false`")
        return f"{', '.join(map(code, choices[:-1]))} or `{choices[-1]}`" if choices[1:] else key.takes

    rows = [
        (code(key.name), takes(key), "required" if key.required else code(key.default), key.description)
        for key in keys
    ]
    return table(("key", "takes", "default", "meaning"), rows)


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


def keys_page():
    return page(
        "Keys",
        "These are the keys of a chain file and of `pc.yaml`. [Process types](types.md) has the other keys\n"
        "of each type of step. [Values](#values) says how to write a duration, a list and the like.",
        "## Chain",
        _table(_chain_keys()),
        "## Start",
        _table(_keys(Start)),
        "A `start` has exactly one main key. The other keys go only with some of these:",
        table(
            ("main key", "may also have"),
            [
                (code(main), ", ".join(code(each) for each in others if each != main))
                for main, others in START_COMPANIONS.items()
            ],
        ),
        "## Step",
        _table(_keys(Step, required=("after",), retry="integer or mapping")),
        "## Retry",
        _table(_keys(Retry)),
        "## Notify",
        _table(_keys(Notify)),
        "## Slow",
        _table(_keys(Slow)),
        "## pc.yaml",
        _table(_keys(Settings)),
        "### Connections",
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
    )


def _type(kind):
    yield f"## `{kind.name}`"
    aliases = "".join(f" It is also called `{alias}`." for alias in ALIASES if ALIASES[alias] == kind.name)
    keys = describe_keys(kind)
    yield f"{kind.summary}.{aliases}{'' if keys else ' It has no keys of its own.'}"
    if keys:
        yield _table(keys)
    for record, names in nested_records(kind.params).items():
        yield f"Under {' and '.join(map(code, names))}:"
        yield _table(_keys(record))


def types_page():
    kinds = [process_type(name) for name in type_names()]
    kinds = [kind for kind in kinds if type(kind).__module__.startswith("pcli.")]
    return page(
        "Process types",
        "A step's `type` says what the step does. Besides the keys of its type, it takes the\n"
        "[keys of every step](keys.md#step). `pc types` prints the same, and also knows installed plug-ins.",
        table(
            ("type", "what it does"),
            [(f"[`{kind.name}`](#{kind.name})", f"{kind.summary}.") for kind in kinds],
        ),
        *(part for kind in kinds for part in _type(kind)),
    )

"""What a step asks of the warehouse. The fields of these records are the keys of the load types."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pcli.core.connections import Connection, ConnectionKeys, connection_of
from pcli.core.holds import Holds
from pcli.core.placeholders import find_placeholders
from pcli.core.values import Decision, Duration, Zone, doc

Kind = Literal["text", "integer", "decimal", "date", "timestamp", "boolean"]
DayOrder = Literal["day-first", "month-first"]
MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
Label = Annotated[str, Meta(min_length=1)]
MaxErrors = Annotated[int, Meta(ge=0), doc("How many rows may be rejected before the step fails.")]
DeltaName = Annotated[str, doc("Tells this step from another with the same source and target.")]
OnChange = Annotated[
    Decision | None,
    doc("What an edit of the step does to its old rows. By default, `pc activate` asks."),
]

REQUEST = "_request"  # the column that says which request wrote a row
ROW = "_row"  # the row's position in that request
LATEST = "_latest"  # holds `latest_by`, where that is not among a keyed table's columns
ORIGIN = "_origin"  # in a transfer's target: the PLACE of the staging row that a row stems from
OWN_COLUMNS = (REQUEST, ROW, LATEST, ORIGIN)
VALID_FROM, VALID_TO = "valid_from", "valid_to"  # of a version in a history table
PLACES_PER_REQUEST = 10**10
PLACE = f"({REQUEST} * {PLACES_PER_REQUEST} + {ROW})"  # one number for a row, in all the warehouse
OWN_PREFIX = "_pc_"  # of bookkeeping tables and indexes


Definition = dict[str, str]


class Identity(Struct, frozen=True):
    """What the warehouse must know of a load or transfer to find its feeds. Params are in lower case."""

    id: str = ""  # the chain/step that it was first called
    definition: Definition = {}
    decision: Decision | None = None  # on rows that another definition has made
    decided: float | None = None  # when; to keep rows does not mean those that a trial writes later
    used: list[str] = []  # the params that it names
    may_be_items: list[str] = []  # those of them that give it another feed, if they hold an item
    named_by: list[str] = []  # the values that its `name` holds
    has_name: bool = False  # one that the user gave
    is_particular: bool = False  # a key depends on its run, so a step that reads alike may do other work
    source_varies: bool = False  # by a placeholder
    typed: dict[str, Any] = {}  # the keys of its definition that name params or the run, as typed
    fixed_defaults: list[str] = []  # the params whose default has no placeholder


class Fetching(Struct, frozen=True):
    """What a `path` or a `call` needs besides the run's params."""

    api: ConnectionKeys | None = None  # as typed
    run: dict[str, str] = {}
    outputs: dict[str, dict[str, str]] = {}  # of the steps that `path` names, in lower case
    env: dict[str, str] = {}  # outside a step, whose process has them already
    declared: tuple[str, ...] = ()  # there too: the params' names, which a request keeps in lower case


class Caller(Struct, frozen=True):
    """Who works on which database."""

    url: str
    instance: str  # work that is committed under this id is not done again
    chain: str
    step: str
    run: int
    run_date: str
    params: dict[str, str] = {}
    secrets: tuple[str, ...] = ()  # longest first
    label: str = ""  # the step with its item, like LOAD[DE]
    item_params: tuple[str, ...] = ()  # in a subchain, those that hold an item of a calling step
    defaulted: tuple[str, ...] = ()  # the params that the run was not given
    defaults: dict[str, str] = {}  # today's, where they are known, by lower-case name
    identity: Identity = Identity()
    is_trial: bool = False
    earlier_instances: tuple[str, ...] = ()  # whose place this one has taken in a repair
    feeds_history: bool = False  # an active transfer with `history` reads the target of this load
    holds: Holds = Holds()  # only a load or a transfer is told of them
    file_connections: dict[str, Connection] = {}  # by name; only for a step that fills a feed
    fetching: Fetching = Fetching()

    @property
    def typed_step(self) -> str:
        """The step, or its item, as a person types it in a command."""
        return shlex.quote(self.label or self.step)

    def masked(self, text: str) -> str:
        """For what the request log keeps: whoever reads it later may not know today's secrets."""
        from pcli.core.secrets import Masker

        return Masker(self.secrets).text(text)

    def holds_secret(self, value: str) -> bool:
        """Not a short one, which a param may equal by chance."""
        return any(secret in value for secret in self.secrets)

    @property
    def bound(self) -> dict[str, object]:
        """The values of the `:name` parameters in SQL text."""
        params = {name.lower(): value for name, value in self.params.items()}
        return {**params, "run_date": self.run_date, "run_id": self.run}


class Connected(Struct, frozen=True, kw_only=True, omit_defaults=True):
    connection: Annotated[Label, doc("The database, by its name in pc.yaml.")] = "warehouse"


class Pages(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    link: Annotated[
        Label | None, doc("Where an answer has the next page's URL, like `links.next`, or `header`.")
    ] = None
    cursor: Annotated[Label | None, doc("Where an answer has the next page's cursor.")] = None
    param: Annotated[Label | None, doc("The URL's parameter that takes the `cursor`.")] = None
    offset: Annotated[Label | None, doc("The URL's parameter that counts the rows to pass over.")] = None
    number: Annotated[Label | None, doc("The URL's parameter that counts the pages.")] = None
    optional: Annotated[
        bool, doc("With true, a first page that lacks the path of `link` or `cursor` is the only one.")
    ] = False

    @property
    def pointer(self) -> str:
        """Where an answer leads to the next page. Empty if the pages are counted."""
        return self.link or self.cursor or ""


class FieldSpec(Struct, frozen=True, omit_defaults=True, rename={"columns": "from"}):
    type: Annotated[Kind, doc("The field's type.")]
    columns: Annotated[
        tuple[Label, ...], doc("The names that its column may have. The first that a file has counts.")
    ] = ()
    optional: Annotated[bool, doc("With true, a file may lack the column, and gives nulls.")] = False


Fields = Mapping[str, Kind | FieldSpec]


def column_names(fields: Fields) -> dict[str, tuple[str, ...]]:
    """What each field may be called in its source."""
    return {name: (isinstance(each, FieldSpec) and each.columns) or (name,) for name, each in fields.items()}


def optional_fields(fields: Fields) -> set[str]:
    return {name for name, each in fields.items() if isinstance(each, FieldSpec) and each.optional}


class Load(Connected, frozen=True, kw_only=True):
    target: Annotated[Label, doc("The staging table that gets the rows.")]
    fields: Annotated[
        dict[str, Kind | FieldSpec],
        doc(
            "The columns, each with its type: text, integer, decimal, date, timestamp or boolean. In "
            "full, one is like `{type: decimal, from: [amount, gross], optional: true}`."
        ),
    ] = {}
    file: Annotated[
        str | None,
        doc("A path or pattern, here or as `CONNECTION://PATTERN`. All new files that match load together."),
    ] = None
    source: Annotated[str | None, doc("The database for `query`, or the web API for `path`.")] = None
    query: Annotated[str | None, doc("The SELECT that gives the rows of `source`.")] = None
    path: Annotated[
        str | None, doc("What follows the URL of `source`, like `/orders?since=${delta.from}`.")
    ] = None
    pages: Annotated[
        Pages | None, doc("How the API leads to its next page. A `path` needs it, and `{}` reads only one.")
    ] = None
    call: Annotated[
        str | None, doc("A Python generator of dicts, as `module:function`. A delta gives it `since`.")
    ] = None
    delta_by: Annotated[
        str | None,
        doc("A column that rises as rows are written, and is never null. Only new and changed rows load."),
    ] = None
    lookback: Annotated[
        str | None,
        doc(
            "How far back a delta reads again for late rows, besides 7 days or 100,000 for a `query`. "
            "Default: 1h; 1d for dates; 1000 for numbers."
        ),
    ] = None
    key: Annotated[
        tuple[str, ...],
        doc(
            "The columns that identify a row, so that a changed row replaces its earlier form. Default: "
            "`delta_by`, if that is a unique whole number."
        ),
    ] = ()
    deletes: Annotated[
        Literal["follow", "force"] | None,
        doc(
            "With `follow`, a delta with a `key` removes the rows that its source has lost. `force` "
            "allows more than half of them."
        ),
    ] = None
    append_only: Annotated[
        bool,
        doc("With true, you vouch that a delta's source only adds and deletes rows."),
    ] = False
    name: DeltaName = ""
    max_errors: MaxErrors = 0
    on_change: OnChange = None
    decimal: Annotated[
        Literal[".", ",", "point", "comma"] | None,
        doc("The decimal mark, for files whose numbers could be read in two ways."),
    ] = None
    date_format: Annotated[
        str | None,
        doc(
            "How dates are written, like `DD/MM/YYYY`, `D MMMM YYYY` with English month names, or "
            '`"%d/%m/%Y"`. A time of day may follow the date.'
        ),
    ] = None
    encoding: Annotated[
        str,
        doc(
            "The encoding of a text file, like `cp1252` or `utf-16`. "
            "Also of a Parquet file's bytes, which `hex` loads in hexadecimal."
        ),
    ] = "utf-8"
    sheet: Annotated[
        str | None, doc("The sheet of a workbook to read. Default: the visible one that has the fields.")
    ] = None
    rows: Annotated[
        Label | None,
        doc("Where the rows stand in JSON: a key like `results`, or a path like `page.results`."),
    ] = None
    nulls: Annotated[tuple[str, ...], doc("The texts that mean no value in a file, like `[NA, n/a]`.")] = ()
    quotes: Annotated[
        Literal["enclose", "text"] | None,
        doc(
            "For a quoted field whose lines each look like a whole row: `enclose` reads it as one field, "
            "and `text` takes quotes as ordinary characters."
        ),
    ] = None
    totals: Annotated[
        Literal["skip", "load"] | None,
        doc(
            "Whether to `load` or `skip` rows that may be totals. By default, a clear total is skipped, "
            "and a doubtful one rejected."
        ),
    ] = None
    notes: Annotated[
        Literal["skip", "load"] | None,
        doc("Whether to `load` or `skip` lines that may be footnotes or page titles."),
    ] = None
    header: Annotated[
        bool,
        doc(
            "With false, the file has no header. `fields` then names all its columns from left to right, "
            "and a row with more is rejected."
        ),
    ] = True
    comment: Annotated[Label | None, doc('Lines that begin with this text, like `"#"`, are left out.')] = None
    timezone: Annotated[
        Zone | None, doc("The time zone of timestamps that have no offset. They are then stored in UTC.")
    ] = None
    optional: Annotated[
        bool, doc("With true, the step succeeds if there is no new file, or the delivery is empty.")
    ] = False
    reload: Annotated[
        bool,
        doc(
            "With true, known files load again too. They are added, unless `changed`, `replaces` or "
            "`snapshot` has them replace."
        ),
    ] = False
    changed: Annotated[
        Literal["add", "replace"] | None,
        doc(
            "Whether the rows of a changed file or a repeated query `add` to the earlier ones, or "
            "`replace` them."
        ),
    ] = None
    snapshot: Annotated[
        bool,
        doc("With true, each delivery replaces all earlier ones of this step and the params that it uses."),
    ] = False
    replaces: Annotated[
        tuple[str, ...],
        doc(
            "Fields of `from_name`, like `[day]`. A file replaces the current ones that have the same values."
        ),
    ] = ()
    duplicates: Annotated[
        Literal["skip", "load"] | None,
        doc("Whether to `load` or `skip` the rows of a new file that an earlier file has brought."),
    ] = None
    name_dates: Annotated[
        Literal["day-first", "month-first", "none"] | None,
        doc(
            "How to read a date like 01-02-2027 in a file's name, which puts files in order. With `none`, "
            "they go in the order of their arrival."
        ),
    ] = None
    from_name: Annotated[
        Label | None, doc("Fills fields from the file's name, by a pattern like `sales_{country}_*`.")
    ] = None
    max_unpacked_mb: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        doc("What a packed file may unpack to. Default: 100 MB or 200 times its size, whichever is more."),
    ] = None
    settle: Annotated[
        Duration, doc("The load waits until its files have stayed unchanged for this long.")
    ] = 2.0

    @property
    def kinds(self) -> dict[str, Kind]:
        """The type of each field."""
        return {name: each if isinstance(each, str) else each.type for name, each in self.fields.items()}

    @property
    def file_connection(self) -> str | None:
        """The connection of a `file` like `acme://sales_*`."""
        return connection_of(self.file or "")

    @property
    def is_fetched(self) -> bool:
        """Whether its rows come from a web API or a function."""
        return self.path is not None or self.call is not None

    @property
    def asks_from_mark(self) -> bool:
        """Whether it would tell its web API or function where a delta begins."""
        return bool(self.call) or any(each.root == "delta" for each in find_placeholders(self.path or ""))

    @property
    def source_name(self) -> str:
        return self.call or (self.source or "").lower()

    @property
    def asked(self) -> str:
        """What it asks its source for."""
        return self.query or self.path or self.call or ""


class HistoryKeys(Struct, frozen=True, omit_defaults=True):
    since: Annotated[
        Label | None,
        doc("The column with the date or time from which a row holds. Default: the day of its delivery."),
    ] = field(default=None, name="from")
    track: Annotated[
        tuple[str, ...], doc("The columns whose change begins a new version. Default: all others.")
    ] = ()


class Transfer(Connected, frozen=True, kw_only=True):
    source: Annotated[Label, doc("The table to read.")]
    target: Annotated[Label, doc("The table to write. It is in the same database as `source`.")]
    mode: Annotated[
        Literal["delta", "full"],
        doc(
            "`delta` moves the loads that this transfer has not yet moved. `full` moves all rows, and "
            "replaces what it wrote before."
        ),
    ] = "delta"
    key: Annotated[
        tuple[str, ...],
        doc(
            "The target's columns that identify a row, of which the latest is kept. By default, all rows "
            "are added."
        ),
    ] = ()
    latest_by: Annotated[
        str | None,
        doc(
            "The column whose highest value marks a key's latest row. In a tie, and by default, the last "
            "one delivered wins."
        ),
    ] = None
    history: Annotated[
        HistoryKeys | None,
        doc(
            "Keeps a row for each version of a key, with `valid_from` and `valid_to`. Write `{}`, or like "
            "`{from: changed_at, track: [name, city]}`."
        ),
    ] = None
    select: Annotated[
        dict[str, str], doc("Each column of the target, with SQL over one source row. Default: all columns.")
    ] = {}
    where: Annotated[str | None, doc("SQL that picks the rows to move. The others are not rejected.")] = None
    filter_first: Annotated[
        bool,
        doc("With true, each key keeps its latest row among those that `where` picks."),
    ] = False
    require: Annotated[
        dict[str, str],
        doc(
            "Named SQL conditions. A source row is rejected if one is false or null for it, or if a field "
            "of its key is empty."
        ),
    ] = {}
    name: DeltaName = ""
    max_errors: MaxErrors = 0
    on_change: OnChange = None

    @property
    def takes_past(self) -> bool:
        """Whether it also moves the rows that later loads have replaced in its source."""
        return self.history is not None and self.mode == "delta"

    @property
    def table_key(self) -> tuple[str, ...]:
        """The columns in which no two rows of the target are equal."""
        return (*self.key, VALID_FROM) if self.history else self.key


class Delta(Struct, frozen=True):
    """A transfer whose unmoved requests must be spared. `*` stands for text that only its run knows."""

    source: str
    target: str
    name: str
    rebuild: Identity | None = None  # if it is to redo the rows that another definition has made

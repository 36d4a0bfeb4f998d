"""What a step asks of the warehouse. The fields of these records are the keys of the load types."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from pcli.model.values import Duration, Zone, doc

Kind = Literal["text", "integer", "decimal", "date", "timestamp", "boolean"]
DayOrder = Literal["day-first", "month-first"]
MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
Label = Annotated[str, Meta(min_length=1)]
MaxErrors = Annotated[int, Meta(ge=0), doc("How many rows may be rejected before the request fails.")]
DeltaName = Annotated[str, doc("Tells two different deltas between one source and target apart.")]

REQUEST = "_request"  # the column that says which request wrote a row
ROW = "_row"  # the row's position in that request
LATEST = "_latest"  # holds `latest_by`, where that is not among a keyed table's columns
ORIGIN = "_origin"  # in a transfer's target: the PLACE of the staging row that a row stems from
OWN_COLUMNS = (REQUEST, ROW, LATEST, ORIGIN)
PLACES_PER_REQUEST = 10**10
PLACE = f"({REQUEST} * {PLACES_PER_REQUEST} + {ROW})"  # one number for a row, in all the warehouse
OWN_PREFIX = "_pc_"  # of bookkeeping tables and indexes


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

    def masked(self, text: str) -> str:
        """For what the request log keeps: whoever reads it later may not know today's secrets."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text

    @property
    def bound(self) -> dict[str, object]:
        """The values of the `:name` parameters in SQL text."""
        params = {name.lower(): value for name, value in self.params.items()}
        return {**params, "run_date": self.run_date, "run_id": self.run}


class Connected(Struct, frozen=True, kw_only=True, omit_defaults=True):
    connection: Annotated[Label, doc("The database, by its name in pc.yaml.")] = "warehouse"


class Load(Connected, frozen=True, kw_only=True):
    target: Annotated[Label, doc("The staging table that gets the rows.")]
    fields: Annotated[dict[str, Kind], doc("The columns to load, and the type of each.")] = {}
    file: Annotated[
        str | None, doc("A path or pattern: CSV, TSV, JSON, Parquet or xlsx, also as .zip, .gz, .bz2 or .xz.")
    ] = None
    source: Annotated[str | None, doc("The connection that `query` reads, in place of a file.")] = None
    query: Annotated[str | None, doc("The SELECT that gives the rows of `source`.")] = None
    delta_by: Annotated[
        str | None, doc("A column of `query` that rises; only new and changed rows load.")
    ] = None
    lookback: Annotated[
        str | None, doc("How far before its mark a delta reads. Default: 1h; 1d for dates; 1000 for numbers.")
    ] = None
    key: Annotated[
        tuple[str, ...], doc("The columns that identify a row of a delta, which replaces its earlier form.")
    ] = ()
    name: DeltaName = ""
    max_errors: MaxErrors = 0
    decimal: Annotated[
        Literal[".", ",", "point", "comma"] | None, doc("The decimal mark, where the values leave it open.")
    ] = None
    date_format: Annotated[str | None, doc("Like DD/MM/YYYY or %d/%m/%Y, where dates leave it open.")] = None
    encoding: Annotated[str, doc("The encoding of a text file.")] = "utf-8"
    sheet: Annotated[str | None, doc("The sheet of a workbook. Default: the one with the fields.")] = None
    quotes: Annotated[
        Literal["enclose", "text"] | None, doc("Whether quotes enclose fields, where a file leaves it open.")
    ] = None
    totals: Annotated[
        Literal["skip", "load"] | None, doc("What to do with rows labelled Total. Default: their sums tell.")
    ] = None
    notes: Annotated[
        Literal["skip", "load"] | None, doc("What to do with rows that look like a footnote or a page title.")
    ] = None
    header: Annotated[bool, doc("With false, the file has no header and `fields` go by position.")] = True
    comment: Annotated[Label | None, doc("Lines that begin with this text, like #, are passed over.")] = None
    timezone: Annotated[Zone | None, doc("The zone of timestamps that have no offset, like UTC.")] = None
    optional: Annotated[bool, doc("Having no new file, or an empty delivery, is not an error.")] = False
    reload: Annotated[bool, doc("Loads files that were loaded before, too.")] = False
    changed: Annotated[
        Literal["add", "replace"] | None,
        doc("What new content under a known file name, or a repeated query, means."),
    ] = None
    snapshot: Annotated[bool, doc("Only the newest delivery of this step and params stays live.")] = False
    duplicates: Annotated[
        Literal["skip", "load"] | None, doc("What to do with known content under a new file name.")
    ] = None
    name_dates: Annotated[
        Literal["day-first", "month-first", "none"] | None,
        doc("How to read a date like 01-02-2027 in a file's name; none goes by arrival."),
    ] = None
    from_name: Annotated[Label | None, doc("Fills fields from a file's name, like sales_{country}_*.")] = None
    max_unpacked_mb: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        doc("What a packed file may unpack to. Default: 100 MB or 200 times its size, whichever is more."),
    ] = None
    settle: Annotated[Duration, doc("How long the files must have been still.")] = 2.0


class Transfer(Connected, frozen=True, kw_only=True):
    source: Annotated[Label, doc("The table to read.")]
    target: Annotated[Label, doc("The table to write.")]
    mode: Annotated[
        Literal["delta", "full"], doc("delta moves new requests; full replaces what this transfer wrote.")
    ] = "delta"
    key: Annotated[tuple[str, ...], doc("Target columns; the latest row for each key wins.")] = ()
    latest_by: Annotated[str | None, doc("The column that says which row is the latest.")] = None
    select: Annotated[dict[str, str], doc("Target columns, and the SQL for each. Default: all.")] = {}
    where: Annotated[str | None, doc("SQL that picks the rows to move.")] = None
    require: Annotated[dict[str, str], doc("Named SQL conditions; a row that misses one is rejected.")] = {}
    name: DeltaName = ""
    max_errors: MaxErrors = 0


class Delta(Struct, frozen=True):
    """A transfer whose unmoved requests must be spared. `*` stands for text that only its run knows."""

    source: str
    target: str
    name: str

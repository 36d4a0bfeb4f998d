"""An export comes back equal through an infopackage that has no further keys."""

import csv
import gzip
import io
import random
from pathlib import Path

import msgspec
import pytest

from pcli.warehouse.databases.registry import connect
from pcli.warehouse.export import marking, step
from pcli.warehouse.export.spec import FileExport
from pcli.warehouse.readers import delimited
from pcli.warehouse.readers.export_mark import marked_header, marked_separator
from tests.warehouses import seeded

FIELDS = {"name": "text", "city": "text", "amount": "decimal"}
PLAIN = [("Kiosk Nord", "Bonn", "100.5"), ("Alpenstube", "Ulm", "80"), ("Harbour", "Kiel", "20.25")]
# Each stands below the plain rows, where a load would take it for something else in a report.
LOOKALIKES = {
    "total": [("Total", None, "200.75")],
    "subtotal": [("Subtotal", "Bonn", "7")],
    "sum": [(None, None, "200.75")],
    "footnote": [(None, None, None), ("Source: own survey", None, None)],
    "page": [("Page 2", None, None)],
    "dashes": [("---", "---", None)],
    "nulls": [(None, None, None)],
    "barcode": [("4.00638E+12", "Bonn", "1")],
    "formula": [('="007"', "Bonn", "1")],
    "line ends": [("a\r\nb\rc", "Bonn", "1")],
    "rows in a text": [("a", "b", "1"), ("x,y,1\nx,y,2\nz", "Bonn", "1")],
}
FILES = [
    ("a.csv", {"formulas": "keep"}),
    ("b.csv", {"formulas": "keep", "decimal": ","}),
    ("c.csv", {"formulas": "keep", "separator": "~"}),
    ("a.tsv", {"formulas": "keep"}),
    ("a.jsonl", {}),
    ("a.xlsx", {}),
    ("a.parquet", {}),
]
on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


def fill(warehouse, rows, kinds=FIELDS):
    with connect(warehouse.url) as db, db.transaction():
        columns = ", ".join(f"{name} {db.types[kind]}" for name, kind in kinds.items())
        db.execute(f"create table t (place integer, {columns})")
        for place, row in enumerate(rows):
            db.insert("t", {"place": place} | dict(zip(kinds, row, strict=True)))


def export(warehouse, file, names=FIELDS, **keys):
    query = f"select {', '.join(names)} from t order by place"
    step.export(warehouse.caller(), msgspec.convert({"file": file, "query": query} | keys, FileExport))


def check_comes_back(warehouse, files, kinds=FIELDS):
    names = ", ".join(kinds)
    for number, (file, keys) in enumerate(files):
        export(warehouse, file, kinds, **keys)
        warehouse.load(file, kinds, target=f"back{number}")
        with connect(warehouse.url) as db:
            loaded = db.rows(f"select {names} from back{number} order by _row")
            assert loaded == db.rows(f"select {names} from t order by place"), file


@pytest.mark.parametrize(("warehouse", "seed"), seeded(4), indirect=["warehouse"])
def test_a_table_that_looks_like_a_report_comes_back_equal_in_every_format(warehouse, seed):
    dice = random.Random(f"{warehouse.kind} {seed}")
    rows = []
    for lookalike in dice.sample(list(LOOKALIKES.values()), dice.randint(3, len(LOOKALIKES))):
        rows += dice.sample(PLAIN, dice.choice([0, 3])) + lookalike
    fill(warehouse, rows)
    check_comes_back(warehouse, FILES)


@on_sqlite
@pytest.mark.parametrize("lookalike", LOOKALIKES)
def test_one_lookalike_is_enough_for_the_mark(warehouse, lookalike):
    fill(warehouse, PLAIN + LOOKALIKES[lookalike])
    check_comes_back(warehouse, FILES)


def test_a_row_may_equal_the_header(warehouse):
    texts = dict.fromkeys(FIELDS, "text")
    fill(warehouse, [*PLAIN, tuple(FIELDS), *PLAIN], texts)
    check_comes_back(warehouse, FILES, texts)


@on_sqlite
def test_three_decimal_places_are_no_thousands(warehouse):
    fill(warehouse, [("Diesel", "Bonn", "1.659"), ("Super", "Ulm", "1.789"), ("Air", "Ulm", "0")])
    check_comes_back(warehouse, FILES)


def test_an_ordinary_table_gets_no_mark(warehouse):
    fill(warehouse, [*PLAIN, ("Nord, Kiosk", None, "1.659")])
    export(warehouse, "a.csv")
    assert Path("a.csv").read_text().startswith("name,city,amount\nKiosk Nord,Bonn,100.5\n")


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
@pytest.mark.parametrize("is_native", [True, False])
def test_a_long_file_is_marked_untried(warehouse, monkeypatch, is_native):
    warehouse.sql(
        "create table t as select range as place, ['Total', '---', null, 'name'][range % 4 + 1] as name, "
        "null::text as city, if(range % 4 = 0, range / 8, null)::decimal(38,9) as amount from range(40000)"
    )
    monkeypatch.setattr(marking, "_TRIED_BYTES", 1000)
    monkeypatch.setattr(marking, "_BLOCK_BYTES", 10_000)
    if not is_native:
        monkeypatch.setattr(delimited._Table, "_columns_at_once", lambda *_: None)
    check_comes_back(warehouse, FILES[:1])


@on_sqlite
def test_the_mark_outlives_packing_and_joining_but_not_another_programs_saving(warehouse, capsys):
    fill(warehouse, PLAIN + LOOKALIKES["total"])
    export(warehouse, "a.csv")
    content = Path("a.csv").read_bytes()
    assert content.startswith(b'name,city,"amount"\n')
    assert warehouse.load("a.csv.gz", FIELDS, gzip.compress(content), target="packed")["rows"] == 4
    assert warehouse.load("both.csv", FIELDS, content * 2, target="joined")["rows"] == 8
    assert "both.csv:6: passed over as the header again" in capsys.readouterr().out
    assert warehouse.load("a.csv", FIELDS, target="skipped", totals="skip")["rows"] == 3
    for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_ALL:
        saved = io.StringIO()
        csv.writer(saved, quoting=quoting, lineterminator="\n").writerows(
            csv.reader(content.decode().splitlines())
        )
        assert warehouse.load("b.csv", FIELDS, saved.getvalue(), target=f"saved{quoting}")["rows"] == 3


@pytest.mark.parametrize(
    "header",
    [
        '"a","b"',
        '"a"',
        '"ID",name',
        'id,"Net amount"',
        '"region",2026,2027',
        'id,"Größe"',
        'a,"b,c"',
        'a,"b#"',
    ],
)
def test_the_quotes_of_other_writers_are_no_mark(header):
    assert marked_separator(f"{header}\n") is None


@pytest.mark.parametrize("names", [["a", "b"], ["Order ID", "Net amount"], ["a;b", "2026", 'say "x"', "é"]])
def test_a_marked_header_has_the_same_names(names):
    header = marked_header(names, ";")
    assert (marked_separator(header), next(csv.reader([header], delimiter=";"))) == (";", names)


@on_sqlite
def test_the_log_names_each_line_that_is_passed_over(warehouse, capsys):
    warehouse.load("a.csv", FIELDS, "name,city,amount\nA,B,1\nname,city,amount\n" + "-,-,-\n" * 12)
    warehouse.load("b.csv", {"name": "text"}, "name\nA\n\nB\n")
    log = capsys.readouterr().out
    assert "a.csv:3: passed over as the header again" in log
    assert "a.csv:4, 5, 6, 7, 8, 9, 10, 11, 12, 13 and 2 more: passed over as a line of dashes" in log
    assert "b.csv:3: passed over as an empty line" in log


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_the_ends_of_64_bits_and_long_floats_come_back_equal(warehouse, ending):
    warehouse.sql(
        "create table t (n bigint, x double precision); create table psa (n bigint, x double precision); "
        f"insert into t values ({-(2**63)}, 1234567890123.4567), ({2**63 - 1}, -123456789012345678), "
        "(0, 84.03361344537815)"
    )
    step.export(warehouse.caller(), FileExport(file=f"t.{ending}", table="t"))
    warehouse.load(f"t.{ending}", {"n": "integer", "x": "decimal"})
    assert warehouse.column("select count(*) from t join psa using (n, x)") == ["3"]

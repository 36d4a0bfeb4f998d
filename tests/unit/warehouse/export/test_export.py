import csv
import json
import random
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import msgspec
import openpyxl
import pyarrow.parquet
import pytest

from pcli.errors import StepError
from pcli.warehouse.db import registry
from pcli.warehouse.db.registry import connect
from pcli.warehouse.export import csv as delimited
from pcli.warehouse.export import step
from pcli.warehouse.export.spec import FileExport

FIELDS = {"id": "integer", "whole": "integer", "amount": "decimal", "note": "text"}
FIELDS |= {"day": "date", "moment": "timestamp", "flag": "boolean"}
PIECES = [*"aZé0,;|\"'\t\n\\=+-@#<&\x01\u2028😀", "007", "NULL", "\\N", "_x000D_", "#N/A", "1e5", "\\."]


def export(warehouse, file, **keys):
    return step.export(warehouse.caller(), msgspec.convert({"file": file} | keys, FileExport))


def cells_of(file, separator=","):
    with open(file, newline="") as opened:
        return list(csv.reader(opened, delimiter=separator))


def fill_at_random(warehouse, seed, count=150):
    dice, digits = random.Random(seed), 15 if warehouse.is_sqlite else 20

    def number(most):
        return dice.choice([-1, 1]) * dice.randrange(10 ** dice.randint(1, most))

    def moment():
        exact = datetime(1850, 1, 1) + timedelta(microseconds=dice.randrange(10**16))
        return exact.replace(microsecond=dice.choice([0, 250_000, exact.microsecond]))

    makers = {
        "whole": lambda: number(18),
        "amount": lambda: f"{Decimal(number(digits)).scaleb(-dice.randint(0, 9)):f}",
        "note": lambda: "".join(dice.choices(PIECES, k=dice.randint(1, 5))),
        "day": lambda: str(moment().date()),
        "moment": lambda: str(moment()),
        "flag": lambda: dice.random() < 0.5,
    }
    rows = (
        {"id": at} | {name: make() if dice.random() < 0.85 else None for name, make in makers.items()}
        for at in range(count)
    )
    warehouse.load("in.jsonl", FIELDS, "\n".join(map(json.dumps, rows)).encode(), decimal="point")


def stored(warehouse, table):
    with connect(warehouse.url) as db:
        return db.rows(f"select {', '.join(FIELDS)} from {table} order by id")


@pytest.mark.parametrize("seed", range(2))
def test_every_format_comes_back_equal_through_an_infopackage(warehouse, seed):
    fill_at_random(warehouse, seed)
    cases = [("a.xlsx", {}), ("a.jsonl", {}), ("a.parquet", {})]
    for file, keys in (
        ("a.csv", {}),
        ("b.csv", {"decimal": ","}),
        ("c.csv", {"decimal": ",", "separator": ","}),
    ):
        cases.append((file, keys | {"formulas": "keep"}))
    for number, (file, keys) in enumerate([*cases, ("a.tsv", {"formulas": "keep"})]):
        assert export(warehouse, file, table="psa", **keys) == {"file": file, "rows": 150}
        warehouse.load(file, FIELDS, target=f"back{number}")
        assert stored(warehouse, f"back{number}") == stored(warehouse, "psa"), file


def test_a_parquet_file_has_the_stored_values_in_their_own_types(warehouse):
    fill_at_random(warehouse, 2)
    export(warehouse, "a.parquet", query="select * from psa order by id")
    table = pyarrow.parquet.read_table("a.parquet")
    amount = {"sqlite": "double", "postgres": "decimal128(38, 18)", "duckdb": "decimal128(38, 9)"}[
        warehouse.kind
    ]
    types = ["int64", "int64", amount, "string", "date32[day]", "timestamp[us]", "bool"]
    assert (table.column_names, list(map(str, table.schema.types))) == (list(FIELDS), types)

    def comparable(rows):
        return [[str(cell) if isinstance(cell, date) else cell for cell in row] for row in rows]

    assert comparable(row.values() for row in table.to_pylist()) == comparable(stored(warehouse, "psa"))


@pytest.mark.parametrize("warehouse", ["postgres", "duckdb"], indirect=True)
@pytest.mark.parametrize("keys", [{"formulas": "keep"}, {"formulas": "escape", "decimal": "comma"}])
def test_the_database_writes_the_same_fields_as_pc_does(warehouse, keys, monkeypatch):
    fill_at_random(warehouse, 3, count=600)
    spec = msgspec.convert({"file": "a.csv", "query": "select * from psa order by id"} | keys, FileExport)
    with connect(warehouse.url) as db:
        assert delimited.write_in_database(db, warehouse.caller(), spec, Path("quick.csv")) == 600
    monkeypatch.setattr(delimited, "write_in_database", lambda *_: None)
    step.export(warehouse.caller(), spec)
    assert cells_of("quick.csv", spec.separator_mark()) == cells_of("a.csv", spec.separator_mark())


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_a_query_that_needs_much_memory_gets_it(warehouse, monkeypatch):
    monkeypatch.setattr(step, "connect_to_read", lambda url, *_, **__: registry.connect_to_read(url, 2))
    warehouse.sql("create table t (a integer)")
    export(warehouse, "a.jsonl", query="select len(list(range)) as a from range(5000000)")
    assert json.loads(Path("a.jsonl").read_text()) == {"a": 5_000_000}


def test_a_float_keeps_all_its_digits_in_csv(warehouse):
    warehouse.sql("create table t (a integer)")
    export(warehouse, "a.csv", query="select cast(1 as double precision) / 3 as a")
    assert cells_of("a.csv") == [["a"], [repr(1 / 3)]]
    if warehouse.kind != "duckdb":  # whose columns have nine places
        warehouse.load("a.csv", {"a": "decimal"})
        with connect(warehouse.url) as db:
            assert float(db.value("select a from psa")) == 1 / 3


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
@pytest.mark.parametrize("file", ["a.csv", "a.xlsx", "a.jsonl", "a.parquet"])
def test_floats_come_back_equal(warehouse, file):
    dice = random.Random(0)
    floats = [0.1 + 0.2, 1 / 3, 9.95, 1e-7 / 3, *(dice.uniform(-1, 1) * 10**at for at in range(-9, 10))]
    warehouse.sql("create table t (a real)")
    with connect(warehouse.url) as db:
        for number in floats:
            db.rows("insert into t values (:a) returning a", {"a": number})
    export(warehouse, file, table="t")
    warehouse.load(file, {"a": "decimal"})
    with connect(warehouse.url) as db:
        assert [a for (a,) in db.rows("select a from psa order by _row")] == floats
    if file == "a.xlsx":  # as numbers, since a spreadsheet's SUM passes over text
        assert [a for (a,) in openpyxl.load_workbook(file).active.values][1:] == floats


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_each_row_of_an_exported_workbook_is_data_until_someone_saves_it(warehouse):
    rows = [("a", "10.5"), ("b", "20.25"), ("Total", "30.75")]
    warehouse.sql(f"create table t (k text, v real); insert into t values {', '.join(map(str, rows))}")
    export(warehouse, "a.xlsx", table="t")
    openpyxl.load_workbook("a.xlsx").save("saved.xlsx")
    fields = {"k": "text", "v": "decimal"}
    assert warehouse.load("a.xlsx", fields)["rows"] == 3
    assert warehouse.load("a.xlsx", fields, target="skipped", totals="skip")["rows"] == 2
    assert warehouse.load("saved.xlsx", fields, target="saved")["rows"] == 2
    warehouse.sql("insert into t values ('k', 'v'), ('---', '---'), (null, null), ('Source: web', null)")
    export(warehouse, "b.xlsx", table="t")
    assert warehouse.load("b.xlsx", dict.fromkeys(fields, "text"), target="texts")["rows"] == 7


def test_own_columns_are_left_out_also_of_a_query_and_a_name_cannot_come_twice(warehouse):
    warehouse.load("in.csv", {"id": "integer"}, "id\n1\n")
    export(warehouse, "new/folder/a.csv", query="select *, :run_date as day from psa; -- all")
    assert cells_of("new/folder/a.csv") == [["id", "day"], ["1", "2027-01-04"]]
    for file in "a.csv", "a.jsonl":
        with pytest.raises(StepError, match="named id"):
            export(warehouse, file, query="select id, id from psa")


def test_no_rows_give_a_file_with_only_the_columns(warehouse):
    warehouse.sql("create table t (id integer, day date)")
    for file in "a.csv", "a.jsonl", "a.xlsx", "a.parquet":
        assert export(warehouse, file, table="t")["rows"] == 0
    assert (Path("a.csv").read_text(), Path("a.jsonl").read_text()) == ("id,day\n", "")
    assert list(openpyxl.load_workbook("a.xlsx").active.values) == [("id", "day")]
    assert list(map(str, pyarrow.parquet.read_schema("a.parquet").types)) == ["int64", "date32[day]"]


def test_a_formula_fails_a_csv_export_until_formulas_is_set_and_the_earlier_file_stays(warehouse):
    harmless = ["+49 (30) 1234-56", "+1 555 0100 x12", "-5", "-1.5%", "-", "a=b", "a,=b", " x"]
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "+49\n=1"]
    rows = ", ".join(f"({at}, '{text}')" for at, text in enumerate(harmless + formulas))
    warehouse.sql(f"create table t (id integer, a text); insert into t values {rows}")
    export(warehouse, "out/a.csv", query=f"select a from t where id < {len(harmless)} order by id")
    Path("out/a.csv").chmod(0o640)
    for at, _ in enumerate(formulas, len(harmless)):
        with pytest.raises(StepError, match="`formulas: escape`"):
            export(warehouse, "out/a.csv", query=f"select a from t where id = {at}")
    with pytest.raises(StepError, match="`formulas: escape`"):
        export(warehouse, "out/a.csv", query='select 1 as "=A1"')
    assert [each.name for each in Path("out").iterdir()] == ["a.csv"]
    assert cells_of("out/a.csv")[1:] == [[text] for text in harmless]
    for choice, mark in ("keep", ""), ("escape", "'"):
        export(warehouse, "out/a.csv", query="select a from t order by id", formulas=choice)
        assert [text for (text,) in cells_of("out/a.csv")[1:]] == harmless + [
            mark + each for each in formulas
        ]
    assert Path("out/a.csv").stat().st_mode & 0o777 == 0o640


def test_in_a_workbook_text_is_text_and_so_is_a_long_number(warehouse):
    warehouse.sql(
        "create table t (a text, b bigint, c bigint, d date);"
        "insert into t values ('=1+1', 1234567890123456, 123456789012345, '2027-01-04')"
    )
    export(warehouse, "a.xlsx", table="t")
    assert [(cell.value, cell.data_type) for cell in openpyxl.load_workbook("a.xlsx").active[2]] == [
        ("=1+1", "s"), ("1234567890123456", "s"), (123456789012345, "n"), (datetime(2027, 1, 4), "d"),
    ]  # fmt: skip


def test_what_a_sheet_cannot_hold_is_refused(warehouse):
    warehouse.sql(f"create table t (a integer); insert into t values {', '.join(['(1)'] * 1024)}")
    with pytest.raises(StepError, match="1,048,575"):
        export(warehouse, "out/a.xlsx", query="select t.a from t, t as u")
    with pytest.raises(StepError, match="32,767"):
        export(warehouse, "out/a.xlsx", query=f"select '{'x' * 32_768}' as a")
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_a_computed_column_has_one_type_on_every_day_and_a_cast_gives_its_own(warehouse):
    warehouse.sql(
        """create table t (day integer, a decimal(9,2), s text, loose);
        insert into t values (1, 20, 'x', 1), (2, 19.99, '7', 2.5), (3, null, null, null);
        create view v as select *, a * 2 as twice, upper(s) as loud from t"""
    )
    computed = {
        "double": [
            "sum(a) as total", "max(a) as a", "count(*)", 'round(avg(a), 2) "Mean A"', "min(v.twice) as low",
            "twice", "coalesce(max(a), 0) filled", "case s when 'x' then 1.5 else null end as flag",
            "(select max(day) from t) as last", "a > 5 as big", "lag(a, 1) over (order by day) as before",
            "iif(s = 'x', -a, cast(s as real)) as signed",
        ],
        "int64": ["cast(count(*) as integer) as n"],
        "string": [
            "'x' as word", "loud", "max(s) as s", "day || '-' || -1 as code", "coalesce(a, 'none') as either",
            "null as blank", ":run_date as run", "case when a > 1 then 'big' else 0 end size", "loose",
        ],
    }  # fmt: skip
    items = {item: kind for kind, listed in computed.items() for item in listed}
    for day in 1, 2, 3, 4:
        export(
            warehouse, "a.parquet", query=f"select {', '.join(items)} from v where day = {day} group by day"
        )
        types = map(str, pyarrow.parquet.read_schema("a.parquet").types)
        assert dict(zip(items, types, strict=True)) == items


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_a_column_that_a_transfer_computes_has_one_type_on_every_day(warehouse):
    select = {"amount": "amount / 2 -- net", "loud": "upper(name)"}
    for day, rows in enumerate(["", "a,\n", "b,5\n"]):
        warehouse.load(f"{day}.csv", {"name": "text", "amount": "decimal"}, f"name,amount\n{rows}")
        warehouse.move(select=select)
        warehouse.move(source="cube", target="mart")
        export(warehouse, "a.parquet", query="select max(amount) as amount, max(loud) as loud from mart")
        assert list(map(str, pyarrow.parquet.read_schema("a.parquet").types)) == ["double", "string"], day
    assert pyarrow.parquet.read_table("a.parquet").to_pylist() == [{"amount": 2.5, "loud": "B"}]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_numbers_of_a_column_with_no_type_are_exported_as_text_with_a_warning(warehouse, capsys):
    warehouse.sql("create table t as select '[1.5]' as doc, 'x' as b")
    export(warehouse, "a.parquet", query="select json_extract(doc, '$[0]') as a, b from t")
    assert pyarrow.parquet.read_table("a.parquet").to_pylist() == [{"a": "1.5", "b": "x"}]
    assert re.findall(r"(\w+) has no type", capsys.readouterr().out) == ["a"]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("integer", 1.5),
        ("real", "'x'"),
        ("date", 5),
        ("timestamp", "'2027-01-04 10:00+02:00'"),
    ],
)
def test_a_value_that_its_parquet_type_cannot_hold_fails_the_export(warehouse, kind, value):
    warehouse.sql(f"create table t (a {kind}); insert into t values (null), ({value})")
    with pytest.raises(StepError, match=r"a in row 2 .* cast"):
        export(warehouse, "a.parquet", table="t")


@pytest.mark.parametrize("kind", ["integer", "text", "real"])
def test_a_csv_file_of_one_column_keeps_its_nulls(warehouse, kind):
    warehouse.sql(f"create table t (a {kind}); insert into t values (null), ('1'), (null)")
    export(warehouse, "a.csv", table="t")
    assert [len(row) for row in cells_of("a.csv")] == [1] * 4
    warehouse.load("a.csv", {"a": "integer"})
    assert warehouse.column("select a from psa order by _row") == [None, "1", None]


def test_what_a_killed_export_left_is_removed_but_not_what_a_live_one_has(tmp_path):
    (left := tmp_path / ".pc-export-left").mkdir()
    with step._replacing(tmp_path / "a.csv") as first:
        first.write_text("a")
        with step._replacing(tmp_path / "b.csv") as second:
            second.write_text("b")
    assert not left.exists()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    ("warehouse", "value", "written"),
    [
        ("duckdb", "[1, null]", "[1,null]"),
        ("duckdb", "[1, 2]::integer[2]", "[1,2]"),
        ("duckdb", "{'on': [date '2027-01-04'], 'x': 'nan'::double}", '{"on":["2027-01-04"],"x":"NaN"}'),
        ("duckdb", "map {1: 12345678901234567890.5}", '{"1":12345678901234567890.5}'),
        ("duckdb", """'{"b":\n 1.10}'::json""", '{"b":1.10}'),
        ("duckdb", "'[1]'", '"[1]"'),
        ("postgres", "array[[1.5, null]]", "[[1.5,null]]"),
        ("postgres", """'{"b": [1.10]}'::jsonb""", '{"b":[1.10]}'),
    ],
    indirect=["warehouse"],
)
def test_in_json_lines_a_nested_value_is_json(warehouse, value, written):
    warehouse.sql("create table t (a integer)")
    export(warehouse, "a.jsonl", query=f"select {value} as a")
    assert Path("a.jsonl").read_text() == f'{{"a":{written}}}\n'

"""A supplier changes its columns."""

import json
from pathlib import Path

import msgspec
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from pcli.errors import StepError
from pcli.warehouse.ledger.definitions import changed_keys, identify
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Identity, Load

on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
AMOUNT = {"type": "integer", "from": ["amount", "gross"]}
FIELDS = {"id": "integer", "amount": AMOUNT, "tax": {"type": "integer", "optional": True}}


def write(name, *rows):
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    if name.endswith(".csv"):
        Path(name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    elif name.endswith(".jsonl"):
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    elif name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), name)
    else:
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(name)


def warnings(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("warning:")]


@pytest.mark.parametrize(
    ("warehouse", "ending"),
    [*(("sqlite", each) for each in ("csv", "jsonl", "parquet", "xlsx")), ("duckdb", "csv")],
    indirect=["warehouse"],
)
def test_old_and_new_files_load_side_by_side_and_a_new_column_is_told_once(warehouse, ending, capsys):
    write(f"a.{ending}", {"id": 1, "amount": 10, "remark": "usual"})
    write(f"b.{ending}", {"Gross": 20, "tax": 2, "id": 2})
    warehouse.load(f"*.{ending}", FIELDS)
    assert warnings(capsys) == []
    for name, number, told in ("c", 3, 1), ("d", 4, 0):
        write(f"{name}.{ending}", {"id": number, "gross": 0, "amount": number * 10, "colour": "red"})
        warehouse.load(f"*.{ending}", FIELDS, nulls=["NA"])
        assert [f"c.{ending} has a new column colour" in each for each in warnings(capsys)] == [True] * told
    assert warehouse.rows("select id, amount, tax from psa order by id") == [
        ("1", "10", None), ("2", "20", "2"), ("3", "30", None), ("4", "40", None),
    ]  # fmt: skip
    write(f"e.{ending}", {"id": 5, "net": 50})
    with pytest.raises(StepError, match="no column for the field amount"):
        warehouse.load(f"*.{ending}", FIELDS)


@on_sqlite
def test_each_json_object_may_use_another_name(warehouse):
    rows = [{"id": n, "gross" if n % 2 else "amount": 1} for n in range(20_000)]
    write("a.jsonl", *rows, {"id": -1, "sum": {"gross": 1}})
    warehouse.load(
        "a.jsonl", {"id": "integer", "amount": AMOUNT | {"from": ["amount", "gross", "sum.gross"]}}
    )
    assert warehouse.column("select sum(amount) from psa") == ["20001"]


@on_sqlite
@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_rejected_row_is_mended_under_its_own_columns(warehouse, ending):
    write(f"a.{ending}", {"id": 1, "gross": 10}, {"id": 2, "gross": "bad"})
    warehouse.load(f"a.{ending}", FIELDS, max_errors=1)
    warehouse.sql("update psa_errors set data = replace(data, 'bad', '20')")
    assert retry_request(warehouse.url, Path(), 1).rows == 1
    assert warehouse.rows("select amount, tax from psa where id = 2") == [("20", None)]


@on_sqlite
def test_a_file_must_have_one_of_the_fields_even_if_all_are_optional(warehouse):
    with pytest.raises(StepError, match="no column for the field tax"):
        warehouse.load("a.csv", {"tax": FIELDS["tax"]}, "id,amount\n1,2\n")


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("integer", {"type": "integer"}, False),
        ("integer", {"type": "integer", "optional": True}, False),
        ("integer", AMOUNT, False),
        (AMOUNT, AMOUNT | {"from": ["amount", "gross", "net"]}, False),
        (AMOUNT, AMOUNT | {"from": ["amount", "net"]}, True),
        (AMOUNT, AMOUNT | {"from": ["gross", "amount"]}, True),
        ({"type": "integer", "optional": True}, AMOUNT | {"optional": True}, True),
    ],
)
def test_only_names_that_could_give_an_old_file_other_values_are_a_change(old, new, is_change):
    specs = (msgspec.convert({"target": "psa", "fields": {"amount": each}}, Load) for each in (old, new))
    assert changed_keys(*(identify(each, "c/s", {}).definition for each in specs)) == ["fields"] * is_change


def test_a_rebuild_widens_a_column_in_every_table(warehouse):
    narrow = {"id": "integer", "amount": "integer", "day": "date"}
    wide = {"id": "text", "amount": "decimal", "day": "timestamp"}
    keyed = {"key": ["id"], "select": {"id": "id", "twice": "amount * 2", "day": "day"}}

    def night(fields, **keys):
        warehouse.load("*.csv", fields, **keys)
        warehouse.move("psa", "cube")
        warehouse.move("cube", "mart", **keyed)

    warehouse.write("a.csv", "id,amount,day\n007,1,2027-01-01\n8,2,2027-01-01\n8,3,2027-01-02\n")
    warehouse.load("other.txt", narrow, "id,amount,day\n5,5,2027-01-05\n", warehouse.caller(step="OTHER"))
    night(narrow)
    warehouse.write("b.csv", "id,amount,day\nA9,0.25,2027-01-03 10:00:00\n")
    night(wide, caller=warehouse.caller(identity=Identity(decision="rebuild")))
    rows = warehouse.rows("select id, twice, day from mart order by id")
    assert [(key, float(twice), day) for key, twice, day in rows] == [
        ("007", 2, "2027-01-01 00:00:00"), ("5", 10, "2027-01-05 00:00:00"),
        ("8", 6, "2027-01-02 00:00:00"), ("A9", 0.5, "2027-01-03 10:00:00"),
    ]  # fmt: skip


@on_sqlite
def test_a_column_that_another_field_has_is_not_suggested(warehouse):
    with pytest.raises(StepError, match="no column for the field city") as refused:
        warehouse.load("a.csv", {"id": "integer", "credit": "text", "city": "text"}, "id,credit\n1,a")
    assert refused.value.hint == "Its columns are id, credit."

from datetime import date, datetime

import openpyxl
import pyarrow.parquet
import pytest
import yaml

from pcli.warehouse.files.sample import propose

CASES = [
    (
        "Order ID,zip,no,amount\n1,01067,yes,10.00\n",
        {"order_id": "integer", "zip": "text", "no": "boolean", "amount": "decimal"},
        {},
        "",
    ),
    ("Report\n\na;b\nx;1.250\ny;3,5\n", {"a": "text", "b": "decimal"}, {"decimal": ","}, ""),
    (
        "a,b\n1.250,01/02/2027\n",
        {"a": "decimal", "b": "date"},
        {"decimal": ".", "date_format": "DD/MM/YYYY"},
        "decimal date_format",
    ),
    ("a\n01/02/2027\n01/13/2027\n", {"a": "date"}, {"date_format": "MM/DD/YYYY"}, ""),
    ("a,b\n31.01.27,\n", {"a": "date", "b": "text"}, {"date_format": "DD.MM.YY"}, ""),
    ("a\n2027-01-01 10:00\n2027-01-01 10:00Z\n", {"a": "timestamp"}, {"timezone": "UTC"}, "timezone"),
    ("7,x\n9,y\n", {"column_1": "integer", "column_2": "text"}, {"header": False}, "header"),
    ("id,n\n1,10\n2,20\nTotal,30\n", {"id": "integer", "n": "integer"}, {}, ""),
    ("a,b\n1,x\n2,y,z\n4,x\n", {"a": "integer", "b": "text"}, {"max_errors": 1}, "max_errors"),
    ("a;b\n1.5;12345678901.123456789\n2,25;1\n", {"a": "text", "b": "text"}, {}, "fields"),
    ("a,b\n1.2.3,12345678901234567890\n", {"a": "text", "b": "text"}, {}, ""),
    ("a,b,b\n1,x,y\n", {"a": "integer"}, {}, "fields"),
    ('[{"a": null, "c": null}, {"a": {"b": 1.250}, "c": [1]}]', {"a.b": "decimal", "c": "text"}, {}, ""),
]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("content", "fields", "keys", "doubts"), CASES)
def test_what_is_proposed_loads_the_sample(warehouse, content, fields, keys, doubts):
    name = "a.json" if content.startswith("[") else "a.csv"
    warehouse.write(name, content)
    proposal = propose(name)
    pasted = yaml.safe_load(proposal.as_yaml())
    assert pasted == {"fields": fields, **keys}
    assert list(proposal.doubts) == doubts.split()
    assert warehouse.load(name, **pasted)["rows"]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_values_that_come_typed_keep_their_types(warehouse, name):
    row = {
        "id": 7,
        "zip": "01067",
        "amount": 1.25,
        "day": date(2027, 2, 1),
        "at": datetime(2027, 2, 1, 9),
        "ok": True,
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "a.parquet")
    book = openpyxl.Workbook()
    for cells in ["Report"], [], row, row.values():
        book.active.append(list(cells))
    book.save("a.xlsx")
    fields, keys, _ = propose(name)
    assert (list(fields.values()), keys) == (
        ["integer", "text", "decimal", "date", "timestamp", "boolean"],
        {},
    )
    assert warehouse.load(name, fields)["rows"] == 1

"""Lines that are no rows, files with no header, and files of another kind than their name says."""

import bz2
import gzip
import random

import pytest

from pcli.errors import StepError
from pcli.warehouse.readers import lines

pytestmark = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
FIELDS = {"name": "text", "amount": "decimal"}
KINDS = FIELDS | {"id": "integer", "year": "integer", "price": "decimal", "city": "text"}


def outcome(warehouse, table, **keys):
    """The sum that loads from lines like `name,amount / A,10`, and the lines that are rejected."""
    fields = {name: KINDS[name] for name in table.split(" / ")[0].split(",") if name in KINDS}
    result = warehouse.load("a.csv", fields, table.replace(" / ", "\n") + "\n", max_errors=9, **keys)
    rejected = warehouse.column("select line from psa_errors") if result["rejected"] else []
    return float(warehouse.column("select sum(amount) from psa")[0]), list(map(int, rejected))


EXACT = "name,amount / A,100.50 / B,80.00 / C,20.00"


@pytest.mark.parametrize(
    ("table", "total", "rejected"),
    [
        (f"{EXACT} / Total (EUR),200.50", 200.5, []),
        (f"{EXACT} / Overall Result,200.50", 200.5, []),
        (f"{EXACT} / Toplam,200.50", 200.5, [5]),
        ("name,amount / A,10 / B,20 / Total for January,30", 30, [4]),
        ("name,amount / A,10 / B,20 / ,30", 30, [4]),
        ("year,name,amount / 2026,A,10 / 2026,B,15 / 2026,Total,25", 25, []),
        ("name,price,amount / A,2,100.5 / B,4,80 / Total,3,180.5", 180.5, []),
        ("name,amount / Total,30 / A,10 / B,20", 30, []),
        ("name,amount / Total,30 / A,10 / B,20 / Total,30", 30, []),
        ("name,amount / A,10 / B,-10 / Total,0", 0, []),
        ("city,name,amount / N,A,10 / N,B,20 / N,,30 / S,C,5 / S,,5", 35, [4, 6]),
        ("city,name,amount / ,,41 / N,,30 / N,A,10 / N,B,20 / S,,11 / S,C,5 / S,D,6", 41, [2, 3, 6]),
        ("name,amount / A,7 / B,10 / C,20 / Total B and C,30 / D,1", 38, [5]),
        ("name,amount / A,7 / B,1234.56 / C,2345.67 / D,3580.23 / E,1", 3588.23, [5]),
        ("note,name,amount / x,A,10 / x,B,20 / Total,All,30", 30, []),
        # Real rows.
        ("id,name,city,amount / 1,A,X,90 / 2,B,X,12 / 3,Total,X,12", 114, []),
        ("name,city,amount / A,X,9 / Total,X,5 / B,X,5 / Total,X,7 / C,X,1", 27, []),
        ("id,amount / 1,10 / 2,20 / 3,30", 60, []),
        ("id,name,amount / 1,A,10 / 2,B,20 / 3,,17", 47, []),
        ("name,city,amount / A,,10 / B,X,20 / C,,30", 60, []),
        ("name,city,amount / A,,10 / B,,10 / C,,20", 40, []),
        ("name,amount / Total Oil,9 / A,1 / B,2 / Total Oil,3", 15, []),
        ("name,amount / A,10 / B,20 / Total Oil,31", 61, []),
        ("id,name,city,amount / 1,A,X,10 / 2,B,X,20 / 3,Total Oil,,", 30, [4]),
    ],
)
def test_a_sum_with_a_second_mark_never_loads(warehouse, table, total, rejected):
    assert outcome(warehouse, table) == (total, rejected)


def test_totals_skip_takes_plain_labels_and_sums_but_no_other_row(warehouse):
    table = "name,amount / A,10 / B,20 / ,30 / Total Oil,4 / Total,99"
    assert outcome(warehouse, table, totals="skip") == (34, [])


@pytest.mark.parametrize("place", ["top", "end"])
def test_an_unlabelled_total_of_a_long_file_is_found(warehouse, place):
    rows = ["A,1.01\n"] * 60_001
    rows.insert(0 if place == "top" else len(rows), "Toplam,60601.01\n")
    with pytest.raises(StepError, match="`totals: skip`"):
        warehouse.load("a.csv", FIELDS, "name,amount\n" + "".join(rows))
    assert warehouse.load("a.csv", FIELDS, totals="skip")["rows"] == 60_001


def grouped(groups):
    """The amounts of each group, in cents. Some groups have one row, and some equal rows."""
    dice = random.Random(1)
    amounts = [1999, 1999, 0, -250, *(dice.randrange(99_999) for _ in range(20))]
    return [dice.choices(amounts, k=dice.randint(1, 12)) for _ in range(groups)]


@pytest.mark.parametrize("has_grand_total", [False, True])
@pytest.mark.parametrize("count", [6, 300, 4000])
def test_subtotals_with_no_label_or_gap_are_found_if_every_row_has_one(warehouse, count, has_grand_total):
    groups = grouped(count)
    rows = [row for group in groups for row in (*(("Shop", each) for each in group), ("North", sum(group)))]
    rows += [("All", sum(map(sum, groups)))] * has_grand_total
    content = "name,amount\n" + "".join(f"{name},{cents / 100:.2f}\n" for name, cents in rows)
    with pytest.raises(StepError, match="`totals: skip`"):
        warehouse.load("a.csv", FIELDS, content)
    warehouse.load("a.csv", FIELDS, totals="skip")
    loaded = warehouse.rows("select name, cast(round(amount * 100) as integer) from psa where amount <> 0")
    assert loaded == [("Shop", str(each)) for group in groups for each in group if each]


@pytest.mark.parametrize("kind", ["signed", "pairs", "cycle", "one sum"])
def test_a_long_file_of_other_patterns_has_no_groups(warehouse, kind):
    dice = random.Random(2)
    plain = [dice.randrange(100, 999) for _ in range(15_000)]
    amounts = {
        "signed": [dice.choice([-1, 1]) * each for each in plain],
        "pairs": [each for each in plain for _ in range(2)],
        "cycle": [111, 222, 333] * 5000,
        "one sum": [123, 456, 579, *plain],
    }[kind]
    content = "name,amount\n" + "".join(f"Total Care,{each}\n" for each in amounts)
    assert warehouse.load("a.csv", FIELDS, content)["rows"] == len(amounts)


def test_chance_sums_in_ordinary_data_stay_green(warehouse):
    chance = random.Random(1)
    names, cities = ["A", "B", "Total Care 50ml", "C"], ["X", "Y", ""]
    rows = [f"{chance.choice(names)},{chance.choice(cities)},{chance.randint(1, 5)}" for _ in range(900)]
    assert outcome(warehouse, " / ".join(["name,city,amount", *rows]))[1] == []
    assert warehouse.count("psa") == 900


@pytest.mark.parametrize(
    ("table", "keys", "rows", "rejected"),
    [
        ("A,10 / , / Source: own survey,", {}, 1, []),
        ("A,10 /  / All figures are provisional / * estimated, not counted, so far", {}, 1, []),
        ("A,10 / Source: own survey,", {}, 1, [3]),
        ("A,10 / , / Gamma,", {}, 1, [4]),
        ("A,10 / , / Gamma,", {"notes": "load"}, 2, []),
        ("A,10 / , / Gamma,", {"notes": "skip"}, 1, []),
        ("A,10 / , / Figures may not add up to the total,", {}, 1, []),
        ("A,10 / Gamma,", {}, 2, []),
        ("A,10 / , / Gamma, / B,5", {}, 3, []),
        ("A,10 / Sales, / name,amount / B,5", {}, 2, [3]),
        ("A,10 / ---,--- / B,5", {}, 2, []),
        ('A,10 / //B,5 / // a "remark / "C / //D",5', {"comment": "//"}, 2, []),
    ],
)
def test_a_note_never_loads_and_a_row_in_doubt_is_rejected(warehouse, table, keys, rows, rejected):
    assert outcome(warehouse, f"name,amount / {table}", **keys)[1] == rejected
    assert warehouse.count("psa") == rows


PAGE = "04.01.2027  Open items  {}\n------------\n|Name|Amount|\n|-----------|\n|{}|{} |\n------------\n"


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (PAGE.format(1, "A   ", "  1,5") + "\f" + PAGE.format(2, "B   ", "   2-"), {}),
        ("Sales,page 1\nname,amount\nA,1.5\nSales,page 2\nname,amount\nB,-2\n", {}),
        ("name,amount,\nA,1.5,\nB,-2\n", {}),
        ("name,amount,\nA,1.5\nB,-2,\n", {}),
        ("A;1,5\nB;-2,0\n", {"header": False}),
        ("# from the bank\nA,1.5,\nB,-2,\n", {"header": False, "comment": "#"}),
        ("Name,Amount\nA,1.5\nB,-2\n", {"header": False}),
        ("#name,amount\nA,1.5\n#C,3\nB,-2\n", {"comment": "#"}),
    ],
)
def test_the_layout_of_a_file_makes_no_difference(warehouse, text, keys):
    warehouse.load("a.txt", FIELDS, text, **keys)
    assert warehouse.rows("select name, amount from psa order by _row") == [("A", "1.5"), ("B", "-2")]


def test_with_no_header_a_row_needs_exactly_the_fields(warehouse):
    with pytest.raises(StepError, match="`header: false`"):
        warehouse.load("a.csv", FIELDS, "A,1,5\n")
    with pytest.raises(StepError, match=r"a\.csv:1: .*`fields` has 2"):
        warehouse.load("a.csv", FIELDS, header=False)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"PK\x03\x04\xff", "xlsx"),
        ("a.csv", gzip.compress(b"name"), "gzip"),
        ("a.csv", bz2.compress(b"name"), "bzip2"),
        ("a.csv.zst", b"name", "zstd"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1", "password"),
    ],
    ids=range(5),
)
def test_a_file_of_another_kind_is_told_so(warehouse, name, content, cause):
    with pytest.raises(StepError, match=cause):
        warehouse.load(name, FIELDS, content)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_endless_line_is_refused_by_its_number(warehouse, monkeypatch, name):
    monkeypatch.setattr(lines, "LINE_CHARACTERS", 1000)
    with pytest.raises(StepError, match=f"{name}:2: .*1,000"):
        warehouse.load(name, FIELDS, "name,amount\n" + "x" * 200_000)

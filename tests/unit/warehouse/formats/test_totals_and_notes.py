"""Totals and notes never double a sum, and looking for them never costs a real row."""

import random
from functools import partial

import pytest

from pcli.errors import StepError
from pcli.warehouse.formats import lines
from pcli.warehouse.formats.fields import Field, Rules
from pcli.warehouse.formats.registry import read_file
from pcli.warehouse.load.rows import Rows
from pcli.warehouse.specs import Load

KINDS = {"name": "text", "city": "text", "code": "text", "day": "date", "id": "integer", "year": "integer"}
KINDS |= {"qty": "integer", "price": "decimal", "amount": "decimal"}


@pytest.fixture
def judge(tmp_path, capsys):
    """Of a table like `name,amount / A,10`, gives the lines passed over and the lines rejected."""

    def judged(table, **keys):
        (file := tmp_path / "a.csv").write_text(table.replace(" / ", "\n") + "\n")
        header = next(line for line in file.read_text().splitlines() if "amount" in line)
        spec = Load(target="t", fields={n: KINDS[n] for n in header.split(",") if n in KINDS}, **keys)
        read = partial(read_file, str(file), spec)
        fields = [Field(name, kind, Rules()) for name, kind in spec.fields.items()]
        rejected = sorted(row.line for row in Rows("a", fields, read, spec.totals).rejects(read()))
        log = [line for line in capsys.readouterr().out.splitlines() if "a total" in line or "a note" in line]
        return sorted(int(line.split(":")[1]) for line in log), rejected

    return judged


TWO = "name,amount / A,10 / B,20"


@pytest.mark.parametrize(
    ("table", "passed", "rejected"),
    [
        # All three signs.
        (f"{TWO} / Total,30", [4], []),
        (f"{TWO} / Total (EUR),30.01", [4], []),
        ("name,city,amount / A,X,10 / B,Y,20 / Total for January,,30", [4], []),
        ("id,amount / 1,10 / 2,20 / Total for January,30", [4], []),
        (f"{TWO} / Subtotal,30 / C,5 / Subtotal,5 / Overall Result,35", [4, 6, 7], []),
        ("name,amount / A,10 / A Total,10 / B,5 / B,6 / B Total,11 / Grand Total,21", [3, 6, 7], []),
        (
            "name,amount / N,10 / N,20 / Subtotal,30 / N Total,30 / S,5 / Subtotal,5 / S,7 / Subtotal,7"
            " / S Total,12 / Total,42",
            [4, 5, 7, 9, 10, 11],
            [],
        ),
        ("name,amount / A,10 / B,-10 / Total,0", [4], []),
        ("name,amount / Total,0", [2], []),
        ("year,name,amount / 2026,A,10 / 2026,B,15 / 2026,Total,25", [4], []),
        ("name,price,amount,share / A,2,100.5,60% / B,4,80,40% / Total,3,180.5,100%", [4], []),
        ("name,amount,city / A,10,X / B,20,X / Total,30,X", [4], []),
        (",name,amount / 0,A,10 / 1,B,20 / 2,Total,30", [4], []),
        ("other,name,amount / x,A,10 / y,B,20 / Total,-,30", [4], []),
        ("amount,name / 10,A / 20,B / 30,Total", [4], []),
        # The sum and one other sign.
        (f"{TWO} / ,30", [], [4]),
        ("id,amount / 1,10 / 2,20 / ,30", [], [4]),
        ("name,amount / A,10 / ,5 / B,20 / ,35 / C,1", [], [5]),
        ("city,name,amount / N,A,10 / N,B,20 / N,,30 / S,C,5 / S,,5", [], [4, 6]),
        ("day,name,amount / 20270104,A,10 / 20270104,B,20 / 20270104,Total Oil,30", [], [4]),
        ("other,name,amount / 11,A,10 / 12,B,20 / 13,Total Oil,30", [], [4]),
        ("id,name,amount / 1,A,10 / 2,B,20 / 3,Total,30", [], [4]),
        ("day,name,amount / 20270104,A,10 / 20270105,B,20 / 20270106,Total,30", [], [4]),
        ("name,qty,price,amount / A,4,2,8 / B,6,3,18 / Total Care,10,1,10", [], [4]),
        ("name,amount / A,10 / Total Care,10", [], [3]),
        ("name,amount / A,10 / Auto Total,10", [], [3]),
        (f"{TWO} / Total Wine,30", [], [4]),
        ("name,amount / A,9.99 / B,9.99 / Total Care,19.98 / C,5", [], [4]),
        ("name,qty,amount / A,1,10 / B,1,20 / Total Care,2,30", [], [4]),
        # Just the word and no detail, or a label below a number that cannot be read.
        (f"{TWO} / Total,31", [], [4]),
        ("name,amount / Total,30 / A,10 / B,20", [], [2]),
        ("name,amount / A,10 / B,lots / North Total,30", [], [3, 4]),
        # A last row in any language.
        ("name,city,amount / A,X,10 / B,Y,20 / C,X,5 / Yhteensä,,35", [], [5]),
        # Data.
        ("name,city,amount / A,X,10 / B,Y,20 / C,,30", [], []),
        (f"{TWO} / C,30", [], []),
        (f"{TWO} / Total Oil,31", [], []),
        ("name,amount / A,10 / ,10", [], []),
        ("name,amount / Total Care,10 / B,20 / Total Care,30", [], []),
        ("id,name,amount / 1,A,90 / 2,B,12 / 3,Total,12", [], []),
        ("day,name,amount / 20270104,A,9 / 20270104,Total,5", [], []),
        ("id,amount / 1,10 / 2,20 / 3,30", [], []),
        ("id,name,amount / 10,A,10 / 20,B,20 / 30,,17", [], []),
        ("name,city,amount / A,,10 / B,X,20 / C,,30", [], []),
        ("name,qty,amount / A,1,10 / A,2,20 / A,,30 / A,3,5", [], []),
        # Notes.
        (f"{TWO} / , / Source: own survey,", [5], []),
        (f"{TWO} / , / Figures may not add up to the whole,", [5], []),
        (f"{TWO} /  / All figures are provisional", [5], []),
        (f"{TWO} / Total,30 / Page 1,", [4, 5], []),
        (f"{TWO} / Source: own survey,", [], [4]),
        (f"{TWO} / , / Gamma,", [], [5]),
        (f"{TWO} / Sales, / name,amount / C,5", [], [4]),
        (f"{TWO} /  / * estimated, not counted, so far", [], [5]),
        (f"{TWO} / Gamma,", [], []),
        (f"{TWO} / , / Gamma, / C,5", [], []),
        ("Store 12 / name,amount / Store 12,10 /  / Store 12,99 / Store 12,3", [], []),
    ],
)
def test_a_row_is_passed_over_rejected_or_loaded_by_its_signs(judge, table, passed, rejected):
    assert judge(table) == (passed, rejected)


def test_the_keys_settle_each_doubt(judge):
    table = f"{TWO} / ,30 / C,4 / North Total,99 / Total,7 / Gamma,"
    assert judge(table) == ([], [4, 7, 8])
    assert judge(table, totals="skip", notes="skip") == ([4, 6, 7, 8], [])
    assert judge(table, totals="load", notes="load") == ([], [])
    assert judge("name,amount / A,10 / ,10", totals="skip") == ([3], [])
    assert judge("day,name,amount / 20270104,A,10 / 20270105,B,20 / 20270131,Total,30", totals="skip") == (
        [4],
        [],
    )


def test_a_labelled_first_row_that_sums_up_the_rest_fails_the_load(judge):
    with pytest.raises(StepError, match=r"a:2: .*`totals: skip`"):
        judge("name,amount / Total Europe,30 / A,10 / B,20")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(lines.Lines.text, "__defaults__", (40,))
    monkeypatch.setattr(lines.Lines.chunk, "__defaults__", (40,))
    monkeypatch.setattr("pcli.warehouse.formats.csv.HEADER_ROWS", 2)
    monkeypatch.setattr("pcli.warehouse.formats.csv._SAMPLE_ROWS", 0)


def some_columns(dice):
    names = ["name", *dice.sample(["city", "code", "day"], dice.randint(0, 2))]
    return [
        *["id"] * dice.randint(0, 1),
        *names,
        *dice.sample(["qty", "price"], dice.randint(0, 2)),
        "amount",
    ]


def some_row(dice, columns, number):
    """Round amounts, so that sums come by chance. Any cell but the first may be empty."""
    cells = {"id": number, "name": f"Shop {number}", "city": dice.choice("XY"), "code": f"R-{number}"}
    cells |= {"day": f"2027-01-{dice.randint(1, 3):02}", "qty": dice.randint(1, 3)}
    cells |= {"price": dice.choice([5, 10]), "amount": dice.choice([10, 20, 30, 50, 100])}
    return {name: "" if at and dice.random() < 0.15 else cells[name] for at, name in enumerate(columns)}


def as_table(columns, rows):
    return " / ".join([",".join(columns), *(",".join(str(row.get(c, "")) for c in columns) for row in rows)])


def sums_of(rows):
    return {
        name: sum(row[name] or 0 for row in rows) for name in ("qty", "price", "amount") if name in rows[0]
    }


def test_a_table_with_no_totals_loads_whole_unless_a_row_has_the_signs(judge, small_batches):
    refused = 0
    for seed in range(600):
        dice = random.Random(seed)
        columns = some_columns(dice)
        rows = [some_row(dice, columns, number) for number in range(1, dice.randint(2, 9))]
        passed, rejected = judge(as_table(columns, rows))
        assert not passed, seed
        if rejected:
            *above, last = rows
            has_sum = any(last[name] == total for name, total in sums_of(above).items())
            lacks = any(last[name] == "" and all(row[name] != "" for row in above) for name in columns)
            assert (rejected, has_sum, lacks, len(above) > 2) == ([len(rows) + 1], True, True, True), seed
            refused += 1
    assert refused <= 6


def test_a_customer_with_total_in_its_name_is_never_passed_over(judge):
    for seed in range(200):
        dice = random.Random(seed)
        columns = ["name", *dice.sample(["qty", "price"], dice.randint(0, 2)), "amount"]
        rows = [some_row(dice, columns, number) for number in range(dice.randint(1, 4))]
        rows.append({"name": dice.choice(["Total Wine", "Auto Total", "Summe GmbH"])} | sums_of(rows))
        rows += [some_row(dice, columns, 9)] * dice.randint(0, 1)
        assert not judge(as_table(columns, rows))[0], seed


@pytest.mark.parametrize("label", ["Total", "Summe", "{} Total", "Total for {}", ""])
def test_no_total_of_a_report_is_loaded_and_skip_takes_just_those(judge, small_batches, label):
    for seed in range(60):
        dice = random.Random(seed)
        columns = some_columns(dice)
        rows, data, totals = [], [], []
        has_subtotals = dice.random() < 0.5
        for group in [*range(dice.randint(1, 4)), "all"]:
            closed = data
            if group != "all":
                closed = [some_row(dice, columns, len(data) + at) for at in range(1, dice.randint(3, 6))]
                closed[0]["amount"] = closed[0]["amount"] or 12.5
                rows, data = rows + closed, data + closed
            if has_subtotals or group == "all":
                rows.append({columns[0]: label.format(f"group {group}")} | sums_of(closed))
                totals.append(len(rows) + 1)
        table = as_table(columns, rows)
        passed, rejected = judge(table)
        assert sorted(passed + rejected) == totals, seed
        assert "{}" in label or passed == (totals if label else []), seed
        assert judge(table, totals="skip") == (totals, []), seed


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_a_long_report_lands_without_its_totals(warehouse):
    text = "name,amount\n" + ("A,1.01\n" * 30_000 + "Subtotal,30300\n") * 2 + "Total,60600\n"
    warehouse.load("a.csv", {"name": "text", "amount": "decimal"}, text)
    assert warehouse.rows("select count(*), round(sum(amount)) from psa") == [("60000", "60600")]

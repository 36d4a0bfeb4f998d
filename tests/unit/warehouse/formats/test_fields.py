from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcli.warehouse.db.base import OutOfRange
from pcli.warehouse.formats.fields import AmbiguousError, Field, Rules
from pcli.warehouse.formats.values import strftime_format


def read(kind, cell, **rules):
    values, problems, _ = Field("f", kind, Rules(**rules)).convert([cell])
    return problems[0] if problems else values[0]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("decimal", "1.234,50", "1234.50"),
        ("decimal", "1,234.50", "1234.50"),
        ("decimal", "1\u00a0234,5", "1234.5"),
        ("decimal", "1'234.50", "1234.50"),
        ("decimal", "12,34,567.50", "1234567.50"),
        ("decimal", "1.234.567", "1234567"),
        ("decimal", "12.50-", "-12.50"),
        ("decimal", "(12.50)", "-12.50"),
        ("decimal", "\u221212,5", "-12.5"),
        ("decimal", "0,125", "0.125"),
        ("decimal", "1234.567", "1234.567"),
        ("decimal", "-$1,234.50", "-1234.50"),
        ("decimal", "1.234,50 €", "1234.50"),
        ("decimal", "$ (12.50)", "-12.50"),
        ("decimal", "NULL", None),
        ("text", "NULL", "NULL"),
        ("text", "Zoe\u0308", "Zoë"),
        ("decimal", ".5", "0.5"),
        ("decimal", "1.25e3", "1250"),
        ("decimal", 1.234, "1.234"),
        ("decimal", 0.1 + 0.2, "0.3"),
        ("decimal", " ", None),
        ("integer", "0042", "0042"),
        ("integer", "12.0", "12"),
        ("integer", "1,234", "1234"),
        ("integer", "１２", "12"),
        ("text", " 0042 ", "0042"),
        ("text", 42.0, "42"),
        ("date", "31.12.2026", "2026-12-31"),
        ("date", "1.2.2026", "2026-02-01"),
        ("date", "20261231", "2026-12-31"),
        ("date", 20261231, "2026-12-31"),
        ("date", "2026/1/2", "2026-01-02"),
        ("date", "12/31/2026", "2026-12-31"),
        ("date", "5 Sept 2026", "2026-09-05"),
        ("date", "March 5, 2026", "2026-03-05"),
        ("date", "2026-12-31 00:00:00", "2026-12-31"),
        ("date", "00000000", None),
        ("date", datetime(2026, 1, 2), "2026-01-02"),
        ("timestamp", "2026-12-31T23:30:00", "2026-12-31 23:30:00"),
        ("timestamp", "2026-12-31T23:30:00-01:00", "2027-01-01 00:30:00"),
        ("timestamp", "12/31/2026 12:05 AM", "2026-12-31 00:05:00"),
        ("timestamp", "31.12.2026 08:05:01,5", "2026-12-31 08:05:01.500000"),
        ("timestamp", "20261231235901", "2026-12-31 23:59:01"),
        ("timestamp", date(2026, 1, 2), "2026-01-02 00:00:00"),
        ("boolean", "Yes", "1"),
        ("boolean", False, "0"),
    ],
)
def test_values_are_read_as_people_write_them(kind, cell, value):
    assert read(kind, cell) == value


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *(
            ("decimal", cell)
            for cell in (
                "NaN",
                "inf",
                "n/a",
                "1$2",
                "1 $ 234",
                "5%",
                "1,2,3",
                "12 kg",
                "-1-",
                "1_000",
                "1\n2",
                "5²",
                "-",
            )
        ),
        *(("integer", cell) for cell in ("1.5", "9" * 19, "4.00638E+12", True)),
        *(("date", cell) for cell in ("2026-02-30", "1/2/26", "46000", "2026-01-02 10:00", "01021210")),
        *(("timestamp", cell) for cell in ("2026-02-30 10:00:00", "2026-01-02 25:00:00")),
        ("boolean", "maybe"),
        ("text", "a\0b"),
    ],
)
def test_what_does_not_fit_is_refused_by_field_and_value(kind, cell):
    assert read(kind, cell).startswith("f: '")


@pytest.mark.parametrize(
    ("kind", "cell"), [("decimal", "1.234"), ("integer", "2,000"), ("date", "01/02/2026")]
)
def test_a_value_with_two_readings_is_never_guessed(kind, cell):
    with pytest.raises(AmbiguousError):
        read(kind, cell)


def test_amounts_in_two_currencies_are_not_added_up():
    assert Field("f", "decimal", Rules()).convert(["$5", "6", "7 €"]).values == ["5", "6", None]


def test_a_given_mark_or_format_settles_it_and_refuses_the_other():
    assert read("decimal", "1.234", decimal=",") == "1234"
    assert read("decimal", "1.234", decimal=".") == "1.234"
    assert "`decimal`" in read("decimal", "1.5", decimal=",")
    assert read("date", "1/2/26", date_format=strftime_format("mm/dd/yy")) == "2026-01-02"
    assert read("timestamp", "01/02/2026 7:30", date_format="%d/%m/%Y") == "2026-02-01 07:30:00"
    assert "`date_format`" in read("date", "12/31/2026", date_format="%d/%m/%Y")


@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_any_amount_survives_any_way_of_writing_it(amount, marks):
    written = f"{amount:,}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert Decimal(read("decimal", written, digits=15)) == amount


@settings(max_examples=500)
@given(
    st.text("0123456789.,-", max_size=9)
    | st.from_regex(r"-?[0-2]{1,4}([.,][0-2]{1,4}){0,3}", fullmatch=True),
    st.sampled_from(["integer", "decimal"]),
    st.sampled_from([None, *".,"]),
)
def test_the_quick_path_agrees_with_the_careful_one(text, kind, mark):
    def outcome(cell):
        try:
            value = read(kind, cell, decimal=mark)
        except AmbiguousError:
            return "ambiguous"
        return "refused" if value and value.startswith("f:") else value and Decimal(value)

    assert outcome(text) == outcome(f" {text}")  # the space keeps it off the quick path


def test_of_a_sources_dates_out_of_range_only_that_of_zeros_is_null():
    assert read("date", OutOfRange("0000-00-00")) is None
    assert read("timestamp", OutOfRange("0000-00-00 00:00:00.000000")) is None
    assert read("date", OutOfRange("2027-00-01")).endswith("declare the field as text")


@pytest.mark.parametrize("keeps_zone", [False, True])
@pytest.mark.parametrize(
    "cell",
    [
        "2027-01-31T23:30:00Z",
        "2027-01-31 23:30:00.12-05:30",
        "2027-02-30T10:00:00Z",
        "2027-01-31T24:00:00Z",
        "2027-01-31T10:00:00.1234567Z",
    ],
)
def test_a_column_of_iso_times_is_read_as_each_would_be_alone(cell, keeps_zone):
    at_once, alone = (
        Field("f", "timestamp", Rules(keeps_zone=keeps_zone)).convert([cell, other]) for other in ("", "NULL")
    )
    assert at_once == alone

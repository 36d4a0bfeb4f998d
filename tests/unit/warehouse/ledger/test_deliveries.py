"""Repeats, corrections, snapshots and their order, case by case."""

import gzip
import os
import re
import time
from pathlib import Path

import pytest

from pcli.errors import PcError, StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.ledger.take_back import delete_request
from tests.warehouses import Warehouse

FIELDS = {"id": "integer", "amount": "integer"}


def text(rows):
    return "\n".join(["id,amount", *rows.split()])


def deliver(warehouse, name, rows, **keys):
    """Loads rows like `1,10 2,20`."""
    return warehouse.load(name, FIELDS, text(rows), **keys)


def held(warehouse, table="psa"):
    return " ".join(map(",".join, warehouse.rows(f"select id, amount from {table} order by id, amount")))


def keyed(warehouse):
    warehouse.move(target="dso", key=["id"])
    return held(warehouse, "dso")


def clear(warehouse, table="psa"):
    with connect(warehouse.url) as db:
        expire(db, table, time.time(), [])


def delete(warehouse, number):
    return delete_request(warehouse.url, Path(), number, "")


@pytest.fixture
def erp(tmp_path):
    source = Warehouse(f"sqlite:///{tmp_path}/erp.db")
    source.sql("create table t (id integer, amount integer, company text)")
    source.sql("insert into t values (1, 10, 'DE'), (2, 20, 'DE'), (3, 30, 'FR')")
    return source


@pytest.mark.parametrize("together", [False, True])
def test_known_content_under_a_new_name_fails_until_duplicates_says_what_it_means(warehouse, together):
    warehouse.write("a.csv", text("1,10"))
    if not together:
        warehouse.load("*.csv", FIELDS)
    warehouse.write("b.csv", text("1,10"))
    with pytest.raises(StepError, match=r"b\.csv .* a\.csv.*`duplicates: skip`"):
        warehouse.load("*.csv", FIELDS)
    warehouse.load("*.csv", FIELDS, duplicates="skip")
    assert warehouse.load("*.csv", FIELDS)["rows"] == 0
    assert deliver(warehouse, "c.csv", "1,10", duplicates="load")["rows"] == 1
    assert held(warehouse) == "1,10 1,10"


def test_files_with_no_rows_are_no_duplicates(warehouse):
    assert [deliver(warehouse, name, "")["rows"] for name in ("a.csv", "b.csv")] == [0, 0]


def test_a_file_gives_the_rows_that_it_has_gained_since_it_last_had_any(warehouse):
    nights = ["1,1 2,2", "1,1 2,2 3,3", "", "1,1 2,2 3,3 3,3", "4,4 3,3 1,1 2,2 3,3", "1,1 2,2"]
    assert [deliver(warehouse, "a.csv", rows, changed="add")["rows"] for rows in nights] == [2, 1, 0, 1, 1, 2]
    assert held(warehouse) == "1,1 1,1 2,2 2,2 3,3 3,3 4,4"


def test_appended_lines_are_found_in_a_packed_file_whose_rows_are_cleared(warehouse):
    warehouse.load("a.csv.gz", FIELDS, gzip.compress(text("1,1").encode()))
    clear(warehouse)
    warehouse.load("a.csv.gz", FIELDS, gzip.compress(text("1,1 2,2").encode()), changed="add")
    assert held(warehouse) == "2,2"


@pytest.mark.parametrize("content", [text("1,15 2,2"), text("1,1 2,2").replace("\n", "\r\n")])
def test_a_file_that_may_have_grown_fails_where_the_new_rows_cannot_be_told(warehouse, content):
    deliver(warehouse, "a.csv", "1,1")
    clear(warehouse)
    with pytest.raises(StepError, match="grown"):
        warehouse.load("a.csv", FIELDS, content.encode(), changed="add")


def test_a_grown_file_does_not_have_its_old_rows_rejected_again(warehouse):
    keys = {"changed": "add", "max_errors": 1}
    deliver(warehouse, "a.csv", "1,1 2,x 3,3", **keys)
    outputs = deliver(warehouse, "a.csv", "1,1 2,x 3,3 4,y 5,5", **keys)
    assert (outputs["rows"], outputs["rejected"], held(warehouse)) == (1, 1, "1,1 3,3 5,5")


@pytest.mark.parametrize("keys", [{"changed": "replace"}, {"snapshot": True}])
def test_a_delivery_with_no_rows_replaces_nothing(warehouse, erp, keys):
    deliver(warehouse, "a.csv", "1,10", **keys)
    query = {"source": erp, "query": "select * from t", "target": "copy", **keys}
    warehouse.extract(**query)
    erp.sql("delete from t")
    for load in (
        lambda **more: deliver(warehouse, "a.csv", "", **keys, **more),
        lambda **more: warehouse.extract(**query, **more),
    ):
        with pytest.raises(StepError, match="`optional: true`"):
            load()
        assert load(optional=True)["rows"] == 0
    assert (warehouse.count("psa"), warehouse.count("copy")) == (1, 3)


def test_files_go_by_the_day_in_their_names_and_a_correction_keeps_its_place(warehouse):
    warehouse.write("s_31.12.2026.csv", text("1,31 2,31"))
    warehouse.write("s_01.01.2027.csv", text("1,1"))
    warehouse.load("s_*", FIELDS)
    assert keyed(warehouse) == "1,1 2,31"
    deliver(warehouse, "s_30.12.2026.csv", "1,30 2,30")
    deliver(warehouse, "s_31.12.2026.csv", "1,32", changed="replace")
    assert keyed(warehouse) == "1,1 2,30"
    deliver(warehouse, "mended.csv", "1,5")
    assert keyed(warehouse) == "1,5 2,30"
    with pytest.raises(StepError, match="name_dates"):
        deliver(warehouse, "s_01-02-2027.csv", "1,6", target="other")


def test_a_repeated_query_fails_until_changed_says_what_it_means(warehouse, erp):
    def extract(company, day="2027-01-04", **keys):
        caller = warehouse.caller(params={"COMPANY": company, "UNUSED": os.urandom(4).hex()}, run_date=day)
        return warehouse.extract(
            erp, "select * from t where company = :company and :run_date > ''", caller, **keys
        )

    extract("DE")
    extract("FR")
    extract("FR", "2027-01-05")
    with pytest.raises(StepError, match="`changed: replace`"):
        extract("FR")
    erp.sql("update t set amount = 31")
    extract("FR", changed="replace")
    assert (held(warehouse), keyed(warehouse)) == ("1,10 2,20 3,30 3,31", "1,10 2,20 3,30")
    extract("FR", changed="add")
    assert warehouse.count("psa") == 5


def test_a_snapshot_replaces_the_one_of_its_params_and_the_targets_are_never_empty(warehouse, erp):
    def extract(company):
        caller = warehouse.caller(params={"COMPANY": company})
        warehouse.extract(erp, "select * from t where company = :company", caller, snapshot=True)

    extract("DE")
    extract("FR")
    keyed(warehouse)
    clear(warehouse)
    erp.sql("delete from t where id = 1")
    extract("DE")
    assert held(warehouse, "dso") == "1,10 2,20 3,30"
    assert keyed(warehouse) == "2,20 3,30"


def test_of_dated_snapshots_only_the_newest_is_live_though_all_stay_in_the_inbox(warehouse):
    def load(**files):
        for day, rows in files.items():
            warehouse.write(f"{day}.csv", text(rows))
        request = warehouse.load("*.csv", FIELDS, snapshot=True, optional=True)["request"]
        return held(warehouse), request

    assert load(s20270101="1,1", s20270103="3,3", s20270104="")[0] == "3,3"
    assert load(s20270102="2,2")[0] == load()[0] == "3,3"
    assert load(s20270105="3,3")[0] == "3,3"
    _, bad = load(s20270106="6,6")
    assert delete(warehouse, bad)[0].not_restored == ["s20270105.csv (request 4)"]
    assert held(warehouse) == ""


def test_a_snapshot_that_is_written_again_is_new_but_an_untouched_one_is_not(warehouse):
    deliver(warehouse, "a.csv", "1,1", snapshot=True)
    tomorrow = {"caller": warehouse.caller(run_date="2027-01-05"), "snapshot": True}
    with pytest.raises(StepError, match="no new file"):
        warehouse.load("a.csv", FIELDS, **tomorrow)
    os.utime("a.csv", (0, 0))
    assert (warehouse.load("a.csv", FIELDS, **tomorrow)["rows"], held(warehouse)) == (1, "1,1")


def test_a_key_returns_to_a_cleared_row_but_never_past_the_last_one_that_is_kept(warehouse):
    requests = [deliver(warehouse, f"{amount}.csv", f"1,{amount}")["request"] for amount in (1, 2)]
    keyed(warehouse)
    clear(warehouse)
    with connect(warehouse.url) as db:
        assert db.value(f"select count(*) from {shadow_of(db, 'dso').sql}") == 0
    bad = deliver(warehouse, "bad.csv", "1,666 2,666")["request"]
    keyed(warehouse)
    assert [(each.rows_deleted, each.rows_restored) for each in delete(warehouse, bad)] == [(2, 0), (1, 1)]
    with pytest.raises(StepError, match="delete_requests"):
        delete(warehouse, requests[1])
    with pytest.raises(StepError, match="delete_requests"):
        deliver(warehouse, "2.csv", "5,5", changed="replace")
    assert (held(warehouse), keyed(warehouse)) == ("", "1,2")


def test_two_transfers_fill_their_own_columns_of_one_keyed_table(warehouse):
    def both():
        for source in ("prices", "stocks"):
            warehouse.move(source, "dso", key=["id"], select={"id": "id", source: "amount"})
        return warehouse.rows("select prices, stocks from dso")

    deliver(warehouse, "p1.csv", "1,5", target="prices")
    deliver(warehouse, "s.csv", "1,70", target="stocks")
    bad = deliver(warehouse, "p2.csv", "1,6", target="prices")["request"]
    assert both() == [("6", "70")]
    delete(warehouse, bad)
    assert both() == [("5", "70")]


def test_a_keyed_table_keeps_its_history_when_it_is_renamed_or_altered(warehouse):
    deliver(warehouse, "a.csv", "1,1")
    bad = deliver(warehouse, "b.csv", "1,666")["request"]
    warehouse.move(target="old", key=["id"])
    if warehouse.kind == "duckdb":  # it renames and alters no table that has an index
        warehouse.sql(f"drop index {warehouse.column('select index_name from duckdb_indexes()')[0]}")
    warehouse.sql(
        "alter table old rename to dso; alter table dso add note text; update dso set note = 'mine'"
    )
    if not warehouse.is_sqlite:
        warehouse.sql("alter table dso alter amount type numeric(20,0)")
    keyed(warehouse)
    delete(warehouse, bad)
    assert warehouse.rows("select amount, note from dso") == [("1", "mine")]


@pytest.mark.parametrize("together", [False, True])
def test_a_copy_is_known_however_it_was_saved(warehouse, together):
    warehouse.write("a.csv", "id,amount\n1,10\n2,20\n")
    if not together:
        warehouse.load("a.csv", FIELDS)
        clear(warehouse)
    copies = {
        "b.csv": b"\xef\xbb\xbfid,amount\r\n1,10\r\n2,20",
        "c.csv.gz": gzip.compress(b'amount;id\n"10";1\n"20";2\n\n'),
        "d.jsonl": b'{"id": 1, "amount": 10}\n{"id": 2, "amount": 20}\n',
    }
    for name, content in copies.items():
        warehouse.write(name, content)
        with pytest.raises(StepError, match=rf"{name} .* a\.csv"):
            warehouse.load("?.*", FIELDS)
        os.remove(name)


def test_a_long_file_whose_rows_are_cleared_is_known_in_any_order(warehouse):
    rows = [f"{number},{number % 7}" for number in range(30_000)]
    deliver(warehouse, "a.csv", " ".join(rows))
    clear(warehouse)
    for some, likeness in (rows[::-1], "same content"), ([*rows[9000:], "0,1"], "repeats many"):
        with pytest.raises(StepError, match=likeness):
            deliver(warehouse, "b.csv", " ".join(some))
    assert deliver(warehouse, "b.csv", " ".join([*rows[:3000], "0,1"]))["rows"] == 3001


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_a_copy_is_known_though_duckdb_has_changed_its_hash(warehouse):
    deliver(warehouse, "a.csv", "1,10 2,20")
    warehouse.sql("update _pc_deliveries set fingerprint = '2 other method', sample = '0000000100000002'")
    deliver(warehouse, "b.csv", "3,30")
    with pytest.raises(StepError, match=r"same content as a\.csv"):
        deliver(warehouse, "c.csv", "2,20 1,10")


@pytest.mark.parametrize("together", [False, True])
def test_a_new_name_that_begins_with_a_known_file_fails_or_gives_its_further_rows(warehouse, together):
    warehouse.write("a.csv", text("1,10 2,x"))
    if not together:
        warehouse.load("*.csv", FIELDS, max_errors=1)
    warehouse.write("b.csv", text("1,10 2,x 3,30"))
    warehouse.write("c.csv", text("1,10 2,x 3,30 4,40"))
    warehouse.write("d.csv", text("1,10 5,50"))
    with pytest.raises(StepError, match=r"b\.csv .* a\.csv.*`snapshot: true`.*`duplicates: skip`"):
        warehouse.load("*.csv", FIELDS, max_errors=1)
    warehouse.load("*.csv", FIELDS, max_errors=1, duplicates="skip")
    rejected = sum(each.rows_rejected for each in warehouse.requests() if each.status == "success")
    assert (held(warehouse), rejected) == ("1,10 1,10 3,30 4,40 5,50", 1)


def test_the_parts_of_a_grown_file_are_taken_back_newest_first_and_then_come_again(warehouse):
    for rows in ("1,10", "1,10 2,25", "1,10 2,25 3,31"):
        deliver(warehouse, "a.csv", rows, changed="add")
    for number, later in ((1, "3, 2"), (2, "3")):
        with pytest.raises(PcError, match=f": {later}"):
            delete(warehouse, number)
    delete(warehouse, 3)
    delete(warehouse, 2)
    warehouse.load("a.csv", FIELDS, changed="add")
    assert held(warehouse) == "1,10 2,25 3,31"


@pytest.mark.parametrize("rows", ["1,10 2,26 3,31 4,47", "1,10 3,31"])
def test_a_file_that_repeats_most_of_its_rows_but_has_not_grown_is_not_added(warehouse, rows):
    deliver(warehouse, "a.csv", "1,10 2,25 3,31", changed="add")
    with pytest.raises(StepError, match="`changed: replace`"):
        deliver(warehouse, "a.csv", rows, changed="add")
    assert deliver(warehouse, "a.csv", rows, changed="add", duplicates="load")["rows"] == len(rows.split())
    assert deliver(warehouse, "a.csv", "7,70 8,80", changed="add")["rows"] == 2


def test_a_refused_correction_names_the_rows_to_mend(warehouse):
    for amount in (1, 2):
        deliver(warehouse, f"{amount}.csv", f"1,{amount}")
    keyed(warehouse)
    warehouse.move()
    clear(warehouse)
    with pytest.raises(StepError) as refusal:
        deliver(warehouse, "2.csv", "5,5", changed="replace")
    (rows,) = re.findall(r"_origin between \d+ and \d+", str(refusal.value))
    assert warehouse.column(f"select amount from cube where {rows}") == ["2"]


def test_a_key_that_comes_under_two_names_of_a_delta_fails_until_the_key_tells_them_apart(warehouse, erp):
    def extract(company, *key):
        caller, query = warehouse.caller(params={"CO": company}), "select * from t where company = :CO"
        return warehouse.extract(erp, query, caller, delta_by="amount", key=key, name="${params.CO}")["rows"]

    assert (extract("DE", "id"), extract("FR", "id")) == (2, 1)
    erp.sql("update t set company = 'DE', amount = 40 where id = 3")
    with pytest.raises(StepError, match=r"id '3' .*`key`"):
        extract("DE", "id")
    assert extract("DE", "company", "id") == 1

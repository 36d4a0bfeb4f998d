"""History tables: what the random nights of `ledger/test_version_histories.py` do not draw."""

from pathlib import Path

import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.ledger import versions
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Identity
from tests.warehouses import Warehouse

FIELDS = {"id": "integer", "city": "text", "note": "text"}
D1, D2, D3, D4 = (f"2020-01-0{day}" for day in range(1, 5))
only_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


def snapshot(warehouse, name, *lines, **keys):
    warehouse.write(f"{name}.csv", "\n".join(["id,city,note", *lines]))
    caller = warehouse.caller(feeds_history=True)
    return warehouse.load("*.csv", FIELDS, caller=caller, snapshot=True, **keys)["request"]


def move(warehouse, source="psa", decision=None, day=D1, **keys):
    caller = warehouse.caller(step="HIST", run_date=day, identity=Identity(decision=decision))
    return warehouse.move(source, "hist", caller, **{"key": ["id"], "history": {}} | keys)["request"]


def shown(warehouse, columns="id, city"):
    return warehouse.rows(f"select {columns}, valid_from, valid_to from hist order by id, valid_from")


def two_days(warehouse, **keys):
    snapshot(warehouse, D1, "1,Ulm,a", "2,Bonn,a")
    first = move(warehouse, **keys)
    snapshot(warehouse, D2, "1,Kiel,a")
    move(warehouse, **keys)
    return first


TWO_DAYS = [("1", "Ulm", D1, D2), ("1", "Kiel", D2, None), ("2", "Bonn", D1, D2)]


@only_sqlite
def test_snapshots_that_arrive_together_are_all_versions_but_only_the_newest_is_staged(warehouse):
    warehouse.write(f"{D1}.csv", "id,city,note\n1,Ulm,a\n2,Bonn,a")
    snapshot(warehouse, D2, "1,Kiel,a")
    move(warehouse)
    assert shown(warehouse) == TWO_DAYS
    assert warehouse.column("select city from psa") == ["Kiel"]
    assert warehouse.requests()[0].rows_read == warehouse.requests()[0].rows_written == 1


@only_sqlite
def test_a_snapshot_that_failed_the_transfer_and_was_then_replaced_does_not_count(warehouse):
    rule = {"require": {"known": "city <> 'XX'"}}
    snapshot(warehouse, D1, "1,Ulm,a", "2,Bonn,a")
    move(warehouse, **rule)
    snapshot(warehouse, D2, "1,XX,a", "2,Jena,a")
    with pytest.raises(StepError, match="1 row rejected"):
        move(warehouse, **rule)
    snapshot(warehouse, D3, "1,Ulm,a", "2,Bonn,a")
    move(warehouse, **rule)
    assert shown(warehouse) == [("1", "Ulm", D1, None), ("2", "Bonn", D1, None)]


@only_sqlite
def test_a_key_that_moves_to_another_part_of_a_snapshot_stays_open(warehouse):
    keys = {"from_name": "{note}_*", "replaces": ["note"]}
    for name, ids in [(f"n_{D1}", "12"), (f"s_{D1}", "3"), (f"s_{D2}", "23"), (f"n_{D3}", "4")]:
        warehouse.write(f"{name}.csv", "id,city\n" + "".join(f"{each},Ulm\n" for each in ids))
        warehouse.load("*.csv", FIELDS, snapshot=True, **keys)
        move(warehouse, history={"track": ["city"]})
    assert shown(warehouse, "id") == [("1", D1, D3), ("2", D1, None), ("3", D1, None), ("4", D3, None)]


@only_sqlite
def test_a_history_may_read_a_table_between_but_not_a_keyed_one(warehouse):
    for day, lines in [(D1, ["1,Ulm,a", "2,Bonn,a"]), (D2, ["1,Kiel,a"])]:
        snapshot(warehouse, day, *lines)
        warehouse.move("psa", "clean")
        move(warehouse, "clean")
    assert shown(warehouse) == TWO_DAYS
    warehouse.move("psa", "dso", key=["id"])
    with pytest.raises(StepError, match="dso is a keyed table"):
        move(warehouse, "dso")


def test_a_full_transfer_takes_any_table_as_the_snapshot_of_its_run_date(warehouse):
    warehouse.sql("create table t (id integer, city text); insert into t values (1, 'Ulm'), (2, 'Bonn')")
    move(warehouse, "t", mode="full")
    warehouse.sql("delete from t where id = 2; update t set city = 'Kile'")
    move(warehouse, "t", day=D2, mode="full")
    warehouse.sql("update t set city = 'Kiel'")
    move(warehouse, "t", day=D2, mode="full")
    assert shown(warehouse) == TWO_DAYS
    warehouse.sql("update t set city = 'Jena'")
    delete_request(warehouse.url, Path(), move(warehouse, "t", day=D3, mode="full"), "")
    assert shown(warehouse) == TWO_DAYS


@only_sqlite
def test_what_would_lose_the_past_is_refused_and_changes_nothing(warehouse):
    first = two_days(warehouse)
    with pytest.raises(StepError, match="would lose versions"):
        delete_request(warehouse.url, Path(), first, "")
    with pytest.raises(StepError, match="only record of its earlier versions"):
        move(warehouse, decision="rebuild", select={"id": "id", "city": "upper(city)"})
    with pytest.raises(StepError, match="holds a history"):
        warehouse.move("psa", "hist", key=["id"], name="other")
    assert shown(warehouse) == TWO_DAYS
    warehouse.sql("alter table hist rename city to town")
    with pytest.raises(StepError, match="have city, where the table now has town"):
        move(warehouse, select={"id": "id", "town": "city", "note": "note"})


def test_a_keyed_table_becomes_a_history_by_a_rebuild(warehouse):
    for day, city in [(D1, "Ulm"), (D2, "Kiel")]:
        warehouse.load(f"{day}.csv", FIELDS, f"id,city,note\n1,{city},a")
        move(warehouse, history=None)
    with pytest.raises(StepError, match="written with no `history`"):
        move(warehouse)
    move(warehouse, decision="rebuild")
    assert shown(warehouse) == TWO_DAYS[:2]


@only_sqlite
def test_a_new_track_holds_from_now_on_if_the_rows_are_kept(warehouse):
    for day, line, track in [(D1, "Ulm,a", "city"), (D2, "Kiel,a", "city"), (D3, "Kiel,b", "note")]:
        snapshot(warehouse, day, f"1,{line}")
        move(warehouse, history={"track": [track]})
    assert shown(warehouse, "city, note") == [
        ("Ulm", "a", D1, D2),
        ("Kiel", "a", D2, D3),
        ("Kiel", "b", D3, None),
    ]


def test_a_mended_row_joins_its_snapshot_and_opens_its_key_again(warehouse):
    keys = {"require": {"known": "city <> 'XX'"}, "max_errors": 1}
    snapshot(warehouse, D1, "1,Ulm,a", "2,Bonn,a")
    move(warehouse, **keys)
    snapshot(warehouse, D2, "1,XX,a", "2,Bonn,a")
    request = move(warehouse, **keys)
    assert shown(warehouse) == [("1", "Ulm", D1, D2), ("2", "Bonn", D1, None)]
    warehouse.sql("update hist_errors set data = replace(data, 'XX', 'Ulm')")
    retry_request(warehouse.url, Path(), request)
    assert shown(warehouse) == [("1", "Ulm", D1, None), ("2", "Bonn", D1, None)]


def test_a_delta_row_that_where_leaves_out_closes_its_key_and_a_rebuild_keeps_the_days(warehouse, tmp_path):
    erp = Warehouse(f"sqlite:///{tmp_path}/erp.db")
    erp.sql("create table t (id integer, city text, at timestamp)")

    def night(day, values, query="select * from t", decision=None):
        erp.sql(f"delete from t; insert into t values {values}")
        caller = warehouse.caller(run_date=day, identity=Identity(decision=decision))
        warehouse.extract(erp, query, caller, delta_by="at", key=["id"])
        move(warehouse, where="city <> 'GONE'")

    one, two, upper = (
        f"(1, 'Ulm', '{D1} 09:00')",
        f"(2, 'Bonn', '{D2} 09:00')",
        'select id, upper(city) as city, "at" from t',
    )
    night(D1, one)
    night(D2, f"{one}, {two}")
    night(D3, f"{one}, {two}", upper, "rebuild")
    assert shown(warehouse) == [("1", "ULM", D1, None), ("2", "BONN", D2, None)]
    night(D4, f"{one}, (2, 'gone', '{D4} 09:00')", upper)
    assert shown(warehouse) == [("1", "ULM", D1, None), ("2", "BONN", D2, D4)]
    move(warehouse, decision="rebuild", where="city <> 'GONE'", select={"id": "id", "city": "lower(city)"})
    assert shown(warehouse) == [("1", "ulm", D1, None), ("2", "bonn", D2, D4)]
    delete_request(warehouse.url, Path(), warehouse.requests()[3].number, "")  # it brought Bonn
    move(warehouse, where="city <> 'GONE'")
    assert [each[2:] for each in shown(warehouse)] == [(D1, None), (D2, D4)]
    with pytest.raises(StepError, match="hist is the only record"):
        night(D4, one, decision="rebuild")


def test_from_may_be_a_timestamp_that_the_target_lacks_and_must_be_filled(warehouse):
    fields = {"id": "integer", "city": "text", "changed": "timestamp"}
    keys = {"history": {"from": "changed"}, "select": {"id": "id", "city": "city"}, "max_errors": 1}
    for day, lines in [(D2, f"1,Ulm,{D1} 09:30\n2,Bonn,\n3,Jena,{D1} 08:00"), (D3, f"1,Kiel,{D2} 10:00")]:
        warehouse.load(f"{day}.csv", fields, f"id,city,changed\n{lines}", snapshot=True)
        move(warehouse, **keys)
    assert shown(warehouse) == [
        ("1", "Ulm", f"{D1} 09:30:00", f"{D2} 10:00:00"),
        ("1", "Kiel", f"{D2} 10:00:00", None),
        ("3", "Jena", f"{D1} 08:00:00", f"{D3} 00:00:00"),
    ]
    assert warehouse.column("select reason from hist_errors") == ["changed is empty"]


@only_sqlite
def test_an_erased_key_loses_all_its_versions(warehouse):
    two_days(warehouse)
    with connect(warehouse.url) as db, db.transaction():
        versions.erase(db, db.table("hist"), "city = 'Kiel'")
    assert shown(warehouse) == TWO_DAYS[2:]


def test_a_late_snapshot_that_is_taken_back_leaves_the_history_at_once(warehouse):
    for day, city in [(D1, "Ulm"), (D3, "Kiel"), (D2, "WRONG")]:
        late = snapshot(warehouse, day, f"1,{city},a")
        move(warehouse)
    effects = delete_request(warehouse.url, Path(), late, "", for_good=True)
    assert [(each.table, each.rows_deleted) for each in effects] == [("psa", 0), ("hist", 1)]
    assert shown(warehouse) == [("1", "Ulm", D1, D3), ("1", "Kiel", D3, None)]


@only_sqlite
def test_a_transfer_that_makes_its_rows_again_counts_them(warehouse):
    snapshot(warehouse, D1, "1,Ulm,a", "2,Bonn,a")
    assert "rebuilt" not in warehouse.move()
    caller = warehouse.caller(identity=Identity(decision="rebuild"))
    outputs = warehouse.move(caller=caller, where="id > 0")
    assert (outputs["rows"], outputs["rebuilt"]) == (0, 2)


@pytest.mark.parametrize("is_moved_nightly", [True, False])
def test_the_first_snapshot_closes_the_keys_that_plain_files_have_brought(warehouse, is_moved_nightly):
    for day, lines in [(D1, "1,Ulm,a\n2,Bonn,a"), (D2, "3,Jena,a")]:
        warehouse.load(f"{day}.csv", FIELDS, f"id,city,note\n{lines}")
        if is_moved_nightly:
            move(warehouse)
    first = snapshot(warehouse, D3, "1,Ulm,a")
    if is_moved_nightly:
        move(warehouse)
    snapshot(warehouse, D4, "1,Ulm,a", "3,Jena,a")
    move(warehouse)
    ulm = ("1", "Ulm", D1, None)
    assert shown(warehouse) == [ulm, ("2", "Bonn", D1, D3), ("3", "Jena", D2, D3), ("3", "Jena", D4, None)]
    delete_request(warehouse.url, Path(), first, "")
    assert shown(warehouse) == [ulm, ("2", "Bonn", D1, D4), ("3", "Jena", D2, None)]


@only_sqlite
def test_a_first_snapshot_that_is_older_than_the_plain_files_is_followed_by_the_next(warehouse):
    warehouse.load(f"{D2}.csv", FIELDS, "id,city,note\n2,Bonn,a")
    for day, line in [(D1, "1,Ulm,a"), (D3, "3,Jena,a")]:
        snapshot(warehouse, day, line)
        move(warehouse)
    assert shown(warehouse) == [("1", "Ulm", D1, D3), ("2", "Bonn", D2, D3), ("3", "Jena", D3, None)]


def test_a_table_further_on_loses_one_of_two_versions_that_stem_from_the_same_row(warehouse):
    requests = {}
    for day, city in [(D1, "Ulm"), (D3, "Ulm"), (D2, "Kiel")]:
        requests[day] = snapshot(warehouse, day, f"1,{city},a")
        move(warehouse)
    warehouse.move("hist", "copy", key=["id", "valid_from"])
    delete_request(warehouse.url, Path(), requests[D3], "")
    warehouse.move("hist", "copy", key=["id", "valid_from"])
    assert warehouse.rows("select city, valid_from, valid_to from copy order by 2") == [
        ("Ulm", D1, D2),
        ("Kiel", D2, None),
    ]


def test_a_snapshot_keeps_a_row_that_it_had_unchanged_from_one_that_is_taken_back(warehouse):
    requests = {}
    for day, city in [(D1, "Ulm"), (D3, "Ulm"), (D2, "Kiel")]:
        requests[day] = snapshot(warehouse, day, f"1,{city},a")
        move(warehouse)
    delete_request(warehouse.url, Path(), requests[D1], "")
    assert shown(warehouse) == [("1", "Kiel", D2, D3), ("1", "Ulm", D3, None)]


@only_sqlite
def test_a_row_that_a_late_snapshot_had_first_moves_on_after_that_and_its_transfer_are_taken_back(warehouse):
    for day in (D2, D1):
        requests = snapshot(warehouse, day, "1,Ulm,a"), move(warehouse)
    for request in reversed(requests):
        delete_request(warehouse.url, Path(), request, "")
    warehouse.move("hist", "copy", key=["id", "valid_from"])
    assert warehouse.rows("select city, valid_from from copy") == [("Ulm", D2)]

"""Erasure reaches every copy, and nothing brings the rows back. Anna is the one who is erased."""

import time
from pathlib import Path

import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.sqlite import Sqlite
from pcli.warehouse.erase.erasing import erasing, undo
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Identity
from pcli.warehouse.trace import trace
from tests.warehouses import Warehouse

on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
FIELDS = {"id": "integer", "name": "text", "city": "text", "age": "integer"}
ANNA = "76543219876"  # her id, which no time or hash has by chance


def erase(warehouse, *, dry_run=False, table="psa", **values):
    with (
        connect(warehouse.url) as db,
        erasing(db, table, values or {"id": ANNA}, (), dry_run=dry_run) as done,
    ):
        return done


def allow(warehouse, **values):
    with connect(warehouse.url) as db:
        undo(db, "psa", values or {"id": ANNA}, dry_run=False)


def clear(warehouse, table):
    with connect(warehouse.url) as db:
        expire(db, table, time.time(), [])


def load(warehouse, name, *lines, fields=FIELDS, **keys):
    warehouse.write(name, "\n".join([",".join(FIELDS), *lines, ""]))
    return warehouse.load("*.csv", fields, **keys)


def reread(warehouse, **keys):
    """Any edit will do."""
    caller = warehouse.caller(identity=Identity(decision="rebuild"))
    return warehouse.load("*.csv", FIELDS, caller=caller, nulls=["?"], **keys)


def names(warehouse, table="psa"):
    return warehouse.column(f"select name from {table} order by name")


def left_of_anna(warehouse):
    return warehouse.tables_with("anna") | warehouse.tables_with(ANNA)


def mend(warehouse, table, old, new, request):
    warehouse.sql(f"update {table}_errors set data = replace(data, '{old}', '{new}')")
    assert retry_request(warehouse.url, Path(), request).rows


@pytest.mark.parametrize("is_cleared", [False, True], ids=["staged", "cleared"])
def test_no_table_of_the_warehouse_keeps_an_erased_value(warehouse, is_cleared):
    def move():
        warehouse.move("psa", "cube", select={"who": "id", "name": "name", "city": "city", "age": "age"})
        warehouse.move("cube", "cities", key=["city"], select={"city": "city", "name": "upper(name)"})
        return warehouse.move("psa", "adults", key=["id"], require={"adult": "age > 17"}, max_errors=5)

    with pytest.raises(StepError, match="anna-old"):
        load(warehouse, "a.csv", f"{ANNA},Anna,Ulm,anna-old", f"5,Eve,Ulm,{ANNA[:-1]}x")
    rows = [
        "1,Bob,Ulm,40",
        f"{ANNA},Anna,Ulm,30",
        f"{ANNA},Anna,Rom,?1",
        f"{ANNA},Anna,Rom,3,4",
        "3,Cy,Rom,x",
    ]
    first = load(warehouse, "a.csv", *rows, f"{ANNA},Anna,Rom,y", max_errors=5)
    mend(warehouse, "psa", "?1", "31", first["request"])
    move()
    load(warehouse, "b.csv", f"{ANNA},Anna,Ulm,1", f"{ANNA},Anna,Linz,2", "2,Di,Rom,20", max_errors=5)
    mend(
        warehouse,
        "adults",
        '"Anna", "city": "Ulm", "age": 1',
        '"Annabel", "city": "Ulm", "age": 19',
        move()["request"],
    )
    copies = {"psa", "cube", "cities", "adults", "psa_errors", "adults_errors", "_pc_rejects", "_pc_mends"}
    assert copies | {"_pc_requests"} < left_of_anna(warehouse)
    if is_cleared:
        clear(warehouse, "psa")
    before = left_of_anna(warehouse)
    dry = erase(warehouse, dry_run=True)
    assert left_of_anna(warehouse) == before
    done = erase(warehouse)
    assert left_of_anna(warehouse) == set()
    assert done[:3] == dry[:3]
    assert (done.tables["cube"], done.tables["cities"], done.tables["adults"]) == (4, 2, 1)
    assert [(each.kind, each.name) for each in done.unreached] == [("file", "a.csv"), ("file", "b.csv")]
    assert names(warehouse, "cube") == names(warehouse, "adults") == ["Bob", "Di"]
    assert names(warehouse, "cities") == ["BOB", "DI"]  # Ulm has returned to its earlier row
    assert is_cleared or warehouse.tables_with("Eve") == warehouse.tables_with("Cy,") == {"psa_errors"}
    assert load(warehouse, "c.csv", f"0{ANNA},Anna,Ulm,z", f"{ANNA},Anna,Ulm,5", "4,Fay,Ulm,50")["rows"] == 1
    move()
    reread(warehouse, max_errors=5)
    move()
    assert left_of_anna(warehouse) == set()
    assert names(warehouse, "cube") == ["Bob", "Di", "Fay"]


@pytest.mark.parametrize("is_cleared", [False, True], ids=["staged", "cleared"])
def test_a_delta_keeps_no_earlier_form_and_no_key(warehouse, is_cleared):
    erp = Warehouse(f"sqlite:///{Path.cwd()}/erp.db")

    def night(sql, **keys):
        erp.sql(sql)
        keys |= {"delta_by": "version", "key": ["id"], "query": "select * from t"}
        outputs = warehouse.extract(erp, **keys)
        warehouse.move(key=["name"], select={"name": "name"})
        return outputs

    erp.sql("create table t (id integer, name text, version integer)")
    night(f"insert into t values (1, 'Bob', 1), ({ANNA}, 'Anna', 2)")
    update = night("update t set name = name || '2', version = version + 2")
    if is_cleared:
        clear(warehouse, "psa")
    assert any(
        each.startswith("_pc_delta_keys" if is_cleared else "_pc_forms") for each in left_of_anna(warehouse)
    )
    assert [each.kind for each in erase(warehouse).unreached] == ["source"]
    assert left_of_anna(warehouse) == set()
    if not is_cleared:
        delete_request(warehouse.url, Path(), update["request"], "")
        assert names(warehouse) == ["Bob"]
    night("update t set version = version + 2")
    assert night("select 1")["rows"] == 0
    assert (left_of_anna(warehouse), names(warehouse, "cube")) == (set(), ["Bob2"])
    allow(warehouse)
    night(
        "select 1",
        fields={"id": "integer", "name": "text"},
        caller=warehouse.caller(identity=Identity(decision="rebuild")),
    )
    assert names(warehouse, "cube") == ["Anna2", "Bob2"]


@on_sqlite
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_delta_that_follows_deletes_passes_over_an_erased_key(warehouse, is_deleted):
    erp, days = Warehouse(f"sqlite:///{Path.cwd()}/erp.db"), (f"2020-01-0{day}" for day in range(1, 9))

    def night(sql):
        erp.sql(sql)
        caller = warehouse.caller(run_date=next(days))
        outputs = warehouse.extract(
            erp, "select * from t", caller, delta_by="version", key=["id"], deletes="follow"
        )
        warehouse.move(key=["id"], history={})
        assert outputs["deleted"] == (is_deleted and caller.run_date == "2020-01-02")
        return outputs["rows"]

    erp.sql("create table t (id integer, name text, version integer)")
    night(f"insert into t values (1, 'Bob', 1), ({ANNA}, 'Anna', 1), (2, 'Cy', 500000)")
    night(f"delete from t where id = {ANNA}" if is_deleted else "select 1")
    assert erase(warehouse).tables["cube"] == 1
    assert night("select 1") == night(f"delete from t where id = {ANNA}") == 0
    assert (left_of_anna(warehouse), names(warehouse, "cube")) == (set(), ["Bob", "Cy"])


@pytest.mark.parametrize("key", ["id", "'#' || id"], ids=["copied", "computed"])
def test_a_history_loses_all_versions_and_the_snapshots_that_it_has_yet_to_move(warehouse, key):
    def night(day, city, *, moves=True):
        rows = f"1,Bob,Ulm,{day}", f"{ANNA},Anna,{city},1"
        load(
            warehouse,
            f"2020-01-0{day}.csv",
            *rows,
            snapshot=True,
            caller=warehouse.caller(feeds_history=True),
        )
        if moves:
            warehouse.move(
                "psa", "hist", key=["k"], history={}, select={"k": key, "name": "name", "city": "city"}
            )
            warehouse.move("hist", "copy", key=["k", "valid_from"])

    for day, city in enumerate(["Ulm", "Rom", "Rom"], 1):
        night(day, city)
    night(4, "Linz", moves=False)
    night(5, "Rom", moves=False)
    with connect(warehouse.url) as db:
        _, (latest, first) = trace(db, "copy", {"name": "Anna"}, None)
    assert [each.request.target for each in first.stations] == ["copy", "hist", "psa"]
    assert [each.beginning[1:] for each in (first, latest)] == [
        ("2020-01-01.csv", 2, 3),
        ("2020-01-02.csv", 2, 3),
    ]
    assert len(left_of_anna(warehouse)) == 5
    done = erase(warehouse)
    assert done.tables == {"psa": 1, "hist": 2, "copy": 2}
    assert sorted(each.name for each in done.unreached if each.kind == "file") == [
        f"2020-01-0{day}.csv" for day in range(1, 6)
    ]
    assert left_of_anna(warehouse) == set()
    night(6, "Ulm")
    assert (left_of_anna(warehouse), names(warehouse, "copy")) == (set(), ["Bob"])


@pytest.mark.parametrize(
    ("name", "is_cleared"), [("Anna Old", False), ("Anna New", False), ("Anna New", True)]
)
def test_one_form_of_a_delta_s_row_takes_its_key_along_until_the_undo(warehouse, name, is_cleared):
    erp = Warehouse(f"sqlite:///{Path.cwd()}/erp.db")

    def night(sql):
        erp.sql(sql)
        warehouse.extract(erp, "select * from t", delta_by="version", key=["id"], max_errors=1, fields=fields)
        warehouse.move(key=["id"])

    def other_feed(file):
        content = f"id,name,version,age\n{ANNA},Other {file},1,1"
        warehouse.load(f"{file}.csv", fields, content, caller=warehouse.caller(step="OTHER"))

    fields = {"id": "integer", "name": "text", "version": "integer", "age": "integer"}
    erp.sql("create table t (id integer, name text, version integer, age text)")
    night(f"insert into t values (1, 'Bob', 1, 1), ({ANNA}, 'Anna Old', 2, 1)")
    night(f"update t set name = 'Anna Bad', version = 3, age = 'x' where id = {ANNA}")
    night(f"update t set name = 'Anna New', version = 4, age = 1 where id = {ANNA}")
    if is_cleared:
        clear(warehouse, "psa")
    other_feed("a")
    for _ in range(2):
        erase(warehouse, name=name)
    other_feed("b")
    night(f"update t set name = 'Anna Third', version = 5 where id = {ANNA}")
    assert warehouse.tables_with("anna") == set()
    assert names(warehouse)[-2:] == ["Other a", "Other b"]
    allow(warehouse, name=name)
    night(f"update t set version = 6 where id = {ANNA}")
    assert "Anna Third" in names(warehouse)


@pytest.mark.parametrize(("key", "snapshot"), [("id", True), ("id", False), ("'#' || id", False)])
def test_one_version_in_a_history_takes_its_key_along_from_all_files(warehouse, key, snapshot):
    def night(day, name):
        rows, caller = (f"1,Bob,Ulm,{day}", f"{ANNA},{name},Ulm,1"), warehouse.caller(feeds_history=True)
        load(warehouse, f"2020-01-0{day}.csv", *rows, snapshot=snapshot, caller=caller)
        warehouse.move("psa", "hist", key=["k"], history={}, select={"k": key, "name": "name"})

    night(1, "Anna Old")
    night(2, "Anna New")
    erase(warehouse, name="Anna Old")
    assert left_of_anna(warehouse) == set()
    reread(warehouse, snapshot=snapshot)
    night(3, "Anna Third")
    assert (left_of_anna(warehouse), names(warehouse, "hist")) == (set(), ["Bob"])


@pytest.mark.parametrize("snapshot", [False, True], ids=["files", "snapshots"])
@pytest.mark.parametrize("way", ["constant", "param", "param of another name"])
def test_a_key_with_a_constant_or_a_param_is_followed_and_spares_another_country(warehouse, way, snapshot):
    def night(day, land, name, *, moves=True):
        param = "CC" if way == "param of another name" else "LAND"
        caller = warehouse.caller(params={param: land}, feeds_history=True)
        content = f"id,name,city,age\n1,Bob,Ulm,{day}\n7,{name},{land},1\n"
        warehouse.write(f"{land}_2020-01-0{day}.csv", content)
        target = "other" if (way, land) == ("constant", "FR") else "psa"
        files = {"file": f"${{params.{param}}}_*.csv", "name": f"${{params.{param}}}"}
        warehouse.load(fields=FIELDS, caller=caller, snapshot=snapshot, target=target, **files)
        if moves:
            part = f"'{land}'" if way == "constant" else "cast(:LAND as text)"
            select, caller = (
                {"land": part, "id": "id", "name": "name"},
                warehouse.caller(params={"LAND": land}),
            )
            warehouse.move(target, "hist", caller, key=["land", "id"], history={}, select=select)

    night(1, "DE", "Anna Old")
    night(2, "DE", "Anna New")
    night(3, "DE", "Anna New")
    night(3, "FR", "Marie")
    erase(warehouse, name="Anna New")
    assert (warehouse.tables_with("anna"), names(warehouse, "hist")) == (set(), ["Bob", "Bob", "Marie"])
    night(4, "DE", "Anna Third")
    night(4, "FR", "Marie New")
    assert warehouse.tables_with("anna") == set()
    assert names(warehouse, "hist") == ["Bob", "Bob", "Marie", "Marie New"]


@on_sqlite
def test_a_row_that_is_yet_to_be_moved_has_the_key_that_the_params_of_its_load_give(warehouse):
    for land, name in ("DE", "Anna Old"), ("FR", "Marie"), ("DE", "Anna New"):
        content, params = f"id,name,city,age\n7,{name},Ulm,1\n", {"LAND": land}
        warehouse.load(f"{name}.csv", FIELDS, content, warehouse.caller(params=params))
        if name != "Anna New":
            select = {"land": ":LAND", "id": "id", "name": "name"}
            caller = warehouse.caller(params=params)
            warehouse.move("psa", "hist", caller, key=["land", "id"], history={}, select=select)
    erase(warehouse, name="Anna New")
    assert names(warehouse) == names(warehouse, "hist") == ["Marie"]


def test_a_dropped_history_loses_all_versions_and_the_end_of_a_key(warehouse):
    def night(day, *rows):
        caller = warehouse.caller(feeds_history=True)
        load(warehouse, f"2020-01-0{day}.csv", f"1,Bob,Ulm,{day}", *rows, snapshot=True, caller=caller)
        warehouse.move("psa", "hist", key=["id"], history={"track": ["name"]})

    night(1, f"{ANNA},Anna Old,Ulm,1")
    night(2, f"{ANNA},Anna New,Ulm,1")
    night(3)
    warehouse.sql("drop table hist")
    erase(warehouse, name="Anna New")
    assert left_of_anna(warehouse) == set()
    assert warehouse.tables_with("Bob") > {"psa"}  # the states stay, for a rebuild
    assert (
        load(warehouse, "2020-01-04.csv", f"{ANNA},Anna Third,Ulm,1", "1,Bob,Ulm,4", snapshot=True)["rows"]
        == 1
    )


@on_sqlite
def test_the_tables_are_not_searched_once_for_each_run_of_erased_rows(warehouse, monkeypatch):
    def queries(city):
        asked.clear()
        assert erase(warehouse, dry_run=True, city=city).tables["hist"]
        return sum("key_text IN" in each or '("id") IN' in each for each in asked)

    cities = ["Ulm", "Bonn", *["Rom", "Bonn"] * 5]
    load(warehouse, "a.csv", *(f"{n},Bob,{cities[n // 60]},1" for n in range(60 * len(cities))))
    warehouse.move("psa", "hist", key=["id"], history={})
    asked, rows = [], Sqlite.rows
    monkeypatch.setattr(Sqlite, "rows", lambda db, sql, *more: asked.append(sql) or rows(db, sql, *more))
    assert queries("Rom") == queries("Ulm") > 0


@on_sqlite
def test_a_delta_with_no_key_still_counts_its_rows_right(warehouse):
    erp = Warehouse(f"sqlite:///{Path.cwd()}/erp.db")
    erp.sql("create table t (id integer, day date)")
    for day in range(1, 5):
        erp.sql(f"insert into t values ({day}, '2020-01-0{day}'), ({ANNA}, '2020-01-0{day}')")
        caller = warehouse.caller(identity=Identity(decision="rebuild"))
        warehouse.extract(erp, "select * from t" + " where id > 0" * (day > 2), caller, delta_by="day")
        warehouse.move()
        if day == 1:
            erase(warehouse)
    assert warehouse.column("select id from cube order by id") == ["1", "2", "3", "4"]
    assert "_pc_delta_rows" in [each.name for each in erase(warehouse, day="2020-01-02").unreached]


@on_sqlite
@pytest.mark.parametrize("order", [1, -1], ids=["appended", "rewritten"])
def test_a_growing_file_doubles_no_row_across_an_erasure_and_its_undo(warehouse, order):
    rows = []

    def grow(*more):
        rows.extend(more)
        return load(warehouse, "all.csv", *rows[::order], changed="add")["rows"]

    grow(f"{ANNA},Anna,Ulm,1")
    erase(warehouse)
    assert grow(f"{ANNA},Anna,Ulm,2") == 0
    assert grow("1,Bob,Ulm,1", "2,Cy,Ulm,1") == 2
    erase(warehouse, name="Cy", city="Ulm")
    assert grow("3,Cy,Rom,1") == 1
    allow(warehouse)
    grow("4,Di,Rom,1")
    reread(warehouse, changed="add")
    assert names(warehouse) == ["Anna", "Anna", "Bob", "Cy", "Di"]


def test_a_copy_is_still_refused_and_a_correction_may_have_only_erased_rows(warehouse):
    rows = ["1,Bob,Ulm,1", f"{ANNA},Anna,Ulm,1", *(f"{number},Cy,Ulm,1" for number in range(20))]
    load(warehouse, "2027-01-01.csv", *rows)
    load(warehouse, "2027-01-02.csv", "3,Di,Ulm,1")
    erase(warehouse)
    with pytest.raises(StepError, match="same content"):
        load(warehouse, "2027-01-03.csv", *rows[::-1])
    Path("2027-01-03.csv").unlink()
    load(warehouse, "2027-01-01.csv", rows[1], changed="replace")
    assert names(warehouse) == ["Di"]


@on_sqlite
def test_a_row_whose_key_was_mended_is_not_rejected_again_and_a_retry_lands_no_erased_row(warehouse):
    load(warehouse, "a.csv", "1,Bob,Ulm,1", "x1,Anna,Ulm,1", "x2,Cy,Ulm,1", max_errors=2)
    mend(warehouse, "psa", "x1", ANNA, 1)
    erase(warehouse)
    reread(warehouse, max_errors=2)
    assert left_of_anna(warehouse) == set()
    warehouse.sql(f"update psa_errors set data = replace(data, 'x2', '{ANNA}')")
    assert "erased" in retry_request(warehouse.url, Path(), 1).errors[0].reason
    assert names(warehouse) == ["Bob"]


@on_sqlite
def test_only_rows_that_stem_from_the_chosen_ones_go(warehouse):
    load(warehouse, "a.csv", "1,Bob,Ulm,2", "2,Anna,Ulm,1", snapshot=True)
    warehouse.load("other.txt", FIELDS, "id,name,city,age\n2,Other,Ulm,1\n", target="other")
    for name in "id", "age":
        warehouse.move(
            "psa", "cube", warehouse.caller(step=name), name=name, select={"id": name, "name": "name"}
        )
    warehouse.move("other", "cube", select={"id": "id", "name": "name"})
    warehouse.move("cube", "mart")
    load(warehouse, "b.csv", "1,Bob,Rom,2", snapshot=True)  # which no transfer has moved yet
    erase(warehouse, id="2")
    assert names(warehouse, "cube") == names(warehouse, "mart") == ["Bob", "Bob", "Other"]


@on_sqlite
def test_it_names_rows_that_nothing_ties_to_the_values_any_more(warehouse):
    load(warehouse, "a.csv", "1,Bob,Ulm,1", f"{ANNA},Anna,Ulm,1")
    warehouse.move(select={"name": "name"})
    clear(warehouse, "psa")
    file, untold = erase(warehouse).unreached
    assert file.name == "a.csv"
    assert (untold.name, untold.why[:6]) == ("cube", "2 rows")


@on_sqlite
def test_an_erasure_holds_under_a_new_name_or_type_and_stops_a_load_that_lacks_its_column(warehouse):
    load(warehouse, "a.csv", "1,Bob,Ulm,1", "2,Cy,Ulm,x", max_errors=1)
    erase(warehouse)
    warehouse.sql("alter table psa rename to people")
    caller = warehouse.caller(identity=Identity(decision="rebuild"))
    keys = {"fields": FIELDS | {"id": "decimal"}, "target": "people", "caller": caller, "max_errors": 1}
    assert load(warehouse, "b.csv", f"{ANNA}.0,Anna,Ulm,1", "3,Di,Rom,1", **keys)["rows"] == 1
    erase(warehouse, table="people", id="2")
    assert warehouse.tables_with("Cy,") == set()
    with pytest.raises(StepError, match="erased by id, which this step does not load"):
        load(warehouse, "c.csv", f"{ANNA},Anna,Ulm,1", fields={"name": "text"}, target="people")

"""A load's rows are made again after a change of its step, or after its table was dropped."""

import gzip
import os
from pathlib import Path

import msgspec
import pytest

from pcli.errors import StepError
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger import feeds
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.load import delta
from pcli.warehouse.load.load_redo import redo, redo_obstacle
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Identity, Load
from tests.warehouses import Warehouse

OLD = {"id": "integer", "n": "integer"}
NEW = OLD | {"shop": "text"}
on_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


def write(warehouse, name, rows):
    warehouse.write(name, "\n".join(["id,n,shop", *rows.split(), ""]))


def load(warehouse, fields=OLD, decision="keep", params={}, **keys):  # noqa: B006
    caller = warehouse.caller(identity=Identity(decision=decision), params=params)
    return warehouse.load(keys.pop("file", "s*"), fields, caller=caller, **keys)


def held(warehouse, table="psa"):
    return " ".join(
        ",".join(map(str, row)) for row in warehouse.rows(f"select id, n, shop from {table} order by 1, 2")
    )


def by_day(work, warehouse, *more, **keys):
    """As a command calls it, outside any run."""
    spec = msgspec.convert({"target": "psa"} | keys, Load)
    with connect(warehouse.url) as db, db.transaction():
        return work(db, *warehouse.calling(spec), feeds._find(db, "target = 'psa'", {}), *more)


def test_files_are_read_again_in_their_order_and_keep_their_requests_and_mended_rows(warehouse):
    write(warehouse, "s_2027-01-02.csv", "1,2,b 2,x,c 3,y,d")
    load(warehouse, max_errors=2)
    warehouse.sql("update psa_errors set data = replace(data, 'x', '7')")
    retry_request(warehouse.url, Path(), 1)
    write(warehouse, "s_2027-01-01.csv", "1,1,a")
    load(warehouse)
    warehouse.move(target="dso", key=["id"])
    Path("s_2027-01-01.csv.gz").write_bytes(gzip.compress(Path("s_2027-01-01.csv").read_bytes()))
    os.remove("s_2027-01-01.csv")
    for fields in NEW, OLD, NEW:
        load(warehouse, fields, "rebuild", max_errors=1)
    warehouse.move(target="dso", key=["id"])
    assert (held(warehouse), held(warehouse, "dso")) == ("1,1,a 1,2,b 2,7,c", "1,2,b 2,7,c")
    assert warehouse.column("select data from psa_errors") == ["3,y,d"]
    delete_request(warehouse.url, Path(), 1, "")
    assert held(warehouse, "dso") == "1,1,a"


@on_sqlite
@pytest.mark.parametrize(
    ("content", "obstacle"),
    [(None, "has gone"), ("id,n,shop\n2,9,b\n", "has changed"), ("id,n\n2,2\n", "shop")],
)
def test_a_redo_is_refused_whole_if_a_file_cannot_give_its_rows(warehouse, content, obstacle):
    write(warehouse, "s1.csv", "1,1,a")
    warehouse.write("s2.csv", "id,n\n2,2\n")
    load(warehouse)
    warehouse.write("s2.csv", content) if content else os.remove("s2.csv")
    assert obstacle in by_day(redo_obstacle, warehouse, file="s*", fields=NEW)
    with pytest.raises(StepError, match=obstacle):
        load(warehouse, NEW, "rebuild", file="s1.csv")
    assert warehouse.rows("select * from psa order by 1") == [("1", "1", "1", "1"), ("2", "2", "1", "2")]


@on_sqlite
@pytest.mark.parametrize("keys", [{"changed": "add"}, {"changed": "replace"}, {"snapshot": True}])
def test_a_file_may_grow_or_be_replaced_on_the_night_of_the_redo(warehouse, keys):
    for rows, fields, decision in (
        ("1,1,a", OLD, "keep"),
        ("1,1,a 2,2,b", OLD, "keep"),
        ("1,1,a 2,2,b 3,3,c", NEW, "rebuild"),
    ):
        write(warehouse, "s.csv", rows)
        load(warehouse, fields, decision, **keys)
        warehouse.move()
    assert held(warehouse) == held(warehouse, "cube") == "1,1,a 2,2,b 3,3,c"


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_grown_files_rows_keep_the_date_of_the_night_on_which_each_came(warehouse, is_rewritten):
    forms = ["id,n,shop 1,1,a", "id,n,shop 1,1,a 2,2,b", "id,n,shop 1,1,a 2,2,b 3,3,c"]
    if is_rewritten:
        forms = ["id,n 1,1", "id,n 2,2 1,1", "id,n,shop 3,3,c 2,2,b 1,1,a"]
    for day, (text, fields) in enumerate(zip([*forms, forms[-1]], (OLD, OLD, NEW, NEW), strict=True), 1):
        if day == 3:
            assert not by_day(redo_obstacle, warehouse, file="s*", fields=NEW, changed="add")
        warehouse.write("s.csv", "\n".join([*text.split(), ""]))
        load(warehouse, fields, "rebuild", changed="add", nulls=[str(day // 4 + 7)] if day > 2 else [])
        caller = warehouse.caller(run_date=f"2027-01-0{day}")
        warehouse.move(caller=caller, select={"id": "id", "came": ":run_date"})
    assert held(warehouse) == "1,1,a 2,2,b 3,3,c"
    assert warehouse.column("select came from cube order by id") == [f"2027-01-0{day}" for day in (1, 2, 3)]


@on_sqlite
def test_a_rewritten_file_that_has_lost_its_rows_stops_the_redo_and_lands_nothing(warehouse):
    warehouse.write("s.csv", "id,n\n1,1\n")
    load(warehouse, changed="add")
    write(warehouse, "s.csv", "2,2,b")
    with pytest.raises(StepError, match="has changed"):
        load(warehouse, NEW, "rebuild", changed="add")
    assert warehouse.column("select id from psa") == ["1"]


@pytest.mark.parametrize("loss", ["drop", "clear"])
def test_a_mended_row_returns_though_its_table_has_lost_it(warehouse, loss):
    write(warehouse, "s.csv", "1,1,a 2,x,b")
    load(warehouse, NEW, max_errors=1)
    warehouse.sql("update psa_errors set data = replace(data, 'x', '7')")
    retry_request(warehouse.url, Path(), 1)
    for _ in range(2):
        with connect(warehouse.url) as db:
            db.execute("drop table psa") if loss == "drop" else expire(db, "psa", float("inf"), [])
        by_day(redo, warehouse, file="s*", fields=NEW)
        assert (held(warehouse), warehouse.count("psa_errors")) == ("1,1,a 2,7,b", 0)


@on_sqlite
def test_a_deltas_mended_row_returns_after_a_drop(warehouse, erp):
    erp.sql("update t set n = 'x' where id = 2")
    keys = {"delta_by": "id", "fields": NEW, "max_errors": 1}
    warehouse.extract(erp, "select * from t", **keys)
    warehouse.sql("update psa_errors set data = replace(data, 'x', '7')")
    retry_request(warehouse.url, Path(), 1)
    warehouse.sql("drop table psa")
    by_day(delta.redo, warehouse, erp.url, source="erp", query="select * from t", **keys)
    assert held(warehouse) == "1,1,a 2,7,b"


@on_sqlite
def test_an_edited_snapshot_reads_its_file_again_and_goes_on_without_one_that_has_gone(warehouse, capsys):
    keys = {"snapshot": True, "file": "s_${params.CC}.csv"}
    for number, country in enumerate(("DE", "FR")):
        write(warehouse, f"s_{country}.csv", f"{number},1,{country}")
        load(warehouse, params={"CC": country}, **keys)
    os.remove("s_FR.csv")
    load(warehouse, NEW, "rebuild", {"CC": "DE"}, **keys)
    assert held(warehouse) == "0,1,DE 1,1,None"
    assert "warning: a snapshot stays" in capsys.readouterr().out


@on_sqlite
def test_each_file_is_read_again_with_its_own_params(warehouse):
    keys = {"file": "s_${params.CC}.csv", "nulls": ["${params.CC}"]}
    for number, country in enumerate(("DE", "FR")):
        write(warehouse, f"s_{country}.csv", f"{number},1,DE {number},2,FR")
        load(warehouse, params={"CC": country}, **keys)
    load(warehouse, NEW, "rebuild", {"CC": "DE"}, **keys)
    assert held(warehouse) == "0,1,None 0,2,FR 1,1,DE 1,2,None"


@pytest.fixture
def erp(tmp_path):
    source = Warehouse(f"sqlite:///{tmp_path}/erp.db")
    source.sql("create table t as select 1 as id, 1 as n, 'a' as shop union select 2, 2, 'b'")
    return source


@on_sqlite
def test_a_query_for_each_day_is_left_to_a_backfill(warehouse, erp):
    warehouse.extract(erp, query := "select * from t where :run_date > ''")
    assert "backfill" in by_day(redo_obstacle, warehouse, source="erp", query=query)


@pytest.mark.parametrize("cure", ["redo", "take back"])
def test_a_dropped_table_stops_its_load_until_it_is_cured(warehouse, cure):
    write(warehouse, "s1.csv", "1,1,a")
    load(warehouse, NEW)
    warehouse.move()
    warehouse.sql("drop table psa")
    write(warehouse, "s2.csv", "2,2,b")
    with pytest.raises(StepError, match=r"psa was dropped.*`pc table rebuild psa --reread`.*: 1\."):
        load(warehouse, NEW)
    if cure == "redo":
        by_day(redo, warehouse, file="s*", fields=NEW)
    else:
        delete_request(warehouse.url, Path(), 1, "")
    load(warehouse, NEW)
    warehouse.move()
    assert held(warehouse) == held(warehouse, "cube") == "1,1,a 2,2,b"


@on_sqlite
def test_a_dropped_table_stops_a_delta_and_a_snapshot_that_would_not_fill_it_again(warehouse, erp):
    def extract(shop, **keys):
        warehouse.extract(erp, query, warehouse.caller(params={"SHOP": shop}), **keys)

    query = "select * from t where shop = :SHOP"
    extract("a", target="delta", delta_by="id")
    extract("a", snapshot=True)
    warehouse.sql("drop table psa; drop table delta")
    extract("a", snapshot=True)
    extract("b", snapshot=True)
    warehouse.sql("drop table psa")
    for keys in {"snapshot": True}, {"target": "delta", "delta_by": "id"}:
        with pytest.raises(StepError, match="was dropped"):
            extract("a", **keys)
    by_day(redo, warehouse, erp.url, source="erp", query=query, snapshot=True)
    assert held(warehouse) == "1,1,a 2,2,b"


@on_sqlite
def test_a_trial_makes_no_real_rows_again(warehouse):
    write(warehouse, "s.csv", "1,1,a")
    load(warehouse)
    with pytest.raises(StepError, match="this trial would"):
        warehouse.load(
            "s*", NEW, caller=warehouse.caller(identity=Identity(decision="rebuild"), is_trial=True)
        )

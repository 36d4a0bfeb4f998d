import pytest

from pcli.errors import StepError
from pcli.warehouse.database import connect
from pcli.warehouse.indexes import create_indexes, drop_indexes


def test_a_script_lands_whole_or_not_at_all(warehouse):
    warehouse.sql("create table t (x integer)")
    with pytest.raises(StepError, match=r"statement 2 of 2.*nowhere"):
        warehouse.sql("insert into t values (1); insert into nowhere values (1)")
    assert warehouse.count("t") == 0


@pytest.mark.parametrize(
    "insert", ["insert into t values (1)", "with one as (select 1) insert into t select * from one"]
)
def test_a_committed_script_is_not_run_again_and_gives_the_same_outputs(warehouse, insert):
    warehouse.sql("create table t (x integer)")
    caller = warehouse.caller()
    for _ in range(2):
        assert warehouse.sql(f"{insert}; select count(*) as n from t", caller) == {"n": "1"}
    assert warehouse.count("t") == 1


def test_values_are_bound_and_only_a_last_single_row_gives_outputs(warehouse, capsys):
    caller = warehouse.caller(params={"WHO": "'; drop table t; --"})
    outputs = warehouse.sql("select :who as who, :run_date as day, '50%' as part, null as nothing_", caller)
    assert outputs == {"who": "'; drop table t; --", "day": "2027-01-04", "part": "50%", "nothing_": ""}
    assert warehouse.sql("select 1 as a; select 22 as b union select 3 order by 1") == {}
    assert capsys.readouterr().out.endswith("b\n3\n22\n2 rows\n")


def test_vacuum_runs_though_no_transaction_allows_it(warehouse):
    warehouse.sql("create table t (x integer)")
    assert warehouse.sql("vacuum" if warehouse.is_sqlite else "vacuum t") == {}


def test_indexes_are_rebuilt_even_if_they_were_dropped_on_two_nights(warehouse):
    with connect(warehouse.url) as db:

        def definitions():
            return [index.definition for index in db.indexes(db.table("t"))]

        assert drop_indexes(db, "t") == {"indexes": 0}
        warehouse.sql("""
            create table t (a integer primary key, b text, c text);
            create unique index kept on t (b);
            create index odd on t (lower(c)) where c like 'x:y%'""")
        assert create_indexes(db, "t", [["B", "c"]]) == {"indexes": 1}
        before = definitions()
        assert [drop_indexes(db, "T"), drop_indexes(db, "t")] == [{"indexes": 2}, {"indexes": 0}]
        assert len(definitions()) == len(before) - 2
        assert create_indexes(db, "t", [["b", "c"]]) == {"indexes": 2}
        assert definitions() == before
        with pytest.raises(StepError, match="no column d"):
            create_indexes(db, "t", [["d"]])

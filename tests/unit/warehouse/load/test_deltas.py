"""`delta_by`: late, changed and stray rows, marks, and reading again."""

from pathlib import Path

import pytest

from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import DatabaseQuery
from pcli.warehouse.db.registry import connect
from pcli.warehouse.expiry import expire
from pcli.warehouse.ledger.delta_records import read_by
from pcli.warehouse.ledger.feeds import feeds_of
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.load.delta import reread
from pcli.warehouse.load.delta_reading import stamp_columns
from pcli.warehouse.redo import redo_obstacle
from pcli.warehouse.retry import retry_request
from pcli.warehouse.specs import Identity, Load
from tests.warehouses import Warehouse

ALL = "select * from orders"


class Orders:
    """A source table, and its delta."""

    def __init__(self, warehouse, source, kind, **keys):
        self.warehouse, self.source, self.keys = warehouse, source, {"delta_by": "stamp"} | keys
        source.sql(f"create table orders (id integer, amount integer, stamp {kind})")

    def add(self, *rows):
        self.source.sql(f"insert into orders values {', '.join(map(repr, rows))}")
        return self

    def change(self, sql):
        self.source.sql(sql)
        return self

    def load(self, query=ALL, **keys):
        return self.warehouse.extract(self.source, query, **self.keys | keys)["rows"]

    def rebuild(self, query=ALL, **keys):
        return self.load(query, caller=self.warehouse.caller(identity=Identity(decision="rebuild")), **keys)

    def held(self, table="psa"):
        return [
            tuple(map(int, row))
            for row in self.warehouse.rows(f"select id, amount from {table} order by 1, 2")
        ]


@pytest.fixture
def orders(warehouse, tmp_path):
    """Its source is of the warehouse's own kind."""
    source = Warehouse(f"sqlite:///{tmp_path}/erp.db") if warehouse.is_sqlite else warehouse
    return lambda kind, **keys: Orders(warehouse, source, kind, **keys)


def clear(warehouse):
    with connect(warehouse.url) as db:
        expire(db, "psa", float("inf"), [])


@pytest.mark.parametrize(
    ("kind", "mark", "late", "too_late"),
    [
        ("timestamp", "2020-01-04 10:00:00", "2019-12-28 09:00:00", "2019-12-27 23:59:59"),
        (
            "timestamptz",
            "2020-01-04 10:00:00+00:00",
            "2020-01-04 04:30:00-05:00",
            "2019-12-26 10:30:00+02:00",
        ),
        ("text", "2020-01-04 10:00:00", "2020-01-03T09:30:00", "2019-12-27T08:00:00"),
        ("date", "2020-01-04", "2019-12-27", "2019-12-26"),
        ("integer", 601_000, 500_000, 499_999),
        ("text", "1001000", "900000", "899999"),
        ("real", 601_001.5, 500_001.75, 499_999.5),
    ],
)
def test_a_late_row_lands_once_if_it_is_within_the_range_that_is_read_again(
    orders, kind, mark, late, too_late
):
    table = orders(kind).add((1, 10, mark))
    assert [table.load(), table.load()] == [1, 0]
    table.add((2, 20, late), (3, 30, too_late))
    assert [table.load(), table.load()] == [1, 0]
    assert table.load(lookback="2000" if "-" not in str(mark) else "4d") == 1
    assert table.held() == [(1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize("value", [0.1, 0.7])
def test_a_4_byte_float_at_the_mark_is_found_again(orders, value):
    table = orders("real", lookback="0").add((1, 10, value))
    assert [table.load(), table.load(), table.add((2, 20, value)).load()] == [1, 0, 1]


def test_equal_rows_all_land_and_each_only_once_even_after_clearing(orders, warehouse):
    row = (1, 10, "2020-01-04")
    table = orders("date").add(row, row)
    assert table.load() == 2
    clear(warehouse)
    assert [table.load(), table.add(row).load(), table.load()] == [0, 1, 0]


def test_a_changed_row_fails_before_a_cube_counts_it_twice_and_key_settles_it(orders, warehouse):
    table = orders("date").add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    table.load()
    warehouse.move()
    table.change("update orders set amount = 11 where id = 1")
    with pytest.raises(StepError, match="`key`"):
        table.load()
    assert table.held() == [(1, 10), (2, 20)]
    assert table.load(key=["id"]) == 1
    warehouse.move()
    assert table.held() == table.held("cube") == [(1, 11), (2, 20)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("date", ["2020-01-04", "2020-06-01", "2020-06-02"]),  # from before the window
        ("timestamp", ["2020-01-04 10:00:00", "2020-01-04 10:01:00", "2020-01-04 10:02:00"]),
        ("integer", [1, 2, 3]),  # unique, as a row's version is
    ],
)
def test_a_changed_row_with_a_higher_value_fails_too(orders, warehouse, kind, values):
    table = orders(kind).add((1, 10, values[0]))
    table.load()
    warehouse.move()
    clear(warehouse)
    assert table.add((2, 20, values[1])).load() == 1
    table.change(f"update orders set amount = 11, stamp = {values[2]!r} where id = 1").add((3, 30, values[2]))
    with pytest.raises(StepError, match="cube would count it twice"):
        table.load()
    assert table.held() == [(2, 20)]


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        (ALL, {"append_only": True}),
        (ALL, {"delta_by": "id"}),
        ("select id as candidate_id, amount from orders", {"delta_by": "candidate_id"}),
    ],
)
def test_a_source_whose_changes_cannot_pass_for_new_rows_may_delete(orders, warehouse, query, keys):
    table = orders("date", **keys).add((1, 10, "2020-01-04"))
    table.load(query)
    warehouse.move()
    assert table.change("delete from orders").add((2, 20, "2020-01-05")).load(query) == 1


def test_rows_that_came_too_late_are_fetched_where_they_could_hide_a_change(orders, warehouse):
    table = orders("date").add((1, 10, "2020-06-01"))
    table.load()
    warehouse.move()
    assert table.add((2, 20, "2020-01-04"), (3, 30, "2020-06-02")).load() == 2


@pytest.mark.parametrize(
    ("changed", "query", "quiet_nights"),
    [
        (1, ALL, 0),  # from before the range that is read again
        (2, "select stamp, id, amount from orders", 0),
        (2, "select stamp, id, amount from orders", 1),
    ],
)
def test_a_row_that_came_too_late_does_not_make_up_for_a_changed_one(
    orders, warehouse, changed, query, quiet_nights
):
    table = orders("date").add((1, 10, "2020-03-01"), (2, 20, "2020-06-01"), (3, 30, "2020-06-01"))
    table.load(query)
    warehouse.move()
    table.change(f"delete from orders where id = {changed}")
    assert [table.load(query) for _ in range(quiet_nights)] == [0] * quiet_nights
    with pytest.raises(StepError, match="cube would count it twice"):
        table.add((changed, 11, "2020-06-02"), (4, 40, "2020-01-04")).load(query)
    assert table.held() == [(1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize("keys", [{"key": ["id"]}, {"append_only": True}])
def test_a_late_row_lands_on_the_night_when_another_of_its_day_is_deleted(orders, keys):
    table = orders("date", **keys).add((1, 10, "2020-01-04"), (2, 20, "2020-01-08"))
    table.load()
    table.change("delete from orders where id = 1").add((3, 30, "2020-01-04")).load()
    assert table.held() == [(1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_rows_that_were_kept_through_an_edit_count_as_changed_only_if_they_have(orders, warehouse, key):
    table = orders("date", key=key).add((1, 10, "2020-01-04"), (2, 20, "2020-01-08"))
    table.load()
    warehouse.move()
    doubled = "select id, amount * 2 as amount, stamp from orders"
    assert [table.add((3, 30, "2020-01-09")).load(doubled), table.load(doubled)] == [1, 0]
    assert table.held() == [(1, 10), (2, 20), (3, 60)]
    table.change("update orders set amount = 21 where id = 2").load(doubled, key=["id"])
    assert table.held() == [(1, 10), (2, 42), (3, 60)]


def test_a_version_is_not_taken_for_a_key_however_far_back_the_earlier_one_is(orders, warehouse):
    table = orders("integer").add((1, 10, 600_000), (2, 20, 900_000))
    table.load()
    warehouse.move()
    with pytest.raises(StepError, match="id 1 has come again with another stamp"):
        table.change("update orders set amount = 11, stamp = 900001 where id = 1").load()


@pytest.mark.parametrize("is_cleared", [False, True])
@pytest.mark.parametrize("keys", [{"key": ["id"]}, {"append_only": True}, {"delta_by": "id"}])
def test_a_rebuild_drops_what_the_query_now_leaves_out_but_not_what_the_source_has_lost(
    orders, warehouse, keys, is_cleared
):
    table = orders("date", **keys).add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"), (3, 30, "2020-03-01"))
    table.add((4, 1, "2020-03-01")).load()
    warehouse.move()
    if is_cleared:
        clear(warehouse)
    table.change("delete from orders where id = 1").rebuild(f"{ALL} where amount between 5 and 25")
    warehouse.move()
    assert table.held("cube") == [(1, 10), (2, 20)]
    table.rebuild(f"{ALL} where amount > 5")
    warehouse.move()
    assert table.held("cube") == [(1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize(
    ("keys", "change", "query", "said"),
    [
        ({}, "", "select id, amount + 1 as amount, stamp from orders", "which row with stamp"),
        ({"key": ["id"]}, "alter table orders rename to sales", "select * from sales", "needs the query"),
    ],
)
def test_an_unclear_rebuild_shows_by_day_and_changes_nothing(orders, warehouse, keys, change, query, said):
    table = orders("date", **keys).add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    table.load()
    table.change(f"delete from orders where id = 1; {change}")
    caller, spec = warehouse.calling(Load(source="erp", query=query, target="psa", **table.keys))
    with connect(warehouse.url) as db:
        feeds = feeds_of(db, caller.identity, "infopackage")
        assert said in redo_obstacle(db, caller, spec, feeds, source_url=table.source.url)
    assert (table.held(), len(warehouse.requests())) == ([(1, 10), (2, 20)], 1)


def test_a_rebuild_knows_a_left_out_row_by_its_key_though_it_has_changed(orders):
    table = orders("date", key=["id"]).add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    table.load()
    table.change("update orders set amount = amount + 1, stamp = '2020-02-01'")
    table.rebuild(f"{ALL} where id = 2")
    assert table.held() == [(2, 21)]


def test_rebuilt_rows_keep_the_date_of_their_first_run_in_every_table(orders, warehouse):
    def night(day, factor=1, decision=None, step_two="keep"):
        def caller(decision=None):
            return warehouse.caller(run_date=f"2027-01-0{day}", identity=Identity(decision=decision))

        query = f"select id, amount * {factor} as amount, stamp, :run_date as own from orders"
        table.load(query, caller=caller(decision))
        warehouse.move(target="dso", caller=caller())
        second = {"id": "id" if step_two == "keep" else "id + 0", "own": "own", "two": ":run_date"}
        warehouse.move("dso", "cube", caller(step_two), select=second, key=["id"])
        third = {"id": "id", "all3": "cast(own as text) || two || :run_date"}
        warehouse.move("cube", "mart", caller(), select=third, key=["id"])

    table = orders("date", key=["id"])
    for day in (1, 2):
        table.add((day, 10, "2020-01-04"), (day + 2, 10, "2020-01-04"))
        night(day)
    dates = ["2027-01-01" * 3, "2027-01-02" * 3] * 2
    for arguments in (3, 2, "rebuild"), (4, 3, "rebuild"), (5, 3, None, "rebuild"):
        night(*arguments)
        assert warehouse.column("select all3 from mart order by id") == dates


def test_a_late_row_is_found_though_an_update_has_left_its_day(orders):
    table = orders("date", key=["id"]).add((1, 10, "2020-01-04"), (2, 20, "2020-01-08"))
    table.load()
    table.change("update orders set amount = 11, stamp = '2020-01-09' where id = 1").add(
        (3, 30, "2020-01-04")
    )
    assert [table.load(), table.load()] == [2, 0]
    assert table.held() == [(1, 11), (2, 20), (3, 30)]


def test_a_new_column_of_the_source_is_filled_by_reading_again(orders, warehouse, capsys):
    table = orders("date").add((1, 10, "2020-01-04"), (2, 20, "2020-03-01"))
    table.load()
    assert table.change("alter table orders add segment text default 'retail'").load() == 0
    assert "new column segment" in capsys.readouterr().out
    reread(warehouse.url, Path(), warehouse.requests()[0], "2020-01-01")
    assert [table.load(), table.load()] == [2, 0]
    assert warehouse.column("select segment from psa") == ["retail", "retail"]


def test_a_rebuild_reads_from_the_beginning_and_keeps_mended_and_vanished_rows(orders, warehouse):
    fields = {"id": "integer", "amount": "integer", "stamp": "date"}
    query = (
        "select id, case id when 2 then 'x' else cast(amount * {} as text) end as amount, stamp from orders"
    )
    table = orders("date", key=["id"], fields=fields, max_errors=1)
    table.add((1, 10, "2020-01-04"), (2, 20, "2020-02-01"), (3, 30, "2020-03-01"), (4, 40, "2019-01-01"))
    table.load(query.format(1) + " where id < 4")
    warehouse.sql("""update psa_errors set data = replace(data, '"x"', '21')""")
    retry_request(warehouse.url, Path(), 1)
    warehouse.move()
    table.change("delete from orders where id = 1").add((5, 50, "2020-03-02"))
    assert table.rebuild(query.format(2)) == 1
    warehouse.move()
    rebuilt = [(1, 10), (2, 21), (3, 60), (4, 80), (5, 100)]
    assert table.held() == table.held("cube") == rebuilt
    for request in (4, 3):
        delete_request(warehouse.url, Path(), request, "")
    assert table.held() == [(1, 10), (2, 21), (3, 30)]
    table.load(query.format(2))
    warehouse.move()
    assert table.held() == table.held("cube") == rebuilt


def test_a_rebuild_in_parts_types_a_new_column_though_the_oldest_rows_have_gone(
    orders, warehouse, monkeypatch
):
    monkeypatch.setattr("pcli.warehouse.load.delta_reading._PART_BYTES", 1)
    table = orders("date", key=["id"])
    for number in (1, 2, 3):
        table.add((number, 10, f"2020-0{number}-01")).load()
    table.change("delete from orders where id = 1").rebuild("select *, amount * 2 as twice from orders")
    assert table.held() == [(1, 10), (2, 10), (3, 10)]
    with connect(warehouse.url) as db:
        assert db.table("psa").column("twice").kind == "integer"


def test_a_rebuild_in_parts_does_not_double_a_row_whose_future_value_was_mended(orders, monkeypatch):
    monkeypatch.setattr("pcli.warehouse.load.delta_reading._PART_BYTES", 1)
    table = orders("date")
    table.add((1, 10, "2020-01-01")).load()
    table.add((2, 20, "2020-02-01"), (3, 30, "2972-01-01")).load()
    table.warehouse.move()
    table.change("update orders set stamp = '2020-01-02' where id = 3")
    with pytest.raises(StepError, match="would count it twice"):
        table.rebuild("select * from orders where id > 0")


def test_a_rebuild_by_another_column_needs_a_key(orders):
    table = orders("date").add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    table.load()
    with pytest.raises(StepError, match="without `key`"):
        table.rebuild(delta_by="amount")
    table.rebuild(delta_by="amount", key=["id"])
    assert table.add((3, 30, "2019-01-01")).load(delta_by="amount", key=["id"]) == 1
    assert table.held() == [(1, 10), (2, 20), (3, 30)]


def test_a_rebuild_makes_the_rows_of_every_name_with_their_own_params(orders, warehouse):
    table = orders("date", key=["id"], name="${params.ID}").add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    query = "select id, amount * {} as amount, stamp from orders where id = cast(:ID as integer)"
    for factor, number, decision in ((1, "1", None), (1, "2", None), (2, "1", "rebuild")):
        caller = warehouse.caller(params={"ID": number}, identity=Identity(decision=decision))
        table.load(query.format(factor), caller=caller)
    assert table.held() == [(1, 20), (2, 40)]


def test_with_no_key_each_form_is_a_further_row(orders, warehouse):
    table = orders("date").add((1, 10, "2020-01-04"))
    for amount in (10, 11, 10):
        assert table.change(f"update orders set amount = {amount}").load() == 1
        warehouse.move(target="dso", key=["id"])
        assert table.held("dso") == [(1, amount)]
    assert warehouse.count("psa") == 3


def test_a_key_replaces_a_form_that_is_far_back_and_cleared(orders, warehouse):
    table = orders("date", key=["id"]).add((1, 10, "2020-01-04"), (2, 20, "2020-06-01"))
    table.load()
    warehouse.move()
    clear(warehouse)
    table.change("update orders set amount = 11, stamp = '2020-06-02' where id = 1").load()
    warehouse.move()
    assert table.held("cube") == [(1, 11), (2, 20)]


def test_a_unique_whole_number_is_its_own_key_and_a_repeated_one_is_not(orders, warehouse):
    table = orders("integer").add((1, 10, 1), (2, 20, 2))
    table.load()
    warehouse.move()
    assert table.change("update orders set amount = 11 where id = 1").load() == 1
    assert table.add((3, 30, 2)).load() == 1
    warehouse.move()
    assert table.held("cube") == [(1, 11), (2, 20), (3, 30)]
    with pytest.raises(StepError, match="`key`"):
        table.change("update orders set amount = 12 where id = 1").load()


@pytest.mark.parametrize("rows", ["(1, 1, 5), (1, 2, 6)", "(null, 1, 5)"])
def test_a_key_that_does_not_identify_the_rows_is_refused(orders, rows):
    with pytest.raises(StepError, match="`key` does not identify"):
        orders("integer", key=["id"]).change(f"insert into orders values {rows}").load()


def test_a_vanished_row_stays_and_does_not_land_again_when_it_returns(orders, warehouse):
    table = orders("date", append_only=True).add((1, 10, "2020-01-04"), (2, 20, "2020-01-04"))
    table.load()
    warehouse.move()
    assert table.change("delete from orders where id = 1").load() == 0
    assert table.add((3, 30, "2020-01-04")).load() == 1
    assert table.add((1, 10, "2020-01-04")).load() == 0
    assert table.held() == [(1, 10), (2, 20), (3, 30)]


def test_a_rejected_row_is_rejected_once_and_lands_when_it_is_mended(orders, warehouse):
    table = orders("date", fields={"id": "integer", "amount": "boolean"}, max_errors=1)
    table.add((1, 7, "2020-01-04"), (2, 1, "2020-01-04")).load()
    warehouse.move()
    assert table.load() == 0
    assert table.change("update orders set amount = 0 where id = 1").load() == 1
    assert warehouse.count("psa_errors") == 1


@pytest.mark.parametrize(
    ("kind", "values", "stray"),
    [
        ("date", ["2020-01-04", "2020-01-05", "2020-01-09", "2020-01-10"], "2972-01-04"),
        ("integer", [1, 2, 3, 4], 999_999_999),
    ],
)
def test_a_stray_value_does_not_stop_the_delta(orders, kind, values, stray):
    table = orders(kind, key=["id"]).add((1, 10, values[0]), (2, 20, stray))
    assert [table.load(), table.add((3, 30, values[1])).load(), table.load()] == [2, 1, 0]
    table.change(f"update orders set stamp = {values[2]!r} where id = 2").add((4, 40, values[3]))
    assert table.load() == 2
    assert table.held() == [(1, 10), (2, 20), (3, 30), (4, 40)]


def test_the_mark_comes_down_when_the_rows_at_it_have_gone(orders):
    table = orders("integer").add((1, 10, 1), (2, 20, 9000))
    table.load()
    assert table.change("delete from orders where id = 2").add((3, 30, 2)).load() == 1


def test_codes_of_one_length_go_by_their_text(orders):
    table = orders("text").add((1, 10, "A-08"), (2, 20, "A-09"))
    assert [table.load(), table.add((3, 30, "A-09"), (4, 40, "A-10")).load(), table.load()] == [2, 2, 0]
    with pytest.raises(StepError, match="in order"):
        table.add((5, 50, "A-100")).load()


@pytest.mark.parametrize(
    "values", [["31.12.2026"], ["12/31/2026"], ["2020-01-04", "05.01.2020"], ["1", "xx"]]
)
def test_text_that_has_no_order_is_refused(orders, values):
    with pytest.raises(StepError, match="in order"):
        orders("text").add(*((1, 1, value) for value in values)).load()


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [
        ("9", "10", True),
        ("31.12.2026", "01.01.2027", True),
        ("2020-01-04T09:00:00", "2020-01-04 10:00:00", True),
        ("2020-01-04 11:00:00+02:00", "2020-01-04 10:00:00+00:00", True),
        ("2020-01-04", "2020-01-04 10:00:00", False),
        ("v09", "v10", False),
    ],
)
def test_latest_by_on_text_picks_the_later_value_or_is_refused(warehouse, old, new, is_refused):
    def deliver():
        for number, value in enumerate((old, new)):
            warehouse.load(f"{number}.csv", {"id": "integer", "stamp": "text"}, f"id,stamp\n1,{value}\n")
            warehouse.move(key=["id"], latest_by="stamp")

    if is_refused:
        with pytest.raises(StepError, match="latest_by"):
            deliver()
    else:
        deliver()
        assert warehouse.column("select stamp from cube") == [new]


@pytest.mark.parametrize(("kind", "value", "lookback"), [("date", "2020-01-04", "3"), ("integer", 1, "1h")])
def test_a_lookback_of_the_wrong_kind_is_refused(orders, kind, value, lookback):
    with pytest.raises(StepError, match="`lookback` must be"):
        orders(kind).add((1, 1, value)).load(lookback=lookback)


def test_a_query_may_gain_and_lose_columns(orders):
    table = orders("date").add((1, 10, "2020-01-04"))
    table.load()
    assert table.add((2, 20, "2020-01-04")).load("select *, 1 as more from orders") == 1
    assert table.add((3, 30, "2020-01-05")).load("select id, stamp from orders") == 1
    with pytest.raises(StepError, match="`key`"):
        table.add((4, 40, "2020-01-04")).load("select id, stamp from orders")


def test_other_params_need_a_name(orders, warehouse):
    table = orders("integer").add((1, 10, 5000), (2, 20, 1))

    def load(params, **keys):
        return table.load(
            f"{ALL} where id = cast(:ID as integer)", caller=warehouse.caller(params=params), **keys
        )

    assert [load({"ID": "0"}), load({"ID": "1", "OTHER": "a"}), load({"ID": "1", "OTHER": "b"})] == [0, 1, 0]
    with pytest.raises(StepError, match=r"name: \$\{params.ID\}"):
        load({"ID": "2"})
    assert [load({"ID": "2"}, name="${params.ID}"), load({"ID": "1"}, name="${params.ID}")] == [1, 0]


def test_another_step_with_another_query_has_its_own_mark(orders, warehouse):
    table = orders("integer").add((1, 10, 5000), (2, 20, 1))
    table.load(f"{ALL} where id = 1")
    assert table.load(f"{ALL} where id = 2", caller=warehouse.caller(step="OTHER")) == 1
    assert table.load(f"{ALL} where id = 1", caller=warehouse.caller(step="RENAMED")) == 0


def test_a_stamp_on_each_row_is_no_change(orders, warehouse):
    table = orders("date").add((1, 10, "2020-01-04"))
    query = "select *, :run_id as run from orders"
    assert [table.load(query, caller=warehouse.caller(run=run)) for run in (1, 2)] == [1, 0]


@pytest.mark.parametrize(
    ("item", "is_stamp"),
    [
        ("now() as x", True),
        ('cast(:run_date as date) - 1 "X"', True),
        ("strftime('%Y', 'now') as x", True),
        ("(current_timestamp at time zone 'UTC')::date /* today */ x", True),
        ("now(), x", False),
        ("now() - x", False),
        ("coalesce(sent, now()) as x", False),
        ("due - :run_date as x", False),
        ("'open' as x", False),
    ],
)
def test_a_stamp_depends_on_the_run_and_on_no_column(item, is_stamp):
    assert stamp_columns(f"select id, {item} from orders", ["id", "x"]) == ({"x"} if is_stamp else set())


def test_a_backfill_behind_the_mark_needs_a_name(orders, warehouse):
    table = orders("date").add((1, 10, "2020-01-01"), (2, 20, "2020-01-04"), (3, 30, "2020-01-05"))

    def load(day):
        return table.load(f"{ALL} where stamp = :run_date", caller=warehouse.caller(run_date=day))

    assert [load("2020-01-04"), load("2020-01-04"), load("2020-01-05")] == [1, 0, 1]
    with pytest.raises(StepError, match="`name"):
        load("2020-01-01")


def test_a_transfer_whose_where_has_other_params_needs_a_name(warehouse):
    warehouse.load("a.csv", {"land": "text"}, "land\nDE\nFR\n")

    def move(land, **keys):
        return warehouse.move(where="land = :LAND", caller=warehouse.caller(params={"LAND": land}), **keys)[
            "rows"
        ]

    assert [move("DE"), move("DE")] == [1, 0]
    with pytest.raises(StepError, match="`name"):
        move("FR")
    assert [move(land, name="${params.LAND}") for land in ("FR", "DE")] == [1, 0]


def test_reading_again_brings_only_what_is_missing(orders, warehouse):
    table = orders("date").add((1, 10, "2020-01-04"), (2, 20, "2020-03-01"))
    table.load()
    clear(warehouse)
    table.add((3, 30, "2020-01-05"), (4, 40, "2019-01-01"))
    first = warehouse.requests()[0]
    for wrong in ("yesterday", "2020-03-02"):
        with pytest.raises(PcError):
            reread(warehouse.url, Path(), first, wrong)
    reread(warehouse.url, Path(), first, "2020-01-01")
    assert [table.load(), table.load()] == [1, 0]
    with connect(warehouse.url) as db:
        ranges = [(read.start, read.end) for number in (1, 2, 3) if (read := read_by(db, number))]
    assert ranges == [(None, "2020-03-01"), ("2020-01-01", "2020-03-01"), ("2020-02-22", "2020-03-01")]


def test_taking_back_an_update_restores_the_earlier_form(orders, warehouse):
    table = orders("date", key=["id"]).add((1, 10, "2020-01-04"))
    table.load()
    table.change("update orders set amount = 99").load()
    delete_request(warehouse.url, Path(), 2, "")
    assert table.held() == [(1, 10)]
    assert table.change("update orders set amount = 10").load() == 0
    assert table.change("update orders set amount = 12").load() == 1
    assert table.held() == [(1, 12)]


def test_a_load_fetches_its_window_and_not_the_table(orders, monkeypatch):
    table = orders("integer", lookback="10").add(*((number, 1, number * 10_000) for number in range(500)))
    table.load()
    fetched, rows = [], DatabaseQuery.rows

    def counted(*arguments):
        for batch in rows(*arguments):
            fetched.extend(batch)
            yield batch

    monkeypatch.setattr(DatabaseQuery, "rows", counted)
    assert table.add((500, 1, 5_000_000)).load() == 1
    assert len(fetched) == 12

import random
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
import pytest

from pcli.errors import StepError
from pcli.warehouse.db.duckdb import Duckdb
from pcli.warehouse.ledger.take_back import delete_request
from pcli.warehouse.quality import gate
from pcli.warehouse.quality.spec import rows_allow
from tests.warehouses import Warehouse

NOW = datetime.fromisoformat("2027-01-05 06:00+01:00").timestamp()
SALES = """
create table customers (id integer);
insert into customers values (1), (1), (2), (null);
create table sales (id integer, country text, customer_id integer, status text, amount decimal(10,2),
                    paid boolean, day date, updated_at timestamp);
insert into sales values
    (1, 'DE', 1, 'open', 10.5, true, '2027-01-04', '2027-01-04 10:00:00'),
    (2, 'DE', 9, 'lost', -1, false, '2027-01-04', '9999-12-31 00:00:00'),
    (2, 'FR', null, null, null, null, '2027-01-04', null),
    (null, 'FR', 2, 'paid', 3, true, '2027-01-03', '2027-01-03 10:00:00'),
    (null, 'FR', 2, 'paid', 3, true, '2027-01-03', '2027-01-03 10:00:00')"""


def broken(warehouse, table="sales", where=None, warn=None, known=None, caller=None, histories=(), **expect):
    """The cause, or nothing if the gate passes."""
    spec = {"table": table, "where": where, "expect": expect, "warn": warn or {}}
    baseline = {"now": NOW, "zone": "Europe/Berlin"} | (known or {})
    try:
        gate.run(msgspec.to_builtins(caller or warehouse.caller()), spec, baseline, histories)
    except StepError as error:
        return str(error)
    return ""


@pytest.fixture
def sales(warehouse):
    warehouse.sql(SALES)
    return warehouse


def test_the_cause_names_each_broken_rule_with_its_count_and_the_log_has_samples(sales, capsys):
    cause = broken(
        sales,
        rows="> 5",
        not_null=["ID", "country"],
        unique=["id", ["country", "id"]],
        values={"status": ["open", "paid"], "paid": ["true"], "amount": ["10.5", "-1", "3"]},
        references={"customer_id": "customers.id"},
        require={"positive": "amount >= 0 -- or null", "known": "sales.country in ('DE', 'FR')"},
        warn={"not_null": ["status"]},
    )
    counts = dict(each.split(": ") for each in cause.partition(": ")[2].split("; "))
    assert {rule: int(words.split()[0]) for rule, words in counts.items()} == {
        "rows > 5": 5, "not_null ID": 2, "unique id": 1, "unique country, id": 1, "values status": 1,
        "values paid": 1, "references customer_id": 1, "require positive": 2,
    }  # fmt: skip
    log = capsys.readouterr().out
    assert log.count(" lost ") == 4
    assert "warning: sales breaks not_null status: 1 " in log


def test_a_null_among_the_values_is_no_text(warehouse):
    warehouse.sql("create table t (n integer, s text); insert into t values (0, 'null'), (null, null)")
    assert not broken(warehouse, "t", values={"n": ["0", None], "s": ["null"]})
    cause = broken(warehouse, "t", values={"n": [None], "s": ["a", None]})
    assert "values n: 1 row" in cause and "values s: 1 row" in cause


def test_a_moment_is_as_fresh_in_every_warehouse(warehouse):
    newest = datetime.fromtimestamp(NOW - 600, UTC)
    warehouse.sql("create table t (seen timestamptz)")
    warehouse.load("a.csv", {"seen": "timestamp"}, f"seen\n{newest}\n", target="t")
    assert not broken(warehouse, "t", fresh={"seen": 900})
    assert "the newest of 1 row is more than 5m old" in broken(warehouse, "t", fresh={"seen": 300})


def test_no_rows_is_a_failure_unless_rows_allows_it(sales):
    today, none = "day = :run_date", "day > :run_date"
    assert not broken(sales, where=today, rows="3", not_null=["id"])
    assert "0 rows" in broken(sales, where=none)
    assert "0 rows" in broken(sales, where=none, warn={"rows": "> 2"})
    assert not broken(sales, where=none, rows=">= 0", unique=["id"], fresh={"day": 1})


def test_a_rule_that_cannot_be_tried_is_broken_and_hides_no_other(sales):
    cause = broken(sales, not_null=["amout", "id"], require={"a": '"nope" > 0'}, references={"id": "no.id"})
    assert all(name in cause for name in ("not_null amout", "not_null id: 2", "require a", "references id"))
    assert "nope" in broken(sales, where='"nope" = 1')
    assert "nope" in broken(sales, table="nope")


def test_fresh_counts_from_now_or_in_a_backfill_from_the_run_date(sales):
    def is_fresh(column, hours, **known):
        return not broken(sales, fresh={column: hours * 3600}, known=known)

    assert is_fresh("updated_at", 20) and not is_fresh("updated_at", 19.9)
    assert is_fresh("day", 6) and not is_fresh("day", 5.9)
    assert is_fresh("updated_at", 1, is_backfill=True, now=NOW + 10**8)
    later = sales.caller(run_date="2027-01-06")
    assert broken(sales, fresh={"updated_at": 26 * 3600}, known={"is_backfill": True}, caller=later)
    assert broken(sales, where="updated_at is null", fresh={"updated_at": 10**9})
    assert not is_fresh("id", 10**6) and not is_fresh("status", 10**6)


def test_usual_rows_goes_by_the_median(sales):
    for recent, is_usual in ([], True), ([10, 10, 900], True), ([11], False), ([3, 3, 5], False):
        assert bool(broken(sales, usual_rows="50%", known={"recent_rows": recent})) != is_usual


def test_a_long_secret_in_a_sample_is_masked_before_it_is_cut(warehouse, capsys):
    warehouse.sql(f"create table t (a text); insert into t values ('{'s3cret' * 20}')")
    assert broken(warehouse, "t", values={"a": ["it's"]}, caller=warehouse.caller(secrets=("s3cret" * 20,)))
    assert "s3cret" not in capsys.readouterr().out


def test_a_null_breaks_only_not_null_as_in_dbt(warehouse):
    dice, pool = random.Random(1), [None, None, 1, 2, 3]
    cases = [[dice.choices(pool, k=dice.randint(1, 3)) for _ in "ab"] for _ in range(12)]
    script = ""
    for number, case in enumerate(cases):
        for name, cells in zip(("child", "parent"), case, strict=True):
            rows = ", ".join(f"({cell or 'null'})" for cell in cells)
            script += f"create table {name}{number} (a integer); insert into {name}{number} values {rows};"
    warehouse.sql(script)
    for number, (child, parent) in enumerate(cases):
        filled = [*filter(None, child)]
        model = {
            "not_null": None in child,
            "unique": len(set(filled)) < len(filled),
            "values": 3 in filled,
            "references": not set(filled) <= set(parent),
        }
        rules = {"values": {"a": ["1", "2"]}, "references": {"a": f"parent{number}.a"}}
        cause = broken(warehouse, f"child{number}", not_null=["a"], unique=["a"], **rules)
        assert {rule: f" {rule} a:" in cause for rule in model} == model


@pytest.mark.parametrize(
    ("condition", "allowed"),
    [("> 0", [1, 2, 3]), ("2", [2]), ("1..2", [1, 2]), (">=1 and <3", [1, 2]), ("< 1,000", [0, 1, 2, 3])],
)
def test_the_forms_of_rows(condition, allowed):
    assert [count for count in range(4) if rows_allow(condition, count)] == allowed


@pytest.mark.parametrize("key", ["id", "country", "status", "day", ["country", "id"], ["id", "status"]])
def test_duckdb_finds_the_same_repeats_by_sorting_as_by_grouping(key, tmp_path, monkeypatch, capsys):
    warehouse = Warehouse(f"duckdb:///{tmp_path}/w.duckdb")
    warehouse.sql(SALES)

    def found():
        capsys.readouterr()
        cause = broken(warehouse, where="day < '2027-02-01' -- all", unique=[key])
        return cause, sorted(line for line in capsys.readouterr().out.splitlines() if line.startswith(" "))

    grouped = found()
    monkeypatch.setattr(Duckdb, "most_grouped_rows", 0)
    assert found() == grouped
    assert grouped[0] and len(grouped[1]) > 1


def test_a_past_snapshot_is_tested_in_the_place_of_the_current_one_as_of_its_own_day(warehouse):
    fields = {"id": "integer", "boss": "integer", "day": "date", "part": "text"}
    files = [("n", 1, [1, 2]), ("n", 4, [1, 5]), ("s", 4, [3])]
    for part, day, ids in files:
        rows = "".join(f"{each},{ids[-1]},2027-01-0{day}\n" for each in ids)
        warehouse.write(f"{part}_2027-01-0{day}.csv", f"id,boss,day\n{rows}")
    keys = {"snapshot": True, "from_name": "{part}_*", "replaces": ["part"]}
    warehouse.load("*.csv", fields, caller=warehouse.caller(feeds_history=True), **keys)
    tried = partial(broken, warehouse, "psa", histories=["hist"])
    assert not tried(rows="3", unique=["id"], references={"boss": "psa.id"})
    assert not tried(where="psa.day = :run_date", fresh={"day": 86400})
    assert not tried(values={"id": ["1", "2", "3", "5"]})
    odd = {"odd": "id % 2 = 1"}
    assert "the past snapshot n_2027-01-01.csv (request 1) in psa breaks 1 rule" in tried(require=odd)
    assert not tried(require=odd, histories=[])
    warehouse.move("psa", "hist", key=["id"], history={})
    assert not tried(require=odd)
    assert tried(require=odd, histories=["hist", "another"])


def test_the_earlier_forms_of_a_delta_are_tested_by_the_rules_about_single_rows(warehouse, tmp_path):
    erp = Warehouse(f"sqlite:///{tmp_path}/erp.db")
    erp.sql(
        "create table t (id integer, amount integer, day date); insert into t values (9, 9, '2027-01-01')"
    )
    load = partial(warehouse.extract, erp, "select * from t", delta_by="day", key=["id"])
    for day, amount in [(1, 1), (2, -2), (3, 3)]:
        erp.sql(f"delete from t where id = 1; insert into t values (1, {amount}, '2027-01-0{day}')")
        load()
    warehouse.sql("alter table psa add column added integer")
    tried = partial(broken, warehouse, "psa", histories=["hist"])
    assert not tried(rows="2", unique=["id"], values={"amount": ["1", "-2", "3", "9"], "added": ["1"]})
    positive = {"positive": "amount > 0"}
    assert "the past of request 2 in psa breaks 1 rule" in tried(require=positive)
    for request in (3, 2):
        delete_request(warehouse.url, Path(), request, "")
    load()
    assert not tried(require=positive)
    warehouse.move("psa", "hist", key=["id"], history={"from": "day"})
    assert warehouse.column("select amount from hist order by amount") == ["1", "3", "9"]

"""Random histories of a chain that is edited while it loads, against a model that shares no code with pc.

Activations, runs, gates and approvals are the real ones. Only the steps' processes are spared.
"""

import copy
import itertools
import json
import os
import random
import signal
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from typer.testing import CliRunner

from pcli.api import runs
from pcli.api.requester import Requester
from pcli.chains.opening import open_state
from pcli.cli.app import app
from pcli.core.run import ManualStart, Outcome
from pcli.errors import PcError
from pcli.runner import actions
from pcli.runner.driver import be_runner
from pcli.runs import lifecycle
from pcli.system.locks import Wakeup

KINDS = ["files", "replaces", "growing", "snapshot", "days", "table", "delta"]
SNAPSHOTS = ("snapshot", "table")
FIELDS = dict.fromkeys(["serial", "item", "amount", "tax"], "integer") | {"cc": "text", "day": "date"}


class Row(NamedTuple):
    serial: int  # no two rows have the same
    item: int
    amount: int
    tax: int
    cc: str
    day: str


class Formula(NamedTuple):
    factor: int
    default: int  # of RATE
    given: int | None = None

    def net(self, row):
        return row.amount * self.factor * (self.given or self.default)


class Design(NamedTuple):
    """What an engineer edits."""

    no_tax: int = 999  # the load makes this tax a null
    factor: int = 1
    rate: int = 1
    names: int = 0
    has_gross: bool = False  # the supplier's new name for the amount
    tax_type: str = "integer"


def chains(kind, design, depths, is_full, on_change=None):
    """A depth is 0 for a plain step, 1 for one with items, and more for one in subchains that get them."""
    query = f"select serial, item, amount, nullif(tax, {design.no_tax}) as tax, cc, day from t where cc = :CC"
    file = {"file": "in/${params.CC}_*.csv", "nulls": [str(design.no_tax)], "settle": "0s", "optional": True}
    fields = FIELDS | {"tax": design.tax_type}
    if design.has_gross:
        fields["amount"] = {"type": "integer", "from": ["amount", "gross"]}
    load = {"type": "infopackage", "target": "psa", "fields": fields} | {
        "files": file | {"changed": "replace"},
        "replaces": file | {"from_name": "*_{day}_*", "replaces": ["day"]},
        "growing": file | {"changed": "add"},
        "snapshot": file | {"snapshot": True, "name": "stock"},
        "days": {"source": "erp", "query": f"{query} and day = :run_date", "changed": "replace"},
        "table": {"source": "erp", "query": query, "snapshot": True},
        "delta": {"source": "erp", "query": query, "delta_by": "serial", "key": ["cc", "item"]},
    }[kind]
    select = {name: name for name in ("serial", "item", "cc", "tax")}
    select["net"] = f"amount * {design.factor} * cast(:RATE as integer)"
    move = {"type": "dtp", "source": "psa", "select": select} | ({"where": "cc = :CC"} if depths[1] else {})
    gate = {"table": "psa", "where": "day = :run_date", "expect": {"require": {"positive": "amount > 0"}}}
    steps = {
        "LOAD": (load, depths[0]),
        "GATE": ({"type": "quality"} | gate, 0),
        "ASK": ({"type": "approval", "text": "Publish?"}, 0),
        "CUBE": (move | {"target": "cube", "mode": "full" if is_full else "delta"}, depths[1]),
        "MART": ({"type": "dtp", "source": "cube", "target": "mart"}, 0),
        "ITEMS": (move | {"target": "items", "key": ["cc", "item"]}, depths[1]),
    }
    params = {"CC": "DE", "RATE": str(design.rate), "MAIL": "ops"}
    top, below, after = {}, [], "start"
    for name, (step, depth) in steps.items():
        if step["type"] in ("infopackage", "dtp"):
            name += str(design.names)
            step = step | ({"on_change": on_change} if on_change else {})
        for level in range(1, depth):
            own = {name: step | {"after": "start"}}
            below.append({"chain": f"{name}_{level}", "start": "api", "params": ["CC", "RATE"], "steps": own})
            step = {"type": "chain", "chain": f"{name}_{level}"}
        top[name] = step | {"after": after} | ({"for_each": {"CC": ["DE", "FR"]}} if depth else {})
        after = name
    return [{"chain": "TOP", "start": "api", "params": params, "steps": top}, *below]


class Model:
    """For each live row, the values that it may have. There are several only after `keep`."""

    def __init__(self, kind, is_full):
        self.kind, self.is_full = kind, is_full
        self.live = {}  # the rows of each delivery, by country and place in the order
        self.taxes, self.cube, self.items = {}, {}, {}
        self.pending = set()  # of "load" and "move"
        self.may_reread = False  # a load that has changed may bring a row again
        self.erased = set()  # pairs of country and item

    @property
    def delivered(self):
        return [row for _, rows in sorted(self.live.items()) for row in rows]

    @property
    def rows(self):
        return [row for row in self.delivered if (row.cc, row.item) not in self.erased]

    @property
    def latest(self):
        return list({(row.cc, row.item): row for row in self.rows}.values())

    def load(self, design, day):
        """Gives the rows that are delivered anew."""
        anew = {
            row
            for row in self.delivered
            if row not in self.taxes or self.kind == "table" or (self.kind, row.day) == ("days", day)
        }
        for row in self.delivered:
            tax = {None if row.tax == design.no_tax else row.tax}
            if row in anew or "load" in self.pending:
                self.taxes[row] = tax
            elif self.may_reread and self.kind == "delta":
                self.taxes[row] |= tax
        self.pending.discard("load")
        return anew

    def move(self, today, anew):
        if "move" in self.pending:
            self.rebuild(today, self.cube, self.items)
        self.pending.discard("move")
        for row in self.delivered:
            for made in (self.cube, self.items):
                if row in anew or row not in made or (self.is_full and made is self.cube):
                    made[row] = {today}
                elif self.may_reread or (made is self.items and row not in self.shown):
                    # A file that has grown is read again as one delivery, with the params of its last run.
                    runs = set().union(*made.values()) if self.kind == "growing" else made[row]
                    made[row] |= {today, *(today._replace(given=each.given) for each in runs)}
        self.shown = self.latest

    def rebuild(self, today, *tables):
        for made in tables:
            for row, formulas in made.items():
                made[row] = {today._replace(given=each.given) for each in formulas}


class InlineJob:
    def __init__(self, call, *_):
        self.call = call

    def start(self):
        module, _, name = self.call.function.partition(":")
        try:
            outputs = getattr(import_module(module), name)(**json.loads(json.dumps(self.call.args)))
            self.outcome = Outcome(True, outputs={key: str(value) for key, value in (outputs or {}).items()})
        except PcError as error:
            print(f"FAILED: {error}")
            self.outcome = Outcome(False, str(error))

    def poll(self, now):
        return self.outcome

    def next_look(self, now):
        return now


class History:
    def __init__(self, warehouse, kind, seed, tickets):
        self.warehouse, self.kind, self.tickets = warehouse, kind, tickets
        self.dice = dice = random.Random(f"{kind}{seed}")
        self.depths, self.is_full = (dice.randrange(4), dice.randrange(4)), dice.random() < 0.25
        self.countries = ["DE", "FR"] if self.depths[0] else ["DE"]
        self.model, self.design, self.numbers = Model(kind, self.is_full), Design(), itertools.count(2)
        self.days = (f"2020-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 29))
        self.me, self.files = Requester(Path.cwd(), "tester", {}, Path.cwd()), {}
        self.old_files = set()  # from before the supplier changed its columns
        connections = {"warehouse": warehouse.url, "erp": "sqlite:///erp.db"}
        warehouse.write("pc.yaml", yaml.safe_dump({"autostart": False, "connections": connections}))
        assert self.deploy(self.design) == 0
        self.state, self.turns = open_state(Path.cwd()), itertools.count()

    def pc(self, *words):
        print("$ pc", *words)
        done = CliRunner().invoke(app, list(map(str, words)))
        print(done.output)
        if not isinstance(done.exception, PcError | SystemExit | None):
            raise done.exception
        return 2 if isinstance(done.exception, PcError) and not print(done.exception) else done.exit_code

    def deploy(self, design, *options, on_change=None):
        written = chains(self.kind, design, self.depths, self.is_full, on_change)
        self.warehouse.write(
            "chains/all.yaml", yaml.safe_dump_all(json.loads(json.dumps(written)), sort_keys=False)
        )
        return self.pc("activate", *options)

    def deliver(self, day, is_bad=False):
        """A day's data, or its correction."""
        for cc in self.countries:
            items = [*self.dice.sample(range(5), self.dice.randint(1, 2)), 9]  # 9 is never erased
            serials = itertools.islice(self.numbers, len(items))
            amounts = (-1 if is_bad else self.dice.randint(1, 9) for _ in items)
            rows = [
                Row(n, item, amount, 1000 + n % 3, cc, day)
                for n, item, amount in zip(serials, items, amounts, strict=True)
            ]
            if self.kind == "delta":
                self.model.live |= {(cc, row.item): [row] for row in rows}
            else:
                self.model.live[cc, "" if self.kind in SNAPSHOTS else day] = rows
            name = {"growing": "all", "replaces": f"{day}_v{rows[0].serial}"}.get(self.kind, day)
            self.files[f"in/{cc}_{name}.csv"] = (
                [row for row in self.model.delivered if row.cc == cc] if self.kind == "growing" else rows
            )
        self.publish()

    def publish(self):
        for path in set(map(str, Path().glob("in/*"))) - self.files.keys():
            os.remove(path)
        for path, rows in self.files.items():
            lines = [Row._fields, *rows]
            if self.design.has_gross and (path, *rows) not in self.old_files:
                header = [name.replace("amount", "gross") for name in Row._fields]
                lines = [["remark", *header], *(["none", *row] for row in rows)]
            self.warehouse.write(path, "".join(",".join(map(str, line)) + "\n" for line in lines))
        with closing(sqlite3.connect("erp.db")) as erp, erp:
            erp.execute("create table if not exists t (serial int, item int, amount int, tax int, cc, day)")
            erp.execute("delete from t")
            erp.executemany("insert into t values (?, ?, ?, ?, ?, ?)", self.model.delivered)

    def run_runners(self, *_):
        """Also in place of a runner's sleep, so that its subchains go on."""
        assert next(self.turns) < 20_000
        while self.tickets:
            be_runner(self.state, self.tickets.pop(0))
        return True

    def work(self, run, answer=runs.approve):
        """Gives the status that the run comes to."""
        self.run_runners()
        if runs.waiting(self.me, str(run)):
            answer(self.me, str(run))
            self.run_runners()
        return self.state.db.execute("select status from runs where id = ?", [run]).fetchone()[0]

    def start(self, day, answer=runs.approve, **params):
        print("$ pc run", day, params)
        self.day = day
        runs.start(self.me, "TOP", ManualStart(params, dates=day))
        (run,) = self.state.db.execute("select max(id) from runs where chain = 'TOP'").fetchone()
        return run, self.work(run, answer)

    def green(self, day):
        given = self.dice.choice([None, None, 7])
        params = {"RATE": str(given)} if given else {}
        if self.dice.random() < 0.3:
            params["MAIL"] = "somebody"
        assert self.start(day, **params)[1] == "success"
        self.check(given)

    def check(self, given=None):
        model, today = self.model, Formula(self.design.factor, self.design.rate, given)
        model.move(
            today._replace(given=given or (self.depths[1] > 1 and self.design.rate)),
            model.load(self.design, self.day),
        )
        self.compare()

    def compare(self):
        model, taxes = self.model, self.table("psa", "tax")
        assert [serial for serial, _ in taxes] == sorted(row.serial for row in model.rows)
        taxes = dict(taxes)
        assert [row for row in model.rows if taxes[row.serial] not in model.taxes[row]] == []
        for name, rows, made in [("cube", model.rows, model.cube), ("items", model.latest, model.items)]:
            assert self.table(name, "tax") == sorted((row.serial, taxes[row.serial]) for row in rows), name
            nets = dict(self.table(name, "net"))
            assert [row for row in rows if nets[row.serial] not in {f.net(row) for f in made[row]}] == [], (
                name
            )
        assert self.table("mart", "net") == self.table("cube", "net")

    def table(self, name, column):
        rows = self.warehouse.rows(f"select serial, {column} from {name} order by serial")
        return [(int(serial), value and int(value)) for serial, value in rows]

    def night(self):
        self.deliver(day := next(self.days))
        self.green(day)

    def correct(self):
        if self.kind in ("files", "replaces", "days"):
            self.deliver(day := self.dice.choice(self.model.rows).day)
            self.green(day)

    def copy(self):
        """The last file comes again under another name, in another order. It loads nothing."""
        if self.kind == "files":
            path = max(each for each in self.files if "DE" in each)
            self.files[path.replace(".csv", " (1).csv")] = self.files[path][::-1]
            self.publish()
            before = self.table("psa", "tax")
            assert self.start(self.day)[1] == "failed"
            assert self.table("psa", "tax") == before
            self.files.popitem()
            self.night()

    def rename(self):
        self.design = self.design._replace(names=self.design.names + 1)
        assert self.deploy(self.design) == 0

    def edit(self):
        key = self.dice.choice(["no_tax", "factor", *["rate"] * (self.depths[1] < 2)])
        before, what = self.design, "load" if key == "no_tax" else "move"
        value = (
            1000 + (before.no_tax - 1000 + self.dice.choice([1, 2])) % 3
            if what == "load"
            else next(self.numbers)
        )
        (version,) = self.state.db.execute("select active from chains where name = 'TOP'").fetchone()
        is_renamed = self.dice.random() < 0.2
        old_run = None  # it has loaded, and comes to its transfers after the edit
        if what == "move" and not (is_renamed and self.depths[1] > 1) and self.dice.random() < 0.7:
            self.deliver(day := next(self.days))
            old_run, status = self.start(day, self.dice.choice([runs.reject, lambda *_: None]))
        self.design = design = before._replace(**{key: value}, names=before.names + is_renamed)
        is_snapshot = what == "load" and self.kind in SNAPSHOTS
        decision = self.dice.choice(["rebuild", "keep"])
        if is_snapshot and not is_renamed:
            assert self.deploy(design) == 0
        else:
            assert self.deploy(design) == 1
            if (self.kind, what, decision) == ("days", "load", "rebuild"):
                assert self.deploy(design, "--rebuild") == 1
                decision = "keep"
            if self.dice.random() < 0.5:
                assert self.deploy(design, on_change=decision) == 0
            else:
                assert self.deploy(design, {"keep": "--keep-rows"}.get(decision, "--rebuild")) == 0
        self.model.pending |= {what} if decision == "rebuild" or is_snapshot else set()
        self.model.may_reread |= what == "load"
        if old_run:
            if status == "failed":
                runs.repair(self.me, str(old_run))
            assert self.work(old_run) == "success"
            self.check()
        self.green(self.day) if self.dice.random() < 0.3 else self.night()
        if max(self.depths) < 2 and self.dice.random() < 0.3:
            assert self.pc("rollback", "TOP", version) == 0
            self.design = before
            self.model.pending |= {what} if is_snapshot else set()
            self.night()

    def rebuild(self):
        """A dry run says whether anything would change, and after a rebuild nothing would."""
        name = self.dice.choice(["cube", "items"])
        before, verdict = self.table(name, "net"), self.pc("table", "rebuild", name, "--dry-run")
        assert self.table(name, "net") == before
        assert self.pc("table", "rebuild", name) == 0
        self.model.rebuild(Formula(self.design.factor, self.design.rate), getattr(self.model, name))
        self.compare()
        assert verdict == (self.table(name, "net") != before)
        assert self.pc("table", "rebuild", name, "--dry-run") == 0

    def change_columns(self):
        if self.kind in ("files", "replaces", "growing", "snapshot"):
            self.old_files = {(path, *rows) for path, rows in self.files.items()}
            self.design = self.design._replace(has_gross=True)
            assert self.deploy(self.design) == 0
            self.night()

    def widen(self):
        if self.kind != "days":
            self.design = self.design._replace(tax_type="decimal")
            assert self.deploy(self.design, "--rebuild") == 0
            self.model.pending.add("load")
            self.model.may_reread = True
            self.night()

    def erase(self):
        row = self.dice.choice([row for row in self.model.rows if row.item != 9])
        words = ["table", "erase", "psa", f"cc={row.cc}", f"item={row.item}"]
        assert self.pc(*words) == 0
        self.model.erased.add((row.cc, row.item))
        self.compare()
        self.night()
        if self.kind != "days" and self.dice.random() < 0.3 and not self.is_only_record():
            assert self.pc(*words, "--undo") == 0
            self.model.erased.clear()
            self.reread()
            self.night()

    def reread(self):
        assert self.pc("table", "rebuild", "psa", "--reread") == 0
        self.model.pending |= {"load", "move"}
        self.model.may_reread = True

    def is_only_record(self):
        """Only the staging table tells on which day each row of a rewritten file came."""
        return self.kind == "days" or (self.kind == "growing" and self.design.has_gross)

    def drop(self):
        name = self.dice.choice(["cube", "items", *["psa"] * (not self.is_only_record())])
        self.warehouse.sql(f"drop table {name}")
        if name == "psa":
            assert self.kind in SNAPSHOTS or self.start(self.day)[1] == "failed"
            self.reread()
        else:
            getattr(self.model, name).clear()
        self.night()

    def hold(self):
        """A gate or a person stops a night's rows, and the next night must not publish them."""
        live, files, before = copy.deepcopy(self.model.live), dict(self.files), self.table("cube", "net")
        answer = self.dice.choice([runs.approve, runs.reject])
        is_bad, known = answer is runs.approve, len(self.warehouse.requests())
        self.deliver(day := next(self.days), is_bad)
        run, status = self.start(day, answer)
        assert status == "failed"
        if self.kind in SNAPSHOTS:  # the next one replaces them
            return self.night()
        stopped = [each.number for each in self.warehouse.requests()[known:] if each.status == "success"]
        assert self.start(next(self.days))[1] == "failed"
        assert self.table("cube", "net") == before
        if self.dice.random() < 0.5:
            runs.skip(self.me, str(run), "GATE") if is_bad else runs.repair(self.me, str(run))
            assert self.work(run) == "success"
            self.day = day
            return self.check()
        for number in reversed(stopped):
            assert self.pc("requests", "delete", number) == 0
        self.model.live, self.files = live, files
        self.model.may_reread |= self.kind == "delta"  # an earlier form has returned
        return self.night()


@pytest.fixture
def tickets(monkeypatch):
    found, handlers = [], {number: signal.getsignal(number) for number in signal.valid_signals()}
    monkeypatch.setattr(lifecycle, "hand_over", lambda state, ticket: found.append(ticket))
    monkeypatch.setattr(actions, "ProcessJob", InlineJob)
    monkeypatch.setattr(runs, "_PATIENCE", 0)
    monkeypatch.delenv("PC_PROJECT", raising=False)
    yield found
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            signal.signal(number, handler)


ROUNDS = int(os.environ.get("PC_TEST_HISTORIES", 1))
CASES = [
    (database, kind, seed)
    for database, every in {"sqlite": 1, "postgres": 2, "duckdb": 4}.items()
    for number, (seed, kind) in enumerate(itertools.product(range(ROUNDS), KINDS))
    if number % every == every // 2
]


@pytest.mark.slow
@pytest.mark.parametrize(("warehouse", "kind", "seed"), CASES, indirect=["warehouse"])
def test_each_table_is_what_todays_steps_make_of_its_live_deliveries(
    warehouse, kind, seed, tickets, monkeypatch
):
    history = History(warehouse, kind, f"{warehouse.kind}{seed}", tickets)
    monkeypatch.setattr(Wakeup, "wait", history.run_runners)
    # In one process, a gate's small limit would last through the steps after it.
    monkeypatch.setattr("pcli.warehouse.db.duckdb.Duckdb.spare_memory", lambda *_: None)
    with closing(history.state.db):
        history.night()
        names = ["night", "correct", "copy", "rename", "edit", "edit", "edit", "rebuild", "drop", "hold"]
        names += ["change_columns", "widen", "erase"]
        for name in history.dice.sample(names, len(names)):
            print("===", name, history.depths)
            getattr(history, name)()

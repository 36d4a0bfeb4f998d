"""Each kind of warehouse for the tests, with a real PostgreSQL server."""

import getpass
import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from pcli.core.placeholders import Scope, fill_all
from pcli.warehouse import script
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.duckdb_file import open_file
from pcli.warehouse.db.registry import connect
from pcli.warehouse.ledger.definitions import identify
from pcli.warehouse.ledger.monitor import latest_requests
from pcli.warehouse.load import infopackage
from pcli.warehouse.specs import Caller, Load, Transfer
from pcli.warehouse.transfer import dtp
from tests.driver import needs, wait_until


def postgres_program(name):
    folders = [os.environ.get("PATH", ""), *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    return shutil.which(name, path=os.pathsep.join(folders))


@contextmanager
def postgres_server(*settings):
    """Gives the URL of a fresh server's `postgres` database."""
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    password = secrets.token_hex(8)
    with tempfile.TemporaryDirectory(prefix="pc-postgres-") as folder, socket.socket() as probe:
        Path(folder, "password").write_text(password)
        for path in (folder, f"{folder}/password"):
            shutil.chown(path, user or getpass.getuser())
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # md5, because hashing a password for SCRAM is nearly half of the server's work for a connection.
        make = ["-D", "data", "-U", "pc", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run([postgres_program("initdb"), *make], check=True, **options)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        flags = ["listen_addresses=127.0.0.1", f"port={port}", "unix_socket_directories=", *settings]
        argv = [postgres_program("postgres"), "-D", "data", *(f"--{flag}" for flag in flags)]
        url = f"postgresql://pc:{password}@127.0.0.1:{port}/postgres"

        def is_up():
            assert server.poll() is None, "PostgreSQL did not start"
            try:
                psycopg.connect(url).close()
            except psycopg.OperationalError:
                return False
            return True

        with subprocess.Popen(argv, **options) as server:
            try:
                wait_until(is_up)
                yield url
            finally:
                server.send_signal(signal.SIGQUIT)


@pytest.fixture(scope="session")
def postgres():
    needs(postgres_program("initdb"), "PostgreSQL")
    with postgres_server("fsync=off") as url:
        yield url


@pytest.fixture
def postgres_url(postgres):
    """An empty warehouse. A schema is far quicker to make than a database."""
    schema = f"test_{secrets.token_hex(4)}"
    with connect(postgres) as db:
        db.execute(f"CREATE SCHEMA {schema}")
    return f"{postgres}?options=-csearch_path%3D{schema}"


@pytest.fixture(params=["sqlite", "postgres", "duckdb"])
def warehouse(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "postgres":
        return Warehouse(request.getfixturevalue("postgres_url"))
    if request.param == "duckdb" and request.path.is_relative_to(Path(__file__).with_name("unit")):
        # These tests start no other process, and opening the file anew costs more than most of their steps.
        kept_open = open_file(tmp_path / "warehouse.db", "create")
        kept_open.execute("SET threads = 1")
        request.addfinalizer(kept_open.close)
    return Warehouse(f"{request.param}:///{tmp_path}/warehouse.db")


def seeded(count):
    """Pairs of a warehouse and a seed. The dearer a database's statements, the fewer seeds it gets."""
    counts = {"sqlite": count, "postgres": min(count, 4), "duckdb": max(1, count // 4)}
    return [(kind, seed) for kind, seeds in counts.items() for seed in range(seeds)]


class Warehouse:
    """Runs the work of load steps in this process, and looks at what they left."""

    def __init__(self, url):
        self.url = url
        self.kind = url.partition(":")[0].removesuffix("ql")  # sqlite, postgres or duckdb
        self.is_sqlite = url.startswith("sqlite")

    def caller(self, **changes):
        usual = {
            "instance": secrets.token_hex(8),
            "chain": "C",
            "step": "S",
            "run": 1,
            "run_date": "2027-01-04",
        }
        return Caller(self.url, **usual | changes)

    def calling(self, spec, caller=None):
        """The step's caller and its filled keys. With no decision, a changed step keeps its old rows."""
        caller = caller or self.caller()
        identity = identify(spec, f"{caller.chain}/{caller.step}".lower(), {})
        identity = replace(identity, decision=caller.identity.decision or "keep")
        scope = Scope({}, caller.params, {"date": caller.run_date})
        return replace(caller, identity=identity), msgspec.convert(
            fill_all(msgspec.to_builtins(spec), scope), type(spec)
        )

    def write(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        Path(name).write_bytes(text)

    def load(self, file, fields, content=None, caller=None, **keys):
        if content is not None:
            self.write(file, content)
        spec = msgspec.convert({"file": file, "fields": fields, "target": "psa", "settle": 0} | keys, Load)
        with connect(self.url) as db:
            return infopackage.load_files(db, *self.calling(spec, caller))

    def extract(self, source, query, caller=None, **keys):
        spec = msgspec.convert({"source": "erp", "query": query, "target": "psa"} | keys, Load)
        with connect(self.url) as db:
            return infopackage.load_query(db, *self.calling(spec, caller), source.url)

    def move(self, source="psa", target="cube", caller=None, **keys):
        spec = msgspec.convert({"source": source, "target": target} | keys, Transfer)
        with connect(self.url) as db:
            return dtp.transfer(db, *self.calling(spec, caller))

    def sql(self, text, caller=None):
        with connect(self.url) as db:
            return script.run_script(db, caller or self.caller(), text)

    def rows(self, query):
        """Each value as text, or None, so that all databases give the same."""
        with connect(self.url) as db:
            return [
                tuple(value if value is None else as_text(value) for value in row) for row in db.rows(query)
            ]

    def column(self, query):
        return [value for (value,) in self.rows(query)]

    def count(self, table):
        with connect(self.url) as db:
            found = db.table(table)
            return db.value(f"SELECT count(*) FROM {found.sql}") if found.columns else 0

    def tables_with(self, text):
        """Of all tables, pc's own too, those that have the text anywhere, in any letter case."""
        listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()"
        with connect(self.url) as db:
            names = db.rows(
                "SELECT name FROM sqlite_master WHERE type = 'table'" if self.is_sqlite else listing
            )
            return {
                name for (name,) in names if text.lower() in str(db.rows(f'SELECT * FROM "{name}"')).lower()
            }

    def requests(self):
        """Oldest first."""
        return latest_requests(self.url, Path(), None)[::-1]

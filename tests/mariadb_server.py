"""A real MariaDB on a free loopback port. Its clock shows Berlin's time."""

import getpass
import os
import secrets
import shutil
import subprocess
from contextlib import suppress

import pymysql
import pytest

from tests.driver import free_port, needs, wait_until


class Mariadb:
    def __init__(self, port):
        self.port, self.password = port, secrets.token_hex(8)
        self.url = f"mysql+pymysql://loader:{self.password}@127.0.0.1:{port}/shop"

        sign_in = ["-h127.0.0.1", f"-P{port}", "-uloader", f"-p{self.password}", "shop"]
        self.client = ["mariadb", "--no-defaults", "--default-character-set=utf8mb4", *sign_in, "-Nre"]

    def connect(self):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="loader",
            password=self.password,
            database="shop",
            autocommit=True,
        )

    def sql(self, *statements):
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    program = needs(shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin"), "MariaDB")
    folder = tmp_path_factory.mktemp("mariadb")
    found = Mariadb(free_port())
    (folder / "init.sql").write_text(
        "create database shop character set utf8mb4;\n"
        f"grant all on shop.* to loader@'127.0.0.1' identified by '{found.password}';\n"
        "install soname 'auth_ed25519';\n"
        f"grant all on shop.* to signer@'127.0.0.1' identified via ed25519 "
        f"using password('{found.password}');\n"
    )
    shared = [
        "--no-defaults",
        f"--datadir={folder}/data",
        f"--user={getpass.getuser()}",
        "--innodb-log-file-size=4M",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["mariadb-install-db", *shared, "--skip-test-db"], check=True, **quiet)
    own = ["--bind-address=127.0.0.1", f"--port={found.port}", "--socket=socket", "--skip-name-resolve"]

    def answers():
        assert server.poll() is None, "MariaDB has exited"
        with suppress(pymysql.OperationalError), found.connect():
            return True

    argv = [program, *shared, *own, f"--init-file={folder}/init.sql"]
    with subprocess.Popen(argv, env=os.environ | {"TZ": "Europe/Berlin"}, **quiet) as server:
        try:
            wait_until(answers)
            yield found
        finally:
            server.kill()

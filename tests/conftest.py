import os
import shutil
import signal
import subprocess
import time

import pytest
from hypothesis import settings

from tests.driver import Project, needs
from tests.file_servers import moto_port, server  # noqa: F401
from tests.mailroom import dead_mail, mail, web  # noqa: F401
from tests.mariadb_server import mariadb  # noqa: F401
from tests.ssh_server import sshd  # noqa: F401
from tests.stage import stage  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The zone that the driver gives to `pc`, since it also calls the api in this process.
os.environ["TZ"] = "UTC"
time.tzset()


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    """A test is slow if it starts a database server, or has a warehouse other than SQLite."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if {"postgres", "mariadb"} & set(item.fixturenames) or params.get("warehouse", "sqlite") != "sqlite":
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _default_signals_for_children():
    """`nohup` and `&` ignore some signals. A child inherits that, but not a handler that does nothing."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def pc(tmp_path):
    project = Project(tmp_path.resolve() / "project")
    yield project
    project.close()


@pytest.fixture
def set_clock(pc):
    """The variables under which the file `clock` sets the time of day, and not the steady clock."""
    program = needs(shutil.which("faketime"), "faketime")
    library = subprocess.check_output([program, "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    file = pc.write("clock", "+0")
    names = {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1", "FAKETIME_TIMESTAMP_FILE": str(file)}
    return names | {"LD_PRELOAD": library}

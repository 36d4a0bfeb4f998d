"""Loads over SFTP: against OpenSSH's `sftp` and a local load, and their memory."""

import json
import shutil
from itertools import count

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.bench.loads import count_rows, peak_mebibytes
from tests.driver import PC
from tests.file_servers import sftp_folder
from tests.ssh_server import SshServer

FILES, ROWS_EACH, ROUNDS = 200, 1000, 5
SIZES = (1_000_000, 10_000_000)  # rows of one file
URL = "sqlite:///warehouse.db"
# With the default `settle`, each side would also wait two seconds.
CHAIN = """
chain: LOAD
start: api
params: {FILE: "", TABLE: ""}
steps:
  LOAD: {type: infopackage, file: "${params.FILE}", target: "${params.TABLE}", settle: 0s, after: start,
         fields: {id: integer, day: date, customer: text, amount: decimal}}
"""


def measure():
    with scratch_project() as project, SshServer(project.root.parent / "sshd") as sshd:
        server = sftp_folder(sshd)
        project.write("pc.yaml", json.dumps({"connections": {"acme": server.keys}}))
        project.activate(CHAIN)
        return [_speed(project, sshd, server), _memory(project, server)]


def _write(path, first, rows):
    with path.open("w") as file:
        file.write("id,day,customer,amount\n")
        file.writelines(
            f"{n},2027-01-04,customer {n % 9973},{n % 997}.50\n" for n in range(first, first + rows)
        )


def _argv(file, table):
    return [PC, "run", "LOAD", "-p", f"FILE={file}", "-p", f"TABLE={table}"]


def _speed(project, sshd, server):
    for number in range(FILES):
        _write(server.top / f"sales_{number}.csv", number * ROWS_EACH, ROWS_EACH)
    inbox, tables = project.root / "inbox", (f"psa_{number}" for number in count())
    batch = project.write("batch", f"get {server.top}/sales_*.csv {inbox}\n")
    copy = ["sftp", "-F", sshd.client_config(), "-b", batch, f"{sshd.user}@127.0.0.1"]

    def load(file):
        seconds = seconds_of(_argv(file, table := next(tables)), cwd=project.root, env=project.env)
        assert count_rows(project, URL, table) == FILES * ROWS_EACH
        return seconds

    def copy_and_load():
        shutil.rmtree(inbox, ignore_errors=True)
        inbox.mkdir()
        return seconds_of(copy) + load("inbox/sales_*.csv")

    direct, mirrored = medians(ROUNDS, lambda: load("acme://sales_*.csv"), copy_and_load)
    work = f"{FILES} files of {ROWS_EACH:,} rows over SFTP, against `sftp` and a local load"
    return Figure(work, f"{direct:.2f} s against {mirrored:.2f} s", direct / mirrored, "×", at_most=1.5)


def _memory(project, server):
    peaks = []
    for rows in SIZES:
        _write(server.top / f"{rows}.csv", 0, rows)
        peaks.append(peak_mebibytes(project, _argv(f"acme://{rows}.csv", f"memory_{rows}")))
        assert count_rows(project, URL, f"memory_{rows}") == rows
    work = f"Memory while loading over SFTP: {SIZES[1]:,} rows against {SIZES[0]:,}"
    return Figure(
        work, f"{peaks[1]:.0f} MiB against {peaks[0]:.0f} MiB", peaks[1] / peaks[0], "×", at_most=1.2
    )

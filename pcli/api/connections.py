"""Trying the connections of pc.yaml."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pcli.api.access import acting_for
from pcli.api.requester import Requester
from pcli.chains.opening import environment, locate, project_masker
from pcli.core.connections import Connection, purpose_of
from pcli.core.placeholders import Scope
from pcli.core.settings import DEFAULT_CONNECTIONS, Settings
from pcli.core.text import harmless
from pcli.core.values import plural
from pcli.errors import PcError
from pcli.system import ssh
from pcli.system.caller import in_environment
from pcli.system.file_servers.access import open_server
from pcli.system.host_scripts import trial_script
from pcli.warehouse.db.registry import connect, database_file, driver_of, first_row
from pcli.warehouse.ledger.requests import has_bookkeeping
from pcli.warehouse.source import source_class


class Tried(NamedTuple):
    name: str
    scheme: str
    works: bool | None  # None if only a load can tell
    detail: str  # what it found, or what is wrong


def try_connections(requester: Requester, names: Sequence[str] = ()) -> list[Tried]:
    """All at once, since each may wait for its timeout. It changes nothing.

    Meanwhile the process has a step's folder and variables, such as those for certificates and proxies.
    """
    with acting_for(requester):
        site = locate(requester.root, strict=True)
        scope, masker = Scope(environment(site.root)), project_masker(site)
    for name in names:
        try:
            site.settings.connection_keys(name)
        except PcError as error:
            raise PcError(error.message, hint=error.hint) from None
    chosen = dict.fromkeys(map(str.lower, names or site.settings.all_connections))
    with chdir(site.root), in_environment(scope.env), ThreadPoolExecutor(len(chosen)) as threads:
        found = threads.map(partial(_try, site.settings, scope, site.root), chosen)
        return [each._replace(detail=harmless(masker.text(each.detail))) for each in found]


def _try(settings: Settings, scope: Scope, root: Path, name: str) -> Tried:
    scheme = settings.connection_keys(name).scheme
    try:
        connection = settings.connection(name, scope, root)
        scheme = connection.scheme
        if purpose_of(scheme) == "api":
            from pcli.warehouse.load.web_api import probe

            return Tried(name, scheme, *probe(connection))
        return Tried(name, scheme, True, _probe(connection, root))
    except PcError as error:
        return Tried(name, scheme, False, str(error))


def _probe(connection: Connection, root: Path) -> str:
    """Gives what it found. Raises PcError with what is wrong."""
    purpose = purpose_of(connection.scheme)
    if source := source_class(connection.url):
        with closing(source(connection.url)) as opened:
            return f"it has {plural(len(opened.arrivals('*')), 'arrival')}"
    if purpose == "files":
        with open_server(connection) as server:
            return f"its folder holds {plural(len(server.entries('')), 'name')}"
    if purpose == "database":
        return _probe_database(connection, root)
    if purpose == "host":
        return _probe_host(connection, root)
    raise PcError(f"pc cannot try {connection.scheme}:// connections.")


def _probe_host(connection: Connection, root: Path) -> str:
    with TemporaryDirectory() as folder:
        host = ssh.host_of(connection, Path(folder))
        trouble = ssh.ask(host, environment(root), trial_script(), host.longest_login)
    if trouble != "":
        raise PcError(trouble or "its shell does not answer.")
    return "it can run commands"


def _probe_database(connection: Connection, root: Path) -> str:
    url = connection.url
    if (file := database_file(url, root)) and not file.exists():
        if connection.name not in DEFAULT_CONNECTIONS or not file.parent.is_dir():
            raise PcError(f"there is no file {file}.")
        return f"the first load will make {file.name}"
    if (driver := driver_of(url)) and driver.open_target:
        with connect(url, root, "source") as db:
            has_bookkeeping(db)  # reads its list of tables
    else:
        first_row(url, "SELECT 1", {})
    return "it answers"

"""A test's scratch project: making it, giving it each run's files and rows, and running its chains there.

It has settings, variables, chains and a state of its own. Of the real project it gets only copies of files.
"""

from __future__ import annotations

import os
import shutil
import site
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from pcli.alerts.messages.recipients import Address
from pcli.chains.modified import SUFFIXES, read_project_files
from pcli.chains.opening import ProjectSite, open_at
from pcli.chains.settings_file import read_settings_file
from pcli.chains.text_files import read_text
from pcli.core.placeholders import Scope, fill
from pcli.core.run import LIVE, Actor, PendingStart, Run
from pcli.core.settings import Settings
from pcli.errors import PcError
from pcli.project import CHAINS_FOLDER, SETTINGS_FILE
from pcli.runs import ending
from pcli.runs.environment import of_caller
from pcli.runs.starts import declared_params, store_start
from pcli.steps.stand_ins import GIVEN_TABLE, GivenRows, is_fetched
from pcli.store import outbox, standing, versions
from pcli.system import caller, locks, scratch
from pcli.system.processes import service_environment
from pcli.testing import databases
from pcli.testing.cast import Cast, Rewriter
from pcli.testing.reading import Entry, Night, Rows, Test
from pcli.testing.rows import as_json, kinds_by_look
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.specs import Kind
from pcli.warehouse.sqltext import statements

_ACTOR = Actor("pc test")
# Of pc.yaml. Only the first come along. The others are not even read, so they need no variable.
_TAKEN_SETTINGS = ("timezone", "shell", "max_runs", "max_name_length", "secrets", "locks", "calendars")
_UNREAD_SETTINGS = ("state_dir", "autostart", "keep_logs", "mail", "watchdogs", "ping", "url", "broker")
_SCRIPTS = (".py", ".sh", ".bash", ".sql", ".r", ".js", ".rb", ".pl")
_POLL = 0.02  # seconds


class ScratchProject:
    def __init__(
        self, test: Test, real: Path, folder: Path, postgres: str | None, cleanup: ExitStack
    ) -> None:
        """`folder` is empty, and its path has no symlink. Raises PcError if the test cannot run."""
        self.test, self.root = test, folder / "project"
        self._folder, self._sources = folder, dict[str, GivenRows]()
        self._variables = _variables(test, self.root)
        cleanup.enter_context(caller.acting_for(self._variables, self.root))
        for name in (scratch.HOME, ".tmp"):
            (self.root / name).mkdir(parents=True)
        settings = _settings_of(real, self._variables)
        project_files = read_project_files(real, settings)
        self.cast = Cast(test, project_files)
        self.cast.check(self.root, settings, time.time())
        _copy_files(real, self.root, with_scripts=bool(test.real))
        self.connections = self._connect(settings, postgres, cleanup)
        own = Settings(
            **{name: getattr(settings, name) for name in _TAKEN_SETTINGS},
            connections=dict(self.connections), state_dir=str(folder / "state"), autostart=False,
        )  # fmt: skip
        (self.root / SETTINGS_FILE).write_bytes(msgspec.json.encode(own))
        self.state = open_at(ProjectSite(self.root, folder / "state", own))
        cleanup.enter_context(closing(self.state.db))
        rewriter = Rewriter(self._variables)
        with self.state.write():
            # All of them, since a load asks which transfers there are. None is scheduled, so none follows.
            for each in project_files.chains.values():
                chain = rewriter.chain(each.chain)
                versions.set_active(
                    self.state, chain.name, versions.add(self.state, chain, _ACTOR), {each.file: ""}
                )
        self.recipients = {Address(address, address).id: to for to, address in rewriter.recipients.items()}
        for address in self.recipients:  # with its sender's lock taken, a message stays in the outbox
            (path := outbox.sender_lock(self.state, address)).parent.mkdir(exist_ok=True)
            cleanup.enter_context(locks.holding(path))
        cleanup.callback(self._end_runs)
        for entry in test.setup:
            with self.at(entry.line), connect(self.connections[databases.WAREHOUSE]) as db, db.table_lock([]):
                for statement in statements(read_text(self.fixture(entry), entry.value), db.dialect):
                    db.rows(statement.text)

    def _connect(self, settings: Settings, postgres: str | None, cleanup: ExitStack) -> dict[str, str]:
        names = list(settings.all_connections)
        tables = [each for night in self.test.nights for each in (*night.tables, *night.expect.tables)]
        named = [databases.split_table(each.name, names)[0] for each in tables]
        named += [databases.WAREHOUSE] if self.test.setup else []
        used = {name: name == databases.WAREHOUSE for name in named}
        used |= {name: writes or used.get(name, False) for name, writes in self.cast.databases(names).items()}
        with self.at(self.test.line):
            return databases.scratch_connections(
                settings, self._variables, self.root, used, postgres, cleanup
            )

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Gives an error this line of the test, unless it has a place."""
        try:
            yield
        except PcError as error:
            raise error if error.place else self.test.mistake(line, error.message, error.hint) from None
        except OSError as error:
            raise self.test.mistake(line, f"{error.filename}: {error.strerror}.") from None

    def path(self, typed: str, night: Night) -> Path:
        """Where a file lies that the test names as a chain would."""
        scope = Scope(self._variables, night.params, {"date": night.date})
        return self.root / scratch.inside(self.root, fill(typed, scope))

    def fixture(self, entry: Entry[str] | Entry[str | None]) -> Path:
        if not (path := self.test.folder / (entry.value or "")).exists():
            raise self.test.mistake(entry.line, f"there is no file {entry.value} beside the test.")
        return path

    def run(self, night: Night) -> Run:
        """Gives the run once it is over."""
        self._put_files(night)
        self._put_tables(night)
        self._put_sources(night)
        roles = self.cast.roles(night)
        roles.sources = self._sources
        scratch.roles_file(self.state.folder).write_bytes(msgspec.json.encode(roles))
        chain, file = self.cast.chain_of(night), None
        if night.file:
            with self.at(night.file.line):
                if not (file := self.path(night.file.value, night)).is_file():
                    raise PcError(f"there is no file {night.file.value}.", hint="Give it under `files`.")
        with self.at(night.line), self.state.write():
            given = declared_params(chain, night.params)
            if lacking := [
                name for name, value in chain.params.items() if value is None and name not in given
            ]:
                raise PcError(f"{chain.name} needs the param {lacking[0]}.", hint="Give it under `params`.")
            # An ordinary night, so that a test means the same before and after its dates.
            start = PendingStart(
                chain.name, "manual", _ACTOR.user, given,
                date=night.date, file=str(file) if file else None, pinned=True, for_past_day=False,
            )  # fmt: skip
            run = store_start(self.state, start, of_caller(self.state))
        self._wait()
        return standing.get(self.state, run.id)

    def _put_files(self, night: Night) -> None:
        for entry in night.files:
            with self.at(entry.line):
                path = self.path(entry.name, night)
                if entry.value is None:
                    path.unlink(missing_ok=True)
                elif (fixture := self.fixture(entry)).is_dir():
                    shutil.copytree(fixture, path, copy_function=_copy, dirs_exist_ok=True)
                else:
                    _copy(fixture, path)

    def _put_tables(self, night: Night) -> None:
        for entry in night.tables:
            connection, table = databases.split_table(entry.name, self.connections)
            ever = _all_rows(entry, [each for other in self.test.nights for each in other.tables])
            with self.at(entry.line):
                databases.put_rows(self.connections[connection], table, entry.value, kinds_by_look(ever))

    def _put_sources(self, night: Night) -> None:
        for entry in night.sources:
            load = self.cast.load_of(entry, night)
            file, kinds = self._folder / f"rows_{short_hash(load.role_name)}", dict[str, Kind]()
            if is_fetched(load.step):
                file.write_text(as_json(entry.value), encoding="utf-8")
            else:
                ever = _all_rows(entry, [each for other in self.test.nights for each in other.sources])
                kinds = kinds_by_look(ever) or dict.fromkeys(load.step.params.get("fields", ()), "text")
                with self.at(entry.line):
                    databases.put_rows(f"sqlite:///{file}", GIVEN_TABLE, entry.value, kinds)
            self._sources[load.role_name] = GivenRows(str(file), kinds)

    def _live(self) -> list[Run]:
        return [run for run in standing.live(self.state) if run.status in LIVE]

    def _wait(self) -> None:
        """Until no run is live, and no runner is left."""
        while self._live() or any(map(locks.is_held, (self.state.folder / "runners").glob("*.lock"))):
            time.sleep(_POLL)

    def _end_runs(self) -> None:
        """After an interruption or a crash."""
        for run in self._live():
            with suppress(PcError):  # it has ended meanwhile
                ending.cancel(self.state, run.id, _ACTOR)
        self._wait()
        ending.end_leftovers(self.state, ending.with_leftovers(self.state))


def _all_rows(entry: Entry[Rows], entries: list[Entry[Rows]]) -> Rows:
    """Of every run, so that a column has one type throughout."""
    return [row for each in entries if each.name.lower() == entry.name.lower() for row in each.value]


def _variables(test: Test, root: Path) -> dict[str, str]:
    """Of the caller's, only what finds programs and sets the language."""
    own = {"HOME": str(root / scratch.HOME), "TMPDIR": str(root / ".tmp"), scratch.VARIABLE: str(root)}
    # Python would look for the packages of `pip install --user` in the new home.
    return {"PYTHONUSERBASE": site.getuserbase()} | service_environment() | test.env | own


def _settings_of(real: Path, variables: dict[str, str]) -> Settings:
    is_there = (real / SETTINGS_FILE).exists()
    if not (reading := is_there and read_settings_file(real, variables, _UNREAD_SETTINGS)):
        return Settings()
    for problem in reading.problems:
        if problem.severity == "error":
            raise PcError(problem.message, place=problem.place)
    return reading.settings


def _copy_files(real: Path, root: Path, *, with_scripts: bool) -> None:
    """What lies beside the chains, and the scripts for real steps. A symlink could lead to real data."""
    for path in _plain_files(real / CHAINS_FOLDER):
        if path.suffix.lower() not in SUFFIXES:
            _copy(path, root / path.relative_to(real))
    for path in list(_plain_files(real)) if with_scripts else ():  # first, as TMPDIR may be in there
        if path.suffix.lower() in _SCRIPTS or (not path.suffix and os.access(path, os.X_OK)):
            _copy(path, root / path.relative_to(real))


def _plain_files(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _copy(source: str | Path, target: str | Path) -> None:
    """A new file, dated now, which is executable if its source is."""
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).unlink(missing_ok=True)
    shutil.copyfile(source, target)
    os.chmod(target, os.stat(source).st_mode | 0o600)

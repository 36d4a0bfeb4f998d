"""Looking at the project: its chains, plans and simulations, look-ups, and a sample file's fields."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from datetime import date
from typing import Any, NamedTuple

from pcli.api.access import located, opened
from pcli.api.requester import Requester
from pcli.chains.activation import subchains_of
from pcli.chains.changes import Listing, chosen_listings, files_masker
from pcli.chains.modified import ProjectFiles, read_project_files
from pcli.chains.opening import environment, project_masker
from pcli.chains.read_steps import loadable_types
from pcli.chains.schema import Key, chain_schema, describe_keys, settings_schema
from pcli.core.chain import Step
from pcli.core.connections import connection_of
from pcli.core.placeholders import Scope
from pcli.core.process_type import ProcessType
from pcli.core.secrets import Masker
from pcli.core.text import json_of, matches
from pcli.errors import PcError, StepError, refusing
from pcli.reports import lookup, simulation
from pcli.reports.downstream import Downstream, downstream
from pcli.reports.lookup import ChainPlan, Hit, Plans, Usage, VariantRow, plans_of
from pcli.reports.run import RunReport, StepReport
from pcli.reports.simulation import Scenario, Simulation
from pcli.steps.registry import process_type, type_of
from pcli.store.state import State
from pcli.store.versions import ActiveChains
from pcli.system.file_servers.fetching import fetching
from pcli.warehouse.load.sample import Proposal, propose, propose_fetched
from pcli.warehouse.specs import Caller, Fetching, Load

__all__ = [
    "ChainList", "ChainPlan", "ChainRow", "Downstream", "Hit", "Key", "Plans", "Proposal", "RunReport",
    "Scenario", "Simulation", "StepReport", "TypeDescription", "Usage", "VariantRow", "describe_type",
    "downstream_of", "fields_of", "fields_of_source", "list_chains", "list_types", "list_variants",
    "only_steers", "plan", "schema", "search", "simulate", "where_used",
]  # fmt: skip


class ChainRow(NamedTuple):
    chain: str
    description: str
    component: str
    state: str  # new, active, modified or deleted
    version: int | None
    scheduled: bool
    is_broken: bool
    start: str  # in words; empty if no version can be read
    starts_by_itself: bool
    subchains: list[str]  # in lower case

    def as_json(self) -> dict[str, Any]:
        keys = ("chain", "description", "component", "state", "version", "scheduled")
        return {key: getattr(self, key) for key in keys}


class ChainList(NamedTuple):
    chains: list[ChainRow]
    unreadable: list[str]  # files that may hold more

    def as_json(self) -> list[dict[str, Any]]:
        return [row.as_json() for row in self.chains]


def list_chains(requester: Requester, chains: Sequence[str] = (), *, subchains: bool = False) -> ChainList:
    """Those that are in a file or active. With `subchains`, each row names the chains that it runs."""
    with opened(requester) as state:
        project_files = read_project_files(state.root, state.settings)
        masker = files_masker(state, project_files)
        rows = [_row(each, masker, subchains) for each in chosen_listings(state, project_files, chains)]
        return ChainList(rows, project_files.unreadable)


def plan(requester: Requester, chain: str, *, active: bool = False, subchains: bool = False) -> Plans:
    """A chain's steps and links, as its file has them or, with `active`, as they run."""
    with opened(requester) as state:
        return plans_of(state, chain, active=active, subchains=subchains)


def only_steers(step: Step) -> bool:
    """Whether the step only decides where the flow goes, and does no work."""
    return type_of(step).only_steers


def _row(listing: Listing, masker: Masker, with_subchains: bool) -> ChainRow:
    chain = listing.chain
    start = "cannot be read" if listing.has_broken_start else chain.start.in_words()
    return ChainRow(
        chain=listing.name,
        description=masker.text(chain.description),
        component=masker.text(chain.component),
        state=listing.state,
        version=listing.version,
        scheduled=listing.scheduled,
        is_broken=listing.is_broken,
        start=masker.text(start) if listing.modified or listing.active else "",
        starts_by_itself=chain.start.kind != "api",
        subchains=subchains_of(chain) if with_subchains else [],
    )


def simulate(requester: Requester, chain: str, scenario: Scenario) -> Simulation:
    """Walks the modified version, and runs and records nothing."""
    with opened(requester, strict=True) as state:
        return simulation.simulate(state, chain, scenario)


class TypeDescription(NamedTuple):
    type: str
    category: str
    summary: str
    outcomes: list[str]
    has_branches: bool
    keys: list[Key]

    def as_json(self) -> dict[str, Any]:
        return {key: json_of(getattr(self, key)) for key in self._fields if key != "has_branches"}


def list_variants(requester: Requester, pattern: str = "*", type_name: str | None = None) -> list[VariantRow]:
    """By name, each with the chains that use it."""
    with _reading(requester) as (state, project_files):
        wanted = type_name and process_type(type_name).name
        rows = lookup.list_variants(project_files, files_masker(state, project_files))
        return [row for row in rows if matches(row.variant, [pattern]) and wanted in (None, row.type)]


def search(requester: Requester, text: str) -> list[Hit]:
    """Finds text in the chain files' names and values, in any letter case."""
    if not text.strip():
        raise PcError("the text to search for is empty.")
    with _reading(requester) as (state, project_files):
        return lookup.search(project_files, text, files_masker(state, project_files))


def where_used(requester: Requester, name: str) -> list[Usage]:
    """What uses the thing of that name, in the modified and the active versions."""
    with _reading(requester) as (state, project_files):
        return lookup.where_used(project_files, ActiveChains(state), name)


def downstream_of(requester: Requester, table: str, connection: str = "warehouse") -> Downstream:
    """The steps that would miss the table, or what is made from it."""
    with _reading(requester) as (state, project_files):
        if connection.lower() not in state.settings.all_connections:
            raise PcError(f"there is no connection {connection}.")
        modified = (each.chain for each in (project_files.drafts | project_files.chains).values())
        return downstream(modified, ActiveChains(state).values(), table, connection)


def list_types(requester: Requester) -> list[TypeDescription]:
    """The process types that are installed. It needs no project."""
    return [_described(kind) for kind in loadable_types(lambda error: requester.notice(str(error)))]


def describe_type(requester: Requester, name: str) -> TypeDescription:
    """One process type. It needs no project."""
    return _described(process_type(name))


def schema(requester: Requester, *, settings: bool = False) -> dict[str, Any]:
    """The JSON Schema of chain files or, with `settings`, of pc.yaml. It needs no project."""
    return settings_schema() if settings else chain_schema()


def _described(kind: ProcessType[Any]) -> TypeDescription:
    has_branches = type(kind).branches is not ProcessType.branches
    return TypeDescription(
        kind.name, kind.category, kind.summary, list(kind.outcomes), has_branches, describe_keys(kind)
    )


@contextmanager
def _reading(requester: Requester) -> Iterator[tuple[State, ProjectFiles]]:
    with opened(requester) as state:
        project_files = read_project_files(state.root, state.settings)
        broken = dict.fromkeys(
            [*project_files.unreadable, *(each.file for each in project_files.drafts.values())]
        )
        if broken:
            files = ", ".join(broken)
            requester.notice(f"Parts of {files} cannot be read and are left out; `pc check` says why.")
        yield state, project_files


def fields_of_source(
    requester: Requester, asked: str, source: str | None, rows: str | None = None, nulls: Sequence[str] = ()
) -> Proposal:
    """Of the first page of a path at `source`, or with no source of the first rows of a function."""
    with located(requester) as site:
        env, masker = environment(site.root), project_masker(site)
    spec = Load(target="", source=source, path=asked, rows=rows) if source else Load(target="", call=asked)
    with refusing(masker.text):
        if source:
            site.settings.connection(source, Scope(env), site.root, "api")
        given = Fetching(site.settings.connection_keys(source) if source else None, env=env)
        caller = Caller("", "", "", "", 0, str(date.today()), secrets=(*masker.secrets,), fetching=given)
        with chdir(site.root), redirect_stdout(io.StringIO()):
            found = propose_fetched(caller, spec, list(nulls))
    return found._replace(doubts=masker.values(found.doubts))


def fields_of(
    path: str,
    encoding: str | None = None,
    sheet: str | None = None,
    rows: str | None = None,
    nulls: Sequence[str] = (),
    requester: Requester | None = None,
) -> Proposal:
    """Only a connection's file needs a project, and so a requester."""
    try:
        connections = {}
        if requester and (name := connection_of(path)):
            with located(requester) as site:
                scope = Scope(environment(site.root))
                connections[name] = site.settings.connection(name, scope, site.root, "files")
        with redirect_stdout(io.StringIO()), fetching(connections):  # what a load would log
            return propose(path, encoding=encoding, sheet=sheet, rows=rows, nulls=list(nulls))
    except StepError as error:
        hint = error.hint and re.sub(r"`(encoding|sheet|rows):?(.*?)`", r"--\1\2", error.hint)
        raise PcError(error.message, hint=hint, place=error.place) from None

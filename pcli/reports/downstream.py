"""What depends on a table: the steps that read it, and those that read what they write, across chains."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pcli.chains.check.placeholders import texts_in
from pcli.chains.check.subchains import uses_of
from pcli.core.chain import Chain, Step
from pcli.core.placeholders import could_be
from pcli.core.process_type import Use
from pcli.reports.lookup import for_items, sql_of
from pcli.steps.registry import type_of

_USES = {"reads_table": "reads", "drops_indexes": "indexes", "builds_indexes": "indexes"}


class Dependent(NamedTuple):
    table: str
    depth: int  # 1 for the steps that use the table which was asked for
    chain: str
    step: str
    type: str
    how: str  # reads, clears, indexes, or names it in SQL
    writes: list[str]  # tables or files
    active_only: bool  # the modified version has it no longer


class UnseenSql(NamedTuple):
    """pc cannot tell what it writes, nor what it reads through a view or a procedure."""

    chain: str
    step: str
    names: list[str]  # those of the tables that it names


class Downstream(NamedTuple):
    table: str
    steps: list[Dependent]
    unseen: list[UnseenSql]  # those that name a table are first

    def as_json(self) -> dict[str, Any]:
        steps, unseen = [each._asdict() for each in self.steps], [each._asdict() for each in self.unseen]
        return {"table": self.table, "steps": steps, "unseen_sql": unseen}


class _User(NamedTuple):
    """A step that works on the connection."""

    chain: Chain
    step: Step
    uses: list[Use]
    active_only: bool

    def names(self, *kinds: str) -> list[str]:
        return [use.name for use in self.uses if use.how in kinds]

    def how(self, table: str, connection: str) -> str | None:
        kind = type_of(self.step)
        for use in self.uses:
            how = _USES.get(use.how) or ("clears" if use.how == "writes_table" and not kind.loads else None)
            if how and could_be(use.connection, connection) and _may_be(use.name, table):
                return how
        word = re.compile(rf"(?<![\w:]){re.escape(table.rpartition('.')[2])}(?!\w)", re.I)
        return "names it in SQL" if any(map(word.search, self.sql(connection))) else None

    def sql(self, connection: str) -> list[str]:
        """That which runs on the connection. A load's runs on its source."""
        rules = (self.step.params.get(key) for key in ("expect", "warn"))
        required = (
            text for each in rules if isinstance(each, dict) for text in texts_in(each.get("require"))
        )
        return [*sql_of(self.step), *required] if could_be(self.names("connects_to")[-1], connection) else []

    def writes(self) -> list[Use]:
        kinds = ("writes_file", "writes_table") if type_of(self.step).loads else ("writes_file",)
        return [
            use._replace(name=name)
            for use in self.uses
            if use.how in kinds
            for name in for_items(use.name, self.step)
        ]


def downstream(modified: Iterable[Chain], active: Iterable[Chain], table: str, connection: str) -> Downstream:
    """The active versions count too, since they go on using a table until `activate`."""
    users = [*_users(modified, active_only=False), *_users(active, active_only=True)]
    steps: dict[object, Dependent] = {}
    reached: dict[tuple[str, str], None] = {}

    def follow(name: str, where: str, depth: int) -> None:
        reached[name.lower(), where.lower()] = None
        for user in users:
            if how := user.how(name, where):
                writes = user.writes()
                written = [each.name for each in writes]
                found = Dependent(
                    name,
                    depth,
                    user.chain.name,
                    user.step.name,
                    user.step.type,
                    how,
                    written,
                    user.active_only,
                )
                steps.setdefault((name, user.chain.name, user.step.name, how, *written), found)
                for each in writes:
                    if each.how == "writes_table" and (each.name.lower(), each.connection) not in reached:
                        follow(each.name, each.connection, depth + 1)

    follow(table, connection, 1)
    unseen: dict[tuple[str, str], UnseenSql] = {}
    for user in users:
        is_whole_statement = any(key in user.step.params for key in ("sql", "query"))
        if is_whole_statement and any(user.sql(where) for _, where in reached):
            named = [name for name, where in reached if user.how(name, where)]
            if not (named and user.writes()):  # all is known of a query that names the table
                place = user.chain.name, user.step.name
                unseen.setdefault(place, UnseenSql(*place, named))
    return Downstream(table, list(steps.values()), sorted(unseen.values(), key=lambda each: not each.names))


def _users(chains: Iterable[Chain], *, active_only: bool) -> Iterator[_User]:
    for chain in sorted(chains, key=lambda each: each.name.lower()):
        by_step: dict[str, _User] = {}
        for step, use in uses_of(chain):
            by_step.setdefault(step.name, _User(chain, step, [], active_only)).uses.append(use)
        yield from (each for each in by_step.values() if each.names("connects_to"))


def _may_be(one: str, other: str) -> bool:
    """Either may have placeholders, or spell out the default schema."""
    one, other = (re.sub(r"(?i)^(?:main|public)\.", "", each) for each in (one, other))
    return could_be(one, other) or could_be(other, one)

"""`pc check`: pc.yaml and .env, the structural rules and then, where they hold, the logical ones.

A problem comes with the line at which it stands, with its secrets masked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pcli.chains.changes import is_same
from pcli.chains.check.links import check_for_each, check_links
from pcli.chains.check.loads import check_loads
from pcli.chains.check.logic.rules import logical_problems
from pcli.chains.check.placeholders import check_placeholders
from pcli.chains.check.references import check_references, project_problems
from pcli.chains.check.subchains import check_subchains, item_params_by_chain
from pcli.chains.check.subject import Subject, TypedStep
from pcli.chains.modified import ProjectFiles, read_project_files
from pcli.chains.opening import ProjectSite, project_masker
from pcli.chains.settings import read_settings
from pcli.chains.text_files import read_dotenv, read_text
from pcli.core.chain import Chain
from pcli.core.problem import Problem
from pcli.core.process_type import Site
from pcli.core.secrets import MASK, Masker, named_arguments, written_secrets
from pcli.core.settings import Settings
from pcli.core.text import spelling
from pcli.errors import PcError, did_you_mean
from pcli.project import SETTINGS_FILE
from pcli.steps.decision import condition_mistakes
from pcli.store.state import State
from pcli.system.machine import machine_zone

_LONGEST_LINE = 2000  # characters; a longer one is not shown
_NAME = re.compile(r"""(?<![\w-])([\w-]+)["']?[ \t]*[:=][ \t]*""")
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)|'((?:[^']|'')*)""")
_ADDRESS = re.compile(r"""(?<=://)[^\s"'\]}]+""")  # a recipient's URL has its token anywhere


def excerpts(
    root: Path, problems: Iterable[Problem], masker: Masker, listed: Iterable[str]
) -> dict[str, str]:
    """By the problem's place. pc.yaml and .env are where secrets live, so they are never quoted."""
    wanted: dict[str, set[int]] = {}
    for problem in problems:
        if problem.file and problem.line and problem.file not in (SETTINGS_FILE, ".env"):
            wanted.setdefault(problem.file, set()).add(problem.line)
    found = {}
    for file, numbers in wanted.items():
        with suppress(PcError):
            lines = read_text(root / file, file).split("\n")
            lines = [line.rstrip() if len(line) <= _LONGEST_LINE else "" for line in lines]
            named = list(named_arguments(list(_named_values(lines))))
            own = Masker(masker.secrets | written_secrets(named, listed))
            for number in numbers:
                if number <= len(lines):
                    found[f"{file}:{number}"] = _ADDRESS.sub(MASK, own.text(lines[number - 1])).strip()
    return found


def _named_values(lines: list[str]) -> Iterator[dict[str, str]]:
    """Read from the text, since the file may be no valid YAML."""
    block, depth = "", 0  # the key whose text goes on in the lines below it
    for line in filter(None, lines):
        indent = len(line) - len(line.lstrip())
        if block and indent > depth:
            yield {block: line.strip()}
        else:
            block = ""
        for match in _NAME.finditer(line):
            rest = line[match.end() :]
            if rest[:1] in ("|", ">"):
                block, depth = match[1], indent
            elif quoted := _QUOTED.match(rest):
                yield {match[1]: quoted[1] or quoted[2] or ""}
            elif rest[:1] not in "{[":
                ends = r"[,}]| #" if "{" in line[: match.start()] else " #"
                yield {match[1]: re.split(ends, rest, maxsplit=1)[0].strip()}


# Each param becomes a variable, and these change which code a program or a shell loads.
_RESERVED_PARAM = re.compile(r"PATH|HOME|IFS|BASH_ENV|(SHELL|BASH)OPTS|PYTHON(PATH|HOME)|(PC|LD|DYLD)_.*")
_STARTS_WITH_PARAMS = ("api", "event", "events", "after_chain")


def check(
    root: Path,
    settings: Settings,
    project_files: ProjectFiles,
    names: Sequence[str] | None,
    active: Mapping[str, Chain],
    now: float,
) -> list[Problem]:
    """The problems of these chains, by file and line. With None, those of all chains and files."""
    problems = structural_problems(root, settings, project_files, names, active)
    failed = {(problem.chain or "").lower() for problem in problems if problem.severity == "error"}
    chosen = project_files.names if names is None else names
    sound = [name for name in chosen if name.lower() in project_files.chains and name.lower() not in failed]
    problems += logical_problems(project_files, sound, settings, settings.timezone or machine_zone(), now)
    return sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0))


def structural_problems(
    root: Path,
    settings: Settings,
    project_files: ProjectFiles,
    names: Sequence[str] | None,
    active: Mapping[str, Chain],
) -> list[Problem]:
    keys = [name.lower() for name in (project_files.names if names is None else names)]
    if names is None:
        problems = [*project_files.problems, *project_problems(root, settings)]
    else:
        problems = [problem for key in keys for problem in project_files.problems_by_chain.get(key, ())]
    read = project_files.drafts | project_files.chains
    subjects = {key: Subject(read[key]) for key in keys if key in read}
    item_params = item_params_by_chain(project_files)
    for key, subject in subjects.items():
        _check_header(subject, settings)
        items = frozenset(item_params.get(key, ()))
        for typed in subject.typed.values():
            _check_step(subject, typed, Site(root, settings, subject.chain, typed.step, items))
        check_placeholders(subject, check_links(subject))
        check_references(subject, root, settings)
    # Activating everything deactivates the chains that no file has any more.
    is_all = names is None and not project_files.unreadable
    check_loads(subjects, project_files, active, is_all=is_all)
    check_subchains(subjects, project_files, {} if is_all else active)
    return list(
        dict.fromkeys([*problems, *(each for subject in subjects.values() for each in subject.problems)])
    )


def _check_header(subject: Subject, settings: Settings) -> None:
    chain = subject.chain
    if len(chain.name) > settings.max_name_length:
        message = f"the name {chain.name} has {len(chain.name)} characters, and the limit is"
        advice = "Shorten it, or raise `max_name_length` in pc.yaml."
        subject.report("long-name", f"{message} {settings.max_name_length}. {advice}")
    if chain.timeout == 0:
        subject.report(
            "bad-value", "`timeout` must be more than 0. For no limit, leave it out.", None, "timeout"
        )
    for name, default in chain.params.items():
        if _RESERVED_PARAM.fullmatch(name):
            message = f"a param cannot be named {name}: it would replace that environment variable."
            subject.report("reserved-param", message, None, "params")
        elif default is None and chain.start.kind not in _STARTS_WITH_PARAMS:
            message = f"the param {name} has no default, and the start `{chain.start.kind}` cannot give it."
            subject.report("missing-param", f"{message} Give it a default.", None, "params")
    for name in chain.param_patterns:
        if spelling(name, chain.params) is None:
            message = f"`param_patterns` names {name}, which is no param. {did_you_mean(name, chain.params)}"
            subject.report("unknown-param", message.strip(), None, "param_patterns")


def _check_step(subject: Subject, typed: TypedStep, site: Site) -> None:
    step, kind, params = typed
    check_for_each(subject, typed)
    if _RESERVED_PARAM.fullmatch(step.item_param or ""):
        message = f"an item cannot be named {step.item_param}: it would replace that environment variable."
        subject.report("reserved-param", message, step, "for_each")
    if step.lock and not kind.runs_process:
        message = f"a step of type {kind.name} runs no process, so it cannot hold a lock."
        subject.report("bad-lock", f"{message} Put `lock` on the steps that do the work.", step, "lock")
    if step.may_be_skipped and kind.branches(params) and kind.default_branch(params) is None:
        message = "skipped, it would take no branch. Give it an `otherwise`."
        subject.report("bad-skip", message, step, "skip" if step.skip else "if")
    if step.condition is not None and _knows_names(subject):
        for mistake in condition_mistakes(step.condition, site):
            subject.report("bad-condition", f"its `if` is wrong: {mistake}", step, "if")
    if step.retry.on and not kind.runs_process:
        message = f"`on` in `retry` names exit codes, and a step of type {kind.name} has none."
        subject.report("bad-value", message, step, "retry")
    if odd := [code for code in step.retry.on if code not in range(256)]:
        subject.report("bad-value", f"`on` takes exit codes, from 0 to 255, not {odd[0]}.", step, "retry")
    if step.timeout == 0:
        subject.report(
            "bad-value", "`timeout` must be more than 0. For no limit, leave it out.", step, "timeout"
        )
    for flaw in kind.flaws(params, site):
        if flaw.code != "bad-condition" or _has_plain_conditions(subject, typed):
            subject.report(flaw.code, flaw.message, step, flaw.key, flaw.severity)


def _has_plain_conditions(subject: Subject, typed: TypedStep) -> bool:
    """A placeholder in a condition, unread params and a lost link are told of already, and better."""
    has_placeholder = any("${" in str(typed.step.params.get(key)) for key in typed.kind.code_keys)
    return _knows_names(subject) and not has_placeholder


def _knows_names(subject: Subject) -> bool:
    has_lost_link = any(problem.code in ("unknown-step", "no-link") for problem in subject.modified.problems)
    return subject.knows("params") and not has_lost_link


def check_project(
    site: ProjectSite, patterns: Sequence[str], active: Mapping[str, Chain], now: float
) -> tuple[list[Problem], int, bool]:
    """The chains' problems, how many chains were checked, and whether they are active as they stand."""
    project_files = read_project_files(site.root, site.settings)
    names = project_files.select(patterns)
    found = check(site.root, site.settings, project_files, names if patterns else None, active, now)
    written = {key: each.chain for key, each in project_files.chains.items()}
    compared = {name.lower() for name in names} | set(() if patterns else active)
    return found, len(names), all(is_same(written.get(key), active.get(key)) for key in compared)


def settings_problems(root: Path) -> list[Problem]:
    """Those of pc.yaml and .env. With an error among them, no chain can be judged."""
    problems = list(read_settings(root).problems)
    try:
        read_dotenv(root)
    except PcError as error:
        file, _, line = error.place.partition(":")
        if not any(problem.file == file for problem in problems):
            message = f"{error.message} {error.hint}".strip()
            problems.append(
                Problem(code="syntax", file=file, line=int(line) if line else None, message=message)
            )
    return problems


def masked_problems(state: State | ProjectSite, problems: list[Problem]) -> list[Problem]:
    masker = project_masker(state)
    return [replace(problem, message=masker.text(problem.message)) for problem in problems]

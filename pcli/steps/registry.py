"""Finding a process type by name. A type's module loads only when a step needs it."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from pcli.core.chain import Chain, Step
from pcli.core.process_type import ProcessType, UseKind
from pcli.errors import PcError, did_you_mean
from pcli.system.extras import entry_points_of

LOADING = "Loading"  # the category of the types that work on tables
ENTRY_POINT_GROUP = "pcli.process_types"
ALIASES = {"exor": "xor", "load": "infopackage", "transfer": "dtp"}
# What other schedulers call it.
_OTHER_WORDS = {
    "import": "`infopackage` loads a file or a query into a table.",
    "csv": "`infopackage` loads a file into a table, and `export` writes one.",
    "wait": "`interrupt` waits for an event, a time, a file or a condition.",
    "sensor": "`interrupt` waits for an event, a time, a file or a condition.",
    "shell": "`command` runs a command line.",
    "bash": "`command` runs a command line.",
    "subchain": "`chain` runs another chain.",
}
_BUILT_IN = {
    "command": "command:Command",
    "python": "command:Python",
    "and": "control:And",
    "or": "control:Or",
    "xor": "control:Xor",
    "decision": "decision:Decision",
    "interrupt": "interrupt:Interrupt",
    "approval": "approval:Approval",
    "chain": "control:Subchain",
    "event": "control:Event",
    "message": "message:MessageStep",
    "sql": "sql:Sql",
    "infopackage": "infopackage:InfoPackage",
    "dtp": "dtp:Dtp",
    "quality": "quality:Quality",
    "export": "export:ExportStep",
    "drop_index": "upkeep:DropIndex",
    "create_index": "upkeep:CreateIndex",
    "delete_requests": "upkeep:DeleteRequests",
}


def type_names() -> list[str]:
    return [*_BUILT_IN, *(name for name in _installed() if name not in _BUILT_IN)]


@cache
def process_type(name: str) -> ProcessType[Any]:
    """Raises PcError if there is no such type, or if its package is broken."""
    key = name.lower()
    if key in ALIASES and key not in _installed():
        key = ALIASES[key]
    if key in _BUILT_IN:
        module, _, attribute = _BUILT_IN[key].partition(":")
        found = getattr(import_module(f"{__package__}.{module}"), attribute)()
    elif key in _installed():
        try:
            found = _installed()[key].load()()
        except Exception as error:
            raise PcError(f"the process type {name} cannot be loaded: {error!r}.") from error
    else:
        hint = _OTHER_WORDS.get(key) or did_you_mean(name, type_names()) or "`pc types` lists them."
        raise PcError(f"there is no process type {name}.", hint=hint)
    if not isinstance(found, ProcessType) or getattr(found, "name", "").lower() != key:
        raise PcError(f"the entry point {name} is not a ProcessType class of that name.")
    return found


def type_of(step: Step) -> ProcessType[Any]:
    """For asking what the step's type declares. A type whose package is gone declares the defaults."""
    try:
        return process_type(step.type)
    except PcError:
        return ProcessType()


def subchain_of(step: Step) -> str | None:
    """The name of the chain that the step runs, as typed."""
    subchain = type_of(step).subchain(step)
    return subchain.chain if subchain else None


def control_uses(chain: Chain, how: UseKind) -> Iterator[tuple[Step, str]]:
    """The events or chains that its steps use in that way, as typed. It reads no step with a process."""
    for step in chain.steps:
        if not (kind := type_of(step)).runs_process:
            yield from ((step, use.name) for use in kind.uses(kind.read(step)) if use.how == how)


def works_on_rows(step: Step) -> bool:
    """Whether its errors and output may quote rows. Also true of a subchain, and if its plug-in is gone."""
    try:
        is_loading = process_type(step.type).category == LOADING
    except PcError:
        return True
    return is_loading or "sql" in step.params or subchain_of(step) is not None


def is_remote(step: Step) -> bool:
    """Whether a worker runs the step."""
    return bool(step.params.get("queue")) and type_of(step).can_run_remotely


def _installed() -> dict[str, Any]:
    return entry_points_of(ENTRY_POINT_GROUP)

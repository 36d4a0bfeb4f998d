"""The files that a chain's `file` start names, and the start that each makes."""

from pcli.model.chain import Chain
from pcli.model.placeholders import Scope, fill
from pcli.model.run import StartRequest
from pcli.model.text import harmless
from pcli.runs import environment
from pcli.store.state import State
from pcli.system.files import File, matching_files


def present_files(state: State, head: Chain) -> list[File]:
    """Raises PcError if a pattern lacks a value, or a folder cannot be read."""
    patterns = list(head.start.file)
    if any("${" in pattern for pattern in patterns):
        scope = Scope(environment.of_daemon(state).variables)
        patterns = [fill(pattern, scope) for pattern in patterns]
    return [file for pattern in patterns for file in matching_files(state.root, pattern)]


def file_request(head: Chain, file: File) -> StartRequest:
    return StartRequest(head.name, "file", f"file {harmless(file.name)}", file=file.path, particular=True)

"""The file that `pc export` writes: chains, variants and SQL files, each as it was typed."""

from __future__ import annotations

import msgspec

from pcli.definition.chains import chain_name
from pcli.definition.converters import keys_of, read_keys
from pcli.definition.nodes import Mapping, Scalar
from pcli.definition.remarks import Remarks, has_errors
from pcli.definition.rendering import render
from pcli.definition.source import parse_source
from pcli.errors import PcError
from pcli.model.chain import Record
from pcli.model.limits import CHAIN_FILE_BYTES
from pcli.model.values import Name

_FORMAT_KEY, _FORMAT = "pc_export", "1"
_END_KEY = "complete"  # stands last, so that a copy that was cut short is told from a whole one


class Part(Record, frozen=True):
    file: str  # where it stood, and where it goes unless the other project has it elsewhere
    text: str


class Package(Record, frozen=True):
    chains: dict[Name, Part] = {}
    variants: dict[Name, Part] = {}
    files: dict[str, str] = {}


def package_text(package: Package) -> str:
    body = render({_FORMAT_KEY: int(_FORMAT), **msgspec.to_builtins(package), _END_KEY: True})
    if len(body.encode()) > CHAIN_FILE_BYTES:
        limit = CHAIN_FILE_BYTES // 1_000_000
        raise PcError(
            f"the export would be past the limit of {limit} MB.", hint="Export fewer chains at a time."
        )
    return f"# Process chains, for `pc import`.\n{body}"


def parse_package(text: str, shown_as: str) -> Package:
    remarks = Remarks(shown_as)
    document = next(iter(parse_source(text, remarks).documents), None)
    if _FORMAT_KEY not in text or not (remarks.problems or isinstance(document, Mapping)):
        hint = "For a crontab, add --crontab. A chain file is simply copied into chains/."
        raise PcError("this is not a file that `pc export` wrote.", place=shown_as, hint=hint)
    values = _values(document, remarks) if isinstance(document, Mapping) and not remarks.problems else {}
    if has_errors(remarks.problems):
        raise PcError(remarks.problems[0].message, place=remarks.problems[0].place)
    package = msgspec.convert(values, Package)
    for name, part in package.chains.items():
        body = _sole_mapping(part.text, f"chain {name}", shown_as)
        if chain_name(body) != name or body.get("variants"):
            raise PcError(f"the text under chain {name} is not that chain alone.", place=shown_as)
    for name, part in package.variants.items():
        if [key.text for key, _ in _sole_mapping(part.text, f"variant {name}", shown_as).pairs] != [name]:
            raise PcError(f"the text under variant {name} is not that variant alone.", place=shown_as)
    return package


def _values(document: Mapping, remarks: Remarks) -> dict[str, object]:
    version = document.get(_FORMAT_KEY)
    if not isinstance(version, Scalar) or version.text != _FORMAT:
        remarks.add("bad-value", document.line, f"this pc reads only exports of format {_FORMAT}.")
    elif document.get(_END_KEY) is None:
        remarks.add("missing-key", document.pairs[-1][0].line, "the export's end is missing. Copy it again.")
    pairs = [pair for pair in document.pairs if pair[0].text not in (_FORMAT_KEY, _END_KEY)]
    return read_keys(pairs, keys_of(Package).converters, remarks).values


def _sole_mapping(text: str, what: str, shown_as: str) -> Mapping:
    remarks = Remarks(shown_as)
    found = parse_source(text, remarks).documents
    if remarks.problems or len(found) != 1 or not isinstance(found[0], Mapping) or not text.endswith("\n"):
        cause = remarks.problems[0].message if remarks.problems else "it must be one YAML mapping."
        raise PcError(f"the text under {what} cannot be read: {cause}", place=shown_as)
    return found[0]

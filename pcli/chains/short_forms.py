"""What a chain file may leave out or shorten, and the long form that this stands for."""

import re
from pathlib import PurePosixPath

from pcli.chains.yaml.nodes import Mapping, Node, Scalar, is_empty
from pcli.core.chain import START
from pcli.core.values import NAME_PATTERN

Pairs = list[tuple[Scalar, Node]]

# By their looks alone, so that a wrong time or cron line gets the error of its kind.
CLOCK_LOOKS = {"daily": r"\d+:\d+(:\d+)?", "cron": r"[@*].*|\d\S*(\s+\S+){3,}"}


def name_of_file(file: str) -> str | None:
    stem = PurePosixPath(file).stem
    return stem if NAME_PATTERN.fullmatch(stem) else None


def chain_name(document: Mapping, file: str) -> str | None:
    """Its `chain`. Steps with no such key are named after their file."""
    node = document.get("chain")
    if node is None:
        return None if document.get("steps") is None else name_of_file(file)
    return node.text.strip() if isinstance(node, Scalar) and node.text.strip() else None


def long_start(node: Node) -> Node:
    for kind, looks in CLOCK_LOOKS.items():
        if isinstance(node, Scalar) and re.fullmatch(looks, node.text.strip()):
            return _under(kind, node)
    return node


def long_steps(pairs: Pairs) -> tuple[Pairs, tuple[str, ...]]:
    """Also gives the steps whose link is implied: all above the first that has an `after`."""
    steps = [(key, _under("run", body)) for key, body in pairs]
    implied: list[str] = []
    for place, (key, body) in enumerate(steps):
        if not isinstance(body, Mapping):
            continue
        if body.get("after") is not None:
            break
        link = Scalar("after", key.line), Scalar(implied[-1] if implied else START, key.line)
        steps[place] = key, Mapping([*body.pairs, link], body.line, body.braces)
        if NAME_PATTERN.fullmatch(key.text):  # a bad name is told once, and not again for a link
            implied.append(key.text)
    return steps, tuple(implied)


def long_chain(document: Mapping, file: str) -> Mapping:
    """For comparing two texts of a chain."""
    pairs: Pairs = [(Scalar("chain", 0), Scalar(chain_name(document, file) or "", 0))]
    for key, node in document.pairs:
        match key.text.lower():
            case "chain":
                continue
            case "start":
                node = long_start(node)
            case "notify":
                node = _under("to", node)
            case "steps" if isinstance(node, Mapping):
                node = Mapping(long_steps(node.pairs)[0], node.line)
        pairs.append((key, node))
    return Mapping(pairs, document.line)


def _under(key: str, node: Node) -> Node:
    """A single value as the mapping that it is short for. A list is not: it could mean several of those."""
    if not isinstance(node, Scalar):
        return node
    return Mapping([] if is_empty(node) else [(Scalar(key, node.line), node)], node.line)

"""From a condition's text to a Python syntax tree.

Python cannot read `steps.LOAD-DE.rows`, `09` or `AND`, and would round `0.1`. So each reference and number
is taken out first, and a name that stands for it is put in its place.
"""

import ast
import re
import warnings
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from pcli.errors import StepError

LONGEST_CONDITION = 4000  # characters
DEEPEST_CONDITION = 50  # levels of the tree
ROOTS = ("params", "steps", "env", "run", "now")
TEXT_METHODS = ("startswith", "endswith", "lower", "upper", "strip")

_NUMBER = r"(?:[0-9]{1,200}(?:\.[0-9]{0,200})?|\.[0-9]{1,200})(?:[eE][+-]?[0-9]{1,3})?"
_SIGNED_NUMBER = re.compile(rf"\s*[+-]?{_NUMBER}\s*")
_HYPHENATED = rf"\w+(?:-+(?!(?:{'|'.join(ROOTS)})\.)\w+)*"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<placeholder>\$\{{?[\w.-]*\}}?)
    | (?P<unquoted>\d{{1,2}}:\d\d(?::\d\d)?|\d{{4}}-\d\d-\d\d)
    | (?P<number>{_NUMBER})(?![\w.])
    | steps\.(?P<step>[\w-]+)(?:\.(?P<output>\w+)|\[["'](?P<quoted_output>[^"']+)["']\])?
    | params\.(?P<param>{_HYPHENATED})
    | run\.(?:date\.(?!(?:{"|".join(TEXT_METHODS)})\b))?(?P<run>\w+)
    | (?P<root>env|now)\.(?P<key>\w+)
    | (?P<word>\w+)
    | (?P<operator>[=!<>&|]+)
    | (?P<space>\s+)""",
    re.VERBOSE | re.IGNORECASE,
)
_OPERATORS = ("==", "!=", "<", "<=", ">", ">=")
_MEANT = {
    "=": "==", "===": "==", "<>": "!=", "!==": "!=", "=>": ">=", "=<": "<=",
    "&&": "and", "&": "and", "||": "or", "|": "or", "!": "not",
}  # fmt: skip


class ConditionError(StepError):
    """The condition cannot be read, or cannot be worked out from the values that it met."""


class Reference(NamedTuple):
    root: str  # one of ROOTS
    key: str
    step: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, (self.root, self.step, self.key)))


class Condition(NamedTuple):
    tree: ast.expr
    terms: dict[str, Reference | Fraction]  # by the name that stands for each in the tree
    spellings: dict[str, str]  # what was typed for each name in the tree

    @property
    def references(self) -> list[Reference]:
        return list(dict.fromkeys(term for term in self.terms.values() if isinstance(term, Reference)))

    def typed(self, node: ast.AST) -> str:
        """A part of the tree, in the user's words."""
        return re.sub(r"\w+", lambda word: self.spellings.get(word[0], word[0]), ast.unparse(node))


def read_number(text: str) -> Fraction | None:
    return Fraction(text.strip()) if _SIGNED_NUMBER.fullmatch(text) else None


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> Condition:
    if len(text) > LONGEST_CONDITION:
        raise ConditionError(f"it is longer than {LONGEST_CONDITION:,} characters, the limit.")
    terms: dict[str, Reference | Fraction] = {}
    spellings: dict[str, str] = {}

    def rewrite(token: re.Match[str]) -> str:
        _refuse_slips(token)
        term = _term(token)
        if term is None and not token["word"]:
            return " " if token["space"] else token[0]
        if term is None:
            word = {"true": "True", "false": "False"}.get(token[0].lower(), token[0].lower())
            spellings.setdefault(word, token[0])
            return word
        name = f"TERM{len(terms)}"  # in capitals, which no word of the user's has kept
        terms[name], spellings[name] = term, token[0]
        return name

    return Condition(_tree(_TOKEN.sub(rewrite, text).strip()), terms, spellings)


def _term(token: re.Match[str]) -> Reference | Fraction | None:
    if token["number"]:
        return Fraction(token["number"])
    if token["step"]:
        return Reference("steps", token["output"] or token["quoted_output"], token["step"])
    if token["param"]:
        return Reference("params", token["param"])
    if token["run"]:
        return Reference("run", token["run"].lower())
    if token["root"]:
        root = token["root"].lower()
        return Reference(root, token["key"] if root == "env" else token["key"].lower())
    return None


def _refuse_slips(token: re.Match[str]) -> None:
    typed = token[0]
    if token["unquoted"]:
        raise ConditionError(f"{typed} needs quotes.", hint=f'Write "{typed}".')
    if token["placeholder"]:
        name = typed.strip("${}")
        meant = name if "." in name else f"params.{name} or env.{name}"
        raise ConditionError(f"{typed} is not filled in in a condition.", hint=f"Write {meant}.")
    if token["operator"] and typed not in _OPERATORS:
        hint = f"Write {_MEANT[typed]}." if typed in _MEANT else f"There are {' '.join(_OPERATORS)}."
        raise ConditionError(f"{typed} is not an operator.", hint=hint)
    if token["step"] and not (token["output"] or token["quoted_output"]):
        raise ConditionError(f"{typed} names no output.", hint=f"Write {typed}.status, for example.")


def _tree(source: str) -> ast.expr:
    if not source:
        raise ConditionError("it is empty.")
    too_deep = ConditionError(f"it is nested more than {DEEPEST_CONDITION} levels deep, the limit.")
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash in quotes
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        cause = re.split(r" \(detected|\. Perhaps", error.args[0])[0]
        raise ConditionError(f"it cannot be read: {cause}.", hint="Text needs quotes.") from None
    except (RecursionError, MemoryError):  # how the parser reports an overflow of its stack
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST_CONDITION):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree

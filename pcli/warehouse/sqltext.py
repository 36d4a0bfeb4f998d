"""Users' SQL as text: its statements and its `:name` parameters. Strings and comments are left alone."""

import re
from collections.abc import Callable, Iterable, Iterator

from pcli.errors import StepError, did_you_mean

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
      | (?<![\w$])[eE]'(?:[^'\\]|\\.|'')*+'
      | (?:'[^']*')++ | (?:"[^"]*")++ | `[^`]*`
      | (?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$
      | (?<![\w:\[\])]):(?P<parameter>[A-Za-z_]\w*)
      | (?P<end>;)""",
    re.VERBOSE | re.DOTALL,
)
# Triggers in SQLite and functions in PostgreSQL hold semicolons up to their END.
_OPENS_BODY = re.compile(r"(?is)create\s+(?:(?:temp\w*\s+)?trigger\b.*\bbegin\b|.*\bbegin\s+atomic\b)")
_BEGIN = re.compile(r"(?i)(?:begin|start)(?:\s+(?:deferred|immediate|exclusive|transaction|work))*")
_COMMIT = re.compile(r"(?i)(?:commit|end)(?:\s+(?:transaction|work))?")
_CONTROL = re.compile(r"(?i)(?:begin|start|commit|end|abort|rollback(?!.*\bto\b))\b")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def number_list(numbers: Iterable[int]) -> str:
    """For `IN`. It may be longer than a database's limit on parameters."""
    return f"({', '.join(str(int(number)) for number in numbers) or 'NULL'})"


def enclose(expression: str) -> str:
    """An expression or query in brackets, which neither a closing comment nor a semicolon can break."""
    return "(" + _TOKEN.sub(lambda token: "" if token["end"] else token[0], expression) + "\n)"


def parameters(sql: str) -> list[str]:
    return [token["parameter"] for token in _TOKEN.finditer(sql) if token["parameter"]]


def check_parameters(sql: str, known: Iterable[str]) -> None:
    names = {name.lower(): name for name in known}
    for name in parameters(sql):
        if name.lower() not in names:
            listed = ", ".join(f":{each}" for each in names.values())
            hint = did_you_mean(name, names.values()) or f"There are {listed}."
            raise StepError(f"the SQL parameter :{name} has no value.", hint=hint)


def refuse_quoted_parameters(sql: str, known: Iterable[str]) -> None:
    names = {name.lower() for name in known}
    for token in _TOKEN.finditer(sql):
        if (quoted := re.match(r"""['"]%?:(\w+)""", token[0])) and quoted[1].lower() in names:
            hint = f"Write :{quoted[1]} with no quotes, and join it to other text with ||."
            raise StepError(f"{token[0]} is in quotes, so it gets no value.", hint=hint)


def backticked(sql: str) -> str:
    """With `name` for each "name". SQLite takes the latter for a string if there is no such column."""

    def name(token: re.Match[str]) -> str:
        is_name = token[0].startswith('"')
        return "`" + token[0][1:-1].replace('""', '"').replace("`", "``") + "`" if is_name else token[0]

    return _TOKEN.sub(name, sql)


def replace_parameters(sql: str, replacement: Callable[[str], str]) -> str:
    """`replacement` gets each name in lower case."""
    return _TOKEN.sub(
        lambda token: replacement(name.lower()) if (name := token["parameter"]) else token[0], sql
    )


def statements(script: str) -> list[str]:
    """The statements of a script that is to run in one transaction. Its own BEGIN and COMMIT are left out."""
    found: list[str] = []
    in_body = False
    for piece in _pieces(script):
        if in_body:
            found[-1] += f";\n{piece}"
            in_body = _bare(piece).lower() != "end"
        elif bare := _bare(piece):
            found.append(piece.strip())
            in_body = _OPENS_BODY.match(bare) is not None
    if found and _BEGIN.fullmatch(_bare(found[0])):
        del found[0]
    if found and _COMMIT.fullmatch(_bare(found[-1])):
        del found[-1]
    for statement in found:
        if word := _CONTROL.match(_bare(statement)):
            raise StepError(
                f"the SQL runs in one transaction, so it cannot hold {word[0].upper()}.",
                hint="Take it out, or make two steps.",
            )
    return found


def first_word(statement: str) -> str:
    return re.split(r"\W", _bare(statement), maxsplit=1)[0].lower()


def _pieces(script: str) -> Iterator[str]:
    start = 0
    for token in _TOKEN.finditer(script):
        if token["end"]:
            yield script[start : token.start()]
            start = token.end()
    yield script[start:]


def _bare(sql: str) -> str:
    """Without comments, and with strings and quoted names blanked."""
    return _TOKEN.sub(lambda token: " " if token["comment"] else "?", sql).strip()

"""Writing CSV: by the database itself where it can, and otherwise column by column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from pcli.errors import StepError
from pcli.warehouse.db.base import Column, Database, DatabaseError
from pcli.warehouse.db.registry import in_snapshot
from pcli.warehouse.export.rows import ExportedRows, exact_text
from pcli.warehouse.export.spec import FileExport
from pcli.warehouse.progress import excerpt
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import number_list, quote

# A spreadsheet runs text that begins with one of these signs, also after white space.
_SIGNS, _SPACES = "=+-@", " \t\r\n"
_PHONE = r"\+[0-9 ()./,-]{0,60}(?:(?:x|ext\.? ?)[0-9]+)?"
_NEGATIVE = r"- ?[0-9.,]*(?:[eE][-+]?[0-9]+| ?%)?"
_HARMLESS = f"(?:{_PHONE}|{_NEGATIVE}|-+|[=@])"  # the databases read this pattern too
FORMULA = re.compile(rf"[{_SPACES}]*+(?=[{re.escape(_SIGNS)}])(?!{_HARMLESS}[{_SPACES}]*+\Z)")
_SUSPECT = re.compile(f"\0[{re.escape(_SIGNS + _SPACES)}]")  # in texts that are joined by NUL
# The types that a database writes as `write` does, or can be made to.
_PLAIN_TYPE = re.compile(r"(?:tiny|small|big|huge)?int(?:eger|\d)?|date|timestamp")
_EXACT_TYPE = re.compile(r"(?:numeric|decimal)(?:\(.*\))?")
_TEXT_TYPE = re.compile(r"text|varchar(?:\(\d+\))?")


def write(rows: ExportedRows, spec: FileExport, path: Path) -> None:
    cells = _CsvCells(rows, spec)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(cells.header())
        for columns in rows.batches(with_dates=False):
            texts = list(map(cells.of_column, rows.names, columns))
            if len(texts) == 1:  # most programs pass over an empty line
                texts = [[text or '""' for text in texts[0]]]
            file.write("\n".join(map(cells.separator.join, zip(*texts, strict=True))) + "\n")


class _CsvCells:
    """Values as the fields of a line."""

    def __init__(self, rows: ExportedRows, spec: FileExport) -> None:
        self.separator, self._mark = spec.separator_mark(), spec.decimal_mark()
        self._rows, self._formulas = rows, spec.formulas
        self._specials = f'{self.separator}"\r\n'
        self._needs_quotes = re.compile(f"[{re.escape(self._specials)}]").search

    def header(self) -> str:
        fields = (self._quoted(self._safe(name, "the header")) for name in self._rows.names)
        return self.separator.join(fields) + "\n"

    def of_column(self, name: str, values: Sequence[Any]) -> Sequence[str]:
        """A column of one type passes its tests as a whole, which is several times faster."""
        with suppress(TypeError):
            joined = "\0" + "\0".join(values)
            if all(values) and (self._formulas == "keep" or not _SUSPECT.search(joined)):
                is_bare = not any(special in joined for special in self._specials)
                return values if is_bare else [*map(self._quoted, values)]
        kinds = set(map(type, values))
        if kinds <= {int, float, type(None)} and (float not in kinds or self._mark != self.separator):
            listed = msgspec.json.encode(values).decode()[1:-1]  # the digits of `repr`, far quicker
            nulls = values.count(None) if type(None) in kinds else 0
            if "e" not in listed and listed.count("null") == nulls:  # no exponent, inf or nan
                return listed.replace("null", "").replace(",", " ").replace(".", self._mark).split(" ")
        return [self._field(value, name, place) for place, value in enumerate(values)]

    def _field(self, value: Any, name: str, place: int) -> str:
        if value is None:
            return ""
        text = value if isinstance(value, str) else exact_text(value)
        if isinstance(value, float | Decimal):
            text = text.replace(".", self._mark)
        elif FORMULA.match(text):
            text = self._safe(text, f"{name} in row {self._rows.count + place + 1:,}")
        return self._quoted(text)

    def _safe(self, text: str, where: str) -> str:
        if self._formulas == "keep" or not FORMULA.match(text):
            return text
        if self._formulas == "escape":
            return f"'{text}"
        shown = excerpt(self._rows.caller.masked(text))
        raise StepError(
            f"{where} has {shown!r}, which a spreadsheet would run as a formula.",
            hint="Set `formulas: escape` to put a ' before such text, or `formulas: keep` if only programs "
            "read the file.",
        )

    def _quoted(self, text: str) -> str:
        """An empty text has quotes, which tell it from null."""
        return '"' + text.replace('"', '""') + '"' if not text or self._needs_quotes(text) else text


def write_in_database(db: Database, caller: Caller, spec: FileExport, path: Path) -> int | None:
    """Gives the number of rows, or None if the file needs `write`, which also explains any error."""

    def copy() -> int | None:
        rows = ExportedRows(db, caller, spec)
        fields = [_field_sql(db, column, spec) for column in rows.columns]
        if len(fields) == 1 and fields[0]:  # a null as "", as in `write`
            fields = [f"coalesce(CAST({fields[0]} AS text), '')"]
        if all(fields) and not any(map(FORMULA.match, rows.names)):
            selected = (f"{sql} AS {quote(name)}" for sql, name in zip(fields, rows.names, strict=True))
            patterns = {"_pc_spaces": _SPACES, "_pc_harmless": f"^{_HARMLESS}[{_SPACES}]*$"}
            query = f"SELECT {', '.join(selected)} {rows.clause}"
            return db.write_csv(query, caller.bound | patterns, path, spec.separator_mark())
        return None

    with suppress(DatabaseError):
        return in_snapshot(db, copy) if db.has_strict_types else None
    return None


def _field_sql(db: Database, column: Column, spec: FileExport) -> str | None:
    """None for a type that the database would write in its own way."""
    declared, name = column.type.lower(), quote(column.name)
    if _PLAIN_TYPE.fullmatch(declared) or (_TEXT_TYPE.fullmatch(declared) and spec.formulas == "keep"):
        return name
    if column.kind == "boolean":
        return f"CAST({name} AS text)"
    if _EXACT_TYPE.fullmatch(declared):
        text = db.unpadded(column)
        return text if spec.decimal_mark() == "." else f"replace({text}, '.', ',')"
    if not _TEXT_TYPE.fullmatch(declared):
        return None
    bare = f"ltrim({name}, :_pc_spaces)"
    # A cast that fails is the one way to end a query that both databases have.
    failure = f"CAST(CAST('a formula' || left({name}, 0) AS integer) AS text)"
    return (
        f"CASE WHEN ascii({name}) > {ord(max(_SIGNS))} THEN {name} "  # most texts, and the quickest test
        f"WHEN ascii({name}) NOT IN {number_list(map(ord, _SIGNS + _SPACES))} THEN {name} "
        f"WHEN ascii({bare}) IN {number_list(map(ord, _SIGNS))} AND NOT ({bare} ~ :_pc_harmless) "
        f"THEN {f'chr(39) || {name}' if spec.formulas == 'escape' else failure} ELSE {name} END"
    )

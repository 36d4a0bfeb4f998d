"""xlsx workbooks. openpyxl streams them, and what it leaves out is read from the parts of the zip archive."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import islice, takewhile
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.packaging.manifest import Manifest
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.writer.excel import ExcelWriter
from openpyxl.xml.constants import ARC_CONTENT_TYPES, ARC_STYLE, SHARED_STRINGS, SHEET_MAIN_NS, STYLES_TYPE
from openpyxl.xml.functions import fromstring, iterparse

from pcli.errors import StepError, did_you_mean
from pcli.warehouse.cells import UnreadableCell, as_text
from pcli.warehouse.db.base import BATCH_ROWS
from pcli.warehouse.formats.batch import HEADER_ROWS, Batch, Header, likely_header, match_header, wrong_width
from pcli.warehouse.formats.notes import Body, RawRow
from pcli.warehouse.specs import Kind, Load

_STRICT = b"http://purl.oclc.org/ooxml/"
_USUAL_NAMESPACES = {
    _STRICT + b"spreadsheetml/main": SHEET_MAIN_NS.encode(),
    _STRICT + b"officeDocument/": b"http://schemas.openxmlformats.org/officeDocument/2006/",
}
_EXPORTER = "pc export"
_BLOCK = 1 << 20
_MERGE = re.compile(rb"""[<:]mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
# Programs that escape nothing write banner_x1080_v2 too, so only what XML cannot hold counts as escaped.
_ESCAPED = re.compile(r"(?i:_x(00[0-7][0-9a-f]|fff[ef]|d[89ab][0-9a-f]{2}__xd[c-f][0-9a-f]{2})_)")


class FilledCell(NamedTuple):
    cell: Any  # with its saved value
    formula: str | None


class _SheetParser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        """The library gives either a formula or its saved result."""
        return super().parse_cell(element), element.findtext(FORMULA_TAG)


class _BookReader(ExcelReader):
    def read_strings(self) -> None:
        """Leaves them escaped. The library undoes half of that, after which the rest cannot be told."""
        manifest: Any = self.package
        if part := manifest.find(SHARED_STRINGS):
            with self.archive.open(part.PartName[1:]) as source:
                for _, node in iterparse(source):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        text: Any = Text.from_tree(node)
                        self.shared_strings.append(text.content)
                        node.clear()


def open_book(file: IO[bytes]) -> Any:
    reader = _BookReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def stored_rows(sheet: Any) -> Iterator[tuple[int, dict[int, FilledCell]]]:
    """Each with its line, and its filled cells by their column from 0. The library's own rows are padded."""
    book = sheet.parent
    with sheet._get_source() as source:
        parser: Any = _SheetParser(
            source, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for line, cells in parser.parse():
            yield (
                line,
                {
                    cell["column"] - 1: FilledCell(ReadOnlyCell(sheet, **cell), formula)
                    for cell, formula in cells
                    if cell["value"] is not None or formula is not None
                },
            )


def save_as_export(book: Any, file: IO[bytes]) -> None:
    """Signs it as made and last changed in one moment, which is past, so that any later save differs."""
    about = book.properties
    about.creator = about.lastModifiedBy = _EXPORTER
    about.created = about.modified = datetime.now(UTC).replace(tzinfo=None) - timedelta(seconds=1)
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).write_data()


def is_untouched_export(book: Any) -> bool:
    """Whether an `export` step wrote it, and no program has saved it since."""
    about = book.properties
    return bool(about.lastModifiedBy == _EXPORTER and about.created == about.modified)


def unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: bytes.fromhex(re.sub("_|[xX]", "", found[1])).decode("utf-16-be"), text)


@contextmanager
def in_usual_form(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file, or a copy with the namespaces and the names of parts that openpyxl expects."""
    with ZipFile(file) as archive:
        types: Any = fromstring(archive.read(ARC_CONTENT_TYPES))
        manifest: Any = Manifest.from_tree(types)
        part = manifest.find(STYLES_TYPE)
        # Windows programs write backslashes, and the letter case of a part's name does not count.
        spelled = {each.PartName[1:].lower(): each.PartName[1:] for each in manifest.Override}
        spelled |= {part.PartName[1:].lower(): ARC_STYLE} if part else {}
        paths = {name: name.replace("\\", "/") for name in archive.namelist()}
        names = {name: spelled.get(path.lower(), path) for name, path in paths.items()}
        has_usual_names = all(name == path for name, path in names.items())
        if has_usual_names and _STRICT not in archive.read("_rels/.rels"):
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            with ZipFile(copy, "w", compression=ZIP_DEFLATED, compresslevel=1) as usual:
                for name, path in names.items():
                    with archive.open(name) as source, usual.open(path, "w", force_zip64=True) as target:
                        start = source.read(_BLOCK)  # namespaces are declared at the top
                        for strict, transitional in _USUAL_NAMESPACES.items():
                            start = start.replace(strict, transitional)
                        target.write(start)
                        shutil.copyfileobj(source, target)
            yield copy


def awaits_calculation(file: IO[bytes]) -> bool:
    """Whether the writer left the formulas to the program that opens the file. openpyxl always says so."""
    with ZipFile(file) as archive:
        books = (name for name in archive.namelist() if re.fullmatch(r"(?:\w+/)?workbook\w*\.xml", name))
        return any(re.search(rb"""fullCalcOnLoad=["'](?:1|true)""", archive.read(name)) for name in books)


def tall_merges(sheet: Any) -> list[CellRange]:
    """Those over several rows. They are listed after the rows, so this takes a quick pass of its own."""
    references: set[bytes] = set()
    tail = b""
    with sheet._get_source() as source:
        while block := source.read(_BLOCK):
            block, tail = tail + block, block[-200:]
            references.update(_MERGE.findall(block) if b"mergeCell" in block else ())
    ranges = (CellRange(reference.decode()) for reference in references)
    return [each for each in ranges if each.max_row > each.min_row]


try:
    pass
except ImportError as error:
    raise StepError(
        "reading xlsx files needs openpyxl.", hint="In a clone of pc, run: pip install '.[xlsx]'"
    ) from error

_KEPT_DIGITS = 15  # of a number in a spreadsheet
_UNSAVED = "is a formula with no saved result; open the file in a spreadsheet and save it"
_MERGED_AMOUNT = "is merged over several rows, so it could count once or for each; unmerge the cells"
_CUT_KEY = f"has lost the digits after the {_KEPT_DIGITS}th to the spreadsheet; export the column as text"
_ZERO_TIMES = ("00:00:00", "0:00:00")
_FORMAT_PART = re.compile(r'([0#])|\\(.)|"([^"]*)"|([-/() ])|\[\$?-[^]]*\]|(.)')


class _Place(NamedTuple):
    sheet: _Sheet
    line: int  # of the header
    header: Header


def read_workbook(file: IO[bytes], name: str, spec: Load) -> Iterator[Batch]:
    with _opened(file, name) as (usual, sheets):
        yield from _batches(_find_table(_sheets(usual, sheets, name, spec), name, spec), name, spec)


def workbook_columns(file: IO[bytes], name: str, spec: Load) -> list[str | None]:
    """The cells of the row that looks like the header, in the sheet where that is widest."""
    with _opened(file, name) as (usual, sheets):
        headers = [likely_header(sheet.top_rows()) for sheet in _sheets(usual, sheets, name, spec)]
    return max(headers, key=len, default=[])


@contextmanager
def _opened(file: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], list[Any]]]:
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it skips
    try:
        with in_usual_form(file) as usual, closing(open_book(usual)) as book:
            yield usual, book.worksheets
    except StepError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the zip and XML readers
        hint = "Save it again as xlsx."
        raise StepError(f"{name} cannot be read as a workbook: {error}.", hint=hint) from error


def _sheets(file: IO[bytes], sheets: list[Any], name: str, spec: Load) -> Iterator[_Sheet]:
    titles = [sheet.title for sheet in sheets]
    if wanted := spec.sheet:
        sheets = [sheet for sheet in sheets if sheet.title.strip().lower() == wanted.strip().lower()]
        if not sheets:
            hint = did_you_mean(wanted, titles) or f"It has {', '.join(titles)}."
            raise StepError(f"{name} has no sheet {wanted}.", hint=hint)
    return (
        _Sheet(file, sheet, len(spec.fields)) for sheet in sheets if wanted or sheet.sheet_state == "visible"
    )


def _find_table(shown: Iterator[_Sheet], name: str, spec: Load) -> _Place:
    places = [_find_header(sheet, spec) for sheet in shown]
    whole = [place.sheet.title for place in places if place.header.is_whole]
    if len(whole) > 1:
        raise StepError(f"in {name}, the sheets {', '.join(whole)} all have the fields.", hint="Set `sheet`.")
    return max(places, key=lambda place: place.header.found)


def _find_header(sheet: _Sheet, spec: Load) -> _Place:
    fields = list(spec.fields)
    rows = sheet.top_rows()
    places = [_Place(sheet, at + 1, match_header(row, spec.fields)) for at, row in enumerate(rows)]
    if not spec.header and (starts := [row.index(next(filter(None, row))) for row in rows if any(row)]):
        # An empty first column is a margin only if the rows reach further than the fields would.
        margin = max(0, min(*starts, max(len(row) for row in rows) - len(fields)))
        return _Place(sheet, int(places[0].header.is_whole), match_header([""] * margin + fields, fields))
    return max(
        places, key=lambda place: place.header.found, default=_Place(sheet, 0, match_header([], fields))
    )


def _batches(place: _Place, name: str, spec: Load) -> Iterator[Batch]:
    positions = place.header.places_in(name)
    body = Body(place.header.names, positions, spec.notes)
    kinds = zip(positions, spec.kinds.values(), strict=True)
    rows = place.sheet.rows({at: kind for at, kind in kinds if at is not None})
    width = None if spec.header else len(place.header.names)
    records = (
        RawRow(line, row, problem=wrong_width(len(row), width, spec) if width and any(row[width:]) else None)
        for line, row in rows
        if line > place.line and not (spec.comment and row and as_text(row[0]).startswith(spec.comment))
    )
    has_only_rows = place.sheet.is_export and "skip" not in (spec.totals, spec.notes)
    while chunk := list(islice(records, BATCH_ROWS)):
        batch = body.as_rows(chunk) if has_only_rows else body.sift(chunk)
        yield batch._replace(writer="program") if place.sheet.is_export else batch
    yield from body.end()


class _Sheet:
    """Its rows leave out the columns that are empty at the top, so a far cell costs no more than others."""

    def __init__(self, file: IO[bytes], sheet: Any, fields: int) -> None:
        self.title: str = sheet.title
        self.is_export = is_untouched_export(sheet.parent)
        self._sheet, self._merges = sheet, tall_merges(sheet)
        # XlsxWriter and others store 0 for every formula, and leave it to the spreadsheet to compute them.
        self._doubts_zero = awaits_calculation(file)
        top = takewhile(lambda row: row[0] <= HEADER_ROWS, stored_rows(sheet))
        used = {column for _, cells in top for column in cells}
        used.update(range(min(used, default=0) + fields))  # with no header, an empty column counts too
        self._places = {column: at for at, column in enumerate(sorted(used))}

    def top_rows(self) -> list[list[str]]:
        rows = dict(takewhile(lambda row: row[0] <= HEADER_ROWS, self.rows({})))
        return [list(map(as_text, rows.get(line, ()))) for line in range(1, max(rows, default=0) + 1)]

    def rows(self, kinds: dict[int, Kind]) -> Iterator[tuple[int, list[object]]]:
        """Each with its line. One empty row stands for several. `kinds` are types, by position."""
        waiting = sorted(self._merges, key=lambda merge: -merge.min_row)
        merged: dict[int, tuple[int, object]] = {}  # by position: the last line, and the value
        last_line = 0
        for line, cells in stored_rows(self._sheet):
            if line > last_line + 1:
                yield last_line + 1, []
            last_line = line
            values = {}
            for column, cell in cells.items():
                at = self._places.get(column, len(self._places))
                values[at] = self._value(*cell, kinds.get(at))
            merged = {at: each for at, each in merged.items() if each[0] >= line}
            while waiting and waiting[-1].min_row <= line:
                merge = waiting.pop()
                at = self._places.get(merge.min_col - 1, -1)
                if merge.min_row == line and (value := values.get(at)) is not None:
                    is_amount = kinds.get(at) == "decimal" and not isinstance(value, str)
                    value = UnreadableCell(as_text(value), _MERGED_AMOUNT) if is_amount else value
                    merged[at] = merge.max_row, value
            # A row with nothing of its own is only the lower half of a tall one.
            if merged and any(value is not None for value in values.values()):
                values |= {at: value for at, (_, value) in merged.items()}
            yield line, [values.get(at) for at in range(max(values, default=-1) + 1)]

    def _value(self, cell: Any, formula: str | None, kind: Kind | None) -> object:
        value = cell.value
        if cell.data_type == "e":
            return UnreadableCell(str(value), "is a spreadsheet error")
        if isinstance(value, str):
            text = unescaped(value)
            return text if self.is_export else text.replace("\r\n", "\n")
        if self.is_export and isinstance(value, float):  # no digit of it is a formula's rounding error
            return Decimal(repr(value))
        if formula is not None:
            # A zero in a date's format has become a time of day by now.
            is_zero = self._doubts_zero and (value == 0 or (cell.is_date and str(value) in _ZERO_TIMES))
            if is_zero or (value is None and cell.data_type == "n"):
                return UnreadableCell(f"={formula}", _UNSAVED)
        if isinstance(value, timedelta):
            return _as_hours(value)
        if kind in ("text", "integer") and type(value) in (int, float) and abs(value) >= 10**_KEPT_DIGITS:
            is_cut = isinstance(value, float) or not str(abs(value))[_KEPT_DIGITS:].strip("0")
            return UnreadableCell(as_text(value), _CUT_KEY) if is_cut else value
        if kind in ("text", "date") and type(value) in (int, float) and value >= 0 and value == int(value):
            return _as_code(int(value), cell.number_format) or value
        return value


def _as_hours(span: timedelta) -> str:
    """As the format [h]:mm:ss shows it."""
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' * (span < timedelta())}{hours}{str(rest).removeprefix('0')}"


def _as_code(number: int, form: str) -> str | None:
    """As a format like 00000-0000 shows it, leading zeros and all. None under any other format."""
    sections = form.split(";")
    if limit := re.match(r"\[<=(\d+)\]", form):
        sections = [sections[0][limit.end() :]] if number <= int(limit[1]) else sections[1:] or [""]
    if not (template := _code_template(sections[0])):
        return None
    places = template.count("\0")
    digits = str(number).zfill(places)
    spare = len(digits) - places  # they all go to the first place
    filling = iter([digits[: spare + 1], *digits[spare + 1 :]])
    return re.sub("\0", lambda _: next(filling), template)


@lru_cache(maxsize=256)
def _code_template(form: str) -> str | None:
    """The format's text with a NUL for each digit, if it pads a whole number with zeros."""
    parts = _FORMAT_PART.findall(form)
    digits = "".join(part[0] for part in parts)
    if len(digits) < 2 or digits[0] != "0" or any(part[-1] for part in parts):
        return None
    return "".join("\0" if digit else "".join(text) for digit, *text in parts)

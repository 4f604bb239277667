"""An .xlsx file as tables for people and models, or one of its sheets as CSV for a program."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import get_column_letter
from openpyxl.xml.constants import COMMENTS_NS

from runs.engine.documents.cells import shown, stored
from runs.engine.documents.exchange import Request, Unreadable
from runs.engine.documents.layout import joined, listed, note, ranges, table
from runs.engine.documents.sheets import Sheet, read_sheet


def workbook_text(data: bytes, request: Request) -> str:
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    parts = {sheet.name: part.target for sheet, part in reader.parser.find_sheets() if "chartsheet" not in part.Type}
    if not parts:
        raise Unreadable("has no sheet that can be read. Save it again as an ordinary Excel workbook")
    settings = reader.archive.read(reader.parser.workbook_part_name)
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', settings) is not None

    def read(name: str, spell: Callable[[object, str], str]) -> Sheet:
        with reader.archive.open(parts[name]) as xml:
            return read_sheet(reader.wb[name], xml, spell, is_stale=is_stale)

    names = list(parts) if request.sheet is None else [_named(request.sheet, list(parts))]
    if request.as_csv or request.is_for_program:
        filled = [name for name in names if _has_cells(reader.wb[name])] or names[:1]
        if len(filled) > 1:
            raise Unreadable(f"has several sheets. Name one in `sheet`: {_quoted(filled)}")
        return _as_csv(read(filled[0], stored))
    blocks = [note(f"The sheets are {listed([f'“{name}”' for name in names])}.")] if len(names) > 1 else []
    if any(part.startswith("xl/drawings/drawing") for part in reader.valid_files):
        blocks.append(note("Charts, pictures and text boxes are left out."))
    for name in names:
        sheet, hidden = read(name, shown), "" if reader.wb[name].sheet_state == "visible" else " (hidden)"
        blocks += [f"## Sheet: {name}{hidden}", *map(note, _notes(sheet)), _as_table(sheet)]
        blocks.append("\n".join(_comments(reader.archive, parts[name])))
    return joined(blocks) + "\n"


def _named(wanted: str, names: list[str]) -> str:
    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).strip().casefold()

    found = wanted if wanted in names else next((name for name in names if folded(name) == folded(wanted)), None)
    if found is None:
        raise Unreadable(f"has no sheet `{wanted[:60]}`. It has {_quoted(names)}")
    return found


def _quoted(names: list[str]) -> str:
    return listed([f"`{name}`" for name in names])


def _has_cells(worksheet: Any) -> bool:
    worksheet.reset_dimensions()
    return any(worksheet.iter_rows())


def _comments(archive: ZipFile, sheet_part: str) -> Iterator[str]:
    if (links := get_rels_path(sheet_part)) in archive.namelist():  # type: ignore[no-untyped-call]
        for link in get_dependents(archive, links).find(COMMENTS_NS):
            for comment in fromstring(archive.read(link.target)).iterfind(".//{*}comment"):
                text = "".join(piece.text or "" for piece in comment.iterfind(".//{*}t"))
                yield f"Comment on {comment.get('ref')}: {' '.join(text.split())}"


def _notes(sheet: Sheet) -> Iterator[str]:
    if not sheet.rows:
        yield "It is empty."
    if rows := sheet.hidden_rows.intersection(sheet.rows):
        yield f"Hidden or filtered rows, which are included: {listed(ranges(rows))}."
    if columns := sheet.hidden_columns.intersection(sheet.columns):
        yield f"Hidden columns, which are included: {_letters(columns)}."
    if sheet.merged:
        yield f"Merged cells: {listed([area.coord for area in sheet.merged])}."
    if sheet.typed_numbers:
        yield f"Some numbers in {_letters(sheet.typed_numbers)} are stored as text, and stay as typed in CSV."
    for order, columns in sheet.date_orders.items():
        yield f"Dates in {_letters(columns)} are written as {order}."


def _letters(columns: Iterable[int]) -> str:
    return listed([get_column_letter(column) for column in sorted(columns)])


def _as_table(sheet: Sheet) -> str:
    """With the sheet's own letters and numbers, so that no row has to be taken for the header."""
    columns = sheet.columns
    rows = ([str(number), *(row.get(column, "") for column in columns)] for number, row in sorted(sheet.rows.items()))
    return table([["", *map(get_column_letter, columns)], *rows]) if columns else ""


def _as_csv(sheet: Sheet) -> str:
    if sheet.uncalculated:
        cells = listed([f"{get_column_letter(column)}{row}" for row, column in sorted(sheet.uncalculated)])
        raise Unreadable(f"has formulas with no stored value ({cells}). Open it in a spreadsheet program and save it")
    columns, text = sheet.columns, io.StringIO()
    rows = ([row.get(column, "") for column in columns] for _, row in sorted(sheet.rows.items()))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()

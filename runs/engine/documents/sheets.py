"""The cells of one sheet of an .xlsx file, and how the sheet lays them out."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange

from runs.engine.documents.cells import date_order
from runs.engine.text import unix_lines

_TRUE = ("1", "true")
_LIKE_A_NUMBER = re.compile(r"[\s$€£¥(+-]*\d[\d\s.,']*+[\s$€£¥%)-]*")
# Chinese, Japanese, Korean and Thai Excel have dates under these numbers, which openpyxl takes for plain numbers.
_ASIAN_DATE_FORMATS = frozenset((*range(27, 37), *range(50, 59), *range(71, 82)))


@dataclass
class Sheet:
    rows: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))  # only cells that hold something
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    merged: list[CellRange] = field(default_factory=list)
    uncalculated: dict[tuple[int, int], str] = field(default_factory=dict)  # the formulas that have no stored value
    typed_numbers: set[int] = field(default_factory=set)  # the columns with text that looks like a number
    date_orders: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # the columns that use each

    @property
    def columns(self) -> list[int]:
        return sorted({column for row in self.rows.values() for column in row})


def read_sheet(worksheet: Any, xml: IO[bytes], spell: Callable[[object, str], str], *, is_stale: bool) -> Sheet:
    """`is_stale` says that the workbook asks to be calculated when it is opened."""
    sheet = Sheet()
    _read_layout(sheet, xml, is_stale=is_stale)
    corners = {(area.min_row, area.min_col): area for area in sheet.merged}
    labels = []
    worksheet.reset_dimensions()  # some programs state a size that is too small
    for cell in (cell for row in worksheet.iter_rows() for cell in row if cell.value is not None):
        value, number_format = cell.value, cell.number_format
        if isinstance(value, str):
            value = unix_lines(unescape(value))
            if _LIKE_A_NUMBER.fullmatch(value):
                sheet.typed_numbers.add(cell.column)
        elif cell.data_type == "n" and cell.style_array.numFmtId in _ASIAN_DATE_FORMATS:
            value = from_excel(value, worksheet.parent.epoch)
        elif isinstance(value, date) and (order := date_order(number_format)):
            sheet.date_orders[order].add(cell.column)
        if text := spell(value, number_format):
            sheet.rows[cell.row][cell.column] = text
            if isinstance(value, str | date) and (area := corners.get((cell.row, cell.column))):
                labels.append((area, text))
    for (row, column), formula in sheet.uncalculated.items():
        sheet.rows[row][column] = f"[not calculated: ={formula}]" if formula else "[not calculated]"
    # A label that is merged over several rows belongs to each. A number is not repeated, or it would be added twice.
    for area, label in labels:
        for row in filter(sheet.rows.__contains__, range(area.min_row, area.max_row + 1)):
            sheet.rows[row].setdefault(area.min_col, label)
    return sheet


def _read_layout(sheet: Sheet, xml: IO[bytes], *, is_stale: bool) -> None:
    """What openpyxl does not tell when it streams a sheet. Its other mode makes an object for each empty cell."""
    row, zeros, has_results = 0, {}, False
    for _, element in iterparse(xml):
        match element.tag.rpartition("}")[2]:
            case "col" if _is_hidden(element, "width"):
                sheet.hidden_columns.update(range(int(element.attrib["min"]), int(element.attrib["max"]) + 1))
            case "mergeCell":
                sheet.merged.append(CellRange(element.attrib["ref"]))
            case "row":
                row = int(float(element.get("r", row + 1)))
                if _is_hidden(element, "ht"):
                    sheet.hidden_rows.add(row)
                namespace = element.tag.removesuffix("row")
                for position, cell in enumerate(element, 1):
                    if (formula := cell.findtext(f"{namespace}f")) is None:
                        continue
                    place = coordinate_to_tuple(cell.attrib["r"]) if "r" in cell.attrib else (row, position)
                    value = cell.findtext(f"{namespace}v")
                    if value == "0":
                        zeros[place] = formula
                    elif value or (value == "" and cell.get("t") == "str") or cell.get("t") == "inlineStr":
                        has_results = True
                    else:
                        sheet.uncalculated[place] = formula
                element.clear()
    if is_stale and not has_results:  # XlsxWriter, and so pandas, stores 0 as the value of every formula
        sheet.uncalculated |= zeros


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in _TRUE or element.get(size) == "0"

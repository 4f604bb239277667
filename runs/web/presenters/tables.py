"""Finding a table in a JSON value or in a text. Where that would be a guess, there is none."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from runs.engine.values import Json

ABSENT = object()  # the cell of a record that lacks the field
_MOST_FIELDS = 12  # records with more are read more easily one below the other
_MOST_COLUMNS = 200
_DELIMITERS = ",;\t|"
_FIGURE = re.compile(r"[-+\N{MINUS SIGN}(]?[$€£¥]?\d[\d,. ]*[%)]?")
_COLUMN_NAME = re.compile(r"\w[\w .()/%#-]{0,39}")


@dataclass(frozen=True)
class Table:
    head: Sequence[str]  # empty if the columns have no names
    rows: Sequence[Sequence[Json]]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.rows[0])


def is_figure(cell: Json) -> bool:
    return _FIGURE.fullmatch(cell) is not None if isinstance(cell, str) else type(cell) in (int, float)


def table_of_records(value: Json) -> Table | None:
    """For a list of objects that have most of their fields in common."""
    if not (isinstance(value, list) and len(value) > 1 and all(isinstance(each, dict) for each in value)):
        return None
    head = list(dict.fromkeys(name for record in value for name in record))
    if not 0 < len(head) <= _MOST_FIELDS or sum(map(len, value)) * 2 <= len(head) * len(value):
        return None
    return Table(head, [[record.get(name, ABSENT) for name in head] for record in value])


def table_of_rows(value: Json) -> Table | None:
    """For a list of equally long lists, or `{columns, rows}` as databases give it."""
    head: Json = []
    if isinstance(value, dict) and value.keys() == {"columns", "rows"}:
        head, value = value["columns"], value["rows"]
    if not (isinstance(value, list) and value and all(isinstance(row, list) for row in (head, *value))):
        return None
    widths = {len(row) for row in value} | ({len(head)} if head else set())
    is_table = len(widths) == 1 and 0 < max(widths) <= _MOST_COLUMNS and all(isinstance(name, str) for name in head)
    return Table(head, value) if is_table else None


def table_in_csv(text: str) -> Table | None:
    """The cells as they are written, if one delimiter gives every row the same number of them, and the most."""
    readings = sorted(filter(None, (_rows(text, each) for each in _DELIMITERS)), key=lambda rows: -len(rows[0]))
    if not readings or (len(readings) > 1 and len(readings[0][0]) == len(readings[1][0])):
        return None
    rows = readings[0]
    return Table([], rows) if len(rows) == 1 or any(map(is_figure, rows[0])) else Table(rows[0], rows[1:])


def table_in_any_text(text: str) -> Table | None:
    """For a text that nothing calls CSV. Prose has commas too, so its first line must look like names of columns."""
    table = table_in_csv(text)
    return table if table and len(table) > 1 and table.head and all(map(_COLUMN_NAME.fullmatch, table.head)) else None


def _rows(text: str, delimiter: str) -> list[list[str]] | None:
    rows: list[list[str]] = []
    try:
        for row in filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)):
            if not 2 <= len(row) <= _MOST_COLUMNS or (rows and len(row) != len(rows[0])):
                return None
            rows.append(row)
    except csv.Error:
        return None
    return rows

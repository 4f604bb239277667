"""Filtered views as CSV, streamed, and safe to open in a spreadsheet."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypeVar

from defusedcsv import csv
from django.utils import timezone

from runs.downloads import Download
from runs.engine.values import Json

_T = TypeVar("_T")
Columns = Mapping[str, Callable[[_T], Json]]

# Without it, Excel reads UTF-8 as the local code page.
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_CELL = 32_000  # Excel spills a cell of 32,768 characters into the rows below
_CONTROLS = dict.fromkeys([*range(9), *range(11, 32), 127], " ")


def sheet(name: str, columns: Columns[_T], batches: Iterable[Iterable[_T]]) -> Download:
    return Download(f"agentui-{name}-{timezone.now():%Y-%m-%d}.csv", "text/csv", _chunks(columns, batches))


def _chunks(columns: Columns[_T], batches: Iterable[Iterable[_T]]) -> Iterator[str]:
    yield _BYTE_ORDER_MARK + _text([list(columns)])
    for batch in batches:
        yield _text([_cell(value(row)) for value in columns.values()] for row in batch)


def _text(rows: Iterable[list[Json]]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet which splits at semicolons finds no formula after one.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _cell(value: Json) -> Json:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if not isinstance(value, str):
        return value
    # defusedcsv looks only at the first character, and some spreadsheets skip spaces before a formula.
    text = value.translate(_CONTROLS).strip()
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + " [cut]"

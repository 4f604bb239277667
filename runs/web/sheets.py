"""Filtered views as CSV, streamed, and safe to open in a spreadsheet."""

import io
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypeVar

from asgiref.sync import sync_to_async
from defusedcsv import csv
from django.http import StreamingHttpResponse
from django.utils import timezone

from runs.engine.values import Json

_T = TypeVar("_T")
Columns = Mapping[str, Callable[[_T], Json]]

# Without it, Excel reads UTF-8 as the local code page.
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_CELL = 32_000  # Excel spills a cell of 32,768 characters into the rows below
_CONTROLS = dict.fromkeys([*range(9), *range(11, 32), 127], " ")


class Sheet(StreamingHttpResponse):
    def __init__(self, name: str, columns: Columns[_T], batches: Iterable[Iterable[_T]]) -> None:
        super().__init__(_chunks(columns, batches), content_type="text/csv; charset=utf-8")
        self["Content-Disposition"] = f'attachment; filename="agentui-{name}-{timezone.now():%Y-%m-%d}.csv"'

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Under ASGI, Django would read a plain iterator to its end before sending any of it."""
        chunks = iter(self)
        while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
            yield chunk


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

"""JSON values as HTML: objects as fields, records as tables, and texts as their lines.

An argument is written exactly and whole, since people approve what they see. An output is written up to a limit.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.engine.plans.references import ITEM, Reference, split
from runs.engine.values import Json, JsonObject, as_text, place
from runs.templatetags.unseen import visible
from runs.web.presenters.tables import ABSENT, Table, is_figure, table_of_records, table_of_rows

_DEEPEST = 6  # below this, indenting would leave no room, so the rest is written as JSON
_SHORT = 40  # characters of a value that can stand in a line with others
_MOST_ARGUMENT_COLUMNS = 4  # more would have to scroll out of sight
LONGEST_IN_PLACE = 20_000  # characters of an outside call's argument, which has a page of its own
_MARKUP = 20  # what a value's own element counts against the limit
_LEAST_TEXT, _LEAST_FIELDS = 200, 30  # shown even past the limit, so that a long list hides no field after it
_BLANK = re.compile(r"( |\t|\r?\n)")
_BLANKS = {" ": "space", "\t": "tab", "\n": "line-end", "\r\n": "line-end"}
_Item = TypeVar("_Item")
_Splitter = Callable[[str], Iterable[str | Reference]]


@dataclass(frozen=True)
class Excerpt:
    html: SafeString
    is_longer: bool  # than what the HTML shows


def exact(value: Json) -> SafeString:
    """A real value, in which `${...}` is only text."""
    return SafeString(_Argument(_as_one_piece).value(value))


def planned(value: Json, in_loop: bool = False) -> SafeString:
    """A value as a plan has it, with its references as links."""
    return SafeString(_Argument(partial(split, in_loop=in_loop)).value(value))


def is_huge(value: Json) -> bool:
    """Whether it is too long to stand on a page among other things."""
    return len(as_text(value)) > LONGEST_IN_PLACE


def beginning(value: Json) -> str:
    return as_text(value)[:LONGEST_IN_PLACE]


def excerpt(value: Json | Table, room: int) -> Excerpt:
    """About `room` characters of an output."""
    writer = _Output(room)
    return Excerpt(SafeString(writer.value(value)), writer.is_cut)


class _Writer:
    """Its methods return HTML. Text gets into that only through `text` and `visible`, which escape it."""

    def __init__(self, room: float = math.inf) -> None:
        self.room, self.is_cut = room, False

    def text(self, text: str) -> str:
        raise NotImplementedError

    def name(self, name: str) -> str:
        return self.text(name)

    def table_of(self, value: Json) -> Table | None:
        raise NotImplementedError

    def value(self, value: Json | Table, depth: int = 0) -> str:
        self.room -= _MARKUP
        if isinstance(value, str):
            return f'<div class="value">{self.text(value)}</div>'
        if not isinstance(value, dict | list | Table):
            return f'<div class="value{" quiet" * (value is None)}">{visible(value)}</div>'
        if not value:
            return _kind("no fields" if isinstance(value, dict) else "empty list")
        if isinstance(value, Table):
            return self._table(value, depth)
        if depth >= _DEEPEST:
            return f'<div class="value">{self.text(as_text(value, indent=2))}</div>'
        if table := self.table_of(value):
            return self._table(table, depth)
        return self._fields(value, depth) if isinstance(value, dict) else self._list(value, depth)

    def _fields(self, fields: JsonObject, depth: int) -> str:
        def field(name: str) -> str:
            below = "" if _fits_beside_a_name(fields[name]) else ' class="below"'
            return (
                f"<dt>{self.name(name) or _kind('no name')}</dt><dd{below}>{self.value(fields[name], depth + 1)}</dd>"
            )

        html, rest = self._some(list(fields), field, "field", least=_LEAST_FIELDS if depth < 2 else 1)
        return f'<dl class="fields">{html}</dl>{rest}'

    def _list(self, items: list[Json], depth: int) -> str:
        html, rest = self._some(items, lambda item: f"<li>{self.value(item, depth + 1)}</li>", "item")
        return f'<ol class="{"in-line" if all(map(_is_short, items)) else "items"}">{html}</ol>{rest}'

    def _table(self, table: Table, depth: int) -> str:
        columns = zip(*table.rows[:200], strict=True)
        classes = [_column_class([cell for cell in column if cell not in (ABSENT, None, "")]) for column in columns]

        def row(cells: Sequence[Json]) -> str:
            inner = ("" if cell is ABSENT else self.value(cell, depth + 2) for cell in cells)
            return _row("td", classes, inner)

        head = f"<thead>{_row('th', classes, map(self.name, table.head))}</thead>" if table.head else ""
        html, rest = self._some(table.rows, row, "row")
        return f'<table class="records">{head}<tbody>{html}</tbody></table>{rest}'

    def _some(
        self, items: Sequence[_Item], write: Callable[[_Item], str], noun: str, least: int = 1
    ) -> tuple[str, str]:
        """The items for which there is room, and a line that counts the others."""
        written: list[str] = []
        for item in items:
            if self.room <= 0 and len(written) >= least:
                self.is_cut, left = True, len(items) - len(written)
                return "".join(written), f'<p class="quiet small">and {left:,} more {noun}{"s" * (left > 1)}</p>'
            written.append(write(item))
        return "".join(written), ""


class _Output(_Writer):
    def text(self, text: str) -> str:
        most = int(max(self.room, _LEAST_TEXT))
        self.room -= min(len(text), most)
        self.is_cut |= len(text) > most
        return visible(text[:most]) + _kind(f"and {len(text) - most:,} more characters") * (len(text) > most)

    def table_of(self, value: Json) -> Table | None:
        return table_of_records(value) or table_of_rows(value)


class _Argument(_Writer):
    """It says in words and marks what JSON says with quotes and escapes."""

    def __init__(self, pieces_of: _Splitter) -> None:
        super().__init__()
        self._pieces_of = pieces_of

    def value(self, value: Json | Table, depth: int = 0) -> str:
        if value == "":
            return _kind("empty")
        if isinstance(value, str) and _reads_as_json(value):
            return f'<div class="value">{self.text(value)}{_kind("text")}</div>'
        return super().value(value, depth)

    def text(self, text: str) -> str:
        return _marked(text, self._pieces_of)

    def name(self, name: str) -> str:
        return _marked(name, _as_one_piece)

    def table_of(self, value: Json) -> Table | None:
        table = table_of_records(value)
        if table is None or table.width > _MOST_ARGUMENT_COLUMNS:
            return None
        is_flat = not any(cell is ABSENT or isinstance(cell, dict | list) for row in table.rows for cell in row)
        return table if is_flat else None


def _as_one_piece(text: str) -> list[str]:
    return [text]


def _marked(text: str, pieces_of: _Splitter) -> str:
    inner = text.strip(" \t\r\n")
    before, _, after = text.partition(inner) if inner else (text, "", "")
    return _blanks(before) + "".join(map(_piece, pieces_of(inner))) + _blanks(after)


def _piece(piece: str | Reference) -> str:
    if isinstance(piece, str) or piece.step is None:
        text = visible(piece if isinstance(piece, str) else piece.text)
        return text.replace("\r\n", '<span class="blank return"></span>\n')
    part = visible(f", {place(piece.path)}" if piece.path else "")
    if piece.step == ITEM:
        return format_html('<span class="reference">the item{}</span>', part)
    return format_html('<a class="reference" href="#step-{0}">output of step {0}{1}</a>', piece.step, part)


def _blanks(text: str) -> str:
    """White space at a text's start or end, which nobody could see without a mark."""
    return "".join(
        f'<span class="blank {_BLANKS[part]}">{_piece(part)}</span>' if part in _BLANKS else visible(part)
        for part in _BLANK.split(text)
    )


def _kind(words: str) -> str:
    return f'<span class="kind">{words}</span>'


def _row(tag: str, classes: list[str], cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}{c}>{cell}</{tag}>" for c, cell in zip(classes, cells, strict=True)) + "</tr>"


def _column_class(cells: list[Json]) -> str:
    if cells and all(map(is_figure, cells)):
        return ' class="figure"'
    return ' class="long"' if any(len(as_text(cell)) > _SHORT for cell in cells) else ""


def _is_short(value: Json) -> bool:
    return not isinstance(value, dict | list) and len(text := as_text(value)) <= _SHORT and "\n" not in text


def _fits_beside_a_name(value: Json) -> bool:
    if isinstance(value, dict | list):
        return not value or (isinstance(value, list) and all(map(_is_short, value)))
    return not (isinstance(value, str) and "\n" in value.strip())


def _reads_as_json(text: str) -> bool:
    """Whether a reader could take the text for a number, a list or another value that is not a text."""
    try:
        return not isinstance(json.loads(text), str)
    except (ValueError, RecursionError):
        return False

"""A diff as the rows that a page shows: numbered, and with the changed words marked."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, islice

from django.template import Library
from django.template.defaultfilters import pluralize
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.engine.plans.diff import FieldChange
from runs.engine.toolkit.alignment import align
from runs.engine.toolkit.file_diff import FileDiff, Lines, count_rows, text_diff
from runs.engine.values import Json, as_text
from runs.state.comments import Side, StepComment
from runs.templatetags.unseen import visible
from runs.templatetags.values import LONGEST_IN_PLACE, beginning, is_huge

register = Library()

_ROWS_UNFOLDED = 100
_ROWS_IN_PLACE = 500
_CHARACTERS_IN_PLACE = 200_000
_LONGEST_MARKED_LINE = 2_000
_LINES_COMPARED_AT_A_GLANCE = 10
_LISTS_OF_LINES = ("left_out", "args.paths", "args.commands")
_WORD = re.compile(r"\w+|\s+|.")
_END_NAMES = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}


@dataclass
class DiffRow:
    kind: str
    text: str
    old: int | None
    new: int | None
    end: str  # the name of its line end, where that is worth saying
    counterpart: str | None = None  # the line that it replaces, or that replaces it
    comments: list[StepComment] = field(default_factory=list)

    def is_at(self, side: Side, number: int) -> bool:
        return (self.new if side == "new" else self.old) == number

    @property
    def html(self) -> SafeString:
        if self.counterpart is None or max(len(self.text), len(self.counterpart)) > _LONGEST_MARKED_LINE:
            return visible(self.text)
        words = _WORD.findall(self.text)
        pieces = [(block.is_same, "".join(words[block.old])) for block in align(words, _WORD.findall(self.counterpart))]
        # In lines that have little in common, marks would only be noise. Both lines get them, or neither.
        if 4 * sum(len(text) for is_same, text in pieces if is_same) < min(len(self.text), len(self.counterpart)):
            return visible(self.text)
        marked = (visible(t) if is_same else format_html("<mark>{}</mark>", visible(t)) for is_same, t in pieces if t)
        return SafeString("".join(marked))


@dataclass(frozen=True)
class Excerpt:
    """The part of a diff that stands on a page among other things."""

    unfolded: list[DiffRow]
    folded: list[DiffRow]
    left_out: int


@register.simple_tag
def diff_excerpt(diff: FileDiff, whole_url: str = "", comments: Iterable[StepComment] = ()) -> Excerpt:
    """The first rows of a diff. Rows are left out only if `whole_url` gives a page that shows them all."""
    rows = diff_rows(diff, 0, _ROWS_IN_PLACE if whole_url else None)
    if whole_url:
        while sum(len(row.text) for row in rows) > _CHARACTERS_IN_PLACE:
            rows.pop()
    for comment in comments:
        for row in rows:
            if comment.line and row.is_at(comment.line.side, comment.line.number):
                row.comments.append(comment)
    return Excerpt(rows[:_ROWS_UNFOLDED], rows[_ROWS_UNFOLDED:], count_rows(diff) - len(rows))


@dataclass(frozen=True)
class ShownChange:
    """A changed value as a page has it: as rows, or without any as the two texts."""

    rows: list[DiffRow]
    before: str
    after: str
    is_cut: bool


@register.simple_tag
def shown_change(change: FieldChange, is_prose: bool = False, after_url: str = "") -> ShownChange:
    """A huge change is cut only if `after_url` gives a page that shows the value whole."""
    rows = _changed_rows(change, is_prose)
    if not (after_url and (is_huge(change.before) or is_huge(change.after))):
        return ShownChange(rows, as_text(change.before), as_text(change.after), is_cut=False)
    fitting = sum(size <= LONGEST_IN_PLACE for size in accumulate(len(row.text) for row in rows[:_ROWS_IN_PLACE]))
    is_cut = not rows or fitting < len(rows)
    return ShownChange(rows[:fitting], beginning(change.before), beginning(change.after), is_cut)


def _changed_rows(change: FieldChange, is_prose: bool) -> list[DiffRow]:
    """The diff of a long value that has changed. There are no rows for a short one, which is shown whole.

    Prose has long lines, so it gets a diff however few they are.
    """
    if change.field in _LISTS_OF_LINES and all(map(_is_lines, (change.before, change.after))):
        lists = ("".join(f"{line}\n" for line in each or ()) for each in (change.before, change.after))
        return diff_rows(text_diff(change.field, "", *lists), 0, None)
    before, after = as_text(change.before, indent=2), as_text(change.after, indent=2)
    is_short = not is_prose and max(before.count("\n"), after.count("\n")) < _LINES_COMPARED_AT_A_GLANCE
    if change.kind != "changed" or is_short:
        return []
    return diff_rows(text_diff(change.field, "", before, after), 0, None)


def _is_lines(value: Json) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(each, str) for each in value))


def find_row(diff: FileDiff, side: Side, number: int) -> DiffRow | None:
    return next((row for row in _rows(diff) if row.is_at(side, number)), None)


def diff_rows(diff: FileDiff, start: int, stop: int | None) -> list[DiffRow]:
    rows = list(islice(_rows(diff), start, stop))
    for is_changed, group in groupby(rows, lambda row: row.kind in ("removed", "added")):
        changed = list(group) if is_changed else []
        removed, added = ([row for row in changed if row.kind == kind] for kind in ("removed", "added"))
        if len(removed) == len(added):
            for old, new in zip(removed, added, strict=True):
                old.counterpart, new.counterpart = new.text, old.text
    return rows


def _rows(diff: FileDiff) -> Iterator[DiffRow]:
    ends_differ = len({lines.end for lines in diff.lines if lines.kind in ("removed", "added")} - {""}) > 1
    for index, lines in enumerate(diff.lines):
        if lines.kind == "gap":
            yield DiffRow(lines.kind, _gap_label(diff, index), None, None, "")
            continue
        end = _end_name(lines, ends_differ)
        for offset, text in enumerate(lines.text.split("\n")):
            yield DiffRow(lines.kind, text, lines.old and lines.old + offset, lines.new and lines.new + offset, end)


def _gap_label(diff: FileDiff, index: int) -> str:
    """How many lines the gap at this index stands for. Diffs stored by 0.1.0 have no numbers to tell it from."""
    around = diff.lines[index - 1 : index + 2 : 2]
    if len(around) < 2 or around[0].old is None or around[1].old is None:
        return ""
    count = around[1].old - around[0].old - around[0].text.count("\n") - 1
    return f"{count:,} unchanged line{pluralize(count)}"


def _end_name(lines: Lines, ends_differ: bool) -> str:
    if lines.kind not in ("removed", "added"):
        return ""
    if not lines.end:
        return "no final newline"
    return _END_NAMES.get(lines.end, "") if ends_differ else ""

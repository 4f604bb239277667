"""Changing a passage of a text file, and leaving every other byte as it is."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from runs.engine.text import TextFile, repair, unix_lines
from runs.engine.toolkit.alignment import align, line_end, split_lines
from runs.engine.toolkit.workspace import MAX_FILE_BYTES

MOST_REPLACEMENTS = 50_000  # in one file
_PART_OF_A_WORD = regex.compile(r"\w")
_LINE_END = re.compile(r"\r\n|\r|\n")
_LONE_CR = re.compile(r"\r(?!\n)")
# What belongs to the letter before it: an accent, or the vowel or final consonant of a Korean syllable.
_PART_OF_A_LETTER = regex.compile(r"[\P{ccc=0}\u1160-\u11ff]")


class CannotRewrite(ValueError):
    """A file cannot be changed in this way. The message continues a sentence that begins with the file's name."""


class Splice(NamedTuple):
    """The text that takes the place of `raw[start:end]`."""

    start: int
    end: int
    text: str


def find_passages(raw: str, wanted: str) -> Iterator[tuple[int, int]]:
    """Each place where the text reads like `wanted`, whatever its line ends and however its accents are composed."""
    text, wanted = _comparable(raw), _comparable(wanted)
    found, start, compared = -1, 0, 0  # `start` in the raw text is `compared` in the comparable one
    while (found := text.find(wanted, found + 1)) >= 0:
        if _PART_OF_A_LETTER.match(text, found + len(wanted)):
            continue
        if (place := _place_in(raw, start, found - compared)) is None:
            continue
        start, compared = place, found
        if (end := _place_in(raw, start, len(wanted))) is not None:
            yield start, end


def separate_passages(raw: str, wanted: str, *, whole_words: bool = False) -> Iterator[tuple[int, int]]:
    """Those of `find_passages` that do not overlap an earlier one."""
    done = 0
    for start, end in find_passages(raw, wanted):
        if start >= done and not (whole_words and _PART_OF_A_WORD.search(raw[start - 1 : start] + raw[end : end + 1])):
            done = end
            yield start, end


def _comparable(text: str) -> str:
    return unicodedata.normalize("NFD", repair(unix_lines(text)))


def _place_in(raw: str, low: int, place: int) -> int | None:
    """Where in the raw text one is, `place` comparable characters after `low`. None if that is inside a character."""
    high = min(len(raw), low + 2 * place)  # at most, each of them is a CRLF
    while low < high:
        middle = (low + high + 1) // 2
        # The CR of a CRLF has been counted already.
        length = len(_comparable(raw[low:middle])) - (low > 0 and raw.startswith("\r\n", low - 1))
        if length <= place:
            low, place = middle, place - length
        else:
            high = middle - 1
    return None if place else low


def line_splices(raw: str, start: int, end: int, text: str, *, own_line_ends: bool = False) -> list[Splice]:
    """How to turn a passage into `text` by changing only the lines that differ.

    New lines end as the lines around them do, unless the text is to keep its own line ends.
    """
    splices = _changed_lines(raw, start, end, text, own_line_ends)
    _require_same_lines(raw, splices, [Splice(start, end, text)])
    return splices


def replacing(raw: str, passages: Iterable[Splice]) -> list[Splice]:
    """As `line_splices`, for many passages at once. They are in order, and do not overlap."""
    wanted, splices, size = [], [], 0
    for passage in passages:
        wanted.append(passage)
        if len(wanted) > MOST_REPLACEMENTS:
            raise CannotRewrite(f"has more than {MOST_REPLACEMENTS:,} places to change, too many for one step")
        if (size := size + len(passage.text)) > MAX_FILE_BYTES:
            raise grows_too_much()
        old = raw[passage.start : passage.end]
        is_plain = not _LINE_END.search(old + passage.text) and "\ufffd" not in passage.text
        splices += [passage] if is_plain else _changed_lines(raw, *passage, own_line_ends=False)
    _require_same_lines(raw, splices, wanted)
    return splices


def grows_too_much() -> CannotRewrite:
    return CannotRewrite(f"would grow to more than {MAX_FILE_BYTES // 1_000_000} MB")


def _changed_lines(raw: str, start: int, end: int, text: str, own_line_ends: bool) -> list[Splice]:
    old = split_lines(raw[start:end])
    if own_line_ends or not (usual := _line_end_near(raw, start)):
        own_line_ends, usual = True, ""
    compared = split_lines(repair(raw[start:end] if own_line_ends else unix_lines(raw[start:end])))
    new = split_lines(text if own_line_ends else unix_lines(text))
    splices, place = [], start
    for block in align(compared, new):
        old_lines, new_lines = old[block.old], new[block.new]
        replaced = "".join(old_lines)
        if block.is_same:
            usual = line_end(old_lines[-1]) or usual
        else:
            if "\ufffd" in "".join(new_lines) and repair(replaced) != replaced:
                raise CannotRewrite(
                    "has bytes that are not valid text on a line that would change, and they would be lost. "
                    "Give the file's real `encoding`, or edit a passage that leaves them out"
                )
            for index, line in enumerate(() if own_line_ends else new_lines):
                usual = (line_end(old_lines[index]) if index < len(old_lines) else "") or usual
                new_lines[index] = line.replace("\n", usual)
            splices.append(Splice(place, place + len(replaced), "".join(new_lines)))
        place += len(replaced)
    return splices


def _require_same_lines(raw: str, splices: list[Splice], wanted: list[Splice]) -> None:
    if _LONE_CR.search(raw):
        meant = "".join(map(unix_lines, _pieces(raw, wanted)))
        if repair(unix_lines(spliced_text(raw, splices))) != repair(meant):
            raise CannotRewrite(
                "mixes CR and LF line ends, and this change would join two of them into one. "
                "Give it one kind of line end first"
            )


def _line_end_near(raw: str, place: int) -> str:
    """The end of the line that this place is in, or else of the line before. Empty if the text has no line ends."""
    if found := _LINE_END.search(raw, place):
        return found.group()
    last = max(raw.rfind("\n"), raw.rfind("\r"))
    return "" if last < 0 else "\r\n" if raw.endswith("\r\n", 0, last + 1) else raw[last]


def spliced_text(raw: str, splices: list[Splice]) -> str:
    return "".join(_pieces(raw, splices))


def _pieces(raw: str, splices: list[Splice]) -> list[str]:
    pieces, done = [], 0
    for start, end, text in splices:
        pieces += [raw[done:start], text]
        done = end
    return [*pieces, raw[done:]]


def spliced_bytes(text_file: TextFile, splices: list[Splice]) -> bytes:
    """The file's new bytes. Unchanged text is copied, since some encodings have two codes for one character."""
    raw, data, encoding = text_file.raw, text_file.data, text_file.encoding
    pieces, done, offset = [], 0, len(encoding.mark)

    def length(start: int, end: int) -> int:
        return len(raw[start:end].encode(encoding.name, encoding.errors))

    try:
        for start, end, text in splices:
            kept = length(done, start) if start < len(raw) else len(data) - offset
            pieces += [data[offset : offset + kept], _encoded(text, encoding.name)]
            done, offset = end, offset + kept + length(start, end)
        body = b"".join([*pieces, data[offset:] if done < len(raw) else b""])
        # The lengths can be wrong where an encoding has shift states, and new bytes can join a damaged one.
        if body.decode(encoding.name, encoding.errors) == spliced_text(raw, splices):
            return encoding.mark + body
    except UnicodeError:
        pass
    raise CannotRewrite(
        f"is saved as {encoding.name}, in which this change would not read back as it was written. "
        "Change whole lines, or replace the file with `encoding` set to utf-8"
    )


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        character = repair(error.object[error.start])
        raise CannotRewrite(f"would be saved as {encoding}, which has no `{character}`") from None

"""A PDF's text, page by page. A PDF has no tables, only words in places, so columns are kept apart with spaces."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pypdfium2 as pdfium
from pypdfium2 import raw

from runs.engine.documents.exchange import DAMAGED, LOCKED, PICTURE_MARK, Reading, Unreadable
from runs.engine.documents.layout import joined, listed, note, ranges

_STAMP_CHARACTERS = 100  # a scanner or a fax adds a few words of real text to its picture of a page
_WIDEST_LINE = 400
_NO_LETTER = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")  # what a font gives that does not name its letters


@dataclass(frozen=True)
class _Word:
    text: str
    left: float
    right: float
    middle: float
    height: float


def read_pdf(data: bytes) -> Reading:
    # PDFium reads what it can of a file that is cut short, and says nothing about the rest.
    _, end, after = data.rpartition(b"%%EOF")
    if not end or b" obj" in after:
        raise Unreadable("is damaged: its end is missing. Fetch or save it again")
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable(LOCKED if is_locked else DAMAGED) from None
    blocks, unread, has_text, has_pictures = [], [], False, False
    with document:
        document.init_forms()
        for number in range(1, len(document) + 1):
            with closing(document[number - 1]) as page:
                text, pictures = _text(page), list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
                if is_unread := _is_unreadable(page, text, pictures):
                    unread.append(number)
                    text = joined([_NO_LETTER.sub("", text).strip(), PICTURE_MARK])
                added = "\n".join(_annotations(document, page))
                has_text |= bool(added or (text and not is_unread))
                has_pictures |= bool(pictures)
                blocks += [f"## Page {number}", text, added]
        attached = document.count_attachments()
    if not has_text:
        raise Unreadable("has no text, only pictures or empty pages. If it is a scan, run it through OCR first")
    missing = f"has pages that are only pictures, and were not read: {listed(ranges(unread))}" if unread else ""
    notes = [f"This file {missing}."] * bool(unread) + ["Pictures are left out."] * has_pictures
    notes += ["Attached files are left out."] * bool(attached)
    return Reading(joined([*map(note, notes), *blocks]) + "\n", missing)


def _is_unreadable(page: pdfium.PdfPage, text: str, pictures: list[pdfium.PdfObject]) -> bool:
    """Whether the page shows something, but has no text that stands for it."""
    letters = "".join(text.split())
    if not letters:
        return next(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]), None) is not None
    boxes = (picture.get_bounds() for picture in pictures)
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    is_scan = len(letters) < _STAMP_CHARACTERS and covered > page.get_width() * page.get_height() / 2
    return bool(is_scan or len(_NO_LETTER.findall(letters)) > len(letters) / 2)


def _text(page: pdfium.PdfPage) -> str:
    """The words in the order in which they are drawn, which keeps the columns of an article apart."""
    with closing(page.get_textpage()) as characters:
        words = list(_words(characters))
    if not words:
        return ""
    margin = min(word.left for word in words)
    # A little narrower than the mean letter, so that a cell's text seldom runs into the next column.
    letter = 0.8 * sum(word.right - word.left for word in words) / sum(len(word.text) for word in words) or 1
    lines, last = [""], None
    for word in words:
        column = min(round((word.left - margin) / letter), _WIDEST_LINE)
        if last is None or abs(word.middle - last.middle) > last.height / 2:
            lines.append(" " * column + word.text)
        elif word.left - last.right > 0.8 * last.height:
            lines[-1] = f"{lines[-1]}  ".ljust(column) + word.text
        else:
            lines[-1] += f" {word.text}"
        last = word
    return "\n".join(lines[1:])


def _words(characters: pdfium.PdfTextPage) -> Iterator[_Word]:
    # By single characters, since the places in the page's whole text are not always those of its characters.
    text = "".join(chr(raw.FPDFText_GetUnicode(characters, index)) for index in range(characters.count_chars()))
    for found in re.finditer(r"[^\s\x02]+\x02?", text):  # \x02 is a hyphen at the end of a line
        first, last = (characters.get_charbox(index, loose=True) for index in (found.start(), found.end() - 1))
        word = found[0].replace("\x02", "-").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        (left, bottom, right, top), (last_left, last_bottom, last_right, last_top) = first, last
        angle = raw.FPDFText_GetCharAngle(characters, found.start())
        if 1 < angle < 2:  # it runs down the page
            yield _Word(word, -top, -last_bottom, (left + right) / 2, right - left)
        elif 4 < angle < 5:  # it runs up, as on a page that is turned for a wide table
            yield _Word(word, bottom, last_top, (left + right) / 2, right - left)
        else:
            yield _Word(word, min(left, last_left), max(right, last_right), (bottom + top) / 2, top - bottom)


def _annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """What people have filled in or written on the page. It is not part of the page's own text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        comment = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
        if kind == raw.FPDF_ANNOT_WIDGET and document.formenv:
            name = _string(partial(raw.FPDFAnnot_GetFormFieldName, document.formenv, annotation))
            if value := _string(partial(raw.FPDFAnnot_GetFormFieldValue, document.formenv, annotation)):
                yield f"Form field {name}: {value}"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and comment:
            yield f"Comment: {comment}"
        raw.FPDFPage_CloseAnnot(annotation)


def _string(fill: Callable[[object, int], int]) -> str:
    """The text from a function of PDFium that is called once for the size, and once to fill a buffer."""
    buffer = ctypes.create_string_buffer(fill(None, 0))
    fill(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())

"""Word files, and the older and open office formats, as Markdown that has no emphasis and no escapes.

The library's own Markdown has both. They would hide a phrase from `search`, and a secret from masking.
"""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.dom.minidom import parseString
from xml.etree.ElementTree import fromstring
from xml.parsers.expat import ParserCreate
from zipfile import ZipFile

import anydoc

from runs.engine.documents.exchange import LOCKED, Request, Unreadable
from runs.engine.documents.layout import joined, note, table

_BESIDE_THE_BODY = re.compile(r"word/(header|footer|comment)s?\d*\.xml")
_BODY = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
# The library drops the raising of a digit, which would turn ten cubed into 103.
_RAISED = rb'"superscript" ?/>(?:<[^<>]*/>)*</w:rPr>\s*<w:t(?: [^<>]*)?>'
# Word may keep one raised number in several runs of text.
_GOES_ON = rb"[^<]*</w:t></w:r>(?:<[^<>]*/>)*<w:r(?: [^<>]*)?><w:rPr>(?:<[^<>]*/>)*<w:vertAlign w:val=" + _RAISED
_RAISED_NUMBER = re.compile(rb"(%b)(?=[-\d])((?:%b)*)" % (_RAISED, _GOES_ON))
# It drops these too, which would turn 10-15 into 1015, and 5 µg into 5 g.
_UNBROKEN_HYPHEN = re.compile(rb"<w:noBreakHyphen ?/>")
_SYMBOL = re.compile(rb"<w:sym [^<>]*/>")
_IN_SYMBOL_FONT = {b"2D": "-", b"6D": "µ", b"A3": "≤", b"B0": "°", b"B1": "±", b"B3": "≥", b"B9": "≠", b"BB": "≈"}
# And a table's rows that are inside a content control, as a form's repeating rows are.
_ROW_IN_CONTROL = re.compile(rb"<w:sdtContent>\s*(?:<[^<>]*/>\s*)*<w:tr[ >]")
_WORD_NOTES = {
    rb"<w:(?:ins|del|moveFrom|moveTo)[ >]": "It has tracked changes. The text is as if all were accepted.",
    rb"<w:vanish ?/>": "It has hidden text, which is shown here like the rest.",
    rb"<pic:pic[ >]|<v:imagedata |<c:chart |<dgm:relIds ": "Pictures, charts and diagrams are left out.",
    rb"<o:OLEObject |<w:altChunk ": "Embedded files are left out.",
}
_SHEET_NOTE = (
    "Hidden sheets, rows and columns, comments, charts, and formulas with no stored value may be left out. "
    "Save the file as .xlsx to read all its cells, or to compute with them."
)
_OTHER_NOTE = "Headers, footers, comments, pictures and deleted text may be left out."


def word_text(data: bytes) -> str:
    body, beside, copy = b"", [], io.BytesIO()
    with ZipFile(io.BytesIO(data)) as archive, ZipFile(copy, "w") as marked:
        for name in sorted(archive.namelist()):
            part = archive.read(name)
            if _BODY.fullmatch(name):
                body += (part := _spelt_out(part))
            elif found := _BESIDE_THE_BODY.fullmatch(name):
                beside += [f"{found[1].capitalize()}: {text}" for text in _paragraphs(_spelt_out(part))]
            marked.writestr(name, part)
    notes = [note(sentence) for sign, sentence in _WORD_NOTES.items() if re.search(sign, body)]
    return joined([*notes, _text(copy.getvalue()), "\n".join(dict.fromkeys(beside))]) + "\n"


def _spelt_out(part: bytes) -> bytes:
    """The part, with whatever the library would silently drop put in a form that it reads."""
    if _ROW_IN_CONTROL.search(part):
        document = parseString(part)
        for row in document.getElementsByTagName("w:tr"):
            place: Any = row
            while (content := place.parentNode).nodeName == "w:sdtContent":
                place = content.parentNode
            if place is not row:
                place.parentNode.insertBefore(row, place)
        part = document.toxml("utf-8")
    part = _UNBROKEN_HYPHEN.sub(b"<w:t>-</w:t>", _SYMBOL.sub(_symbol, part))
    return _RAISED_NUMBER.sub(rb"\1^\2", part)


def _symbol(element: re.Match[bytes]) -> bytes:
    code = re.search(rb'w:char="..(..)"', element[0]) if b'w:font="Symbol"' in element[0] else None
    return f"<w:t>{_IN_SYMBOL_FONT.get(code[1].upper() if code else b'', '[Symbol]')}</w:t>".encode()


def office_text(data: bytes, request: Request) -> str:
    has_sheets = anydoc.format_from_bytes(data) in ("xlsx", "ods")  # to the library, every Excel format is "xlsx"
    if has_sheets and request.is_for_program:
        raise Unreadable("would give a command rounded numbers, and no hidden cells. Save it as .xlsx")
    return joined([note(_SHEET_NOTE if has_sheets else _OTHER_NOTE), _text(data)]) + "\n"


def _paragraphs(part: bytes) -> Iterator[str]:
    for paragraph in fromstring(part).iterfind(".//{*}p"):
        pieces = (each.text or " " for each in paragraph.iter() if each.tag.endswith(("}t", "}tab", "}br")))
        if text := "".join(pieces).strip():
            yield text


def _require_sound_xml(data: bytes) -> None:
    """Raises ExpatError. The library would read a damaged part up to the damage, and say nothing."""
    with ZipFile(io.BytesIO(data)) as archive:
        for part in archive.infolist():
            if part.filename.endswith(".xml") and part.file_size:
                ParserCreate().Parse(archive.read(part), True)


def _text(data: bytes) -> str:
    try:
        document = anydoc.to_document(data)
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable("unpacks to more than can be read. Split it into smaller files") from None
    if data.startswith(b"PK"):
        _require_sound_xml(data)
    text = _blocks(document.blocks)
    if document.assets and not text:
        raise Unreadable("has no text, only pictures. If it is a scan, run it through OCR first")
    return joined([text, *(f"[^{each.id}]: {_blocks(each.blocks)}" for each in document.notes)])


def _blocks(blocks: Iterable[anydoc.Block], between: str = "\n\n") -> str:
    return between.join(text for block in blocks if (text := _block(block)).strip())


def _block(block: anydoc.Block) -> str:
    if block.table:
        return table(
            [[_blocks(slot.cell.blocks, "\n") if slot.cell else "" for slot in row] for row in block.table.grid]
        )
    if items := block.list:
        return "\n".join(
            f"{item.marker_label or _marker(items.marker, number)} " + _blocks(item.blocks, "\n").replace("\n", "\n   ")
            for number, item in enumerate(items.items, items.start)
        )
    text = block.text or _blocks(block.blocks or ()) or _inlines(block.content or ())
    return f"{'#' * block.level} {text}" if block.level and text else text


def _marker(kind: str, number: int) -> str:
    """A list item's label as Word shows it, since the text may refer to "clause (iv)"."""
    label = str(number)
    if kind.endswith("alpha"):
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif kind.endswith("roman") and number < 40:
        label = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return "-" if kind == "bullet" else f"{label.upper() if kind.startswith('upper') else label}."


def _inlines(inlines: Iterable[anydoc.Inline]) -> str:
    return "".join(map(_inline, inlines))


def _inline(inline: anydoc.Inline) -> str:
    match inline.kind:
        case "link":
            text, target = _inlines(inline.content or ()), inline.target
            return f"[{text}]({target.value})" if target and target.kind == "external" else text
        case "image":
            return f"[Picture: {inline.alt}]" if inline.alt else ""
        case "note_ref":
            return f"[^{inline.note_id}]"
        case "line_break":
            return "\n"
        case "checkbox":
            return "☒" if inline.checked else "☐"
        case "math":
            return f"${inline.text}$"
        case _:
            return f"~~{inline.text}~~" if inline.style and inline.style.strike else inline.text or ""

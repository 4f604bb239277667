"""Bytes as text, and small repairs of text."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, replace

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WIDE = ("utf-16", "utf-32")
# Python lists these among its encodings, but no file is saved in them.
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "charmap")
_PDF_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]*%PDF-\d")
_PDF_END = re.compile(rb"startxref\s+\d+\s+%%EOF[\s\0]*\Z")
_ZIPPED_PART = re.compile(rb"PK\x03\x04.{26}(?:word/|xl/|ppt/|docProps/|mimetypeapplication/vnd\.oasis)", re.DOTALL)
_OLD_OFFICE_STREAMS = ("WordDocument", "Workbook", "PowerPoint Document", "EncryptedPackage")
_SURROGATES = re.compile("[\ud800-\udfff]")


class NotText(ValueError):
    """Bytes cannot be read as text. The message continues a sentence that begins with the file's name."""


class Binary(NotText):
    """The bytes were never text."""


class NotPlainText(Binary):
    """The bytes are a document, whose text only `runs.engine.documents` can give."""


@dataclass(frozen=True)
class Encoding:
    """How a file is saved."""

    name: str
    mark: bytes = b""
    is_guess: bool = False
    is_damaged: bool = False  # some bytes are not valid in it
    overrules: bool = False  # the caller named another encoding, which the bytes plainly do not have

    @property
    def is_wide(self) -> bool:
        return self.name.startswith(_WIDE)

    @property
    def errors(self) -> str:
        """The error handler with which damaged bytes pass through as lone surrogates, where they can."""
        return "strict" if self.is_wide else "surrogateescape"

    def __str__(self) -> str:
        return f"{self.name} with a byte order mark" if self.mark else self.name


@dataclass(frozen=True)
class TextFile:
    """A file's bytes, and their text exactly as saved: with its own line ends, and without the mark."""

    data: bytes
    raw: str
    encoding: Encoding

    @property
    def text(self) -> str:
        text = unix_lines(self.raw)
        return repair(text) if self.encoding.is_damaged else text


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def repair(text: str) -> str:
    """Replace lone surrogates, which no database or socket accepts."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def odd_space_hint(text: str) -> str:
    """For a syntax error: text copied from a page or a chat can hold spaces that only look like one."""
    found = re.search(r"(?:^[ -]*|[:=,] ?)[\xa0\u2003\u202f\u3000\u200b]", text, re.MULTILINE)
    if not found:
        return ""
    line = text.count("\n", 0, found.start()) + 1
    return f" Line {line} has a no-break or other special space: type a plain one."


def codec_name(name: str) -> str | None:
    """Python's own name for an encoding of text files, or None if there is no such encoding."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return None
    known = codecs.lookup(name).name
    return None if known in _NOT_FOR_FILES else known


def is_pdf(data: bytes) -> bool:
    """A PDF may have anything before its header. Then its end tells it from a text that only quotes a header."""
    return bool(_PDF_START.match(data, 0, 1_024) or (b"%PDF-" in data[:1_024] and _PDF_END.search(data[-1_024:])))


def is_document(data: bytes) -> bool:
    """Whether the bytes are a PDF or an office program's file, sound or not. Nothing is parsed to tell."""
    if data.startswith(b"PK\x03\x04"):
        return _ZIPPED_PART.search(data) is not None
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return any(name.encode("utf-16-le") in data for name in _OLD_OFFICE_STREAMS)
    return is_pdf(data)


def empty_text_file(encoding: str | None = None) -> TextFile:
    """A new, empty file. It has a byte order mark if the encoding's name asks for one, as `utf-16` does."""
    return decode("".encode(encoding or "utf-8"), encoding)


def decode(data: bytes, encoding: str | None = None) -> TextFile:
    """Decode a file, in the named encoding unless it is plainly UTF-8, UTF-16 or UTF-32. Raises NotText."""
    if is_document(data):
        raise NotPlainText("is a PDF or an office document, not plain text")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    saved = Encoding(_MARKS[mark], mark) if mark else _detect(data)
    if encoding:
        saved = _as_named(saved, encoding, data)
    try:
        raw = data[len(mark) :].decode(saved.name, saved.errors)
    except UnicodeDecodeError as error:
        raise NotText(f"is damaged {saved.name} text (at byte {error.start})") from None
    return TextFile(data, raw, replace(saved, is_damaged=repair(raw) != raw))


def _detect(data: bytes) -> Encoding:
    # The library would call a coloured log binary. It is asked about NULs, which may mean UTF-16.
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            data.decode()
            return Encoding("utf-8")
    import chardet  # here, because few files get this far and every command would pay for the import

    found = chardet.detect(
        data,
        max_bytes=len(data),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["shift_jis_2004"],  # it reads a backslash as a yen sign, which cp932 does not
        prefer_superset=True,
        compat_names=False,
    )
    if not found["encoding"]:
        raise Binary(f"is a binary file ({found['mime_type']}), not text")
    name = codecs.lookup(found["encoding"]).name
    return Encoding(name, is_guess=name != "utf-8")


def _as_named(found: Encoding, encoding: str, data: bytes) -> Encoding:
    """A name corrects a guess. It never makes a Unicode file another kind, so no file gets a mix of two encodings."""
    named = Encoding(codecs.lookup(encoding).name.removesuffix("-sig"))
    if found.name in (named.name, f"{named.name}-le", f"{named.name}-be"):
        return replace(found, is_guess=False)
    if not data or (named.is_wide == found.is_wide and (found.is_guess or data.isascii())):
        return Encoding(f"{named.name}-le") if named.name in _WIDE else named
    return replace(found, is_guess=False, overrules=True)

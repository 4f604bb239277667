"""Bytes as text, and small repairs of text."""

import codecs
import re
from dataclasses import dataclass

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
_UNKNOWN_BINARY = "application/octet-stream"
_SURROGATES = re.compile("[\ud800-\udfff]")


class NotText(ValueError):
    """Bytes cannot be read as text. The message continues a sentence that begins with the file's name."""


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
class Document:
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


def empty_document(encoding: str | None = None) -> Document:
    """A new, empty file. It has a byte order mark if the encoding's name asks for one, as `utf-16` does."""
    return decode("".encode(encoding or "utf-8"), encoding)


def decode(data: bytes, encoding: str | None = None) -> Document:
    """Decode a file, in the named encoding unless it is plainly UTF-8, UTF-16 or UTF-32. Raises NotText."""
    named = codecs.lookup(encoding).name.removesuffix("-sig") if encoding else ""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    name, is_guess = (_MARKS[mark], False) if mark else _detect(data, named)
    overrules = False
    if named and named not in (name, name.removesuffix("-le").removesuffix("-be")):
        differs_in_width = bool(data) and name.startswith(_WIDE) != named.startswith(_WIDE)
        overrules = differs_in_width or not (is_guess or data.isascii())
        name = name if overrules else _with_byte_order(named)
    body = data[len(mark) :]
    try:
        raw, is_damaged = body.decode(name), False
    except UnicodeDecodeError:
        raw, is_damaged = _decode_damaged(body, name), True
    return Document(data, raw, Encoding(name, mark, is_guess and not named, is_damaged, overrules))


def _detect(data: bytes, named: str) -> tuple[str, bool]:
    """The encoding of bytes that have no mark, and whether it is a guess."""
    # Valid UTF-8 is never guessed at. NULs may mean UTF-16, though, and a PDF can be all ASCII.
    is_utf8 = _is_utf8(data)
    if is_utf8 and b"\0" not in data and not data.startswith(b"%PDF-"):
        return "utf-8", False
    import chardet  # here, because few files get this far and every command would pay for the import

    found = chardet.detect(
        data,
        max_bytes=len(data),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["shift_jis_2004"],  # it reads a backslash as a yen sign, which cp932 does not
        prefer_superset=True,
        compat_names=False,
    )
    if found["encoding"]:
        name = codecs.lookup(found["encoding"]).name
        return ("utf-8", False) if is_utf8 and not name.startswith(_WIDE) else (name, True)
    if found["mime_type"] != _UNKNOWN_BINARY:
        raise NotText(f"is a binary file ({found['mime_type']}), not text")
    # A short text with a control character or two looks binary. Whoever names its encoding knows better.
    if named.startswith(_WIDE) or (named and b"\0" not in data):
        return _with_byte_order(named), True
    raise NotText("is a binary file, not text")


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _with_byte_order(name: str) -> str:
    return f"{name}-le" if name in _WIDE else name


def _decode_damaged(body: bytes, name: str) -> str:
    try:
        return body.decode(name, Encoding(name).errors)
    except UnicodeDecodeError as error:
        raise NotText(f"is damaged {name} text (at byte {error.start})") from None

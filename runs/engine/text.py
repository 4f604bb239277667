"""Decode text files as people save them, and encode them back the same way."""

import codecs
import re
from dataclasses import dataclass

import charset_normalizer

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LEGACY = [
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("mac_roman", "koi8_r", "cp932", "euc_jp", "gb18030", "big5", "cp949", "cp874"),
]
_CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_SURROGATES = re.compile("[\ud800-\udfff]")
_SAMPLE = 65_536
LINE_END = re.compile(r"\r\n|\r|\n")


class NotText(ValueError):
    pass


@dataclass(frozen=True)
class Document:
    """A file's text exactly as saved, with what is needed to save it again."""

    raw: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @property
    def text(self) -> str:
        return repair(unix_lines(self.raw))

    def in_own_line_ends(self, text: str) -> str:
        first = LINE_END.search(self.raw)
        return unix_lines(text).replace("\n", first.group()) if first else text

    def encode(self, raw: str) -> bytes:
        return self.mark + raw.encode(self.encoding, "surrogateescape")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def repair(text: str) -> str:
    """Replace lone surrogates, which no database or socket accepts."""
    return _SURROGATES.sub("\ufffd", text)


def decode(data: bytes) -> Document:
    mark, encoding = next(((m, e) for m, e in _MARKS if data.startswith(m)), (b"", _unmarked_utf16(data)))
    body = data[len(mark) :]
    if encoding not in (None, "utf-8"):
        try:
            return Document(body.decode(str(encoding)), str(encoding), mark)
        except UnicodeDecodeError as error:
            raise NotText(f"is damaged {encoding} text (at byte {error.start})") from None
    sample = body[:_SAMPLE]
    if b"\0" in sample or len(_CONTROLS.findall(sample)) > 2 + len(sample) // 20:
        raise NotText("is a binary file, not text")
    raw = body.decode("utf-8", "surrogateescape")
    broken = len(_SURROGATES.findall(raw))
    # A few bad bytes among good UTF-8 are damage, not another encoding.
    if not broken or mark or len(raw) - len(raw.encode("ascii", "ignore")) > 4 * broken:
        return Document(raw, "utf-8", mark)
    encoding = _legacy_encoding(body)
    return Document(body.decode(encoding, "surrogateescape"), encoding)


def _unmarked_utf16(data: bytes) -> str | None:
    sample = data[:_SAMPLE]
    if len(data) % 2 or b"\0" not in sample:
        return None
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    encoding = "utf-16-le" if odd > even else "utf-16-be"
    text = sample.decode(encoding, "ignore")
    if max(even, odd) > len(sample) // 20 and "".join(text.split()).isprintable():
        return encoding
    return None


def _legacy_encoding(body: bytes) -> str:
    # Lines of plain ASCII say nothing about the encoding, and drown those that do.
    telling = b"\n".join(line for line in body.splitlines() if not line.isascii())[:_SAMPLE]
    guesses = charset_normalizer.from_bytes(telling, cp_isolation=_LEGACY)
    best = guesses.best()
    if best is None:
        return "cp1252"
    # Short Western text fits many code pages equally well; this one is by far the commonest.
    western = any("cp1252" in g.could_be_from_charset and g.chaos <= best.chaos for g in guesses)
    return "cp1252" if western else best.encoding

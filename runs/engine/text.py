"""Decode text files as people save them, and encode them back the same way."""

import codecs
import re
import unicodedata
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
# What a run of non-ASCII characters looks like in ordinary text, commonest encoding first.
_ORDINARY = {
    # Accents and signs come a few at a time.
    "cp1252": re.compile(r"(?![\xc0-\xff]{3})[\xc0-\xff\xa0œ€£¥©®°±§«»µ²·…\u2013-\u2022]{1,3}"),
    # A word has its capital at the front.
    "cp1251": re.compile(r"«?[\u0401\u0410-\u042f]?[\u0430-\u044f\u0451]*»?|[\u2013\u2014№]"),
    "cp932": re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff01-\uff5e]+"),
    "gb2312": re.compile(r"[\u3000-\u303f\u4e00-\u9fff\uff01-\uff5e\u2014-\u2026]+"),
}
_FEW_BYTES = 24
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


def odd_space_hint(text: str) -> str:
    """For a syntax error: text copied from a page or a chat can hold spaces that only look like one."""
    found = re.search(r"(?:^[ -]*|[:=,] ?)[\xa0\u2003\u202f\u3000\u200b]", text, re.MULTILINE)
    if not found:
        return ""
    line = text.count("\n", 0, found.start()) + 1
    return f" Line {line} has a no-break or other special space: type a plain one."


def decode(data: bytes) -> Document:
    mark, encoding = next(((m, e) for m, e in _MARKS if data.startswith(m)), (b"", _unmarked_utf16(data)))
    body = data[len(mark) :]
    if encoding not in (None, "utf-8"):
        try:
            return Document(body.decode(str(encoding)), str(encoding), mark)
        except UnicodeDecodeError as error:
            raise NotText(f"is damaged {encoding} text (at byte {error.start})") from None
    if _is_binary(body[:_SAMPLE]):
        raise NotText("is a binary file, not text")
    raw = body.decode("utf-8", "surrogateescape")
    broken = len(_SURROGATES.findall(raw))
    # A few bad bytes among good UTF-8 are damage, not another encoding.
    if not broken or mark or len(raw) - len(raw.encode("ascii", "ignore")) > 4 * broken:
        return Document(raw, "utf-8", mark)
    encoding = _legacy_encoding(body)
    return Document(body.decode(encoding, "surrogateescape"), encoding)


def _is_binary(sample: bytes) -> bool:
    nuls, controls = sample.count(0), len(_CONTROLS.findall(sample))
    if not nuls:
        return controls > 2 + len(sample) // 20
    # Logs and exports can hold a stray NUL in otherwise clean text. The sample may end inside a character.
    return bool(controls) or nuls > len(sample) // 40 or "\ufffd" in sample.decode("utf-8", "replace")[:-1]


def _unmarked_utf16(data: bytes) -> str | None:
    sample = data[:_SAMPLE]
    if len(data) % 2 or b"\0" not in sample:
        return None
    readings = {encoding: sample.decode(encoding, "ignore") for encoding in ("utf-16-le", "utf-16-be")}
    plain = {
        encoding: len(text.encode("ascii", "ignore"))
        for encoding, text in readings.items()
        if not any(unicodedata.category(c) in ("Cc", "Cn", "Co") and c not in "\t\n\r\f\x1b" for c in set(text))
    }
    if not plain:
        return None
    encoding = max(plain, key=plain.__getitem__)
    if plain[encoding] > len(sample) // 4:
        return encoding
    # Any pairs of ASCII bytes read as Chinese, so other scripts need more to show for it.
    is_other_script = re.search(rb"[^\0\t\n\r -~]", sample) and re.search("[ \n]", readings[encoding])
    return encoding if is_other_script else None


def _legacy_encoding(body: bytes) -> str:
    # Lines of plain ASCII say nothing about the encoding, and drown those that do.
    telling = b"\n".join(line for line in body.splitlines() if not line.isascii())[:_SAMPLE]
    guesses = charset_normalizer.from_bytes(telling, cp_isolation=_LEGACY)
    best = guesses.best()
    # A few words are too little for statistics, which then take Russian or Chinese for Korean.
    is_short = len(telling) - len(telling.decode("ascii", "ignore")) <= _FEW_BYTES
    if is_short and (ordinary := _ordinary_encoding(telling)):
        return ordinary
    if best is None:
        return "cp1252"
    # Short Western text fits many code pages equally well; this one is by far the commonest.
    western = any("cp1252" in g.could_be_from_charset and g.chaos <= best.chaos for g in guesses)
    return "cp1252" if western else best.encoding


def _ordinary_encoding(data: bytes) -> str | None:
    for encoding, run in _ORDINARY.items():
        if all(map(run.fullmatch, re.findall(r"[^\0-\x7f]+", data.decode(encoding, "replace")))):
            # The superset, so that an edit can add any character.
            return "gb18030" if encoding == "gb2312" else encoding
    return None

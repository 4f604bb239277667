"""What a tool says about how people should be shown its output."""

from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import PurePosixPath

from runs.engine.values import Json


class Format(StrEnum):
    BY_SHAPE = auto()  # the value's own shape decides: a list of records is a table, for one
    TEXT = auto()  # shown as it stands, as source code must be
    MARKDOWN = auto()
    DOCUMENT = auto()  # Markdown's headings and tables, around text in which `*` and `_` mean nothing
    CSV = auto()
    TERMINAL = auto()  # `{exit_code, output}`
    HITS = auto()  # `{items: [{path, line, text}], truncated}`


@dataclass(frozen=True)
class Display:
    content: Json = None  # the part of the output that is worth reading, unless the summary says it all
    format: Format = Format.BY_SHAPE
    summary: str = ""  # a sentence or two, with names between backticks


_FORMATS = {
    **dict.fromkeys((".md", ".markdown"), Format.MARKDOWN),
    ".pdf": Format.TEXT,  # its columns are kept apart with spaces
    **dict.fromkeys((".docx", ".doc", ".odt", ".pptx", ".ppt", ".odp"), Format.DOCUMENT),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), Format.DOCUMENT),
    **dict.fromkeys((".csv", ".tsv"), Format.CSV),
}


def format_of_file(path: str, otherwise: Format = Format.TEXT) -> Format:
    return _FORMATS.get(PurePosixPath(path).suffix.lower(), otherwise)

"""What agentui and the process that parses a document say to each other, and the limits on that process."""

from dataclasses import dataclass

from runs.engine.text import NotText

MOST_SECONDS = 60  # of processor time
MOST_MEMORY = 1_000_000_000
MOST_UNPACKED_BYTES = 100_000_000
MOST_CHARACTERS = 32_000_000
# One of the marks of `runs.engine.marks`, so a text that lacks a page is never passed on as if it were whole.
PICTURE_MARK = "[image content, which is not kept]"


class Unreadable(NotText):
    """A document has no text to give. The message continues a sentence that begins with the document's name."""


LOCKED = "is locked with a password. Save a copy that has none"
DAMAGED = "is damaged, or is not a kind of document that can be read. Open it and save it again"
TOO_LARGE = f"needs more than {MOST_MEMORY // 10**9} GB of memory when it is unpacked. Split it into smaller files"


@dataclass(frozen=True)
class Request:
    sheet: str | None = None  # only this sheet of a workbook
    as_csv: bool = False  # a sheet's stored values, for a program
    is_for_program: bool = False  # as CSV if it is a workbook, and otherwise as text
    is_web_page: bool = False  # the bytes are HTML, in UTF-8


@dataclass(frozen=True)
class Reading:
    text: str
    missing: str = ""  # which pages could not be read; it continues a sentence, as an error does

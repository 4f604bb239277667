"""How a call uses a text file, when it must name the file's encoding, and where text may not go."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from runs.engine.text import Encoding, codec_name
from runs.engine.values import Json, shorten

_DOCUMENT_NAME = re.compile(r"\.(pdf|doc[xm]?|xls[xmb]?|pptx?|od[tsp])\Z", re.IGNORECASE)


@dataclass(frozen=True)
class TextUse:
    """What a call does with the file in its `path` argument."""

    action: Literal["read", "change", "replace"]
    encoding: str | None  # its `encoding` argument
    text: str | None = ""  # what it puts into the file, or None if an earlier step gives that

    def encoding_refusal(self, path: str, saved: Encoding) -> str | None:
        """Why the text cannot go into a file that is saved in this way. A wrong guess would garble it for good."""
        if saved.overrules and self.action != "replace":
            return f"`{path}` is saved as {saved}, not as {self.encoding}. Leave out `encoding`."
        if saved.is_guess and not saved.is_wide and (self.text is None or not self.text.isascii()):
            return (
                f"`{path}` is not saved as Unicode, and the new text {'may have' if self.text is None else 'has'} "
                f"characters outside ASCII. Say in `encoding` how the file is saved: it looks like {saved.name}."
            )
        return None


def has_document_name(path: str) -> bool:
    return _DOCUMENT_NAME.search(path) is not None


def text_over_document(path: str) -> str:
    return (
        f"`{path}` is the place of a PDF or an office document, and plain text there would not open as one. "
        "Save the text under another name, such as one that ends in .md or .csv."
    )


def encoding_faults(args: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    if "encoding" in args and not codec_name(args["encoding"]):
        name = shorten(args["encoding"])
        yield "encoding", f"There is no encoding `{name}`. Use a name such as utf-8, utf-16, cp1252 or cp932."

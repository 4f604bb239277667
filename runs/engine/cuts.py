"""The ways in which a step can succeed with only a part of what it was to read, give or change."""

import re
from enum import StrEnum

from runs.engine.values import MAX_OUTPUT_BYTES, Json, as_text

_NOT_KEPT = re.compile(r"\[(?:image|audio|resource) content, which is not kept\]")
_NO_MIDDLE = re.compile(r"\n\[cut: \d+ more characters\]\n")
# JSON needs up to six bytes for a character, so a command's output that was fitted into the limit can be this short.
_SHORTEST_FITTED = MAX_OUTPUT_BYTES // 7


class Cut(StrEnum):
    # The step's output is not whole.
    TOO_LONG = "too_long"
    NO_MIDDLE = "no_middle"
    INCOMPLETE = "incomplete"
    NOT_TEXT = "not_text"
    # The step's own work is not whole.
    INPUT = "input"
    UNREAD = "unread"
    FILES_SKIPPED = "files_skipped"
    FILES_KEPT = "files_kept"

    @property
    def is_of_output(self) -> bool:
        """Whether it does harm only if something needs the output."""
        return self in (Cut.TOO_LONG, Cut.NO_MIDDLE, Cut.INCOMPLETE, Cut.NOT_TEXT)

    @property
    def words(self) -> str:
        """The rest of a sentence that begins with the step's name."""
        return {
            Cut.TOO_LONG: "had more to give than a step can keep, so the end is missing",
            Cut.NO_MIDDLE: "printed more than 1 MB, so the middle is missing",
            Cut.INCOMPLETE: "gave an incomplete answer: it stopped at a limit, or passed over what it could not read",
            Cut.NOT_TEXT: "met content that is not text, such as a picture or a scanned page, which is missing",
            Cut.INPUT: "worked from a call whose result was cut or incomplete",
            Cut.UNREAD: "read only a part of a long result",
            Cut.FILES_SKIPPED: "skipped files that it could not search or change",
            Cut.FILES_KEPT: "left some files as they are",
        }[self]


def cut_in(tool: str, output: Json) -> Cut | None:
    """The cut that a tool's output tells of. Any tool, also an MCP server's, can say `"truncated": true`."""
    match tool, output:
        case _, {"truncated": True}:
            return Cut.INCOMPLETE
        case "run_command", {"output": str(text)} if len(text) > _SHORTEST_FITTED and _NO_MIDDLE.search(text):
            return Cut.NO_MIDDLE
        case "replace_in_files", {"skipped": [_, *_]}:
            return Cut.FILES_SKIPPED
        case "revert", {"left_out": [_, *_]}:
            return Cut.FILES_KEPT
    is_from_server = "." in tool
    return Cut.NOT_TEXT if is_from_server and _NOT_KEPT.search(as_text(output)) else None

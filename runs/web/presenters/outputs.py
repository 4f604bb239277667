"""A step's output in the form that suits it: a terminal block, or a search's hits by file."""

import re
from dataclasses import dataclass
from itertools import groupby

from pydantic import BaseModel

from runs.engine.toolkit.tool import Tool
from runs.engine.tools.replace_in_files import Replaced, ReplaceInFiles
from runs.engine.tools.search import Match, Matches
from runs.engine.tools.whole_files import CopyFile, Deleted, DeleteFile, MoveFile, Transferred
from runs.engine.values import Json, as_text, counted
from runs.state.events import if_kept

_TERMINAL_CHARACTERS = 20_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class _CommandOutput(BaseModel):
    exit_code: int | None  # None if the command was stopped
    output: str


@dataclass(frozen=True)
class Terminal:
    exit_code: int | None
    text: str  # the end of what was printed, since that is where a test run sums up
    is_longer: bool


@dataclass(frozen=True)
class Hits:
    by_file: list[tuple[str, list[Match]]]
    count: int
    is_truncated: bool


def terminal_of(output: Json) -> Terminal | None:
    if (ended := if_kept(_CommandOutput, output)) is None:
        return None
    text = _COLOUR.sub("", ended.output).rstrip()
    return Terminal(ended.exit_code, text[-_TERMINAL_CHARACTERS:], len(text) > _TERMINAL_CHARACTERS)


def hits_of(output: Json) -> Hits | None:
    if (found := if_kept(Matches, output)) is None:
        return None
    by_file = [(path, list(matches)) for path, matches in groupby(found.items, lambda match: match.path)]
    return Hits(by_file, len(found.items), found.truncated)


def in_words(tool: Tool | None, output: Json) -> str:
    """An output as text. What a file tool gives reads better as a sentence than as JSON."""
    if isinstance(tool, ReplaceInFiles) and (replaced := if_kept(Replaced, output)):
        heading = f"Replaced {counted(replaced.count, 'place')} in {counted(len(replaced.files), 'file')}:"
        return "\n".join([heading, *(f"{each.path} ({each.count:,})" for each in replaced.files)])
    if isinstance(tool, MoveFile | CopyFile) and (moved := if_kept(Transferred, output)):
        return f"{'Moved' if tool.moves else 'Copied'} {moved.path} to {moved.to} ({counted(moved.bytes, 'byte')})"
    if isinstance(tool, DeleteFile) and (deleted := if_kept(Deleted, output)):
        return f"Deleted {deleted.path}"
    return as_text(output, indent=2)


def skipped_files(output: Json) -> list[tuple[str, str]]:
    """The files that a step which picks its files by their content has passed over, each with the reason."""
    return [(each["path"], each["reason"]) for each in output.get("skipped", ())] if isinstance(output, dict) else []

"""Any tool's output in the form that suits it. The tool says what it can, and the value's shape decides the rest."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from django.urls import reverse
from pydantic import BaseModel, ValidationError

from runs.engine.checks.outputs import output_file
from runs.engine.marks import is_cut
from runs.engine.plans.references import MCP_TEXT, MCP_VALUE
from runs.engine.toolkit.bodies import exact_json
from runs.engine.toolkit.display import Display, Format, format_of_file
from runs.engine.toolkit.tool import Tool
from runs.engine.tools.search import Match, Matches
from runs.engine.values import CUT_MARK, Json
from runs.state.events import LoadedEvent, if_kept
from runs.state.run_state import RunState
from runs.state.step_state import StepState
from runs.web.presenters.tables import Table, table_in_any_text, table_in_csv, table_of_records, table_of_rows

# How many characters of an output are shown.
IN_A_LIST, ON_A_CARD, AS_A_RESULT = 4_000, 20_000, 100_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# The line under a table's head, or a heading that no comment in a program looks like.
_SURELY_MARKDOWN = re.compile(r"^\|(?: *:?-+:? *\|)+ *$|(?:\A|\n\n)#{2,4} \w.*\n\n", re.MULTILINE)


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


@dataclass(frozen=True)
class Markdown:
    text: str
    is_document: bool


@dataclass(frozen=True)
class Output:
    """What `parts/output.html` shows. It is cheap to make and to compare, since live pages do both all the time."""

    display: Display
    url: str  # of the whole output, as plain text or JSON
    is_text: bool
    room: int

    @property
    def is_cut(self) -> bool:
        return is_cut(self.display.content)

    def content(self) -> Terminal | Hits | Markdown | Table | Json:
        value, format = self.display.content, self.display.format
        if isinstance(value, str):
            return _in_text(value, format)
        if format is Format.TERMINAL:
            return terminal_of(value, self.room) or value
        if format is Format.HITS and (found := if_kept(Matches, value)):
            return Hits([(path, list(matches)) for path, matches in groupby(found.items, lambda match: match.path)])
        return _in_structure(value)


def output_of(
    tool: Tool | None, args: Mapping[str, Json], value: Json, url: str = "", room: int = ON_A_CARD
) -> Output | None:
    """`args` are the call's real arguments. None if the call gave nothing."""
    if value is None:
        return None
    display = Display(value)
    with suppress(ValidationError):  # it was cut, or has been removed from the record
        display = tool.display(args, value) if tool else display
    return Output(display, url, isinstance(value, str), room)


def output_of_step(state: RunState, number: int, step: StepState, room: int = ON_A_CARD) -> Output | None:
    """`step` is its state in the run or in the preview."""
    if step.output is None:
        return None
    call, url = state.planned.get(number), reverse("output", args=[state.run.pk, number])
    tool = call.tool if call and not call.is_loop else None  # a loop's output is a list of its tool's
    output = output_of(tool, step.resolved.args if step.resolved else {}, step.output, url, room)
    if call and output and output.display.format is Format.MARKDOWN and (file := output_file(call, state.planned)):
        # What a model writes for a source file would be garbled as Markdown.
        return replace(output, display=replace(output.display, format=format_of_file(file.path or "")))
    return output


def output_in_event(
    run: int, event: LoadedEvent, tool: Tool | None, args: Mapping[str, Json], room: int = ON_A_CARD
) -> Output | None:
    return output_of(tool, args, event.data.get("output"), reverse("event_output", args=[run, event.seq]), room)


def terminal_of(output: Json, room: int = ON_A_CARD) -> Terminal | None:
    if (ended := if_kept(_CommandOutput, output)) is None:
        return None
    text = _COLOUR.sub("", ended.output).rstrip()
    return Terminal(ended.exit_code, text[-room:], len(text) > room)


def skipped_files(output: Json) -> list[tuple[str, str]]:
    """The files that a step which picks its files by their content has passed over, each with the reason."""
    return [(each["path"], each["reason"]) for each in output.get("skipped", ())] if isinstance(output, dict) else []


def _in_text(text: str, format: Format) -> Markdown | Table | Json:
    if format is Format.CSV:
        # The last line of a text that was cut is only part of a row.
        return table_in_csv(text.removesuffix(CUT_MARK).rpartition("\n")[0] if is_cut(text) else text) or text
    if format is Format.BY_SHAPE and isinstance(parsed := exact_json(text), dict | list):
        return _in_structure(parsed)
    if format in (Format.MARKDOWN, Format.DOCUMENT) or (format is Format.BY_SHAPE and _SURELY_MARKDOWN.search(text)):
        return Markdown(text, format is not Format.MARKDOWN)
    return (format is Format.BY_SHAPE and table_in_any_text(text)) or text


def _in_structure(value: Json) -> Table | Json:
    """The value without what only wraps it."""
    if isinstance(value, dict) and MCP_TEXT in value:
        content = value.get(MCP_VALUE, {name: each for name, each in value.items() if name != MCP_TEXT})
        is_mergeable = isinstance(content, dict) and "text" not in content
        return {"text": value[MCP_TEXT]} | (content if is_mergeable else {"content": content})
    if isinstance(value, dict) and value.keys() == {"result"}:  # how MCP servers give what is not an object
        value = value["result"]
    if isinstance(value, str):
        return _in_text(value, Format.BY_SHAPE)
    return table_of_records(value) or table_of_rows(value) or value

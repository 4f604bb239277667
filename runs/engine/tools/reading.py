import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from pydantic import Field

from runs.engine.cuts import Cut
from runs.engine.documents.exchange import PICTURE_MARK, Reading, Request, Unreadable
from runs.engine.documents.reading import read_document
from runs.engine.policy.schema import Policy
from runs.engine.text import is_document
from runs.engine.toolkit.display import Display, Format, format_of_file
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import TextUse, encoding_faults
from runs.engine.toolkit.tool import Arguments, BuiltIn, PathUse, ToolContext, path_touch
from runs.engine.toolkit.workspace import DocumentFile, Workspace
from runs.engine.values import Json


class ReadArguments(Arguments):
    path: str = Field(min_length=1, description="The file, relative to the workspace.")
    start_line: int | None = Field(None, ge=1, description="The first line to read, counted from 1.")
    end_line: int | None = Field(None, ge=1, description="The last line to read.")
    encoding: str | None = Field(None, description="How the file is saved, as in `cp1252`, if the guess is wrong.")
    sheet: str | None = Field(None, description="Only this sheet of an .xlsx workbook.")
    format: Literal["csv"] | None = Field(
        None, description="One sheet as CSV for a program: numbers unrounded and without units, dates as 2030-12-31."
    )


class ReadFile(BuiltIn[ReadArguments]):
    name = "read_file"
    verb = "Read"
    only_reads_anywhere = True
    description = "Read a text file, or the text of a PDF, Word, spreadsheet or slides file, or some of its lines."
    arguments = ReadArguments
    contained = True

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        if "end_line" in args and args["end_line"] < args.get("start_line", 1):
            yield "end_line", "`end_line` comes before `start_line`."
        yield from encoding_faults(args)

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return path_touch(args, Access.READ, must_exist=True)

    def text_use(self, args: Mapping[str, Json]) -> TextUse:
        return TextUse("read", args.get("encoding"))

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        format = Format.CSV if args.get("format") == "csv" else format_of_file(args.get("path", ""))
        lacks_head = format is Format.CSV and args.get("start_line", 1) != 1
        return Display(output, Format.TEXT if lacks_head else format)

    def foreseen_output(self, args: Mapping[str, Json], workspace: Workspace) -> str:
        # A document raises DocumentFile here: pages ask for this often, and parsing one can take a minute.
        return _read_text(self.arguments.model_validate(args), workspace)

    async def run(self, args: ReadArguments, context: ToolContext) -> str:
        with suppress(DocumentFile):
            return await asyncio.to_thread(_read_text, args, context.workspace)
        reading = await document_text(context.workspace, args.path, Request(args.sheet, args.format == "csv"))
        text = await asyncio.to_thread(_lines, reading.text, args)
        if reading.missing and PICTURE_MARK in text:
            context.note_cut(Cut.NOT_TEXT)
        return text


async def document_text(workspace: Workspace, path: str, request: Request) -> Reading:
    """Raises ToolError."""
    data = await asyncio.to_thread(workspace.data, path)
    if not await asyncio.to_thread(is_document, data):
        raise ToolError(f"`{path}` is not a document. A command can open it by its name.")
    try:
        return await read_document(data, request)
    except Unreadable as error:
        raise ToolError(f"`{path}` {error}.") from None


def _read_text(args: ReadArguments, workspace: Workspace) -> str:
    text_file = workspace.read(args.path, encoding=args.encoding)
    if refusal := TextUse("read", args.encoding).encoding_refusal(args.path, text_file.encoding):
        raise ToolError(refusal)
    if args.sheet is not None or args.format:
        raise ToolError(f"`{args.path}` is plain text, not an .xlsx workbook. Leave out `sheet` and `format`.")
    return _lines(text_file.text, args)


def _lines(text: str, args: ReadArguments) -> str:
    if args.start_line is None and args.end_line is None:
        return text
    # Not splitlines(), which also breaks at form feeds and would disagree with editors.
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    first, count = (args.start_line or 1) - 1, len(lines) - (not lines[-1])
    if first and first >= count:
        raise ToolError(f"`{args.path}` has only {count} lines, so there is no line {args.start_line}.")
    return "".join(lines[first : args.end_line])

import asyncio
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from runs.engine.policy.schema import Policy
from runs.engine.text import LINE_END, Document, decode, unix_lines
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.preview import Preview, text_diff
from runs.engine.toolkit.tool import MULTILINE, Arguments, BuiltIn, ToolContext, Touch, path_touch, schema_of
from runs.engine.toolkit.workspace import MissingFile, Workspace
from runs.engine.values import Json


class FileArguments(Arguments):
    path: str = Field(min_length=1, description="The file, relative to the workspace.")


class Written(BaseModel):
    path: str
    bytes: int


F = TypeVar("F", bound=FileArguments)


class _FileChange(BuiltIn[F]):
    """The preview and the write come from the same `new_bytes`, so what is shown is what is written."""

    side_effect = True
    output = schema_of(Written)

    @abstractmethod
    def new_bytes(self, args: F, workspace: Workspace) -> bytes: ...

    def preview(self, args: Mapping[str, Json], workspace: Workspace) -> Preview:
        parsed = self.arguments.model_validate(args)
        path = workspace.resolve(parsed.path, Access.WRITE)
        try:
            before, note = workspace.read(path).text, "Changes the file"
        except MissingFile:
            before, note = "", "Makes a new file"
        except ToolError as error:
            return Preview(path=path, note=f"Changes a file whose text cannot be shown. {error}")
        return text_diff(path, note, before, _text(self.new_bytes(parsed, workspace)))

    async def run(self, args: F, context: ToolContext) -> Written:
        def write() -> Written:
            data = self.new_bytes(args, context.workspace)
            return Written(path=context.workspace.write(args.path, data), bytes=len(data))

        return await asyncio.to_thread(write)


def _text(data: bytes) -> str:
    try:
        return decode(data).text
    except ValueError:
        return unix_lines(data.decode("utf-8", "replace"))


def _encoded(document: Document, raw: str, path: str) -> bytes:
    try:
        return document.encode(raw)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(f"`{path}` is saved as {document.encoding}, which has no `{character}`.") from None


class WriteArguments(FileArguments):
    content: str = Field(description="The text to write.", json_schema_extra=MULTILINE)
    mode: Literal["replace", "append"] = Field("replace", description="Replace the file, or add to its end.")


class WriteFile(_FileChange[WriteArguments]):
    name = "write_file"
    description = "Write a text file. Missing folders are made."
    arguments = WriteArguments

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[Touch]:
        return path_touch(args, Access.WRITE)

    def new_bytes(self, args: WriteArguments, workspace: Workspace) -> bytes:
        if args.mode == "replace":
            return args.content.encode()
        try:
            document = workspace.read(args.path, Access.WRITE)
        except MissingFile:
            document = Document("")
        return _encoded(document, document.raw + document.in_own_line_ends(args.content), args.path)


class EditArguments(FileArguments):
    old: str = Field(min_length=1, description="Text that is in the file exactly once.", json_schema_extra=MULTILINE)
    new: str = Field(description="The text to put in its place.", json_schema_extra=MULTILINE)


class EditFile(_FileChange[EditArguments]):
    name = "edit_file"
    description = "Replace one passage in a text file, keeping its encoding and line ends."
    arguments = EditArguments

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[Touch]:
        return path_touch(args, Access.WRITE) + path_touch(args, Access.READ, must_exist=True)

    def new_bytes(self, args: EditArguments, workspace: Workspace) -> bytes:
        document = workspace.read(args.path)
        # Any line end matches any other, but never half of a CRLF.
        pattern = re.compile(r"(?>\r\n|\r|(?<!\r)\n)".join(map(re.escape, LINE_END.split(args.old))))
        found = pattern.search(document.raw)
        if not found:
            raise ToolError(f"The text in `old` is not in `{args.path}`.")
        if pattern.search(document.raw, found.start() + 1):
            raise ToolError(f"The text in `old` is in `{args.path}` more than once. Add the lines around it.")
        raw = document.raw[: found.start()] + document.in_own_line_ends(args.new) + document.raw[found.end() :]
        return _encoded(document, raw, args.path)

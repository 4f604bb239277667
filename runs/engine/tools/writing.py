import asyncio
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from runs.engine.policy.schema import Policy
from runs.engine.text import TextFile, empty_text_file
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_cache import remembered
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.rewriting import (
    CannotRewrite,
    Splice,
    find_passages,
    line_splices,
    replacing,
    separate_passages,
    spliced_bytes,
    spliced_text,
)
from runs.engine.toolkit.text_files import TextUse, encoding_faults, has_document_name, text_over_document
from runs.engine.toolkit.tool import MULTILINE, Arguments, BuiltIn, PathUse, ToolContext, path_touch, schema_of
from runs.engine.toolkit.workspace import DocumentFile, MissingFile, UnreadableFile, Workspace
from runs.engine.toolkit.write_warnings import write_warnings
from runs.engine.values import Json, counted, dumps

_ENCODING = "Usually left out. Needed only to put text outside ASCII into a file that is not Unicode, as in `cp1252`."


class FileArguments(Arguments):
    path: str = Field(min_length=1, description="The file, relative to the workspace.")


class Written(BaseModel):
    path: str
    bytes: int


@dataclass(frozen=True)
class _Change:
    before: TextFile
    splices: list[Splice]
    note: str = ""  # what happens, where that is more than a change of lines
    warnings: tuple[str, ...] = ()
    converted: TextFile | None = None  # an empty file in the new encoding, if that is to change

    @property
    def text(self) -> str:
        return spliced_text(self.before.raw, self.splices)

    def encode(self) -> bytes:
        if self.converted:
            return spliced_bytes(self.converted, [Splice(0, 0, self.text)])
        return spliced_bytes(self.before, self.splices)


F = TypeVar("F", bound=FileArguments)


class _FileChange(BuiltIn[F]):
    """A tool that changes a text file. The diff and the write both come from `change`, so they always agree."""

    side_effect = True
    contained = True
    output = schema_of(Written)

    @abstractmethod
    def change(self, args: F, workspace: Workspace) -> _Change: ...

    @abstractmethod
    def text_use(self, args: Mapping[str, Json]) -> TextUse: ...

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        return encoding_faults(args)

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff:
        path = workspace.resolve(self.arguments.model_validate(args).path, Access.WRITE)
        try:
            workspace.resolve(path, Access.READ)
        except ToolError as error:
            return FileDiff(path=path, note=f"Changes a file whose text cannot be shown. {error}")
        return remembered(dumps([self.name, dict(args)]), path, workspace, lambda: self._diff(args, path, workspace))

    def _diff(self, args: Mapping[str, Json], path: str, workspace: Workspace) -> FileDiff:
        with explained(path):
            change = self.change(self.arguments.model_validate(args), workspace)
            change.encode()  # if the text cannot be saved, that is said in place of the diff
        before, after = change.before.raw, change.text
        warnings = [*change.warnings, *write_warnings(path, before, after, self.text_use(args).text or "")]
        usual = "Changes the file" if before != after else "The file would stay exactly as it is"
        return text_diff(path, change.note or usual, before, after, warnings)

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        written = Written.model_validate(output)
        return Display(summary=f"Saved `{written.path}` ({counted(written.bytes, 'byte')}).")

    async def run(self, args: F, context: ToolContext) -> Written:
        return await asyncio.to_thread(self._write, args, context.workspace)

    def _write(self, args: F, workspace: Workspace) -> Written:
        with explained(args.path):
            change = self.change(args, workspace)
            # The diff does not wait for `encoding`: it is how a person sees whether the guess is right.
            refusal = self.text_use(args.model_dump()).encoding_refusal(args.path, change.before.encoding)
            if refusal and not change.converted:
                raise ToolError(refusal)
            data = change.encode()
        return Written(path=workspace.write(args.path, data), bytes=len(data))


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except CannotRewrite as error:
        raise ToolError(f"`{path}` {error}.") from None


class WriteArguments(FileArguments):
    content: str = Field(description="The text to write.", json_schema_extra=MULTILINE)
    mode: Literal["replace", "append"] = Field("replace", description="Replace the file, or add to its end.")
    encoding: str | None = Field(None, description=_ENCODING)


class WriteFile(_FileChange[WriteArguments]):
    name = "write_file"
    description = "Write a text file. Missing folders are made."
    arguments = WriteArguments

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return path_touch(args, Access.WRITE)

    def text_use(self, args: Mapping[str, Json]) -> TextUse:
        return TextUse(
            "change" if args.get("mode") == "append" else "replace", args.get("encoding"), args.get("content")
        )

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        yield from super().faults(args, policy)
        # By its name too, or a plan could first delete a document, and then put the text in its place.
        if has_document_name(args.get("path", "")):
            yield "path", text_over_document(args["path"])

    def change(self, args: WriteArguments, workspace: Workspace) -> _Change:
        if has_document_name(workspace.resolve(args.path, Access.WRITE)):
            raise ToolError(text_over_document(args.path))
        empty = empty_text_file(args.encoding)
        afresh = [Splice(0, 0, _without_second_mark(args.content, empty))]
        try:
            text_file = workspace.read(args.path, Access.WRITE, args.encoding)
        except MissingFile:
            return _Change(empty, afresh, "Makes a new file" if args.content else "Makes a new, empty file")
        except DocumentFile:
            raise ToolError(text_over_document(args.path)) from None
        except UnreadableFile as error:
            if args.mode == "append":
                raise
            return _Change(empty, afresh, "Replaces the file", (f"{error} All that it holds would be lost.",))
        if args.mode == "append":
            end = len(text_file.raw)
            return _Change(text_file, line_splices(text_file.raw, end, end, args.content))
        saved = text_file.encoding
        converts = saved.overrules or bool(empty.encoding.mark and not saved.mark)
        if args.encoding and saved.is_damaged and not saved.mark and "\ufffd" not in args.content:
            # Then `encoding` names the one that the file is to get, and not the one that it has.
            with suppress(UnreadableFile):
                text_file, converts = workspace.read(args.path, Access.WRITE), True
        content = _without_second_mark(args.content, empty if converts else text_file)
        # What `read_file` and forms give has no CR, so text that has one is meant as it stands.
        splices = line_splices(text_file.raw, 0, len(text_file.raw), content, own_line_ends="\r" in content)
        if not converts:
            return _Change(text_file, splices)
        warning = f"The file's encoding would change from {text_file.encoding} to {empty.encoding}."
        return _Change(text_file, splices, "Saves the file in another encoding", (warning,), converted=empty)


def _without_second_mark(text: str, text_file: TextFile) -> str:
    return text.removeprefix("\ufeff") if text_file.encoding.mark else text


class EditArguments(FileArguments):
    old: str = Field(
        min_length=1,
        description="The text to find. It must be in the file exactly once, unless all are to be replaced.",
        json_schema_extra=MULTILINE,
    )
    new: str = Field(description="The text to put in its place.", json_schema_extra=MULTILINE)
    all: bool = Field(False, description="Replace every occurrence.")
    encoding: str | None = Field(None, description=_ENCODING)


class EditFile(_FileChange[EditArguments]):
    name = "edit_file"
    description = "Replace one passage in a text file, or each occurrence of it, keeping its encoding and line ends."
    arguments = EditArguments

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return path_touch(args, Access.WRITE) + path_touch(args, Access.READ, must_exist=True)

    def text_use(self, args: Mapping[str, Json]) -> TextUse:
        return TextUse("change", args.get("encoding"), args.get("new"))

    def change(self, args: EditArguments, workspace: Workspace) -> _Change:
        text_file = workspace.read(args.path, encoding=args.encoding)
        found = list(islice(find_passages(text_file.raw, args.old), 2))
        if not found:
            raise ToolError(f"The text in `old` is not in `{args.path}`.")
        if args.all:
            passages = (Splice(*place, args.new) for place in separate_passages(text_file.raw, args.old))
            return _Change(text_file, replacing(text_file.raw, passages))
        if len(found) > 1:
            advice = "Add the lines around it, or set `all` to replace each."
            raise ToolError(f"The text in `old` is in `{args.path}` more than once. {advice}")
        return _Change(text_file, line_splices(text_file.raw, *found[0], args.new))

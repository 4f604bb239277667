"""The tools that move, copy and delete files. They work on bytes, so a file need not be text."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import TypeVar

from pydantic import BaseModel, Field

from runs.engine.policy.schema import Policy
from runs.engine.text import is_document
from runs.engine.toolkit.changes import PERMISSIONS, File
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_cache import remembered
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import has_document_name, text_over_document
from runs.engine.toolkit.tool import BuiltIn, PathUse, ToolContext, schema_of
from runs.engine.toolkit.workspace import Workspace, no_such_file, taken_path
from runs.engine.tools.writing import FileArguments
from runs.engine.values import Json, counted

F = TypeVar("F", bound=FileArguments)


class _WholeFileTool(BuiltIn[F]):
    side_effect = True
    contained = True

    @abstractmethod
    def change(self, args: F, workspace: Workspace) -> BaseModel: ...

    async def run(self, args: F, context: ToolContext) -> BaseModel:
        return await asyncio.to_thread(self.change, args, context.workspace)


class Deleted(BaseModel):
    path: str


class DeleteFile(_WholeFileTool[FileArguments]):
    name = "delete_file"
    description = "Delete one file. Of a symbolic link, only the link is deleted."
    arguments = FileArguments
    output = schema_of(Deleted)

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        if "path" not in args:
            return []
        return [PathUse("path", args["path"], Access.WRITE, must_exist=True, removes=True, follows_link=False)]

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff:
        path = workspace.resolve(args["path"], Access.WRITE, follow_link=False)
        if workspace.rules.is_link(path):
            return FileDiff(path=path, note="Deletes the link, and leaves what it points to")
        if workspace.kind(path) is None:
            return FileDiff(path=path, note="Deletes the file, which is not there yet")
        try:
            workspace.resolve(path, Access.READ)
            return remembered(
                self.name, path, workspace, lambda: text_diff(path, "Deletes the file", workspace.read(path).raw, "")
            )
        except ToolError as error:
            return FileDiff(path=path, note=f"Deletes a file whose text cannot be shown. {error}")

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        return Display(summary=f"Deleted `{Deleted.model_validate(output).path}`.")

    def change(self, args: FileArguments, workspace: Workspace) -> Deleted:
        path = workspace.resolve(args.path, Access.WRITE, follow_link=False)
        _load(path, workspace)
        workspace.put(path, None)
        return Deleted(path=path)


class TransferArguments(FileArguments):
    to: str = Field(min_length=1, description="The new path, with the file's name. Missing folders are made.")
    overwrite: bool = Field(False, description="Replace the file at the new path, if there is one.")


class Transferred(BaseModel):
    path: str
    to: str
    bytes: int


class _Transfer(_WholeFileTool[TransferArguments]):
    """Puts a file's bytes at another path. That needs the right to read it, or a closed file could be carried out."""

    arguments = TransferArguments
    output = schema_of(Transferred)
    moves: bool

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        if args.get("to", "").endswith(("/", "\\")):
            yield "to", "`to` names a folder. Add the name that the file is to have in it."

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        uses = []
        if "path" in args:
            uses.append(PathUse("path", args["path"], Access.READ, must_exist=True, follows_link=not self.moves))
        if "path" in args and self.moves:
            uses.append(PathUse("path", args["path"], Access.WRITE, removes=True, follows_link=False))
        if "to" in args:
            must_be_new = args.get("overwrite") is False
            uses.append(PathUse("to", args["to"], Access.WRITE, must_be_new=must_be_new, follows_link=False))
        return uses

    def obstacles(self, args: Mapping[str, Json], workspace: Workspace) -> Iterator[tuple[str, str]]:
        if "path" not in args or "to" not in args:
            return
        path, to = self._paths(args, workspace)
        if path == to:
            yield "to", "`to` is the same file as `path`. Give another path."
        elif self.moves and workspace.rules.is_link(path):
            advice = "Move the file that it points to, or copy the link's file and delete the link."
            yield "path", f"`{path}` is a symbolic link, which could point elsewhere after a move. {advice}"
        elif not workspace.rules.is_link(to) and (obstacle := workspace.obstacle_to_writing(to)):
            yield "to", obstacle

    def _paths(self, args: Mapping[str, Json], workspace: Workspace) -> tuple[str, str]:
        path = workspace.rules.judge(args["path"], Access.READ, follow_link=not self.moves).path
        return path, workspace.resolve(args["to"], Access.WRITE, follow_link=False)

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff:
        path, to = self._paths(args, workspace)
        note = f"{'Moves' if self.moves else 'Copies'} `{path}` to `{to}`, with its content unchanged"
        if not args["overwrite"] or workspace.entry_kind(to) != "file":
            return FileDiff(path=to, note=note)
        if workspace.rules.is_link(to):
            return FileDiff(path=to, note=note, warnings=("It takes the place of a link, whose target stays.",))
        try:
            before, after = workspace.read(to).raw, workspace.read(path).raw
        except ToolError as error:
            return FileDiff(path=to, note=note, warnings=(f"It replaces a file, and no diff can be shown. {error}",))
        return text_diff(to, note, before, after, ["It replaces the file that is there."])

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        done, verb = Transferred.model_validate(output), "Moved" if self.moves else "Copied"
        return Display(summary=f"{verb} `{done.path}` to `{done.to}` ({counted(done.bytes, 'byte')}).")

    def change(self, args: TransferArguments, workspace: Workspace) -> Transferred:
        path, to = self._paths(args.model_dump(), workspace)
        for access in (Access.READ, Access.WRITE) if self.moves else (Access.READ,):
            workspace.resolve(args.path, access, follow_link=not self.moves)
        file = _load(path, workspace)
        for _, obstacle in self.obstacles(args.model_dump(), workspace):
            raise ToolError(obstacle)
        old = workspace.load(to)
        if old and not args.overwrite:
            raise ToolError(taken_path(to))
        takes_document_name = (
            has_document_name(to) and PurePosixPath(path).suffix.lower() != PurePosixPath(to).suffix.lower()
        )
        if (takes_document_name or (old and is_document(old.data))) and not is_document(file.data):
            raise ToolError(text_over_document(to))
        workspace.put(to, File(file.data, file.mode & PERMISSIONS), source=path if self.moves else None)
        if self.moves:
            workspace.put(path, None)
        return Transferred(path=path, to=to, bytes=len(file.data))


class MoveFile(_Transfer):
    name = "move_file"
    description = "Move or rename one file of any kind, keeping its bytes and its mode."
    moves = True


class CopyFile(_Transfer):
    name = "copy_file"
    description = "Copy one file of any kind, with its bytes and its mode."
    moves = False


def _load(path: str, workspace: Workspace) -> File:
    if file := workspace.load(path):
        return file
    raise ToolError(f"`{path}` is a folder, not a file.") if workspace.kind(path) == "folder" else no_such_file(path)

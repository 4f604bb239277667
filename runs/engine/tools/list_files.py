import asyncio
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, takewhile
from posixpath import basename
from typing import TypeVar

from pydantic import BaseModel, Field

from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import Arguments, BuiltIn, PathUse, ToolContext, path_touch, schema_of
from runs.engine.toolkit.walk import FileEntry, walk
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, counted

MAX_LISTED = 1_000
T = TypeVar("T")


async def scan(
    workspace: Workspace, folder: str, glob: str | None, use: Callable[[Iterator[FileEntry]], T]
) -> tuple[T, bool]:
    """Give `use` a folder's files, in a thread that stops when the step is cancelled.

    Returns what `use` returns, and whether a file had to be passed over.
    """
    stopped, missed = threading.Event(), threading.Event()

    def work() -> T:
        entries = walk(workspace, folder, glob, lambda _: missed.set())
        return use(takewhile(lambda _: not stopped.is_set(), entries))

    try:
        return await asyncio.to_thread(work), missed.is_set()
    finally:
        stopped.set()


def glob_faults(args: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    if re.search(r"\{[^{}]*,[^{}]*\}", args.get("glob", "")):
        yield "glob", "`glob` cannot list choices in `{a,b}`. Use a step for each, or a wider pattern."
    if args.get("glob", "").startswith("!"):
        yield "glob", "`glob` cannot leave files out with `!`. Write a pattern for the files that you want."
    try:
        Patterns([args.get("glob", "")])
    except ValueError:
        yield "glob", "`glob` is not a usable pattern. Write one such as `*.py` or `docs/**`."


class ListArguments(Arguments):
    path: str = Field(".", description="The folder to list, with all that is below it.")
    glob: str | None = Field(None, description="Only files that match, such as *.py.")


class ListedFile(BaseModel):
    path: str
    name: str  # without its folder
    size: int


class FileListing(BaseModel):
    items: list[ListedFile]
    truncated: bool


class ListFiles(BuiltIn[ListArguments]):
    name = "list_files"
    verb = "List"
    only_reads_anywhere = True
    description = (
        "List the files in a folder of the workspace. What git ignores is left out, unless you name its folder."
    )
    arguments = ListArguments
    contained = True
    output = schema_of(FileListing)

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        return glob_faults(args)

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return path_touch(args, Access.LIST, must_exist=True)

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        if not isinstance(output, dict):
            return Display(output)
        more = " The list is not complete." * output["truncated"]
        rows = [[each["path"], f"{each['size']:,}"] for each in output["items"]]
        table = {"columns": ["path", "bytes"], "rows": rows} if rows else None
        return Display(table, summary=f"{counted(len(rows), 'file')}.{more}")

    async def run(self, args: ListArguments, context: ToolContext) -> FileListing:
        found, has_missed = await scan(
            context.workspace, args.path, args.glob, lambda files: [*islice(files, MAX_LISTED + 1)]
        )
        items = [
            ListedFile(path=entry.path, name=basename(entry.path), size=entry.size) for entry in found[:MAX_LISTED]
        ]
        return FileListing(
            items=sorted(items, key=lambda item: item.path), truncated=has_missed or len(found) > MAX_LISTED
        )

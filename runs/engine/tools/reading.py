import asyncio
from collections.abc import Iterator, Mapping

from pydantic import Field

from runs.engine.policy.schema import Policy
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import TextUse, encoding_faults
from runs.engine.toolkit.tool import Arguments, BuiltIn, PathUse, ToolContext, path_touch
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json


class ReadArguments(Arguments):
    path: str = Field(min_length=1, description="The file, relative to the workspace.")
    start_line: int | None = Field(None, ge=1, description="The first line to read, counted from 1.")
    end_line: int | None = Field(None, ge=1, description="The last line to read.")
    encoding: str | None = Field(None, description="How the file is saved, as in `cp1252`, if the guess is wrong.")


class ReadFile(BuiltIn[ReadArguments]):
    name = "read_file"
    description = "Read a text file, or some of its lines."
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

    def foreseen_output(self, args: Mapping[str, Json], workspace: Workspace) -> str:
        return self._read(self.arguments.model_validate(args), workspace)

    async def run(self, args: ReadArguments, context: ToolContext) -> str:
        return await asyncio.to_thread(self._read, args, context.workspace)

    def _read(self, args: ReadArguments, workspace: Workspace) -> str:
        document = workspace.read(args.path, encoding=args.encoding)
        if refusal := TextUse("read", args.encoding).encoding_refusal(args.path, document.encoding):
            raise ToolError(refusal)
        text = document.text
        if args.start_line is None and args.end_line is None:
            return text
        # Not splitlines(), which also breaks at form feeds and would disagree with editors.
        lines = [line + "\n" for line in text.split("\n")]
        lines[-1] = lines[-1][:-1]
        first, count = (args.start_line or 1) - 1, len(lines) - (not lines[-1])
        if first and first >= count:
            raise ToolError(f"`{args.path}` has only {count} lines, so there is no line {args.start_line}.")
        return "".join(lines[first : args.end_line])

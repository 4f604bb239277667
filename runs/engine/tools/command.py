"""`run_command`: a shell command, in the sandbox, on the draft."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from runs.engine.documents.exchange import Request
from runs.engine.marks import gap_mark
from runs.engine.plans import references
from runs.engine.policy.schema import LONGEST_COMMAND_SECONDS, Policy
from runs.engine.sandbox import sandbox
from runs.engine.sandbox.command import Command
from runs.engine.toolkit.display import Display, Format
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import MULTILINE, Arguments, BuiltIn, PathUse, ToolContext, schema_of
from runs.engine.tools.reading import document_text
from runs.engine.tools.shell_references import misplaced, with_variables
from runs.engine.values import MAX_OUTPUT_BYTES, Json, JsonObject, as_text, dumps

# Linux passes a program no argument or variable of more than 128 KiB.
_LONGEST_COMMAND = 30_000
_MOST_VARIABLE_BYTES = 100_000
_TAIL_LINES, _TAIL_CHARACTERS = 20, 2_000


class CommandArguments(Arguments):
    command: str = Field(
        min_length=1,
        max_length=_LONGEST_COMMAND,
        description="The shell command. A reference in it is passed as one word of data: write it bare or in double "
        "quotes.",
        json_schema_extra=MULTILINE,
    )
    cwd: str = Field(".", description="The folder to run it in.")
    stdin: str | None = Field(None, description="Text for it to read.", json_schema_extra=MULTILINE)
    stdin_document: str | None = Field(
        None,
        min_length=1,
        description="In place of `stdin`: a PDF, Word or spreadsheet file, whose whole text it reads. "
        "A sheet of an .xlsx file comes as CSV.",
    )
    sheet: str | None = Field(None, description="The sheet of `stdin_document`, if it has several.")
    timeout_seconds: float | None = Field(None, gt=0, description="Stop it sooner than the policy would.")
    ok_exit_codes: list[Annotated[int, Field(ge=0, le=255)]] = Field(
        [0], min_length=1, description="With any other exit code the step fails, and its changes are not kept."
    )
    # The values of the references in `command`. Only `fill` gives them: the schema does not let a plan do so.
    variables: SkipJsonSchema[dict[str, str]] = {}


class CommandOutput(BaseModel):
    exit_code: int
    output: str


class RunCommand(BuiltIn[CommandArguments]):
    name = "run_command"
    description = (
        "Run a shell command, such as the project's tests or its formatter, in a sandbox on a copy of the workspace "
        "that has the earlier steps' changes. The project's `.venv` and `node_modules` are on the PATH. There is no "
        "network and no `.git`, so nothing can be installed or committed. The files that it changes become changes of "
        "the run, except caches and what git ignores, which later commands do not see either."
    )
    arguments = CommandArguments
    output = schema_of(CommandOutput)
    side_effect = True
    contained = True
    changes_unseen = True
    command_argument = "command"
    repeatable = True
    nestable = False
    timeout = LONGEST_COMMAND_SECONDS + 3_600  # the sandbox keeps the command's own time

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        code = output.get("exit_code") if isinstance(output, dict) else None
        return Display(output, Format.TERMINAL, "" if code is None else f"Exit code {code}.")

    def why_unavailable(self) -> str | None:
        return sandbox.why_unavailable()

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        uses = [PathUse("cwd", args["cwd"], Access.LIST)] if args.get("cwd", ".") != "." else []
        if "stdin_document" in args:
            uses.append(PathUse("stdin_document", args["stdin_document"], Access.READ, must_exist=True))
        return uses

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        if args.get("timeout_seconds", 0) > (most := policy.commands.max_seconds):
            yield "timeout_seconds", f"A command may run for at most {most:,} seconds (commands.max_seconds)."
        if "stdin" in args and "stdin_document" in args:
            yield "stdin", "A command has one input. Give `stdin` or `stdin_document`, but only one of them."
        if "\0" in args.get("command", ""):
            yield "command", "A command cannot hold a NUL character."
        values = args.get("variables", {})
        values = list(map(as_text, values.values())) if isinstance(values, dict) else []
        if any("\0" in each for each in values) or sum(len(each.encode()) for each in values) > _MOST_VARIABLE_BYTES:
            most_kb = _MOST_VARIABLE_BYTES // 1_000
            yield "command", f"Its references hold a NUL character or over {most_kb} kB. Give such text as `stdin`."

    def reference_faults(self, written: Mapping[str, Json], *, in_loop: bool) -> Iterator[tuple[str, str]]:
        command = written.get("command")
        if isinstance(command, str) and len(command) <= _LONGEST_COMMAND:
            yield from (("command", message) for message in misplaced(command, in_loop=in_loop))
        elif isinstance(command, str) and any(references.uses(command, in_loop=in_loop)):
            yield "command", f"`command` is longer than {_LONGEST_COMMAND:,} characters. Put it in a file."

    def fill(self, written: Mapping[str, Json], outputs: Mapping[int, Json]) -> JsonObject:
        command = written.get("command")
        if not (isinstance(command, str) and any(references.uses(command, in_loop=references.ITEM in outputs))):
            return {}
        script, variables = with_variables(command, outputs)
        return {"command": script, "variables": variables}

    async def run(self, args: CommandArguments, context: ToolContext) -> CommandOutput:
        draft = context.workspace
        if not isinstance(draft, Draft):
            raise ToolError("A command runs only on a draft of the workspace.")
        command = Command(
            script=args.command,
            seconds=args.timeout_seconds or context.policy.commands.max_seconds,
            cwd=await asyncio.to_thread(draft.resolve, args.cwd, Access.LIST),
            stdin=await _input(args, draft),
            variables=args.variables,
            ok_exit_codes=tuple(args.ok_exit_codes),
        )
        ended = await sandbox.run(command, draft, context.policy, context.progress)
        text = await asyncio.to_thread(lambda: _fitted(context.mask(ended.output)))
        result = CommandOutput(exit_code=ended.exit_code, output=text)
        if ended.fault or ended.exit_code not in args.ok_exit_codes:
            reason = ended.fault or f"The command ended with exit code {ended.exit_code}."
            # Pages that show the output beside the error, and a loop's own error, take only the first line.
            raise ToolError(f"{reason}\n{_ending(text)}", output=result.model_dump())
        return result


async def _input(args: CommandArguments, draft: Draft) -> str:
    if not (path := args.stdin_document):
        if args.sheet is not None:
            raise ToolError("`sheet` needs `stdin_document`, which names the workbook.")
        return args.stdin or ""
    reading = await document_text(draft, path, Request(args.sheet, is_for_program=True))
    if reading.missing:
        raise ToolError(f"`{path}` {reading.missing}. The command would work from only a part of it.")
    return reading.text


def _fitted(text: str) -> str:
    """The output without its middle if it is too long to store: a summary or an error is usually at the end."""
    fitted, kept = text, len(text)
    while (size := len(dumps(fitted).encode())) > (room := MAX_OUTPUT_BYTES - 100):
        kept = kept * room // size - 100
        fitted = f"{text[: kept // 2]}\n{gap_mark(len(text) - kept // 2 * 2)}\n{text[-(kept // 2) :]}"
    return fitted


def _ending(text: str) -> str:
    if not (text := text.rstrip()):
        return "It printed nothing."
    tail = "\n".join(text[-_TAIL_CHARACTERS:].split("\n")[-_TAIL_LINES:])
    return f"{'It printed' if tail == text else 'Its output ends'}:\n{tail}"

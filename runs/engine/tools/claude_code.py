"""Claude Code's own tools, which `claude_code.toml` describes. They run on the agent's machine, never here."""

import posixpath
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.policy.file import parse_policy
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.display import Display, Format
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.targets import Destination, Target
from runs.engine.toolkit.tool import MULTILINE, TEXT, PathUse, Tool
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, JsonObject

# The hook puts a link's target in the path's own argument, and the name by which the agent reached it in this one.
LINK_ARGUMENT = "through_link"
_LONG_TEXTS = ("content", "old_string", "new_string", "new_source", "command", "plan", "prompt", "script")


class ClaudeCodeTool(ListedTool):
    family = "claude-code"
    own_settings = (
        ".claude/",  # all of it, since skills and subagents can bring hooks of their own
        # The hook's code, and the virtual environment that it is loaded from, may be in the agent's folder.
        *("**/agentui/hook/", "**/agentui/client/", "**/agentui/__init__.py", "claude_code.toml"),
        *("site-packages/", "pyvenv.cfg", "**/bin/agentui"),
    )

    def __init__(self, name: str, entry: JsonObject, policy: Policy) -> None:
        fields = {each: _schema_of(each, kind) for each, kind in entry.get("arguments", {}).items()}
        fields |= {LINK_ARGUMENT: TEXT} if "path" in entry else {}
        schema = {"properties": fields, "required": entry.get("required", [])}
        super().__init__({"name": name, "description": entry["description"], "inputSchema": schema}, policy)
        self._entry = entry
        self.side_effect = not entry.get("harmless")
        self.only_reads_anywhere = entry.get("access") in (Access.READ, Access.LIST)
        self.command_argument = entry.get("command")
        self.incidental_arguments = tuple(entry.get("incidental", ()))
        self.edits_files = entry.get("access") == Access.WRITE

    def path_arguments(self, policy: Policy) -> list[str]:
        return [self._entry["path"], LINK_ARGUMENT] if "path" in self._entry else []

    def declares_its_paths(self, policy: Policy) -> bool:
        return True

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        if "path" not in self._entry:
            return []
        # As everywhere, a link's own name can be denied, but only its target has to be listed.
        accesses = {self._entry["path"]: Access(self._entry["access"]), LINK_ARGUMENT: Access.LIST}
        return [PathUse(name, args[name], access) for name, access in accesses.items() if name in args]

    def destinations(self, args: Mapping[str, Json], policy: Policy) -> list[Destination]:
        if not (name := self._entry.get("url")) or name not in args:
            return []
        try:
            return [Target.of_url(args[name]).judge(name, policy)]
        except ToolError as error:
            return [Destination(name, "", "denied", str(error))]

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        return "url" in self._entry

    def reasons_to_confirm(self, args: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
        return ((name, reason) for name, reason in self._entry.get("confirm", {}).items() if args.get(name))

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff | None:
        if not self.edits_files:
            return None
        return self.diff_from_arguments(args, workspace.rules.judge(args[self._entry["path"]], Access.WRITE).path, None)


def _schema_of(argument: str, kind: str) -> JsonObject:
    if argument in ("paths", "commands"):
        return {"type": kind, "items": TEXT}
    return {"type": kind} | (MULTILINE if argument in _LONG_TEXTS else {})


def _passage_diff(path: str, note: str, before: str, after: str) -> FileDiff:
    """Nobody here knows where in its file a passage stands, so its lines have no numbers, and it is no file's end."""
    if not (before.endswith("\n") and after.endswith("\n")):
        before, after = (text and f"{text}\n" for text in (before, after))
    diff = text_diff(path, note, before, after)
    unnumbered = tuple(lines.model_copy(update={"old": None, "new": None}) for lines in diff.lines)
    return diff.model_copy(update={"lines": unnumbered})


class _Edit(ClaudeCodeTool):
    def diff_from_arguments(self, args: Mapping[str, Json], path: str, old_text: str | None) -> FileDiff:
        note = "Replaces this passage wherever it stands" if args.get("replace_all") else "Replaces one passage"
        return _passage_diff(path, note, args["old_string"], args["new_string"])


class _Write(ClaudeCodeTool):
    def diff_from_arguments(self, args: Mapping[str, Json], path: str, old_text: str | None) -> FileDiff:
        if old_text is None:
            note = "Replaces all that the file holds now, if it exists. The agent has not sent that text"
        else:
            note = "Replaces the file's text, as the agent has sent it" if old_text else "A new or empty file"
        return text_diff(path, note, old_text or "", args["content"])


class _NotebookEdit(ClaudeCodeTool):
    def diff_from_arguments(self, args: Mapping[str, Json], path: str, old_text: str | None) -> FileDiff:
        if args.get("edit_mode") == "delete":
            return FileDiff(path=path, note="Deletes a cell, whose text the agent has not sent")
        is_new = args.get("edit_mode") == "insert"
        note = "Adds a cell" if is_new else "Replaces a cell, whose old text the agent has not sent"
        return _passage_diff(path, note, "", args.get("new_source", ""))


class _Bash(ClaudeCodeTool):
    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        streams = [output.get(name) for name in ("stdout", "stderr")] if isinstance(output, dict) else []
        if not (printed := "\n".join(each for each in streams if each and isinstance(each, str))):
            return Display(output)
        summary = "It was interrupted." if output.get("interrupted") else ""
        return Display({"exit_code": None, "output": printed}, Format.TERMINAL, summary)


class _Read(ClaudeCodeTool):
    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        file = output.get("file") if isinstance(output, dict) else None
        text = file.get("content") if isinstance(file, dict) else None
        return Display(text, Format.TEXT) if isinstance(text, str) else Display(output)


class _Glob(ClaudeCodeTool):
    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        """A pattern can lead out of the folder by itself."""
        used, pattern = super().touches(args, policy), args.get("pattern", "")
        if pattern.startswith(("/", "~")) or ".." in pattern:
            used.append(PathUse("pattern", posixpath.join(args.get("path", ""), pattern), Access.LIST))
        return used


class _WebSearch(ClaudeCodeTool):
    def destinations(self, args: Mapping[str, Json], policy: Policy) -> list[Destination]:
        message = "The policy does not allow searches of the web (network.web_search)."
        return [] if policy.network.web_search else [Destination("query", "the web", "denied", message)]

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        return True


class _ExitPlanMode(ClaudeCodeTool):
    plan_argument = "plan"
    editing_tools = ("Edit", "Write", "NotebookEdit")
    shell_tools = ("Bash",)


_CLASSES: dict[str, type[ClaudeCodeTool]] = {
    "Bash": _Bash,
    "Read": _Read,
    "Edit": _Edit,
    "Write": _Write,
    "NotebookEdit": _NotebookEdit,
    "Glob": _Glob,
    "WebSearch": _WebSearch,
    "ExitPlanMode": _ExitPlanMode,
}


@cache
def claude_code_tools() -> Mapping[str, Tool]:
    """They are the same under every policy: no `read_only = ["*"]` makes `Bash` harmless."""
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    policy = parse_policy().policy
    return {name: _CLASSES.get(name, ClaudeCodeTool)(name, entry, policy) for name, entry in entries.items()}

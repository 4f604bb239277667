"""A call of Claude Code as the server is asked about it, and the server's `allow` as Claude Code is told of it."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path

from agentui.client.connection import Answer, Connection, JsonObject
from agentui.client.errors import AgentuiError
from agentui.hook import answers
from agentui.hook.files import is_own_file, located, name_among_settings, text_of, unreadable

_TOOLS = Path(__file__).parents[2] / "runs/engine/tools/claude_code.toml"
_LINK = "through_link"
_MOST_TEXT = 400_000  # in bytes, of an old text. A call with a longer new one goes without it too


class Call:
    def __init__(self, event: JsonObject, folder: Path) -> None:
        self.event, self.folder = event, folder
        self.tool: str = event["tool_name"]
        self.given: JsonObject = event["tool_input"]
        self.args = self.given

    def old_text(self, connection: Connection, run: int) -> str | None:
        return None

    def allowed(self, answer: Answer, connection: Connection, run: int) -> JsonObject:
        changed = None if answer.args == self.args else answer.args
        # A question to the person at the terminal is shown as Claude Code's own prompt for permission.
        return answers.allow(changed, self._said(answer), skips_own_prompt=self.tool != "AskUserQuestion")

    def _said(self, answer: Answer) -> str:
        """The model does not see the input that a hook has changed, so it is told."""
        changed = [f"{name} = {value!r:.2000}" for name, value in answer.args.items() if self.args.get(name) != value]
        return f"{answer.message} It runs with: {'; '.join(changed)}" if changed else answer.message


class _OwnFileCall(Call):
    def __init__(self, call: "_FileCall") -> None:
        super().__init__(call.event, call.folder)
        self.tool, self.args = "OwnFile", {"tool": call.tool, "file": str(call.target)}

    def allowed(self, answer: Answer, connection: Connection, run: int) -> JsonObject:
        if answer.args != self.args:
            raise AgentuiError("A person edited it, but a use of Claude Code's own file cannot be changed.")
        return answers.allow(None, answer.message)


class _FileCall(Call):
    """The server cannot see this disk. So it is given the file that would really be used, and the link's name too."""

    def __init__(self, event: JsonObject, folder: Path, described: JsonObject) -> None:
        super().__init__(event, folder)
        self._argument, self.writes = described["path"], described["access"] == "write"
        self._name, self.target = self._located(self.given)
        if self.writes:
            self._name = name_among_settings(self.target, folder) or self._name
        self.args = _without_link(self.given) | {self._argument: str(self.target)}
        self.args |= {} if self._name == self.target else {_LINK: str(self._name)}

    def _located(self, args: JsonObject) -> tuple[Path, Path]:
        return located(args.get(self._argument) or ".", self.event.get("cwd") or str(self.folder), self.folder)

    def old_text(self, connection: Connection, run: int) -> str | None:
        if self.tool != "Write" or len(ascii(self.given)) > _MOST_TEXT:
            return None
        if not os.path.lexists(self.target):
            return ""
        if not unreadable(connection, run, [str(self._name), str(self.target)]):
            with suppress(OSError, ValueError):
                return text_of(self.target, _MOST_TEXT)
        return None

    def allowed(self, answer: Answer, connection: Connection, run: int) -> JsonObject:
        is_edited = answer.args != self.args
        args = _without_link(answer.args if is_edited else self.given)
        if is_edited:  # the server has read a relative path from the run's folder, wherever Claude Code is now
            args[self._argument] = str(self.folder / args.get(self._argument, "."))
        name, target = self._located(args)
        # A link may have changed while the call waited, and a path that a person has typed may be one.
        if target != (name if is_edited else self.target):
            raise AgentuiError(f"`{name}` leads to another file than the one that was allowed. Ask again.")
        if self.tool == "Grep":
            from agentui.hook.searches import without_unreadable_files

            args, is_edited = without_unreadable_files(args, target, connection, run), True
        # In plan mode, an edit is still subject to Claude Code's own check, whatever was granted here.
        is_early = self.writes and self.event.get("permission_mode") == "plan"
        return answers.allow(args if is_edited else None, self._said(answer), skips_own_prompt=not is_early)


def _without_link(args: JsonObject) -> JsonObject:
    return {name: value for name, value in args.items() if name != _LINK}


class _PlanCall(Call):
    def __init__(self, event: JsonObject, folder: Path) -> None:
        from agentui.hook.proposals import proposed_commands, proposed_paths

        super().__init__(event, folder)
        plan = self.given.get("plan")
        if not (isinstance(plan, str) and plan.strip()):
            raise AgentuiError("There is no plan to review. Write it to the plan file first.")
        self.args = {"plan": plan, "paths": proposed_paths(plan, folder), "commands": proposed_commands(plan, folder)}

    def allowed(self, answer: Answer, connection: Connection, run: int) -> JsonObject:
        plan, said = answer.args["plan"], [answer.message]
        if plan != self.args["plan"]:
            is_saved = self._save(plan)
            said.append("Follow the plan as they edited it." if is_saved else f"Follow their plan:\n\n{plan}\n\n")
        for name, title in (
            ("paths", "Files that you may edit"),
            ("commands", "Commands that you may run, as written"),
        ):
            said.append(f"{title}: {', '.join(f'`{each}`' for each in answer.args.get(name) or ()) or 'none'}.")
        said.append("Any other change waits for a person.")
        return answers.allow(self.given | {"plan": plan}, " ".join(said))

    def _save(self, plan: str) -> bool:
        """Claude Code reads the approved plan from its file. No other file is ever written over."""
        file = Path(self.given.get("planFilePath") or "")
        with suppress(OSError, ValueError):
            if file.suffix == ".md" and text_of(file, 4 * _MOST_TEXT).strip() == self.args["plan"].strip():
                file.write_text(plan, encoding="utf-8")
                return True
        return False


def call_in(event: JsonObject, folder: Path) -> Call:
    if event["tool_name"] == "ExitPlanMode":
        return _PlanCall(event, folder)
    described = tomllib.loads(_TOOLS.read_text(encoding="utf-8")).get(event["tool_name"], {})
    if "path" not in described:
        return Call(event, folder)
    call = _FileCall(event, folder, described)
    return _OwnFileCall(call) if call.tool != "Glob" and is_own_file(call.target, event, writes=call.writes) else call

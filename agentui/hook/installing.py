"""`agentui hook --install` and `--uninstall`. Each returns the lines to print."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import urlencode

from agentui.client.connection import JsonObject
from agentui.client.errors import AgentuiError
from agentui.hook.answers import BEFORE_CALL
from agentui.hook.server import Server, replace_file
from agentui.hook.settings_file import SettingsFile

_OWN, _SHARED = ".claude/settings.local.json", ".claude/settings.json"
_OURS = re.compile(r"(^|[\s/])agentui( hook|/hook/__main__\.py'?)(\s|$)")
_SPARE_SECONDS = 30  # Claude Code gives the hook this much longer than it waits, so that its `deny` is heard


def install(folder: Path, url: str | None, project: str | None, wait: int, *, is_shared: bool) -> list[str]:
    own, shared = _settings_in(folder)
    chosen, other = (shared, own) if is_shared else (own, shared)
    if own.settings.get("disableAllHooks", shared.settings.get("disableAllHooks")):
        raise AgentuiError(f"The settings in {own.path.parent} have `disableAllHooks`. Take that out, and try again.")
    server = Server.with_saved_token(url, project)
    if (given := os.environ.get("AGENTUI_TOKEN", "").strip()) and given != server.token:
        raise AgentuiError("AGENTUI_TOKEN is a person's token, with which the agent could approve its calls. Unset it.")
    is_teams = not is_shared and _without_ours(shared.hooks) != shared.hooks
    if is_teams and f"{_flags_for(server)} --wait " not in json.dumps(shared.hooks, ensure_ascii=False):
        raise AgentuiError(
            f"The hooks in {shared.path} are for another server or project. Give the --url and --project that they "
            "have, or add --shared to change them."
        )
    server.connect().request("GET", f"/runs?{urlencode({'limit': 1, 'project': project or ''})}", expect={"items"})
    replace_file(server.token_file, f"{server.token}\n".encode())
    lines = [f"The agent token for {server.url} works, and is kept in {server.token_file}."]
    if is_teams:
        own.save_hooks(_without_ours(own.hooks))
        return [*lines, f"{shared.path} has the hooks already. To change them, add --shared."]
    is_changed = chosen.save_hooks(_with_ours(chosen.hooks, _entries(server, wait, is_shared=is_shared)))
    other.save_hooks(_without_ours(other.hooks))  # or each call would be asked about twice
    return [
        *lines,
        f"Added the hooks to {chosen.path}." if is_changed else f"{chosen.path} has the hooks already.",
        "Start Claude Code anew in that folder.",
        'It can be granted edits only where the policy\'s [paths] allow them. For the whole folder: write = ["**"]',
    ]


def uninstall(folder: Path) -> list[str]:
    changed = [file for file in _settings_in(folder) if file.save_hooks(_without_ours(file.hooks))]
    if not changed:
        return [f"The settings in {folder.resolve()} have no hooks of agentui."]
    return [
        *(f"Removed the hooks from {file.path}." for file in changed),
        "The agent token still works. If no other folder uses it, revoke it on the server.",
    ]


def _settings_in(folder: Path) -> tuple[SettingsFile, SettingsFile]:
    if not folder.is_dir():
        raise AgentuiError(f"There is no folder {folder}.")
    return SettingsFile(folder.resolve() / _OWN), SettingsFile(folder.resolve() / _SHARED)


def _flags_for(server: Server) -> str:
    return shlex.join(["--url", server.url, *([f"--project={server.project}"] if server.project else [])])


def _entries(server: Server, wait: int, *, is_shared: bool) -> dict[str, JsonObject]:
    """Our entry for each event. Settings that others use can name no path of this machine."""
    program = (
        ["agentui", "hook"] if is_shared else [sys.executable, "-IS", str(Path(__file__).with_name("__main__.py"))]
    )
    command = f"{shlex.join(program)} {_flags_for(server)} --wait {wait}"
    quick = {"type": "command", "command": command, "timeout": _SPARE_SECONDS}
    gate = quick | {
        "command": f"{command} || exit 2",  # which blocks the call, even if the hook cannot be started
        "timeout": wait + _SPARE_SECONDS,
        "onFailure": "block",
        "statusMessage": f"Asking agentui: see {server.url} if this takes long",
    }
    return {
        "UserPromptSubmit": {"hooks": [quick]},
        BEFORE_CALL: {"matcher": "*", "hooks": [gate]},
        "PostToolUse": {"matcher": "*", "hooks": [quick]},
        "PostToolUseFailure": {"matcher": "*", "hooks": [quick]},
        "Stop": {"hooks": [quick]},
        "SessionEnd": {"hooks": [quick]},
    }


def _with_ours(hooks: JsonObject, entries: dict[str, JsonObject]) -> JsonObject:
    others = _without_ours(hooks)
    if all(entry in hooks.get(event, ()) for event, entry in entries.items()):
        return hooks
    return others | {event: [*others.get(event, ()), entry] for event, entry in entries.items()}


def _without_ours(hooks: JsonObject) -> JsonObject:
    """A group or an event goes only if it held nothing but ours."""
    left: JsonObject = {}
    for event, groups in hooks.items():
        kept = []
        for group in groups:
            others = [each for each in group.get("hooks", []) if not _OURS.search(str(each.get("command")))]
            if others or not group.get("hooks"):
                kept.append(group | {"hooks": others} if others else group)
        if kept or not groups:
            left[event] = kept
    return left

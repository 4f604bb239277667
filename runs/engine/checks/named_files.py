"""The files named in the arguments of an MCP tool, where the policy does not say which arguments are paths."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import FILE_TEXT, PlannedCall
from runs.engine.deadline import check_time
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans import references
from runs.engine.toolkit.paths import Access, PathRules
from runs.engine.values import Json, shorten

_PATH_NAME = re.compile(
    r"(?:path|file|file_?name|dir|directory|folder|source|src|destination|dest|target|attachment)s?$", re.IGNORECASE
)
# These hold text, or name what a tool is to leave alone, as in `excludePatterns: [".git"]`.
_NOT_A_PATH_NAME = re.compile(
    r"title|body|message|comment|description|query|selector|labels?|branch"
    r"|(?:exclude|ignore)[ds]?_?(?:patterns?|globs?|paths|dirs|directories|folders|files)?",
    re.IGNORECASE,
)
_FILE_URL = re.compile(r"file:(?://[^/]*)?([^?#]*)", re.IGNORECASE)
_OTHER_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_LONGEST_PATH = 4_096


def denied_files(call: PlannedCall) -> Iterator[Finding]:
    for argument, text, named in _possible_paths(call):
        if reason := _denial(named, call.scope.workspace.rules):
            message = f"`{shorten(text, 120)}` is the path of a file that no tool may use. {reason}"
            yield finding(call.step.id, f"args.{argument}", Code.PATH_DENIED, message)


def undeclared_paths(call: PlannedCall) -> Iterator[tuple[str, str]]:
    """What looks like a path in the workspace, as (argument, resolved path)."""
    for argument, _, named in _possible_paths(call):
        verdict = call.scope.workspace.rules.judge(str(named), Access.LIST)
        if not verdict.refusal:
            yield argument, verdict.path


def written_paths(call: PlannedCall) -> list[str]:
    """The files that the call is known to change, and those that an argument with a name such as `path` suggests."""
    undeclared = (found for each in call.each_call if each.tool.side_effect for found in undeclared_paths(each))
    suggested = (path for argument, path in undeclared if _PATH_NAME.search(argument))
    return list(dict.fromkeys([*call.files(Access.WRITE), *suggested]))


def _possible_paths(call: PlannedCall) -> Iterator[tuple[str, str, Path]]:
    """Each text that may be a path, between its argument and the file that it would name."""
    tool, policy = call.tool, call.scope.policy
    if not isinstance(tool, ListedTool):
        return
    declared, is_declared = tool.path_arguments(policy), tool.declares_its_paths(policy)
    if is_declared and not declared:
        return  # the policy says that it takes no path
    not_yet_known = {use.where for use in call.unresolved}
    others = {name: value for name, value in call.args.items() if name not in declared}
    values = [(where, text) for where, text in references.strings(others) if _may_be_path(where)]
    for where, text in (*values, *_keys(others)):
        check_time()
        is_named_path = _PATH_NAME.search(references.argument_name(where)) is not None
        # Where the policy names some path arguments, only a name such as `files` suggests that it has missed one.
        if where in not_yet_known or (is_declared and not is_named_path):
            continue
        if named := _as_path(text.strip(), call.scope.workspace.rules, is_named_path=is_named_path):
            yield str(where[0]), text, named


def _may_be_path(where: references.Path) -> bool:
    name = references.argument_name(where)
    return name not in FILE_TEXT and not _NOT_A_PATH_NAME.fullmatch(name)


def _keys(value: Json, where: references.Path = ()) -> Iterator[tuple[references.Path, str]]:
    """The keys inside arguments, as in `files: {".env": "..."}`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if where and isinstance(key, str):
                yield where, key
            yield from _keys(item, (*where, key))


def _as_path(text: str, rules: PathRules, *, is_named_path: bool) -> Path | None:
    if file_url := _FILE_URL.match(text):
        text, is_named_path = unquote(file_url[1]), True
    if not text or len(text) > _LONGEST_PATH or re.search(r"[\0\n]", text) or _OTHER_URL.match(text):
        return None
    named = rules.root / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111  (Path's own can raise)
    # "Rotate server.pem" and "user.key" match the patterns too, but are not paths unless such a file exists.
    has_form_of_path = not re.search(r"\s", text) and re.search(r"^\.|[/\\]", text)
    return named if is_named_path or has_form_of_path or (rules.is_on_this_disk and os.path.lexists(named)) else None


def _denial(named: Path, rules: PathRules) -> str | None:
    verdict = rules.judge(str(named), Access.READ)
    if verdict.refusal != "outside" or not rules.is_on_this_disk:
        return verdict.message if verdict.refusal == "denied" else None
    # An MCP server is not confined to the workspace. A file outside it is judged by its name and its link's target.
    real = Path(os.path.realpath(named))
    if rules.is_protected(real):
        return "It belongs to agentui or to another project."
    by_name = (rules.judge(os.path.normpath(each).lstrip("/"), Access.READ) for each in (named, real))
    return next((each.message for each in by_name if each.refusal == "denied"), None)

"""The files that the words of a task name."""

import re
from itertools import islice
from pathlib import PurePosixPath

from runs.engine.planners.brief import PlanningFailed
from runs.engine.policy.patterns import composed
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.walk import walk

_MAX_FILES_KNOWN = 5_000
FILE_NAME = re.compile(r"(.*[/\\])?(\.[A-Za-z][\w.-]*|[^/\\]*\w\w\.[A-Za-z]\w{0,7}|\w\.(md|txt|py|js|json))")
# Tells a file that is missing from a name such as `settings.DEBUG` or `example.com`.
_SURELY_FILE = re.compile(
    r"[/\\]|^\.[a-z]|\.(md|rst|txt|csv|log|py|ts|go|rs|sh|sql|html|json|toml|ya?ml|ini|pdf|docx|xlsx)$"
)


def known_files(scope: Scope) -> list[str]:
    try:
        return [entry.path for entry in islice(walk(scope.workspace), _MAX_FILES_KNOWN)]
    except ToolError as error:
        raise PlanningFailed(f"The workspace cannot be read. {error}") from None


def as_file(name: str, known: list[str], scope: Scope) -> str | None:
    """The file that a word names, if any. A denied name is kept, so that a person sees what was asked for."""
    if "://" in name:
        return None
    if name in known:
        return name
    if not FILE_NAME.fullmatch(name):
        return None
    verdict = scope.workspace.rules.judge(name, Access.READ)
    if verdict.refusal not in (None, "unlisted"):
        return name
    if kind := scope.workspace.kind(verdict.path):
        return verdict.path if kind == "file" else None
    elsewhere = (path for path in known if composed(PurePosixPath(path).name).casefold() == name.casefold())
    return next(elsewhere, name if _SURELY_FILE.search(name) else None)


def as_folder(name: str, scope: Scope) -> str | None:
    verdict = scope.workspace.rules.judge(name, Access.LIST)
    return verdict.path if not verdict.refusal and scope.workspace.kind(verdict.path) == "folder" else None

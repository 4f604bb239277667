"""The calls that no grant covers, whatever its pattern."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from runs.engine.checks.outside import CheckedCall
from runs.engine.checks.planned import FILE_TEXT, PlannedCall
from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.paths import Access
from runs.engine.values import Json

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
# Whoever has the folder's name can move it, empty it or go into it, so in a text that name is enough.
_FOLDER = re.compile(r"\.claude(?![\w-])", re.IGNORECASE)
_HOOK = re.compile(r"agentui\s+hook|\.config/+agentui")  # the command that rewrites them, and the hook's token
_QUOTING = re.compile(r"['\"\\]")
_BETWEEN_PATHS = re.compile(r"[\s=:,;&|<>()`]+")


def why_never_granted(checked: CheckedCall) -> str | None:
    if checked.call.tool.plan_argument:
        return "It is a plan, which people always review."
    if found := next((each for each in checked.report.all if each.effect is not Effect.WARN), None):
        return f"A grant never beats a finding. {found.message}"
    if _reaches_settings(checked.call):
        return "It may reach the settings that make the agent ask."
    return None


@lru_cache(maxsize=16)
def _patterns(more: tuple[str, ...]) -> Patterns:
    return Patterns(("**/.claude/settings*.json", *more), ignore_case=True)


def _reaches_settings(call: PlannedCall) -> bool:
    more = dict.fromkeys(each for tool in call.scope.catalog.values() for each in tool.own_settings)
    settings, rules = _patterns(tuple(more)), call.scope.workspace.rules
    # The settings may be links to files that have other names.
    targets = {rules.judge(each, Access.LIST).path for each in _SETTINGS}

    def is_among_them(path: str) -> bool:
        normal = posixpath.normpath(path.replace("\\", "/")).lstrip("/")
        is_folder = posixpath.basename(normal).casefold() == ".claude"
        return is_folder or normal in targets or settings.match(normal, or_folder=True) is not None

    if any(is_among_them(path) for touch, verdict in call.paths for path in (touch.path, verdict.path)):
        return True
    # Any other argument could be a command, or a path that nobody has described as one.
    passed_over = {*call.tool.incidental_arguments, *(touch.argument for touch, _ in call.paths)}
    texts = _texts({name: value for name, value in call.given.items() if name not in passed_over})
    unquoted = _QUOTING.sub("", " ".join(texts))
    names = set(_BETWEEN_PATHS.split(unquoted)) - {""}
    return bool(_FOLDER.search(unquoted) or _HOOK.search(unquoted)) or any(map(is_among_them, names))


def _texts(value: Json) -> Iterator[str]:
    """The texts in a value, apart from what is to be written into a file. One word alone may be a file's name."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            is_file_text = name in FILE_TEXT and isinstance(item, str) and len(item.split(maxsplit=1)) > 1
            yield from () if is_file_text else (name, *_texts(item))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)

"""The files and commands that a plan's text names. Its approval grants them, so what is in doubt is left out."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

_MOST, _LONGEST = 40, 250
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[ \t]*(\w*)[^\n]*\n(.*?)(?:^[ \t]*(?:```|~~~)|\Z)", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"`([^`\n]+)`")
_SHELLS = ("sh", "bash", "zsh", "shell", "console")
_AGAINST = re.compile(
    r"\b(not|never|no|without|avoid|instead|unchanged|untouched|alone|out of scope|non-goals?)\b|n['\u2019]t\b",
    re.IGNORECASE,
)
_FILE = re.compile(r"(?:[\w@+][\w@+.-]*/)*[\w@+][\w@+.-]*")
# Without a folder in front, `os.path` looks just like the name of a new file.
_USUAL_ENDING = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|h|cpp|sh|sql|html|css|md|txt|toml|ya?ml|csv)$")
_WORD = r"""(?:[\w@%+=:,./-]|"[\w @%+=:,./-]*"|'[\w @%+=:,./-]*')+"""
_SIMPLE_COMMAND = re.compile(rf"[\w./-]+(?: +{_WORD})*")


def proposed_paths(plan: str, folder: Path) -> list[str]:
    found = []
    for line, is_code in _lines(plan):
        words = [(word.strip("*()[],;:.!?\"'"), False) for word in _SPAN.sub(" ", line).split()]
        for word, is_marked in () if is_code else (*((span, True) for span in _SPAN.findall(line)), *words):
            path = re.sub(r"(:\d+(-\d+)?)+$", "", word).removeprefix(f"{folder}/").removeprefix("./")
            if len(path) <= _LONGEST and _FILE.fullmatch(path) and _is_file(path, folder, is_marked=is_marked):
                found.append(path)
    return list(dict.fromkeys(found))[:_MOST]


def _is_file(path: str, folder: Path, *, is_marked: bool) -> bool:
    if os.path.lexists(folder / path):
        return (folder / path).is_file() and (is_marked or "." in path)
    if "/" in path:
        return bool(Path(path).suffix) and (is_marked or (folder / path).parent.is_dir())
    return is_marked and bool(_USUAL_ENDING.search(path))


def proposed_commands(plan: str, folder: Path) -> list[str]:
    found = []
    for line, is_code in _lines(plan):
        for text in [line.strip().removeprefix("$ ")] if is_code else _SPAN.findall(line):
            if len(text) > _LONGEST or not _SIMPLE_COMMAND.fullmatch(text):
                continue
            program, _, arguments = text.partition(" ")
            is_to_be_run = is_code or re.search(rf"\brun:? `{re.escape(text)}`", line, re.IGNORECASE)
            if is_to_be_run or (arguments and shutil.which(folder / program if "/" in program else program)):
                found.append(text)
    return list(dict.fromkeys(found))[:_MOST]


def _lines(plan: str) -> Iterator[tuple[str, bool]]:
    """The sentences that do not speak against something, and the lines of shell code, each with whether it is code."""
    parts, is_under_ban, is_led_by_ban = _FENCE.split(plan), False, False
    for prose, language, code in zip(parts[::3], [*parts[1::3], ""], [*parts[2::3], ""], strict=True):
        for line in filter(str.strip, prose.splitlines()):
            if line.startswith("#"):
                is_under_ban = _is_against(line)
            is_item = re.match(r"\s*([-*+]|\d+[.)])\s", line)
            if not (is_under_ban or (is_item and is_led_by_ban)):
                yield from ((each, False) for each in re.split(r"(?<=[.;])\s+(?=[A-Z])", line) if not _is_against(each))
            if not is_item or line.rstrip(" *").endswith(":"):
                is_led_by_ban = line.rstrip(" *").endswith(":") and _is_against(line)
        # The lines of a script make sense only together.
        is_script = re.search(r"\\$|<<|^\s*(if|for|while|cd)\b", code, re.MULTILINE)
        if language in _SHELLS and not (is_under_ban or is_led_by_ban or is_script):
            lines = [each for each in code.splitlines() if language != "console" or each.lstrip().startswith("$ ")]
            yield from ((each.partition(" #")[0], True) for each in lines)


def _is_against(prose: str) -> bool:
    return bool(_AGAINST.search(_SPAN.sub("", prose)))

"""Telling how a project's tests are run, with no model."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.workspace import Workspace

_PYTHON_TEST = re.compile(r"test(_.*|s)?\.py|.*_test\.py")
_NO_NPM_TESTS = "no test specified"  # in the script that `npm init` writes


def command_for_tests(workspace: Workspace, files: Sequence[str], *, may_read: bool) -> str | None:
    """The command that runs the tests, or None if that is not clear. `files` has the shallow ones first.

    Without `may_read` it goes by names alone, since the choice of a command says something of what a file holds.
    """
    tests = [path for path in map(PurePosixPath, files) if _PYTHON_TEST.fullmatch(path.name)]
    if tests and workspace.kind(".venv/bin/pytest"):
        return ".venv/bin/python -m pytest -q"
    if not may_read:
        return None
    if tests and _is_for_unittest(tests[0], workspace):
        return _unittest_command(tests[0], files, workspace)
    return "npm test" if _has_npm_tests(workspace) else None


def _is_for_unittest(test: PurePosixPath, workspace: Workspace) -> bool:
    text = _text_of(str(test), workspace)
    return test.name.startswith("test") and "unittest" in text and "TestCase" in text and "pytest" not in text


def _unittest_command(test: PurePosixPath, files: Sequence[str], workspace: Workspace) -> str:
    # Discovery goes down through packages only, so it starts in the nearest folder that is none.
    start = next((folder for folder in test.parents if f"{folder}/__init__.py" not in files), PurePosixPath())
    python = ".venv/bin/python" if workspace.kind(".venv/bin/python") else "python3"
    needs_src = str(start) != "src" and any(path.startswith("src/") and path.endswith(".py") for path in files)
    discover = f" discover -s {shlex.quote(str(start))}" if start.parts else ""
    return f"{'PYTHONPATH=src ' * needs_src}{python} -m unittest{discover}"


def _has_npm_tests(workspace: Workspace) -> bool:
    try:
        package = json.loads(_text_of("package.json", workspace))
        is_installed = workspace.kind("node_modules") or not package.keys() & {"dependencies", "devDependencies"}
        return bool(is_installed) and _NO_NPM_TESTS not in package["scripts"]["test"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _text_of(path: str, workspace: Workspace) -> str:
    try:
        return workspace.read(path).text
    except ToolError:
        return ""

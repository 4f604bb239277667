"""The variables in an MCP server's entry, and the file of variables that its `envFile` names."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dotenv.parser import parse_stream

from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError
from runs.engine.values import shorten

_ANY_VARIABLE = re.compile(r"\$\{[^}]*\}?")
_FROM_ENVIRONMENT = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\}")


def filled(text: str, folder: Path) -> str:
    """The text with its variables filled in, and `folder` for `${workspaceFolder}`.

    Raises ToolError for a variable that has no value, so that it is not sent as text.
    """
    return _ANY_VARIABLE.sub(lambda variable: _value(variable[0], folder), text)


def environment_variables_in(text: str) -> Iterator[tuple[str, str]]:
    """The name and value of each environment variable that the text uses."""
    for variable in _FROM_ENVIRONMENT.finditer(text):
        yield variable[1], os.environ.get(variable[1]) or variable[2] or ""


def _value(variable: str, folder: Path) -> str:
    match variable:
        case "${workspaceFolder}" | "${workspaceRoot}":
            return str(folder)
        case "${workspaceFolderBasename}":
            return folder.name
        case "${userHome}":
            return str(Path.home())
        case "${pathSeparator}" | "${/}":
            return os.sep
    if named := _FROM_ENVIRONMENT.fullmatch(variable):
        if (value := os.environ.get(named[1]) or named[2]) is None:
            raise ToolError(f"It needs the variable {named[1]}, which is not set. Set it and restart.")
        return value
    is_input = variable.startswith("${input:")
    why = "an input that an editor asks for, and here there is nobody to ask" if is_input else "which cannot be filled"
    raise ToolError(
        f"Its entry uses `{shorten(variable)}`, {why}. "
        "Put the value in an environment variable, and write `${env:NAME}` in its place."
    )


def read_env_file(file: Path) -> dict[str, str]:
    """The variables in the file. Raises ToolError."""
    try:
        lines = list(parse_stream(io.StringIO(decode(file.read_bytes()).text)))
    except OSError as error:
        raise ToolError(f"Its `envFile`, {file}, cannot be read: {error.strerror}. Correct that and restart.") from None
    except NotText as error:
        raise ToolError(f"Its `envFile`, {file}, {error}. Correct that and restart.") from None
    for line in lines:
        if line.error or (line.key and line.value is None):
            # The line is not quoted, because it may hold a secret. The parser counts from the blank lines before it.
            text, first = line.original
            number = first + text.removesuffix(text.lstrip()).count("\n")
            raise ToolError(f"Line {number} of its `envFile`, {file}, is not NAME=value. Correct it and restart.")
    return {line.key: line.value or "" for line in lines if line.key}

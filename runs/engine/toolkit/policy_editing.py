"""Adding to a list of the policy file, and leaving every other byte of it as it is."""

import os
import stat
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from runs.engine.policy.file import PolicyFile, parse_policy
from runs.engine.policy.suggestions import Suggestion
from runs.engine.text import NotText, TextFile, decode
from runs.engine.toolkit.attributes import obstacle
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.disk import replace_entry
from runs.engine.toolkit.rewriting import CannotRewrite, line_splices, spliced_bytes

_BY_HAND = "Add the line by hand."


class CannotEdit(Exception):
    """The policy file is as it was. The message says why."""


def obstacle_to_editing(path: Path) -> str | None:
    real = Path(os.path.realpath(path))
    try:
        folder = os.open(real.parent, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        return f"The policy file's folder cannot be opened: {error.strerror}."
    try:
        if reason := obstacle(folder, real.name):
            return f"The policy file {reason}"
    finally:
        os.close(folder)
    return None if os.access(real.parent, os.W_OK) else "The policy file is in a folder that is read-only for agentui."


def add_to_policy(path: Path, seen: PolicyFile, suggestion: Suggestion) -> None:
    """Add the suggestion's entries, if the file still says what `seen` does. Raises CannotEdit."""
    if reason := obstacle_to_editing(path):
        raise CannotEdit(reason)
    real = Path(os.path.realpath(path))  # so that a link to the file stays a link
    try:
        before = real.read_bytes()

        def require_unchanged() -> None:
            if real.read_bytes() != before or decode(before).text != seen.text:
                raise CannotEdit("The policy file has just been changed by someone else. Look at the run again.")

        require_unchanged()
        file = File(_extended(decode(before), seen, suggestion), stat.S_IMODE(real.stat().st_mode))
        folder = os.open(real.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The policy is usually in the data folder, whose lock a server holds for as long as it runs.
            replace_entry(folder, real.name, file, require_unchanged, lock=False)
        finally:
            os.close(folder)
    except OSError as error:
        raise CannotEdit(f"The policy file cannot be written: {error.strerror}. {_BY_HAND}") from None
    except (NotText, CannotRewrite) as error:
        raise CannotEdit(f"The policy file {error}. {_BY_HAND}") from None


def _extended(text_file: TextFile, seen: PolicyFile, suggestion: Suggestion) -> bytes:
    to, expected = suggestion.to, seen.policy.model_dump()
    expected[to.table][to.key] = [*suggestion.listed, *suggestion.entries]
    unusual = CannotEdit(f"The policy file is laid out or saved in a way that this would not keep. {_BY_HAND}")
    try:
        toml = tomlkit.parse(text_file.text)
        table = toml.setdefault(to.table, {})
        if to.key in table:
            table[to.key].extend(suggestion.entries)
        else:  # it stands for its defaults, so those are written out
            table[to.key] = [*suggestion.listed, *suggestion.entries]
    except TOMLKitError:
        raise unusual from None
    data = spliced_bytes(text_file, line_splices(text_file.raw, 0, len(text_file.raw), toml.as_string()))
    if parse_policy(decode(data).text).policy.model_dump() != expected:
        raise unusual
    return data

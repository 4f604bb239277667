"""Changing lists of the policy file, and leaving every other byte of it as it is."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import tomlkit
from tomlkit.exceptions import TOMLKitError

from runs.engine.policy.file import PolicyFile, parse_policy
from runs.engine.policy.schema import Policy
from runs.engine.policy.suggestions import Suggestion
from runs.engine.text import NotText, TextFile, decode
from runs.engine.toolkit.attributes import obstacle
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.disk import replace_entry
from runs.engine.toolkit.rewriting import CannotRewrite, line_splices, spliced_bytes

Lists: TypeAlias = Mapping[tuple[str, str], list[str]]  # all the entries of each, by its table and its key
_BY_HAND = "Make the change by hand."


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
    set_lists(path, seen, {(suggestion.to.table, suggestion.to.key): [*suggestion.listed, *suggestion.entries]})


def with_lists(policy: Policy, lists: Lists) -> Policy:
    for (table, key), entries in lists.items():
        policy = policy.model_copy(update={table: getattr(policy, table).model_copy(update={key: entries})})
    return policy


def set_lists(path: Path, seen: PolicyFile, lists: Lists) -> None:
    """Take entries out and add others at the end, if the file still says what `seen` does. Raises CannotEdit."""
    if reason := obstacle_to_editing(path):
        raise CannotEdit(reason)
    real = Path(os.path.realpath(path))  # so that a link to the file stays a link
    try:
        before = real.read_bytes()

        def require_unchanged() -> None:
            if real.read_bytes() != before or decode(before).text != seen.text:
                raise CannotEdit("The policy file has just been changed by someone else. Look again.")

        require_unchanged()
        file = File(_edited(decode(before), seen, lists), stat.S_IMODE(real.stat().st_mode))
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


def _edited(text_file: TextFile, seen: PolicyFile, lists: Lists) -> bytes:
    unusual = CannotEdit(f"The policy file is laid out or saved in a way that this would not keep. {_BY_HAND}")
    try:
        toml = tomlkit.parse(text_file.text)
        for (name, key), entries in lists.items():
            table = toml.setdefault(name, {})
            if key in table:
                for gone in [entry for entry in table[key] if entry not in entries]:
                    table[key].remove(gone)
                table[key].extend(entries[len(table[key]) :])
            else:  # it stands for its defaults, so those are written out
                table[key] = entries
    except TOMLKitError:
        raise unusual from None
    data = spliced_bytes(text_file, line_splices(text_file.raw, 0, len(text_file.raw), toml.as_string()))
    if parse_policy(decode(data).text).policy.model_dump() != with_lists(seen.policy, lists).model_dump():
        raise unusual
    return data

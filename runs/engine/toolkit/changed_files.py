"""A change set as people read it: file by file, with moves paired up, and with a diff of each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from runs.engine.text import NotText, TextFile, decode, empty_text_file
from runs.engine.toolkit.alignment import align
from runs.engine.toolkit.changes import ChangeSet, FileState
from runs.engine.toolkit.file_diff import FileDiff, Lines, text_diff
from runs.engine.toolkit.paths import Access, PathRules
from runs.engine.toolkit.unified import hunks
from runs.engine.toolkit.workspace import MAX_FILE_BYTES
from runs.engine.toolkit.write_warnings import write_warnings
from runs.engine.values import MASK, counted


class ChangeKind(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"
    RENAMED = "renamed"


@dataclass(frozen=True)
class FileChange:
    """One file's change. For a file that was moved, `before` is its state at `source`."""

    path: str
    before: FileState | None
    after: FileState | None
    source: str | None = None

    @property
    def kind(self) -> ChangeKind:
        if self.source:
            return ChangeKind.RENAMED
        return ChangeKind.DELETED if not self.after else ChangeKind.MODIFIED if self.before else ChangeKind.ADDED

    @property
    def paths(self) -> list[str]:
        return [self.source, self.path] if self.source else [self.path]

    @property
    def hashes(self) -> set[str]:
        return {state.hash for state in (self.before, self.after) if state}

    def is_readable(self, rules: PathRules) -> bool:
        """Whether the policy lets plans read the file, under each of its names."""
        return not any(rules.judge_resolved(path, Access.READ, None).refusal for path in self.paths)


@dataclass(frozen=True)
class ChangedFile:
    path: str
    change: ChangeKind
    source: str | None  # the path that a renamed file had
    diff: FileDiff  # its note is empty if the lines say it all
    is_masked: bool = False  # a secret is hidden in the diff, which so differs from the real bytes

    @property
    def unified(self) -> str:
        """The diff in the usual text form. It is empty if there are no lines to show."""
        if not self.diff.lines:
            return ""
        old = "/dev/null" if self.change is ChangeKind.ADDED else f"a/{self.source or self.path}"
        new = "/dev/null" if self.change is ChangeKind.DELETED else f"b/{self.path}"
        return f"--- {old}\n+++ {new}\n{hunks(self.diff)}"


def file_changes(changes: ChangeSet) -> list[FileChange]:
    """The changes by path, with a deleted file and the added one that it became taken as one."""
    deleted = {each.path: each.before for each in changes.items if each.before and not each.after}
    added = {each.path: each.after for each in changes.items if each.after and not each.before}
    sources: dict[str, str] = {}
    for each in changes.items:
        old = deleted.get(each.source) if each.source and each.path in added else None
        if each.source and old and old.is_link == added[each.path].is_link:
            sources[each.path] = each.source
            del deleted[each.source], added[each.path]
    sources |= _moves_by_content(deleted, added)
    before, moved = {each.path: each.before for each in changes.items}, set(sources.values())
    return [
        FileChange(each.path, before[source], each.after, source)
        if (source := sources.get(each.path))
        else FileChange(each.path, each.before, each.after)
        for each in changes.items
        if each.path not in moved
    ]


def _moves_by_content(deleted: Mapping[str, FileState], added: Mapping[str, FileState]) -> dict[str, str]:
    """A command does not say what it moved. Equal bytes tell, if they are in one deleted file, or one of that name."""
    by_content: dict[tuple[str, bool], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path, state in deleted.items():
        by_content[state.hash, state.is_link][PurePosixPath(path).name].append(path)
    sources = {}
    for path, state in added.items():
        by_name = by_content[state.hash, state.is_link]
        same = by_name.get(PurePosixPath(path).name) or (next(iter(by_name.values())) if len(by_name) == 1 else [])
        if same:
            sources[path] = same.pop(0)
    return sources


def diff_of(change: FileChange, contents: Mapping[str, bytes]) -> FileDiff:
    """The diff of the real bytes, with no mask. What lines cannot show is said in its note."""
    states = (change.before, change.after)
    notes = [*_about_links(change), *_about_modes(change)]
    if change.before and change.after and change.before.hash == change.after.hash:
        return FileDiff(path=change.path, note=" ".join([*notes, "The content is the same."]))
    try:
        old, new = (_text_file(contents[state.hash]) if state else empty_text_file() for state in states)
    except NotText as error:
        sizes = " before, and ".join(counted(len(contents[state.hash]), "byte") for state in states if state)
        after = " after" if all(states) else ""
        return FileDiff(path=change.path, note=" ".join([*notes, f"It {error}: {sizes}{after}."]))
    if old.data and new.data and _is_recoded(old, new):
        notes.append(f"The encoding changes from {old.encoding} to {new.encoding}.")
    if old.raw == new.raw:
        return FileDiff(path=change.path, note=" ".join(notes) or ("" if old.raw else "The file is empty."))
    diff = text_diff(change.path, " ".join(notes), old.raw, new.raw)
    if not change.after or any(state and state.is_link for state in states):
        return diff
    given = "".join(lines.text + lines.end for lines in diff.lines if lines.kind == "added")
    return diff.model_copy(update={"warnings": tuple(write_warnings(change.path, old.raw, new.raw, given))})


def _text_file(data: bytes) -> TextFile:
    if len(data) > MAX_FILE_BYTES:
        raise NotText("is too large for a diff")
    return decode(data)


def _is_recoded(old: TextFile, new: TextFile) -> bool:
    # ASCII fits nearly every encoding, and two guesses can differ for files that are saved in the same way.
    if old.encoding.mark != new.encoding.mark or old.encoding.is_wide != new.encoding.is_wide:
        return True
    is_unclear = old.data.isascii() or new.data.isascii() or (old.encoding.is_guess and new.encoding.is_guess)
    return old.encoding.name != new.encoding.name and (old.raw == new.raw or not is_unclear)


def _about_links(change: FileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if before and after and before.is_link != after.is_link:
        yield "The file becomes a symbolic link." if after.is_link else "The symbolic link becomes a file."
    elif any(state and state.is_link for state in (before, after)):
        yield "It is a symbolic link, whose text is the path that it points to."


def _about_modes(change: FileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if not after or after.is_link:
        return
    if before and not before.is_link:
        if before.mode != after.mode:
            yield f"The mode changes from {before.mode:03o} to {after.mode:03o}."
    elif after.mode & 0o111:
        yield f"It is executable (mode {after.mode:03o})."


def masked(diff: FileDiff, mask: Callable[[str], str]) -> FileDiff:
    """The diff with secrets hidden, or the same object if it has none.

    The real text is compared first and masked afterwards, so a line in which only a secret differs shows as changed.
    """
    everything = "\n".join(lines.text for lines in diff.lines)
    if mask(everything) == everything:
        return diff
    return diff.model_copy(update={"lines": tuple(_masked_lines(lines, mask) for lines in diff.lines)})


def _masked_lines(lines: Lines, mask: Callable[[str], str]) -> Lines:
    real, shown = lines.text.split("\n"), mask(lines.text).split("\n")
    if len(shown) != len(real):
        # A secret of several lines has become one. It keeps its height, so that the lines after it keep their numbers.
        parts = ((shown[block.new], block.old.stop - block.old.start) for block in align(real, shown))
        shown = [line for part, height in parts for line in (part + [MASK] * height)[:height]]
    return lines.model_copy(update={"text": "\n".join(shown)})

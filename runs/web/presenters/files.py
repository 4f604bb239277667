"""A change set as one diff of all its files. The caller decides who may see it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from django.core.paginator import Paginator

from runs.engine.toolkit.changed_files import ChangedFile, ChangeKind, FileChange, file_changes
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.file_diff import count_rows
from runs.engine.toolkit.scope import Scope
from runs.engine.values import counted
from runs.models import Run
from runs.state.changed_files import changed_files
from runs.state.comments import StepComment, digest_of
from runs.web.presenters.flags import Badge, Flag

_FILES_ON_A_PAGE = 300
# Files past either limit are folded, and their lines are fetched when they are unfolded.
_ROWS_IN_A_FILE, _ROWS_ON_A_PAGE = 300, 1_000
_KINDS = {ChangeKind.ADDED: "New file", ChangeKind.DELETED: "Deleted", ChangeKind.RENAMED: "Renamed"}


@dataclass(frozen=True)
class Remarks:
    """What stands beside the files of a change set."""

    steps: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by path: the steps that change it
    flags: Mapping[str, Sequence[Flag]] = field(default_factory=dict)  # by path
    blocked: frozenset[str] = frozenset()  # also the paths whose finding stands at a step's argument
    comments: Sequence[StepComment] = ()
    can_comment: bool = False


@dataclass(frozen=True)
class ShownFile:
    key: str  # the same for a path in every change set
    digest: str  # differs whenever the change does
    url: str
    file: ChangedFile
    steps: list[int]
    flags: list[Flag]
    comments: list[StepComment]
    is_blocked: bool
    is_open: bool

    @property
    def badges(self) -> Iterator[Badge]:
        if self.file.change in _KINDS:
            yield _KINDS[self.file.change], "grey"
        if self.file.is_masked:
            yield "Secrets masked", "amber"
        if self.file.diff.warnings and not self.is_open:
            yield "Has a warning", "amber"
        if self.comments:
            yield counted(len(self.comments), "comment"), "accent"
        if self.is_blocked:
            yield "Blocked", "red"


@dataclass(frozen=True)
class FileList:
    url: str  # takes `page`, or `file` with a digest
    prefix: str  # of the ids in it, where a page has several lists
    shown: list[ShownFile]
    count: int
    added: int
    removed: int
    blocked: int
    page_numbers: range
    can_comment: bool


def key_of(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()[:12]


def file_list(
    run: Run,
    changes: ChangeSet,
    scope: Scope,
    url: str,
    remarks: Remarks | None = None,
    *,
    page: int | None = None,
    prefix: str = "",
) -> FileList:
    remarks = remarks or Remarks()
    every = list(zip(file_changes(changes), changed_files(run, changes, scope), strict=True))
    blocked = {change.path for change, _ in every if remarks.blocked.intersection(change.paths)}
    if len(every) > _FILES_ON_A_PAGE:
        every.sort(key=lambda each: each[0].path not in blocked)
    pages, shown, room = Paginator(every, _FILES_ON_A_PAGE), [], _ROWS_ON_A_PAGE
    for change, file in pages.get_page(page):
        rows = count_rows(file.diff)
        fits = rows <= min(room, _ROWS_IN_A_FILE) and not (rows and file.change is ChangeKind.DELETED)
        shown.append(_shown(change, file, url, remarks, is_blocked=change.path in blocked, fits=fits))
        room -= rows if fits else 0
    added, removed = sum(file.diff.added for _, file in every), sum(file.diff.removed for _, file in every)
    return FileList(url, prefix, shown, len(every), added, removed, len(blocked), pages.page_range, remarks.can_comment)


def _shown(
    change: FileChange, file: ChangedFile, url: str, remarks: Remarks, *, is_blocked: bool, fits: bool
) -> ShownFile:
    digest = digest_of(change)
    comments = [each for each in remarks.comments if each.line and each.line.digest == digest]
    # Several steps can change one file, and the policy says the same to each.
    flags = {flag.finding.message: flag for path in change.paths for flag in remarks.flags.get(path, ())}
    # Its heading says all of a move that changes nothing else.
    is_plain_move = change.source and change.before == change.after and not (flags or is_blocked)
    return ShownFile(
        key=key_of(change.path),
        digest=digest,
        url=f"{url}?file={digest}",
        file=file,
        steps=sorted({step for path in change.paths for step in remarks.steps.get(path, ())}),
        flags=list(flags.values()),
        comments=comments,
        is_blocked=is_blocked,
        is_open=(fits and not is_plain_move) or bool(comments),
    )


def one_file(run: Run, changes: ChangeSet, scope: Scope, digest: str) -> ChangedFile | None:
    """The file whose change has this digest, without working out the diffs of the others."""
    paths = next((change.paths for change in file_changes(changes) if digest_of(change) == digest), ())
    alone = ChangeSet(items=tuple(each for each in changes.items if each.path in paths))
    return next(iter(changed_files(run, alone, scope)), None)

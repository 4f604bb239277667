"""A run's changes as a patch. A patch holds exact bytes, so it is given whole or not at all."""

import hashlib
from collections.abc import Mapping
from typing import Literal, TypeAlias

from runs.downloads import Download
from runs.engine.toolkit.changed_files import FileChange, file_changes
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.patch import is_binary, patch_of
from runs.engine.toolkit.scope import Scope
from runs.errors import Conflict, Forbidden
from runs.models import Run
from runs.state.changed_files import changed_files, with_stored_bytes
from runs.state.reverts import has_lost_content
from runs.state.run_state import RunState

MEDIA_TYPE = "text/x-diff"
Which: TypeAlias = Literal["changes", "preview"]


def download_patch(state: RunState, which: Which) -> Download:
    """What the run has applied, or what its preview would."""
    run = state.run
    changes = _previewed(state) if which == "preview" else state.changes
    if refusal := why_no_patch(run, changes, state.scope):
        raise refusal
    parts = [_part(each, stored, state.scope) for each, stored in with_stored_bytes(run, file_changes(changes))]
    if not any(parts):
        raise _refused("no_changes", "Only permissions changed, and git keeps none of those but `executable`.")
    return Download(f"agentui-run-{run.pk}{'-preview' * (which == 'preview')}.patch", MEDIA_TYPE, parts, at_once=100)


def _previewed(state: RunState) -> ChangeSet:
    if state.preview is None or state.run.is_previewing:
        raise _refused("no_changes", f"Run {state.run.pk} has no preview that has ended.")
    if not state.run.sight.sees_preview(state.preview.row.number):
        raise Forbidden("forbidden", "A preview shows the text of files, so you may see it only once it is approved.")
    return state.preview.changes


def why_no_patch(run: Run, changes: ChangeSet, scope: Scope) -> Conflict | None:
    """What can be told from the diffs. The download also looks into binary files."""
    if has_lost_content(run, changes):
        return _refused("content_removed", "Files that it needs have been removed from the record.")
    if not changes.items:
        return _refused("no_changes", "No file has changed.")
    if hidden := next((each for each in file_changes(changes) if not each.is_readable(scope.workspace.rules)), None):
        return _refused("unreadable_file", f"The policy does not let plans read `{hidden.path}`.")
    if masked := next((each for each in changed_files(run, changes, scope) if each.is_masked), None):
        return _would_be_masked(masked.path)
    return None


def _part(change: FileChange, stored: Mapping[str, bytes], scope: Scope) -> bytes:
    if any(each not in stored or hashlib.sha256(stored[each]).hexdigest() != each for each in change.hashes):
        raise _refused("content_removed", f"The stored copy of `{change.path}` is missing or damaged.")
    part, sides = patch_of(change, stored), [stored[each] for each in change.hashes]
    is_whole = any(map(is_binary, sides)) and (len(sides) > 1 or not (change.before and change.after))
    # A binary patch holds both files whole, but compressed. Without its NULs, ASCII in UTF-16 is found too.
    held = [part, *sides, *(data.replace(b"\0", b"") for data in sides)] if is_whole else [part]
    if any(scope.holds_secret(data.decode(errors="replace")) for data in held):
        raise _would_be_masked(change.path)
    return part


def _would_be_masked(path: str) -> Conflict:
    return _refused("holds_secret", f"The part for `{path}` would hold a secret, and masking it would change the file.")


def _refused(code: str, reason: str) -> Conflict:
    return Conflict(code, f"There is no patch. {reason}")

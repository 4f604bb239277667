"""Reading the bytes that runs have kept of the files they change."""

from collections.abc import Collection

from runs.engine.toolkit.changes import ChangeSet, Drafted
from runs.models import AppliedChanges, Run, StoredFile
from runs.models.previews import change_set_in

_AT_ONCE = 500  # SQLite limits the number of values in one query


def contents_of(run_id: int, hashes: Collection[str]) -> dict[str, bytes]:
    """The bytes by their hashes. Those that `forget` has removed are left out."""
    wanted = list(hashes)
    found: dict[str, bytes] = {}
    for start in range(0, len(wanted), _AT_ONCE):
        rows = StoredFile.objects.filter(run=run_id, hash__in=wanted[start : start + _AT_ONCE])
        found |= {digest: bytes(data) for digest, data in rows.values_list("hash", "data")}
    return found


def kept_hashes(run_id: int) -> set[str]:
    return set(StoredFile.objects.filter(run=run_id).values_list("hash", flat=True))


def with_contents(run_id: int, changes: ChangeSet) -> Drafted:
    return Drafted(changes, contents_of(run_id, changes.hashes))


def applied_changes(run: Run) -> ChangeSet:
    """All that the run has changed in the workspace, as one set."""
    rows = AppliedChanges.objects.filter(run=run, applied_at__isnull=False).select_related("changes")
    return ChangeSet.combined(change_set_in(row.changes) for row in rows.order_by("pk"))

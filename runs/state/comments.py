"""What people have said about single steps, and about lines of the files that those change."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.utils.crypto import salted_hmac
from pydantic import BaseModel

from runs.engine.toolkit.changed_files import FileChange
from runs.engine.values import dumps
from runs.models import EventKind, Run
from runs.models.payloads import StepData
from runs.state.events import entries, events_of, if_kept

Side = Literal["old", "new"]


class DiffLine(BaseModel, frozen=True):
    """The line of a preview's diff that a comment is about."""

    path: str
    digest: str  # of the file's change; the comment stands at its line for as long as that is the same
    side: Side  # old for a line that is removed
    number: int
    text: str


@dataclass(frozen=True)
class StepComment:
    by: str
    at: datetime
    text: str
    line: DiffLine | None = None


def digest_of(change: FileChange) -> str:
    """Names one file's change on pages. It is keyed, so that nobody can test a guess at a masked secret against it."""
    states = [state and (state.hash, state.mode, state.is_link) for state in (change.before, change.after)]
    return salted_hmac("file change", dumps([change.paths, states]), algorithm="sha256").hexdigest()[:24]


def comments_of(run: Run, *, with_lines: bool) -> dict[int, list[StepComment]]:
    """A line is a file's text, so only those who may see the diffs get `with_lines`."""
    by_step: dict[int, list[StepComment]] = {}
    for entry in entries(events_of(run, EventKind.STEP_COMMENTED), restricted=with_lines):
        if entry.data["comment"] is None:
            continue  # it is hidden from this reader
        line = if_kept(DiffLine, entry.data.get("diff_line"))
        comment = StepComment(entry.actor, entry.at, entry.data["comment"], line)
        by_step.setdefault(entry.payload(StepData).step, []).append(comment)
    return by_step

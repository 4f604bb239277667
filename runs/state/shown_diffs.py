"""The diffs that an approval is given on: working them out, and reading them back from the record."""

from pydantic import BaseModel

from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.paths import Access
from runs.models import Content, Event
from runs.state.events import if_kept
from runs.state.run_state import RunState


class ShownDiff(BaseModel, frozen=True):
    step: int
    preview: FileDiff | None  # None if the record cannot tell which diff was on the approver's page


def diffs_under_review(state: RunState) -> list[ShownDiff]:
    """The diffs on the review page. This reads files, so it is called before the run is locked.

    A page shows a diff against the file as it was when the page was drawn. That is sure to equal the diff that is
    worked out now only if the file is still as the version recorded it.
    """
    if len(state.plan.steps) > state.scope.policy.max_steps:
        return []
    shown = []
    for number, call in state.planned.items():
        if call.files(Access.WRITE) and state.step(number).status is StepStatus.PENDING and (diff := call.file_diff()):
            # Compared after the diff is made, so that a change in between is noticed too.
            baseline = state.run_history.baseline
            is_sure = all(baseline.get(path) == call.workspace.state(path) for path in call.files(Access.WRITE))
            shown.append(ShownDiff(step=number, preview=diff if is_sure else None))
    return shown


def diffs_shown_with(approval: Event) -> dict[int, ShownDiff]:
    """The diffs recorded with an approval, by step. They hold files' text, so requesters must not see them."""
    kept = Content.objects.filter(pk=approval.fields.get("restricted", {}).get("diffs", "")).first()
    return {each.step: each for each in if_kept(list[ShownDiff], kept and kept.value) or ()}

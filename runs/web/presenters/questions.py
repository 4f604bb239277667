"""All the steps of a run that wait for a confirmation, as one page shows them."""

from dataclasses import dataclass

from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import JsonObject, as_text
from runs.models import ResolvedCall
from runs.state.run_state import RunState
from runs.web.presenters.files import FileList
from runs.web.presenters.previews import waiting_files


@dataclass(frozen=True)
class Question:
    step: Step
    attempt: int
    call: ResolvedCall
    files: FileList | None  # what a command has changed on its draft

    @property
    def diff(self) -> FileDiff | None:
        return None if self.files else self.call.preview

    @property
    def arguments(self) -> list[tuple[str, str]]:
        return [(name, as_text(value, indent=2)) for name, value in self.call.args.items()]


def questions(state: RunState) -> JsonObject:
    found = [
        Question(step, now.attempt, now.resolved, waiting_files(state, step.id))
        for step in state.plan.steps
        if (now := state.step(step.id)).status is StepStatus.WAITING and now.resolved
    ]
    counts = [changed for each in found if (changed := each.files or each.diff)]
    # What all the steps have in common is said once.
    shared = (
        [reason for reason in found[0].call.reasons if all(reason in q.call.reasons for q in found)] if found else []
    )
    return {
        "questions": found,
        "numbers": [each.step.id for each in found],
        "shared_reasons": shared,
        "file_count": sum(each.files.count if each.files else len(each.call.files) for each in found),
        "added": sum(each.added for each in counts),
        "removed": sum(each.removed for each in counts),
        "other_steps": [each.step.id for each in found if not (each.files or each.diff)],
    }

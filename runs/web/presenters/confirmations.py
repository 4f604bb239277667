"""All the steps of a run that wait for a confirmation, as one page shows them."""

from collections import defaultdict
from dataclasses import dataclass

from django.urls import reverse

from runs.access import Rights, why_not_confirm
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import JsonObject, as_text
from runs.models import ResolvedCall
from runs.state.run_state import RunState
from runs.web.presenters.files import FileList
from runs.web.presenters.items import ItemList, items_of
from runs.web.presenters.outputs import Terminal, terminal_of
from runs.web.presenters.previews import waiting_files


@dataclass(frozen=True)
class Confirmation:
    step: Step
    url: str
    attempt: int
    call: ResolvedCall
    files: FileList | None  # what a command has changed on its draft
    terminal: Terminal | None
    items: ItemList | None

    @property
    def command(self) -> str:
        return as_text(self.call.args.get("command", "")) if self.files and not self.items else ""

    @property
    def diff(self) -> FileDiff | None:
        return None if self.files else self.call.preview


def confirmations(state: RunState, rights: Rights) -> JsonObject:
    url = reverse("run", args=[state.run.pk])
    found = [
        Confirmation(
            step,
            f"{url}/steps/{step.id}",
            now.attempt,
            now.resolved,
            waiting_files(state, step.id),
            terminal_of(now.output),
            items_of(state, rights, step, now),
        )
        for step in state.plan.steps
        if (now := state.step(step.id)).status is StepStatus.WAITING and now.resolved
        if not why_not_confirm(rights.groups, now.awaited_groups)
    ]
    counts = [changed for each in found if (changed := each.files or each.diff)]
    loops = (each.items for each in found if each.items and not each.files)
    counts += [row.diff for items in loops for row in items.having(StepStatus.PENDING) if row.diff]
    reasons = defaultdict(list)  # so that what several steps have in common is said once
    for each in found:
        for reason in each.call.reasons:
            reasons[reason].append(each.step.id)
    return {
        "confirmations": found,
        "numbers": [each.step.id for each in found],
        "reasons": list(reasons.items()),
        "file_count": sum(each.files.count if each.files else len(each.call.files) for each in found),
        "added": sum(each.added for each in counts),
        "removed": sum(each.removed for each in counts),
        "other_steps": [each.step.id for each in found if not (each.files or each.call.files)],
    }

"""Approving a run under standing approvals when its first preview ends, or recording why it needs a person."""

from collections.abc import Sequence
from dataclasses import dataclass

from runs import projects
from runs.access import could_approve, missing_approvals
from runs.actions.change import Change
from runs.actions.review import approve_as_standing
from runs.engine.checks.findings import Code, Report
from runs.engine.checks.named_files import written_paths
from runs.engine.checks.tools import changed_tools
from runs.engine.plans.reader import read_plan
from runs.engine.toolkit.scope import Scope
from runs.engine.values import JsonObject
from runs.errors import Refusal
from runs.models import EventKind, PreviewStatus, Run, RunStatus, StandingApproval
from runs.models.payloads import SubmissionData
from runs.state.events import PLANNING_REQUESTS, latest
from runs.state.history import RunHistory
from runs.state.previews import PreviewState
from runs.state.saved_plans import filled_version
from runs.state.standing_approvals import given_for, late_steps, why_not_change, why_void


@dataclass(frozen=True)
class Previewed:
    """What a standing approval is held against. It reads files, so it is made before the run is locked."""

    inputs: JsonObject
    is_as_saved: bool
    scope: Scope
    report: Report  # as the preview has brought it up to date
    planned: Report
    tried: set[int]
    paths: set[str]  # those that the preview changed, and those that later steps are known to change
    unseen_files: dict[str, str]

    @classmethod
    def of(cls, run: Run, preview: PreviewState, history: RunHistory) -> "Previewed | None":
        """None unless the run is of a saved plan, and has never been before a person."""
        if run.saved_version is None or run.status != RunStatus.PLANNING or preview.row.number != 1:
            return None
        if latest(run, *PLANNING_REQUESTS):  # a person has sent it back from review
            return None
        submitted = latest(run, EventKind.RUN_SUBMITTED)
        assert submitted is not None
        saved, inputs = submitted.payload(SubmissionData).saved, submitted.data["inputs"]
        assert saved is not None
        try:
            is_as_saved = read_plan(filled_version(run.saved_version, inputs, saved.day)[1].plan).hash == run.plan.hash
        except Refusal:
            is_as_saved = False
        results = preview.results
        later = (call for number, call in results.calls.items() if number in results.remaining)
        paths = {*preview.changes.paths, *(path for call in later for path in written_paths(call))}
        tried = set(results.changes_by_step)
        return cls(
            inputs, is_as_saved, history.scope, preview.report, history.report, tried, paths, history.unseen_files()
        )


def use_standing_approvals(c: Change, previewed: Previewed) -> None:
    """Start the run if standing approvals alone meet the team's rules. Otherwise none of them counts for it."""
    run = c.run
    assert run.saved_version is not None
    if run.status != RunStatus.REVIEW or not (given := given_for(run.saved_version.saved_plan, previewed.inputs)):
        return
    reasons = {each: why_void(each) or _why_not_covered(each, run, previewed) for each in given}
    holding: list[StandingApproval] = []
    missing = missing_approvals(previewed.scope.policy, previewed.report.all, [])
    for approval in (each for each in given if reasons[each] is None):
        if missing:  # the run starts with the approval that makes them enough, so no further one is used
            holding.append(approval)
            missing = missing_approvals(previewed.scope.policy, previewed.report.all, [each.user for each in holding])
    if reason := _why_unfit(run, previewed):
        _send_to_person(c, given, reason)
    elif missing:
        needed = [f"The team's rules ask for {missing}."] if holding else []
        _send_to_person(c, given, " ".join(dict.fromkeys([*filter(None, reasons.values()), *needed])))
    else:
        # The preview settles late values only for a person who has seen it, so those of the other steps still pause.
        waived = set.intersection(*(set(each.terms.steps) for each in holding))
        late = (f for f in previewed.planned.all if f.code is Code.LATE_ARGUMENTS and f.step not in waived)
        rest = (f for f in previewed.report.all if f.code is not Code.LATE_ARGUMENTS)
        approve_as_standing(c, holding, previewed.scope, Report.of([*rest, *late]), previewed.unseen_files)


def _why_unfit(run: Run, previewed: Previewed) -> str | None:
    """Why no standing approval could cover this run."""
    if run.preview is None or run.preview.status != PreviewStatus.READY:
        return "The preview failed."
    if blocking := next((each for each in previewed.report.all if each.blocks), None):
        return f"The plan is blocked. {blocking.with_step}"
    if not previewed.is_as_saved:
        return "The run's plan is not what the saved plan gives for these inputs."
    if projects.policy_file(run.project).hash != previewed.scope.policy_file.hash:
        return "The policy changed just as the preview ended."
    return None


def _why_not_covered(approval: StandingApproval, run: Run, previewed: Previewed) -> str | None:
    terms = approval.terms
    if approval.version_id != run.saved_version_id:
        return f"The approval is for version {approval.version.number} of the saved plan, and this run is of another."
    if not could_approve(approval.user, run, previewed.scope.policy):
        return f"{approval.user.username} asked for this run, and the policy wants someone else to decide on it."
    if unnamed := late_steps(previewed.planned.all) & previewed.tried - set(terms.steps):
        return f"Step {min(unnamed)} uses values from earlier steps, which a person has to see."
    return changed_tools(list(run.plan.steps), previewed.scope, terms.tools) or why_not_change(terms, previewed.paths)


def note_if_not_previewed(c: Change, given: Sequence[StandingApproval]) -> None:
    """For a run that has just been submitted: if it goes straight to review, say why these did not spare it that."""
    if given and not c.run.is_previewing:
        _send_to_person(c, given, why_void(given[-1]) or "The policy has switched previews off.")


def _send_to_person(c: Change, given: Sequence[StandingApproval], reason: str) -> None:
    # The reason can name files that the preview has changed, so it is restricted.
    c.record(EventKind.STANDING_NOT_USED, {"standing_approvals": [each.pk for each in given]}, {"error": reason})

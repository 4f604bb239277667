"""One run as it stands, for pages and the API."""

from collections import defaultdict

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs import projects
from runs.access import (
    Missing,
    counting_approvals,
    counting_overrides,
    missing_approvals,
    no_such_run,
    sight_of,
    visible_runs,
    why_hidden,
)
from runs.audit.redaction import MARK
from runs.engine.checks.findings import Finding, Report
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans import schema
from runs.engine.plans.gaps import Gap
from runs.engine.plans.graph import Graph
from runs.engine.plans.status import UNSETTLED, StepStatus
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.values import Json, as_text, dumps, shorten
from runs.models import (
    Approval,
    Call,
    CallState,
    CallStatus,
    Content,
    EventKind,
    PreviewStatus,
    Run,
    RunStatus,
    User,
)
from runs.models.payloads import SubmissionData
from runs.state.approvals import Approvals, Override, approvals_of, overrides_in
from runs.state.events import events_of
from runs.state.history import RunHistory, overrides_of
from runs.state.items import item_rows
from runs.state.outcomes import missing_of
from runs.state.previews import HiddenPreview, PreviewState
from runs.state.searches import RecordedSearch, searches_of
from runs.state.step_state import StepState, states_of
from runs.state.stored_files import applied_changes
from runs.state.usage import Spend
from runs.state.workspaces import why_it_waits

_LONGEST_TITLE = 140
_NO_SPEND = Spend()
_HIDDEN_ERROR = "The reason is hidden, because it may quote files that nobody has approved reading."


def get_run(user: User, run_id: int) -> Run:
    """The run as this person may see it."""
    return as_seen_by(user, get_whole_run(user, run_id))


def get_whole_run(user: User, run_id: int) -> Run:
    """The run with nothing hidden, for an action to work on. It must not be shown."""
    run = visible_runs(user).with_details().filter(pk=run_id).first()
    if run is None:
        raise no_such_run(run_id)
    return run


def as_seen_by(user: User, run: Run) -> Run:
    """Hide from the run, and from all that is loaded through it, what this person may not see."""
    run.sight = sight_of(user, run)
    if run.version:
        run.version.run = run
    if run.error_id and not run.sight.sees_event(run.chain.seq) and not _sees_why_declined(run):
        run.error = Content(body=dumps(_HIDDEN_ERROR))
    return run


def _sees_why_declined(run: Run) -> bool:
    declined = events_of(run, EventKind.PLANNER_DECLINED).last()
    return declined is not None and run.sight.sees_content(declined.seq, "error")


def title_of(run: Run) -> str:
    return shorten(as_text(run.task.value), _LONGEST_TITLE)


def value_of(content: Content | None) -> Json:
    return content.value if content else None


def findings_in(content: Content | None) -> list[Finding]:
    return [Finding.model_validate(each) for each in value_of(content) or ()]


class RunState:
    """A run's current state, for pages and the API. Each part is loaded when it is first asked for."""

    def __init__(self, run: Run, *, just_checked: bool = False, with_outputs: bool = True) -> None:
        """Without outputs, the steps also lack their real arguments, which can hold the outputs of other steps."""
        self.run, self._just_checked, self._with_outputs = run, just_checked, with_outputs
        self.scope = projects.scope_of(run).for_run(execute=run.execute).with_paths_cached()
        self.plan = run.plan
        self.in_review = run.status == RunStatus.REVIEW

    @cached_property
    def workspace_notice(self) -> str | None:
        """Why the run waits, if its project has another workspace."""
        return why_it_waits(self.run)

    @property
    def hidden_notice(self) -> str | None:
        """What is hidden from the reader, and why."""
        return why_hidden(self.run)

    @cached_property
    def is_editable(self) -> bool:
        if self.workspace_notice or self.run.is_plan_hidden:
            return False
        steps = (each for step in self._steps.values() for each in (step, *(step.items or ())))
        is_busy = self.run.applying_to or any(step.status in UNSETTLED for step in steps)
        return self.run.is_editable and not is_busy

    @cached_property
    def planned(self) -> dict[int, PlannedCall]:
        return {call.step.id: call for call in PlannedCall.all_planned(self.plan.steps, self.scope)}

    @property
    def has_whole_plan(self) -> bool:
        """Whether there are steps, and nothing of them is hidden, or has been removed from the record."""
        if self.run.is_plan_hidden:
            return False
        return self.run.version is not None and bool(self.plan.steps) and MARK not in self.run.version.source.body

    @property
    def can_be_saved(self) -> bool:
        """Whether its plan could become a saved plan."""
        return self.has_whole_plan and self.run.execute and not self.run.reverts_id

    @cached_property
    def content_removed(self) -> bool:
        return self.run.has_ended and events_of(self.run, EventKind.CONTENT_REMOVED).exists()

    @cached_property
    def submission(self) -> SubmissionData | None:
        submitted = events_of(self.run).first()
        return submitted.payload(SubmissionData) if submitted else None

    @property
    def copy_of(self) -> int | None:
        return self.submission.copy_of if self.submission else None

    @cached_property
    def missing(self) -> list[Gap]:
        """What it has not done, if it is partly done."""
        return missing_of(self.run)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.plan)

    @cached_property
    def replaced(self) -> list[schema.Step]:
        """The steps that ran and then left the plan, as a failed step does in a replan."""
        gone = {number for number, step in self._steps.items() if step.started_at} - self.plan.by_id.keys()
        versions = self.run.versions.select_related("source").order_by("number") if gone else ()
        earlier = {step.id: step for version in versions for step in version.plan.steps if step.id in gone}
        return [earlier[number] for number in sorted(earlier)]

    @cached_property
    def searches(self) -> dict[int, RecordedSearch]:
        return searches_of(self.run)

    @cached_property
    def held(self) -> list[int]:
        """The searches under way that wait for a person to let them go on."""
        holds = (number for number, search in self.searches.items() if search.is_held)
        return [number for number in holds if self.step(number).status is StepStatus.RUNNING]

    @cached_property
    def approvals_by_version(self) -> dict[int, Approvals]:
        return approvals_of([self.run.pk])[self.run.pk]

    @property
    def approval(self) -> Approvals:
        """Who has approved the newest version, and whether that counts."""
        return self.approvals_by_version[self.run.version.number] if self.run.version else Approvals()

    @cached_property
    def approvals(self) -> list[Approval]:
        """The approval rows, which hold the findings at the time. To name approvers, use `approval`."""
        if self.in_review:
            return counting_approvals(self.run, self.scope.policy)
        return list(Approval.objects.of_version(self.run.version_id))

    @property
    def _hides_approvals(self) -> bool:
        """Whether their findings may be those of a hidden plan or preview."""
        return not self.run.sight.sees_event(self.run.chain.seq) and (
            self.run.is_plan_hidden or any(approval.preview_hash for approval in self.approvals)
        )

    @cached_property
    def run_history(self) -> RunHistory:
        """Only a run that has a plan has a history."""
        return RunHistory(self.run, self.scope)

    @cached_property
    def preview(self) -> PreviewState | None:
        """The newest version's preview. Once the run is approved, there is one only if it was approved with it."""
        row = self.run.preview
        if row and not self.run.sight.sees_preview(row.number):
            return HiddenPreview(self.run, row, self.run_history)
        return PreviewState(self.run, row, self.run_history, with_outputs=self._with_outputs) if row else None

    @cached_property
    def changes(self) -> ChangeSet:
        """What the run has changed in the workspace."""
        return applied_changes(self.run)

    @cached_property
    def report(self) -> Report:
        """Under review, what the policy says now. Later, what it said when the plan was decided on."""
        if self.run.is_plan_hidden:
            return Report.of([])
        if self.in_review and not self._just_checked and not self.workspace_notice:
            is_ready = self.preview is not None and self.preview.row.status == PreviewStatus.READY
            return self.preview.report if self.preview and is_ready else self.run_history.report
        approvals = [] if self._hides_approvals else self.approvals
        recorded = max(approvals, key=lambda each: each.created_at) if approvals else self.run.version
        return Report.of(findings_in(recorded.findings) if recorded else [])

    @cached_property
    def overridden(self) -> set[Finding]:
        if self.run.version is None or not self.approvals:
            return set()
        return counting_overrides(self.run, self.scope.policy) if self.in_review else overrides_of(self.run.version)

    @cached_property
    def missing_approvals(self) -> Missing:
        """What the version under review still needs or, once it runs, the groups that its steps and calls wait for."""
        if self.in_review:
            return missing_approvals(self.scope.policy, self.report.all, (each.user for each in self.approvals))
        awaited = [step.awaited_groups for step in self._steps.values()]
        if self.run.is_external and not self.run.has_ended:
            awaited += self.run.outside_calls.filter(state=CallState.DEPARTED).values_list("awaited_groups", flat=True)
        return Missing.of(0, (group for groups in awaited for group in groups), ())

    @property
    def overrides_to_review(self) -> list[Override]:
        """The overrides that the next approver would agree to, with their reasons."""
        given = overrides_in(self.approval.counting) if self.in_review and not self._hides_approvals else []
        return [override for override in given if self.overridden.intersection(override.findings)]

    @cached_property
    def _steps(self) -> dict[int, StepState]:
        steps = self.run.steps
        rows = steps.with_results() if self._with_outputs else steps.select_related("error", "attempt__confirmed_by")
        return states_of(list(rows), item_rows(self.run), with_outputs=self._with_outputs)

    def step(self, number: int) -> StepState:
        return self._steps.get(number, self._unstarted)

    @cached_property
    def _unstarted(self) -> StepState:
        never_runs = self.run.has_ended and self.run.status != RunStatus.APPROVED
        return StepState(StepStatus.CANCELLED if never_runs else StepStatus.PENDING)

    @cached_property
    def chosen_alternative(self) -> int | None:
        chosen = self.run.alternatives.exclude(chosen_as=None).order_by("chosen_as__number")
        return chosen.values_list("number", flat=True).last() if self.run.wanted_plans > 1 else None

    @cached_property
    def calls(self) -> dict[int | None, list[Call]]:
        """The ended model calls by step, with the planner's under None. So are those of alternatives not chosen."""
        by_step, own = defaultdict(list), (None, self.chosen_alternative)
        for call in self.run.calls.exclude(status=CallStatus.STARTED).order_by("pk"):
            by_step[call.step if call.alternative in own else None].append(call)
        return dict(by_step)

    def spend_of(self, step: int | None) -> Spend:
        return Spend.of(self.calls[step]) if step in self.calls else _NO_SPEND

    @property
    def spend(self) -> Spend:
        return Spend.of(call for calls in self.calls.values() for call in calls)

    @cached_property
    def progress(self) -> dict[int, str]:
        """By step: the text that has been streamed so far."""
        pieces, rows = defaultdict(list), self.run.progress.order_by("pk")
        if self.run.sight.hides_unapproved:
            # At any other time it comes from the planner or a preview. One query, since the run can move on meanwhile.
            rows = rows.filter(run__status=RunStatus.RUNNING)
        for step, piece in rows.values_list("step", "text"):
            pieces[step].append(piece)
        return {step: "".join(texts) for step, texts in pieces.items()}

    @property
    def result_step(self) -> int | None:
        return None if self.run.is_external else self.scope.result_step(self.plan)

    @property
    def result(self) -> Json:
        return value_of(self.run.reported_result) if self.result_step is None else self.step(self.result_step).output

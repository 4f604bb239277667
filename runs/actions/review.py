"""What people do with a plan that is under review."""

from collections.abc import Sequence
from dataclasses import dataclass

from runs import projects
from runs.access import (
    Right,
    already_approved,
    counting_approvals,
    counting_overrides,
    may_start_preview,
    missing_approvals,
    own_work,
    require,
    sight_of,
)
from runs.actions.change import Change, change
from runs.actions.drafting import begin_preview_if_started, record_start
from runs.actions.guards import (
    editable,
    findings_to_override,
    require_plan_shown,
    require_workspace,
    typed_text,
    under_review,
)
from runs.actions.preparing import prepared_change
from runs.actions.replanning import Recheck, back_to_review
from runs.actions.versions import (
    CheckedPlan,
    add_version,
    approved_data,
    groups_data,
    set_running,
    to_review,
    withdraw_confirmations,
)
from runs.audit.ledger import SYSTEM, Person, new_content
from runs.engine.checks.findings import Finding, Report, groups_in
from runs.engine.plans.diff import PlanDiff
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json
from runs.errors import Conflict, Forbidden, Stale
from runs.models import (
    Approval,
    Cause,
    Content,
    EventKind,
    Origin,
    PreviewStatus,
    Run,
    RunStatus,
    StandingApproval,
    Version,
)
from runs.state.history import RunHistory
from runs.state.limits import require_daily_budget
from runs.state.previews import PreviewState
from runs.state.run_state import RunState
from runs.state.shown_diffs import diffs_under_review


def edit_plan(person: Person, run_id: int, number: int, plan: Json) -> int:
    """Save a plan as a new version unless it is unchanged, and return the current version's number."""

    def check(run: Run) -> CheckedPlan:
        require(person.user, Right.EDIT, run)
        require_plan_shown(run, sight_of(person.user, run))
        editable(run, number, "saved")
        run_history = RunHistory(run, projects.scope_of(run))
        return CheckedPlan.of(plan, run_history.scope, run_history.history(for_next_version=True), run.plan)

    with prepared_change(run_id, person, check) as (c, checked):
        if editable(c.run).plan_hash == checked.plan.hash:
            return number
        add_version(c, checked, Origin.HUMAN)
        renew_start(c, person)
        if c.run.is_paused:
            to_review(c)
        begin_preview_if_started(c)
        return number + 1


def renew_start(c: Change, person: Person) -> None:
    """Whether a new version is previewed by itself depends on the person who causes it."""
    policy = projects.policy_file(c.run.project).policy
    if not (c.run.wants_preview and may_start_preview(person.user, c.run, policy)):
        c.run.may_look = False
    elif not c.run.may_look:
        record_start(c)
    c.run.mends = 0


@dataclass(frozen=True)
class _Review:
    """All that an approval needs from the disk."""

    version: Version
    scope: Scope
    report: Report
    diffs: Content | None
    unseen_files: dict[str, str]
    recheck: Recheck | None  # set if files have changed so that this version cannot be approved
    preview_hash: str

    @classmethod
    def of(cls, run: Run, person: Person, number: int, preview_hash: str | None) -> "_Review":
        require(person.user, Right.DECIDE, run)
        version = under_review(run, number, "approved")
        require_workspace(run, "approved")
        state = RunState(run)
        if reason := own_work(person.user, run, state.scope.policy):
            raise Forbidden("self_approval", reason)
        run_history = state.run_history
        if preview_hash is not None:
            preview = _ready_preview(state, preview_hash)
            stale = preview.staleness()
            recheck = Recheck.of(run, run_history.scope, stale) if stale else None
            unseen = run_history.unseen_files()
            return cls(version, run_history.scope, preview.report, None, unseen, recheck, preview_hash)
        shown = diffs_under_review(state)
        diffs = new_content([each.model_dump() for each in shown]) if shown else None
        drifted = Cause(trigger="files", files=run_history.drift.changes) if run_history.drift.needs_approval else None
        recheck = Recheck.of(run, run_history.scope, drifted) if drifted else None
        return cls(version, run_history.scope, run_history.report, diffs, run_history.unseen_files(), recheck, "")


def _ready_preview(state: RunState, preview_hash: str) -> PreviewState:
    preview = state.preview
    if preview and preview.row.status == PreviewStatus.READY and preview.hash == preview_hash:
        return preview
    why = {
        None: "This version has no preview.",
        PreviewStatus.RUNNING: "Its preview is still running.",
        PreviewStatus.READY: "The preview that you saw is not its latest one. Look at that one first.",
        PreviewStatus.FAILED: "Its preview has failed. Change the plan, or approve it without a preview.",
        PreviewStatus.STALE: "Its preview no longer holds. Ask for a new one.",
    }[PreviewStatus(preview.row.status) if preview else None]
    raise Conflict("stale_preview", f"Nothing was approved. {why}")


def approve(
    person: Person, run_id: int, number: int, comment: str = "", override: str | None = None, preview: str | None = None
) -> None:
    """Approve a version. With the hash of its `preview`, that preview is applied, and its steps do not run again."""
    with prepared_change(run_id, person, lambda run: _Review.of(run, person, number, preview)) as (c, review):
        if c.run.expires_at and c.run.expires_at <= c.now:
            raise Conflict("wrong_state", f"The review of run {run_id} has expired, so it cannot be approved.")
        override = typed_text(override or "", "reason")
        # What a stale preview is blocked by says nothing about the next one.
        overridden = [] if review.recheck and preview else _to_override(person, c.run, review, override)
        policy, groups = review.scope.policy, groups_in(review.report.all)
        # A policy that has changed since the person approved may need their override now.
        if not overridden and (reason := already_approved(person.user, c.run, policy, review.preview_hash, groups)):
            raise Conflict("already_approved", reason)
        if (recheck := review.recheck) is None:
            _add_approval(c, review, overridden, comment, override)
            return
        newer = back_to_review(c, recheck)
    # Raised after the commit, so that the new version stays.
    changes = " ".join(change.message for change in recheck.cause.files) or recheck.cause.detail
    raise Stale(
        f"Nothing was approved. {changes} This is now version {newer.number}.", newer.number, PlanDiff(), "drift"
    )


def approve_as_standing(
    c: Change, approvals: Sequence[StandingApproval], scope: Scope, report: Report, unseen_files: dict[str, str]
) -> None:
    """Approve the run's ready preview in the name of each person who gave one of these, which together are enough."""
    assert c.run.version is not None
    review, worker = _Review(c.run.version, scope, report, None, unseen_files, None, c.run.ready_preview_hash), c.actor
    for each in approvals:
        c.actor = Person(each.user, "standing")
        _add_approval(c, review, [], "", "", each)
    c.actor = worker


def _add_approval(
    c: Change,
    review: _Review,
    overridden: list[Finding],
    comment: str,
    reason: str,
    standing: StandingApproval | None = None,
) -> None:
    version, scope = review.version, review.scope
    findings = c.keep([finding.model_dump() for finding in review.report.findings])
    waived = c.keep([finding.model_dump() for finding in overridden]) if overridden else None
    fields = {"findings": findings, "policy_hash": scope.policy_file.hash, "created_at": c.now}
    fields |= {"preview_hash": review.preview_hash} | ({"overridden": waived} if waived else {})
    version.approvals.filter(user=c.actor.user).exclude(preview_hash=review.preview_hash).delete()
    if not version.approvals.filter(user=c.actor.user).update(**fields):
        Approval.objects.create(version=version, user=c.actor.user, standing=standing, **fields)
    groups = groups_in(review.report.all)
    # Whatever blocked it has been allowed or overridden, or this approval would have been refused.
    if version.blocked or version.groups != groups:
        Version.objects.filter(pk=version.pk).update(blocked=0, groups=groups)
    counting = counting_approvals(c.run, scope.policy, review.preview_hash)
    missing = missing_approvals(scope.policy, review.report.all, (approval.user for approval in counting))
    c.record(
        EventKind.PLAN_APPROVED,
        {
            **approved_data(version, review.preview_hash),
            "policy_hash": scope.policy_file.hash,
            "approvers": [approval.by for approval in counting],
            "needed": scope.policy.approvals,
            **groups_data(groups, c.actor.user, missing.groups),
            **({"standing_approval": standing.pk} if standing else {}),
        },
        # A diff shows a file's text, which a requester may see only once its step is about to run.
        {"diffs": review.diffs} if review.diffs else None,
        findings=findings,
        policy=scope.policy_file.text,
        comment=typed_text(comment, "comment") or None,
        override=reason if overridden else None,
        overridden=waived,
        files=review.unseen_files or None,
    )
    if not missing:
        set_running(c, version, scope, review.preview_hash)


def _to_override(person: Person, run: Run, review: _Review, reason: str) -> list[Finding]:
    report = review.report
    allowed = counting_overrides(run, review.scope.policy, review.preview_hash) if report.blocked else set()
    return findings_to_override(person, run, report, allowed, reason, "plan")


def reject(person: Person, run_id: int, number: int, comment: str = "") -> None:
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        under_review(c.run, number, "rejected")
        c.end(RunStatus.REJECTED)
        c.record(EventKind.PLAN_REJECTED, {"version": number}, comment=typed_text(comment, "comment") or None)


def revise(person: Person, run_id: int, number: int, comment: str) -> None:
    """Ask the planner to change a plan that is under review, or the remaining steps of a paused run."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        editable(c.run, number, "revised")
        if c.run.reverts_id:
            raise Conflict("wrong_state", "A revert cannot be revised. Leave files out of it, or reject it.")
        require_daily_budget()
        c.record(
            EventKind.REVISION_REQUESTED, {"version": number}, comment=typed_text(comment, "comment", required=True)
        )
        renew_start(c, person)
        c.stop_preview()
        withdraw_confirmations(c)
        c.run.is_paused, c.run.crashes = False, 0
        c.move(RunStatus.PLANNING)
        c.wake()


def expire(run_id: int) -> None:
    with change(run_id, SYSTEM) as c:
        if c.run.expires_at and c.run.expires_at <= c.now:
            is_silent = c.run.is_external and c.run.status != RunStatus.REVIEW
            data = {"unanswered": True} if c.run.open_question else {"silent": True} if is_silent else None
            c.end(RunStatus.EXPIRED)
            c.record(EventKind.RUN_EXPIRED, data)

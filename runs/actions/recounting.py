"""Keeps up to date what lists show for a run under review: how many steps are blocked, and which groups must approve.

Checking each plan whenever a list is drawn would make lists slow, so this is stored and renewed in the
background. It is no part of the record, and approval never depends on it.
"""

import time

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs import projects
from runs.access import counting_overrides
from runs.engine.checks.findings import groups_in
from runs.engine.checks.plan import check_plan
from runs.engine.toolkit.scope import Scope
from runs.models import Approval, PreviewStatus, Run, RunStatus, Version
from runs.state.history import RunHistory
from runs.state.previews import PreviewState

_SECONDS_BETWEEN_LOOKS = 5
_REST_FOR_EACH_SECOND_OF_WORK = 20

_counted_for: dict[int, Scope] = {}  # by project
_next_look = 0.0


def recount_blocked() -> None:
    """Check every plan under review if the policy or the tools have changed.

    Otherwise check only the plans that are blocked or overridden, since a missing file can appear, and an override can
    lapse.
    """
    global _counted_for, _next_look
    scopes, began = {each.pk: projects.scope(each) for each in projects.in_use()}, time.monotonic()
    under_review = Run.objects.filter(status=RunStatus.REVIEW)
    if changed := [project for project, scope in scopes.items() if scope is not _counted_for.get(project)]:
        _recount(under_review.filter(project__in=changed))
    elif began >= _next_look:
        is_overridden = Exists(Approval.objects.filter(version=OuterRef("version"), overridden__isnull=False))
        _recount(under_review.filter(Q(version__blocked__gt=0) | Q(is_overridden)))
    else:
        return
    rest = max(_SECONDS_BETWEEN_LOOKS, (time.monotonic() - began) * _REST_FOR_EACH_SECOND_OF_WORK)
    _counted_for, _next_look = scopes, time.monotonic() + rest


def _recount(runs: QuerySet[Run]) -> None:
    # One at a time, so that no cursor is open while a plan is checked.
    for run_id in list(runs.order_by("status_since").values_list("pk", flat=True)):
        run = runs.select_related("project", "version__source").filter(pk=run_id).first()
        if not (run and run.version and run.is_workspace_served):
            continue
        blocked, groups = _blocked_steps_and_groups(run)
        if (blocked, groups) != (run.version.blocked, run.version.groups):
            Version.objects.filter(pk=run.version.pk).update(blocked=blocked, groups=groups)


def _blocked_steps_and_groups(run: Run) -> tuple[int, list[str]]:
    scope = projects.scope_of(run)
    run_history = RunHistory(run, scope.with_paths_cached())
    report, overridden = (
        check_plan(run.plan, run_history.scope, run_history.history()),
        counting_overrides(run, scope.policy),
    )
    if run.preview and run.preview.status == PreviewStatus.READY:
        report = PreviewState(run, run.preview, run_history).report
    blocked = {finding.step for finding in report.all if finding.blocks and finding not in overridden}
    return len(blocked), groups_in(report.all)

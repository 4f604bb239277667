"""What the pages of saved plans, schedules and standing approvals show."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, OuterRef, Q, Subquery

from runs import projects
from runs.access import Right, may, may_change, missing_approvals, visible_runs, why_not_approve_saved
from runs.engine.checks.named_files import written_paths
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.diff import diff_plans
from runs.engine.saved.inputs import on_day
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject
from runs.errors import Refusal
from runs.models import EventKind, Firing, RunStatus, SavedPlan, SavedVersion, Schedule, StandingApproval, User
from runs.state.cron_schedules import inputs_now, latest_firings, next_times, schedules_of, title_of
from runs.state.events import entries, events_of
from runs.state.run_state import RunState
from runs.state.saved_plans import version_of
from runs.state.standing_approvals import Proposal, given_for, late_steps, standing_approvals_of, today, why_void
from runs.web.forms.recurring import InputField, input_fields
from runs.web.presenters import lists

_RECENT_RUNS = 5


@dataclass(frozen=True)
class StandingRow:
    approval: StandingApproval
    inputs: list[InputField]
    void: str | None
    uses: int
    can_revoke: bool
    can_join: bool


def standing_rows(user: User, saved: SavedPlan | None = None) -> list[StandingRow]:
    """Those that hold come first."""
    approvals = standing_approvals_of(user, saved)
    counted = StandingApproval.objects.filter(pk__in=[each.pk for each in approvals]).annotate(count=Count("uses"))
    uses = dict(counted.values_list("pk", "count"))
    rows = []
    for each in approvals:
        void, project = why_void(each), each.version.saved_plan.project
        own = (a for a in approvals if a.user == user and a.version == each.version)
        can_join = (
            not void and can_approve(user, each.version) and all(a.terms.inputs != each.terms.inputs for a in own)
        )
        fields = input_fields(each.version.document.inputs, each.terms.inputs)
        rows.append(StandingRow(each, fields, void, uses[each.pk], may(user, Right.DECIDE, project), can_join))
    return sorted(rows, key=lambda row: row.void is not None)


def can_approve(user: User, version: SavedVersion) -> bool:
    policy = projects.policy_file(version.saved_plan.project).policy
    return why_not_approve_saved(user, version, policy) is None


def saved_plan_page(user: User, saved: SavedPlan, number: int | None) -> JsonObject:
    version = version_of(saved, number)
    earlier = version_of(saved, version.number - 1).document if version.number > 1 else None
    runs = visible_runs(user).filter(saved_version__saved_plan=saved).order_by("-pk")
    policy, decides = projects.policy_file(saved.project).policy, may(user, Right.DECIDE, saved.project)
    return {
        "saved": saved,
        "version": version,
        "document": version.document,
        "is_newest": version.number == saved.newest,
        "diff": earlier and diff_plans(earlier.plan, version.document.plan),
        "also_changed": [
            part
            for part in ("name", "task", "inputs")
            if earlier and getattr(earlier, part) != getattr(version.document, part)
        ],
        "versions": saved.versions.select_related("author").order_by("-number"),
        "fields": input_fields(version.document.inputs, {}),
        "schedules": schedule_rows(schedules_of(user).filter(saved_plan=saved)),
        "standing": standing_rows(user, saved),
        "runs": lists.rows(runs, size=_RECENT_RUNS),
        "can_start": may(user, Right.SUBMIT, saved.project),
        "can_change": may_change(user, saved),
        "decides": decides,
        "barred": why_not_approve_saved(user, saved.version, policy),
    }


@dataclass(frozen=True)
class ScheduleRow:
    schedule: Schedule
    title: str
    inputs: JsonObject
    last_was_missed: bool

    @property
    def next_at(self) -> datetime | None:
        return next(iter(next_times(self.schedule)), None)


def schedule_rows(schedules: Iterable[Schedule]) -> list[ScheduleRow]:
    schedules = list(schedules)
    last = Firing.objects.filter(schedule=OuterRef("pk")).order_by("-due_at").values("reason")[:1]
    with_reason = Schedule.objects.alias(reason=Subquery(last)).filter(
        ~Q(reason=None), pk__in=[s.pk for s in schedules]
    )
    missed = set(with_reason.values_list("pk", flat=True))
    return [ScheduleRow(each, title_of(each), each.work.inputs, each.pk in missed) for each in schedules]


def schedule_page(user: User, schedule: Schedule) -> JsonObject:
    saved, firings = schedule.saved_plan, latest_firings(schedule)
    visible = visible_runs(user)
    runs = visible.filter(pk__in=[each.run_id for each in firings if each.run_id])
    waiting = visible.filter(status__in=(RunStatus.REVIEW, RunStatus.WAITING), pk__in=schedule.firings.values("run"))
    rows = {row.id: row for row in lists.rows(runs, size=len(firings))}
    return {
        "schedule": schedule,
        "title": title_of(schedule),
        "fields": input_fields(saved.version.document.inputs, inputs_now(schedule)) if saved else [],
        "next_times": next_times(schedule),
        "waiting_run": waiting.first(),
        "past": [(schedule.times.local(each.due_at), each, rows.get(each.run_id or 0)) for each in firings],
        "can_change": may_change(user, schedule),
    } | (_cover(user, schedule, saved) if saved else {})


def _cover(user: User, schedule: Schedule, saved: SavedPlan) -> JsonObject:
    """Whether the schedule's runs can be expected to start with no person. Each one's preview decides."""
    try:
        proposal = Proposal.of(saved, inputs_now(schedule))
    except Refusal as refusal:
        return {"fault": refusal.message}
    if proposal.obstacle:
        return {"obstacle": proposal.obstacle}
    policy = projects.policy_file(saved.project).policy
    given = {each: why_void(each) for each in given_for(saved, proposal.inputs)}
    holding = [a for a, void in given.items() if not void and (policy.self_approval or a.user != schedule.owner)]
    is_barred = not policy.self_approval and user == schedule.owner
    return {
        "holding": holding,
        "until": min((each.terms.until for each in holding), default=None),
        "missing": missing_approvals(policy, proposal.report.all, [each.user for each in holding]),
        "void": next(filter(None, given.values()), None),
        "can_approve": can_approve(user, saved.version) and not is_barred,
    }


def proposal_page(saved: SavedPlan, proposal: Proposal, user: User) -> JsonObject:
    """What a person is asked to approve, with the narrowest terms under which it could run."""
    calls = PlannedCall.all_planned(proposal.plan.steps, proposal.scope)
    inputs, late = saved.version.document.inputs, late_steps(proposal.report.all)
    dates = on_day(inputs, proposal.inputs, today())
    moving = [day for name, day in dates.items() if day != proposal.inputs[name]]
    paths = dict.fromkeys(_as_pattern(path, moving) for call in calls for path in written_paths(call))
    others = [each.user for each in given_for(saved, proposal.inputs) if why_void(each) is None]
    return {
        "plan": proposal.plan,
        "findings": proposal.report.findings,
        "obstacle": proposal.obstacle,
        "late": [call for call in calls if call.step.id in late],
        "unnamed": [
            call.step.id
            for call in calls
            if call.tool.contained and call.tool.side_effect and not call.files(Access.WRITE)
        ],
        "missing": missing_approvals(proposal.scope.policy, proposal.report.all, [*others, user]),
        "paths": "\n".join(paths),
        "steps": [call.step.id for call in calls if call.step.id in late and call.tool.contained],
    }


def _as_pattern(path: str, dates: Iterable[str]) -> str:
    pattern = re.sub(r"[*?\[\]\\]|^[!#]", r"\\\g<0>", path)
    for day in dates:
        pattern = pattern.replace(day, "????-??-??")
    return pattern if "/" in pattern else f"/{pattern}"  # without a slash, it would match in every folder


def run_origin(state: RunState) -> JsonObject:
    """For a run's heading: the saved plan and schedule that it comes from, and why it was not approved by itself."""
    submitted, run = state.submission, state.run
    if submitted is None or not (submitted.saved or submitted.schedule):
        return {}
    is_first_review = state.in_review and run.version is not None and run.version.number == 1
    unused = entries(events_of(run, EventKind.STANDING_NOT_USED), restricted=True) if is_first_review else []
    why = next((each.data.get("error") or "" for each in unused), None)
    return {
        "saved": submitted.saved,
        "schedule": submitted.schedule,
        "is_uncovered": bool(unused),
        "why_uncovered": why,
    }

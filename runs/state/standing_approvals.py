"""Which standing approvals there are, whether they still hold, and what they let a run do."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from runs import projects
from runs.access import visible_standing_approvals, why_not_approve_saved
from runs.audit.proof import content_hash
from runs.audit.verify import is_sealed
from runs.engine.checks.findings import Code, Finding, Report
from runs.engine.checks.named_files import written_paths
from runs.engine.checks.plan import check_plan
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.history import History
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.policy.patterns import Patterns
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json, JsonObject, shorten
from runs.errors import NotFound
from runs.models import Approval, Chain, Event, Run, SavedPlan, StandingApproval, User
from runs.models.projects import path_from
from runs.models.recurring import Terms
from runs.state.limits import day_of
from runs.state.saved_plans import filled_version, refusing_faults

# For so long after its last day, one is still listed, and runs say that it has expired.
_REMEMBERED = timedelta(days=30)
_DETAILS = ("user", "source", "version__source", "version__saved_plan__project", "version__saved_plan__name")


def today() -> date:
    return day_of(timezone.now())


def _current(approvals: QuerySet[StandingApproval]) -> list[StandingApproval]:
    found = approvals.filter(is_revoked=False).select_related(*_DETAILS).order_by("pk")
    return [each for each in found if each.terms.until >= today() - _REMEMBERED]


def standing_approvals_of(user: User, saved: SavedPlan | None = None) -> list[StandingApproval]:
    """Those that this person may see, unless they are revoked or have long expired."""
    visible = visible_standing_approvals(user)
    return _current(visible.filter(version__saved_plan=saved) if saved else visible)


def get_standing_approval(user: User, approval_id: int) -> StandingApproval:
    if (found := visible_standing_approvals(user).select_related(*_DETAILS).filter(pk=approval_id).first()) is None:
        raise NotFound("not_found", f"There is no standing approval {approval_id}, or you may not see it.")
    return found


def given_for(saved: SavedPlan, inputs: Mapping[str, Json]) -> list[StandingApproval]:
    """The standing approvals for these inputs, of the newest version that has any. They may no longer hold."""
    found = [
        a for a in _current(StandingApproval.objects.filter(version__saved_plan=saved)) if a.terms.inputs == inputs
    ]
    newest = max((each.version.number for each in found), default=0)
    return [each for each in found if each.version.number == newest]


def why_void(approval: StandingApproval) -> str | None:
    """Why it covers no run at all, if that is so."""
    saved, terms = approval.version.saved_plan, approval.terms
    if approval.is_revoked:
        return "The approval was revoked."
    if saved.newest != approval.version.number:
        return f"The saved plan has been edited since version {approval.version.number} was approved."
    if terms.until < today():
        return f"The approval's last day was {terms.until:%d %b %Y}."
    if why_not_approve_saved(approval.user, approval.version, projects.policy_file(saved.project).policy):
        return f"{approval.user.username} may no longer approve this plan."
    if not saved.project.has_workspace(path_from(terms.workspace)):
        return "The project has had another workspace since the approval was given."
    if not _is_as_signed(approval):
        return "What is stored is not what was approved."
    return None


def _is_as_signed(approval: StandingApproval) -> bool:
    event = Event.objects.filter(chain=Chain.SYSTEM, seq=approval.seq).first()
    return (
        event is not None
        and is_sealed(event)
        and event.fields["actor"] == approval.user.username
        and event.fields["content"].get("terms") == content_hash(approval.source.salt, approval.source.body)
        and approval.terms.document_hash == approval.version.document.hash
    )


@dataclass(frozen=True)
class Proposal:
    """The plan that a standing approval would cover, as it would be today."""

    inputs: JsonObject
    plan: Plan
    report: Report
    scope: Scope

    @classmethod
    def of(cls, saved: SavedPlan, inputs: Mapping[str, Json]) -> "Proposal":
        scope = projects.scope(saved.project).with_paths_cached()
        values, filled = filled_version(saved.version, inputs, today())
        with refusing_faults():
            plan = read_plan(filled.plan)
        return cls(values, plan, check_plan(plan, scope, History()), scope)

    @property
    def obstacle(self) -> str | None:
        """Why no run could start under it. A file that is missing today may be there when it runs."""
        if blocking := next((f for f in self.report.all if f.blocks and f.code is not Code.MISSING_FILE), None):
            return f"The plan is blocked, and a standing approval overrides nothing. {blocking.with_step}"
        if self.scope.policy.preview == "off":
            return "A standing approval rests on a preview of each run, and the policy has switched previews off."
        return None


def late_steps(findings: Iterable[Finding]) -> set[int]:
    """The steps that would write or send values from earlier steps, which a person normally sees first."""
    return {each.step for each in findings if each.code is Code.LATE_ARGUMENTS and each.step is not None}


def why_not_change(terms: Terms, paths: Collection[str]) -> str | None:
    """Why these files may not change under the terms, if one of them may not."""
    allowed = Patterns(terms.paths)
    if outside := sorted(path for path in paths if not allowed.match(path)):
        listed = shorten(", ".join(f"`{path}`" for path in outside), 300)
        return f"{listed} would change, which the standing approval does not allow."
    return None


@dataclass(frozen=True)
class StandingLimits:
    """What the steps after the preview may do, in a run that no person has looked at."""

    terms: Sequence[Terms]
    why_void: str | None

    @classmethod
    def of(cls, run: Run) -> "StandingLimits":
        """As things stand now, so that a revocation also reaches a run that is under way."""
        used = Approval.objects.filter(version=run.version_id).values("standing")
        approvals = list(StandingApproval.objects.filter(pk__in=used).select_related(*_DETAILS))
        return cls([each.terms for each in approvals], next(filter(None, map(why_void, approvals)), None))

    def waives_confirmation(self, step: int) -> bool:
        return self.why_void is None and all(step in each.steps for each in self.terms)

    def reasons_to_ask(self, call: PlannedCall) -> Iterator[str]:
        if self.why_void and (call.tool.side_effect or call.uses_network):
            yield f"The standing approval under which this run started no longer holds. {self.why_void}"
        if call.file_glob is not None:
            yield "This step picks the files that it changes, and no preview has shown which."
        yield from filter(None, (why_not_change(each, written_paths(call)) for each in self.terms))


def has_run_unattended(run: Run, version_id: int | None = None) -> bool:
    """Whether standing approvals have started any version of the run, or this one."""
    used = Approval.objects.filter(version__run=run, standing__isnull=False)
    return run.saved_version_id is not None and (used.filter(version=version_id) if version_id else used).exists()

"""Records a search for alternative plans, and what people do with them."""

from dataclasses import dataclass

from runs import installation, projects
from runs.access import Right, require
from runs.actions.change import Change, change
from runs.actions.drafting import new_preview
from runs.actions.guards import require_workspace, typed_text, under_review
from runs.actions.planning import fail_run
from runs.actions.preparing import prepared_change
from runs.actions.review import renew_start
from runs.actions.versions import CheckedPlan, add_version, new_version, preview_or_review
from runs.audit.ledger import Person
from runs.engine.planners.alternatives import FEWEST, MOST, USUAL, checking, essence
from runs.engine.planners.modes import Mode
from runs.engine.planners.ranking import Measure, ranking
from runs.engine.plans.diff import diff_plans
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.scope import Scope
from runs.errors import Blocked, Conflict, NotFound, Refusal
from runs.models import Alternative, Attempt, EventKind, Origin, Preview, Run, Version
from runs.state.alternatives import is_searching, why_not_choose
from runs.state.items import item_rows

PREVIEWS_OFF = "The policy has switched previews off, and alternatives are ranked by their previews."


@dataclass(frozen=True)
class Wanted:
    """How many plans the asker wants, and the command that is to be run on each one's draft."""

    count: int = 1
    check: str = ""

    @classmethod
    def of(cls, mode: Mode, count: int | None, check: str | None, scope: Scope, *, has_plan: bool) -> "Wanted":
        if mode is not Mode.ALTERNATIVES:
            if count is not None or check:
                raise Refusal("invalid_request", "`alternatives` and `check` go only with the mode `alternatives`.")
            return cls()
        if has_plan:
            raise Refusal("invalid_request", "The planner writes alternatives. Leave out your plan, or choose Plan.")
        wanted = cls(USUAL if count is None else count, typed_text(check or "", "check"))
        wanted._require_possible(scope)
        return wanted

    def _require_possible(self, scope: Scope) -> None:
        """Refuse now what could only fail after the model has been paid."""
        policy, check = scope.policy, self.check
        if not FEWEST <= self.count <= MOST:
            raise Refusal("invalid_request", f"Ask for {FEWEST} to {MOST} alternatives, not {self.count}.")
        if not installation.has_model():
            raise Refusal("needs_model", "Alternatives need a model. Set ANTHROPIC_API_KEY and restart.")
        if policy.preview == "off":
            raise Refusal("no_previews", PREVIEWS_OFF)
        if policy.max_model_calls <= self.count:
            raise Refusal(
                "over_budget",
                f"{self.count} alternatives take at least {self.count + 1} model calls, and the policy allows a run "
                f"{policy.max_model_calls} (max_model_calls).",
            )
        findings = CheckedPlan.of(checking(check), scope).findings if check else []
        if stop := next((f for f in findings if f.blocks or f.guards_call or f.effect is Effect.CONFIRM), None):
            raise Blocked(f"The check command cannot run before an approval. {stop.message}", findings)


def begin(c: Change, parent: int, count: int) -> list[Alternative]:
    """The children of this alternative. They are made if they are not there yet."""
    rows = list(c.run.alternatives.order_by("number"))
    children = [row for row in rows if row.parent == parent]
    if children or not is_searching(c.run) or (parent and rows[parent - 1].is_dropped):
        return children
    for number in range(len(rows) + 1, len(rows) + 1 + count):
        children.append(Alternative.objects.create(run=c.run, number=number, parent=parent))
        c.record(EventKind.ALTERNATIVE_STARTED, {"alternative": number, "parent": parent or None})
    return children


def _unfinished(c: Change, number: int) -> Alternative | None:
    """None if its result is no longer wanted, as after a prune or a cancel."""
    row = c.run.alternatives.get(number=number)
    return row if is_searching(c.run) and not row.has_ended else None


def keep_plan(c: Change, number: int, checked: CheckedPlan, planner: str) -> None:
    """Store an alternative's plan and start its preview, unless another has the same plan."""
    if (row := _unfinished(c, number)) is None or row.version_id:
        return
    others, own = c.run.alternatives.filter(same_as=None, pruned_by=None).with_details(), essence(checked.plan)
    row.same_as = next((each.number for each in others if each.version and essence(each.version.plan) == own), None)
    row.version = version = new_version(c, checked, Origin.PLANNER, planner)
    version.save()
    data = {"alternative": number, "planner": planner, "plan_hash": version.plan_hash, "same_as": row.same_as}
    c.record(EventKind.ALTERNATIVE_WRITTEN, data, _content_of(version))
    row.preview = None if row.same_as else _start_preview(c, row, version)
    row.save()


def begin_check(c: Change, number: int, checked: CheckedPlan) -> None:
    if row := _unfinished(c, number):
        version = new_version(c, checked, Origin.HUMAN)
        version.save()
        c.record(EventKind.ALTERNATIVE_CHECKING, {"alternative": number}, _content_of(version))
        row.check_preview = _start_preview(c, row, version)
        row.save()


def _content_of(version: Version) -> dict[str, object]:
    return {"plan": version.source, "findings": version.findings, "files": version.files}


def _start_preview(c: Change, row: Alternative, version: Version) -> Preview | None:
    if projects.policy_file(c.run.project).policy.preview == "off":
        _fail(c, row, PREVIEWS_OFF)
        return None
    return new_preview(c, version, {}, row.number)


def give_up(c: Change, number: int, error: str) -> None:
    if row := _unfinished(c, number):
        _fail(c, row, error)


def _fail(c: Change, row: Alternative, error: str) -> None:
    row.error = c.keep(error)
    row.save()
    c.record(EventKind.ALTERNATIVE_FAILED, {"alternative": row.number}, {"error": row.error})


def keep_measure(c: Change, number: int, measure: Measure) -> None:
    if row := _unfinished(c, number):
        row.measured = c.keep(measure.model_dump())
        row.save()
        data = {"alternative": number, "verdict": measure.verdict}
        c.record(EventKind.ALTERNATIVE_MEASURED, data, {"measure": row.measured})


def conclude(c: Change, scope: Scope, failure: str) -> None:
    """Let the best alternative stand as the run's first version. `failure` says why the search broke off, if it did."""
    c.stop_all_previews()
    rows = {row.number: row for row in c.run.alternatives.with_details()}
    if places := ranking({number: row.measure for number, row in rows.items() if row.measure}):
        best = rows[next(iter(places))]
        _adopt(c, best, _as_checked(best, c.run, scope), Origin.PLANNER)
    else:
        errors = (row.error.value for row in rows.values() if row.error)
        fail_run(c, f"No alternative is left to review. {failure or next(errors, '')}".strip())


def _as_checked(row: Alternative, run: Run, scope: Scope) -> CheckedPlan:
    """Its files keep the fingerprints that they had when it was written, so that a change since then shows."""
    version, measure = row.version, row.measure
    assert version is not None
    assert measure is not None
    diff = diff_plans(run.plan, version.plan) if run.version else None
    return CheckedPlan(version.plan, version.plan_hash, diff, list(measure.findings), version.files.value, False, scope)


def _adopt(c: Change, row: Alternative, checked: CheckedPlan, origin: Origin) -> None:
    """Make the alternative the run's newest version, with the preview that it has."""
    assert row.version is not None
    assert row.preview is not None
    row.chosen_as = row.preview.version = version = add_version(c, checked, origin, row.version.planner)
    row.save(update_fields=["chosen_as"])
    row.preview.save(update_fields=["version"])
    Attempt.objects.filter(step__preview=row.preview).update(version=version.number)
    item_rows(row.preview).update(version=version.number)
    c.run.preview = row.preview
    c.record(EventKind.ALTERNATIVE_CHOSEN, {"alternative": row.number} | row.preview.named)
    preview_or_review(c)


def _numbered(run: Run, number: int) -> Alternative:
    if (row := run.alternatives.with_details().filter(number=number).first()) is None:
        raise NotFound("not_found", f"Run {run.pk} has no alternative {number}.")
    return row


def choose(person: Person, run_id: int, number: int, seen: int) -> int:
    """Put another alternative up for review, as a new version that needs its own approvals. Returns its number."""

    def prepare(run: Run) -> tuple[Alternative, CheckedPlan]:
        require(person.user, Right.DECIDE, run)
        row = _numbered(run, number)
        under_review(run, seen, "changed")
        require_workspace(run, "changed")
        if reason := why_not_choose(run):
            raise Conflict("wrong_state", reason)
        if row.measure is None:
            raise Conflict("wrong_state", f"Alternative {number} was not tried to its end, so it cannot be chosen.")
        return row, _as_checked(row, run, projects.scope_of(run))

    with prepared_change(run_id, person, prepare) as (c, (row, checked)):
        if row.chosen_as_id == c.run.version_id:
            return seen
        renew_start(c, person)
        _adopt(c, row, checked, Origin.CHOICE)
        return seen + 1


def prune(person: Person, run_id: int, number: int) -> None:
    """Stop an alternative and its mend at once, and leave them out of the ranking."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        row = _numbered(c.run, number)
        if not is_searching(c.run):
            raise Conflict("wrong_state", f"The search of run {run_id} is over, so there is nothing to prune.")
        if row.is_dropped:
            raise Conflict("wrong_state", f"Alternative {number} is already out.")
        left = [each for each in c.run.alternatives.with_details() if not each.is_dropped]
        branch = [each for each in left if number in (each.number, each.parent)]
        if branch == left:
            raise Conflict("wrong_state", "That would leave no plan. To stop them all, cancel the run.")
        for each in branch:
            each.pruned_by = person.user
            each.save(update_fields=["pruned_by"])
            c.record(EventKind.ALTERNATIVE_PRUNED, {"alternative": each.number})
        c.stop_all_previews(among=[preview for each in branch for preview in (each.preview_id, each.check_preview_id)])

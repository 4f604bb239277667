"""An agent asks whether it may make a call."""

from django.db.models import Max

from runs import projects
from runs.actions.change import Change, change
from runs.actions.outside.gate import judge
from runs.actions.outside.requests import as_asked, checked_request, external_run, own_external_run, require_usable_key
from runs.audit.ledger import SYSTEM, Person
from runs.engine.checks.outside import CheckedCall
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject
from runs.errors import Conflict, LimitReached
from runs.models import CallState, OutsideCall, Run
from runs.models.outside import PENDING
from runs.state.outside_calls import Answer, call_with_key, check_for_run, why_ended
from runs.state.pause import current_pause

MOST_PENDING = 500


def ask(person: Person, run_id: int, key: str, tool: str, args: JsonObject, old_text: str | None = None) -> Answer:
    """A key names one call, so asking again is safe. An agent gets an answer only once that is in the record."""
    run = own_external_run(person, run_id)
    require_usable_key(key)
    checked = checked_request(run, tool, args)
    with change(run_id, person) as c:
        c.run.project = run.project  # it is loaded already
        call = c.run.outside_calls.select_related("asked").filter(key=key).first()
        if call is None:
            if c.run.has_ended:
                return Answer(decision="deny", args=args, message=why_ended(c.run))
            call = _new_call(c, key, checked, old_text)
            judge(c, call, checked)
            if call.is_pending and c.run.outside_calls.filter(state__in=PENDING).count() > MOST_PENDING:
                raise LimitReached("too_many_calls", f"{MOST_PENDING} calls of this run wait already. Let them end.")
            return Answer.of(c.run, call)
    if call.first_hash != checked.hash:
        raise Conflict("key_reused", f"This key names call {call.number}, which has another tool or other arguments.")
    return _as_it_stands(c.run, call)


def _new_call(c: Change, key: str, checked: CheckedCall, old_text: str | None) -> OutsideCall:
    return OutsideCall(
        run=c.run,
        number=c.run.outside_calls.aggregate(last=Max("number", default=0))["last"] + 1,
        key=key,
        tool=checked.tool,
        side_effect=checked.has_side_effect,
        plan_argument=checked.call.tool.plan_argument or "",
        asked=c.keep(as_asked(checked, old_text)),
        first_hash=checked.hash,
        hash=checked.hash,
        effect_hash=checked.effect_hash,
        asked_at=c.now,
    )


def unreadable_paths(person: Person, run_id: int, paths: list[str]) -> list[str]:
    """Those of the paths that the policy does not let the run's agent read."""
    rules = projects.scope_of(own_external_run(person, run_id)).workspace.rules
    return [path for path in paths if rules.judge(path, Access.READ).refusal]


def answer_to(person: Person, run_id: int, key: str) -> Answer:
    run = external_run(person, run_id)
    return _as_it_stands(run, call_with_key(run, key))


def _as_it_stands(run: Run, call: OutsideCall) -> Answer:
    """A pending call is judged again, because the policy can change without any event."""
    if call.is_pending:
        run = judge_again(run, [call])
        call = call_with_key(run, call.key)
    if call.state == CallState.ALLOWED and (pause := current_pause()):
        return Answer(decision="deny", args=call.args, message=pause.denial)
    return Answer.of(run, call)


def judge_again(run: Run, calls: list[OutsideCall]) -> Run:
    """Apply the rule to these pending calls, and return the run as that leaves it."""
    checked = {(call.pk, call.revision): check_for_run(run, call.tool, call.args) for call in calls}
    with change(run.pk, SYSTEM) as c:
        pending = c.run.outside_calls.filter(pk__in=[call.pk for call in calls], state__in=PENDING)
        for call in pending.select_related("asked").order_by("number"):
            # A call that has been edited meanwhile was judged with that edit.
            if (call.pk, call.revision) in checked:
                judge(c, call, checked[call.pk, call.revision])
    return c.run

"""What a run's page shows of the talk around its task: the planner's questions, its thread, and the follow-up box."""

from runs.access import Rights
from runs.engine.values import JsonObject
from runs.models import Run, RunOutcome
from runs.state.planner_questions import questions_of, undisclosed
from runs.state.run_state import RunState, value_of
from runs.state.threads import thread_of
from runs.web.presenters import lists

_MOST_IN_THREAD = 200


def from_planner(state: RunState, rights: Rights) -> JsonObject:
    run, questions = state.run, questions_of(state.run)
    is_declined = run.outcome == RunOutcome.DECLINED
    return {
        "run": run.pk,
        "requester": run.requester.username,
        "open": questions.pop() if run.open_question else None,
        "earlier": questions,
        "reason": value_of(run.error) if is_declined else None,
        "can_answer": rights.edit and not state.workspace_notice,
        "needs_start": run.may_look and not rights.preview and state.scope.policy.preview != "off",
        "can_retry": rights.edit and not (state.content_removed or run.follows_id),
        "undisclosed": undisclosed(run) if rights.decide else None,
    }


def thread(run: Run) -> JsonObject:
    newest = lists.rows(thread_of(run).reverse(), _MOST_IN_THREAD)
    return {"run": run.pk, "rows": newest[::-1] if len(newest) > 1 else []}


def can_follow_up(state: RunState, rights: Rights) -> bool:
    return rights.edit and state.run.has_ended and not (state.content_removed or state.run.is_external)


def follow_up(state: RunState, rights: Rights) -> JsonObject:
    return {
        "run": state.run.pk,
        "is_declined": state.run.outcome == RunOutcome.DECLINED,
        "is_offered": can_follow_up(state, rights),
        "offers_preview": state.scope.policy.preview != "off",
        "has_model": state.scope.has_model,
    }

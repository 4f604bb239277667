"""Follow-ups: what their planner is told of the run before, and the thread that such runs make."""

from django.db.models import Q

from runs.engine.marks import gap_mark
from runs.engine.values import Json, JsonObject, as_text
from runs.models import Run, RunStatus
from runs.models.runs import RunQuerySet
from runs.state.changed_files import changed_files
from runs.state.outcomes import missing_of
from runs.state.planner_questions import questions_of
from runs.state.run_state import RunState, value_of

_MOST_TASKS = 5
_SHORT, _LONG = 4_000, 16_000  # characters
_LONGEST_WORD = 500


def thread_of(run: Run) -> RunQuerySet:
    """The runs of this one's thread, oldest first, without those that its reader may not see."""
    first = run.thread_id or run.pk
    runs = Run.objects.filter(Q(pk=first) | Q(thread=first)).order_by("pk")
    # Whoever may not see everything of a run sees it as its requester.
    return runs if run.sight.restricted else runs.filter(requester=run.requester_id)


def followed_by_reader(run: Run) -> int | None:
    """The run that this one follows, if its reader may see that one."""
    return run.follows_id if run.follows_id and thread_of(run).filter(pk=run.follows_id).exists() else None


def summary_for_follow_up(run: Run) -> JsonObject:
    """What the planner of a follow-up is told of this run. It must have been loaded for the person who follows up."""
    state = RunState(run)
    files = list(changed_files(run, state.changes, state.scope))
    answered = (f"{each.text} Answer: {each.answer}" for each in questions_of(run) if each.text and each.answer)
    listed = (f"{each.change} {each.path}" + (f" (from {each.source})" if each.source else "") for each in files)
    was_reverted = run.reverted_by.filter(status=RunStatus.SUCCEEDED).exists()
    parts = {
        "tasks_before_it": "\n".join(_tasks_before(run)),
        "task": _cut(run.task.value, _SHORT),
        "questions": _cut("\n".join(answered), _SHORT),
        "ended_as": (run.outcome or run.status) + (", and a later run has reverted changes of it" * was_reverted),
        "error": _cut(value_of(run.error), _SHORT),
        "missing": _cut("\n".join(gap.text for gap in missing_of(run)), _SHORT),
        "result": _cut(state.result, _LONG),
        "changed_files": _cut("\n".join(listed), _LONG),
        "diff": _cut("".join(each.unified for each in files), _LONG),
    }
    return {name: text for name, text in parts.items() if text}


def _tasks_before(run: Run) -> list[str]:
    """The tasks of the nearest runs that led to this one, oldest first."""
    tasks: list[str] = []
    visible, number = thread_of(run).select_related("task"), run.follows_id
    while number and len(tasks) < _MOST_TASKS and (earlier := visible.filter(pk=number).first()):
        tasks.insert(0, _cut(earlier.task.value, _SHORT // _MOST_TASKS))
        number = earlier.follows_id
    return tasks


def _cut(value: Json, limit: int) -> str:
    """Cut between words where there are any: `forget` could not find one half of a leaked value."""
    text = "" if value is None else as_text(value)
    if len(text) <= limit:
        return text
    last_gap = max(text.rfind(gap, limit - _LONGEST_WORD, limit + 1) for gap in " \n")
    end = last_gap if last_gap > 0 else limit
    return f"{text[:end]}\n{gap_mark(len(text) - end)}"

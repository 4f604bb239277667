"""The examples on the first page. Each works with no model."""

from dataclasses import dataclass

from django.conf import settings

from runs.engine.planners.modes import Mode
from runs.engine.values import JsonObject
from runs.models import Project


@dataclass(frozen=True)
class ExampleTask:
    task: str
    remark: str
    mode: Mode = Mode.PLAN
    plan: JsonObject | None = None
    preview: bool = True


def _busy(*slots: str) -> list[JsonObject]:
    return [dict(zip(("day", "start", "end"), slot.split(), strict=True)) for slot in slots]


_MEETINGS = {
    "kind": "schedule",
    "days": ["Monday", "Tuesday"],
    "hours": ["09:00", "13:00"],
    "step_minutes": 30,
    "busy": {
        "Design": _busy("Monday 09:00 10:30", "Tuesday 11:00 13:00"),
        "Support": _busy("Monday 11:30 13:00"),
        "Finance": _busy("Monday 09:00 12:00"),
    },
    "meetings": [
        {"name": "Kick-off", "people": ["Design", "Support"], "minutes": 60},
        {"name": "Budget", "people": ["Design", "Finance"], "minutes": 60, "after": ["Kick-off"]},
        {"name": "Review", "people": ["Design", "Support", "Finance"], "minutes": 90, "after": ["Budget"]},
    ],
}
_TODO = ExampleTask("Find every TODO and save a report to reports/todo.md", "Shows the report before it is saved")
_SEARCHES = (
    ExampleTask("Make 24 from 4, 9, 10 and 13", "Tree of Thoughts", Mode.TREE, preview=False),
    ExampleTask(
        "Fit three meetings, in order, around three teams' calendars",
        "Tree of Thoughts, with a table to edit",
        plan={"steps": [{"description": "Find the times", "tool": "tree_search", "args": {"problem": _MEETINGS}}]},
        preview=False,
    ),
)
_ON_SAMPLE = (
    ExampleTask("Rename team_for to choose_team", "Start here: see the diff and the tests, then decide"),
    ExampleTask("Explain how the model endpoint is configured in src/config.py and src/llm.py", "Only reads"),
    _TODO,
    ExampleTask(
        "Compare the endpoint in src/config.py with .env.local and save a report", "Blocked by the policy: you fix it"
    ),
    ExampleTask(
        'Make sure that "RETRY_LIMIT" is set, and explain src/llm.py',
        "Fails and replans: try MAX_RETRIES",
        preview=False,
    ),
)
_ANYWHERE = (
    ExampleTask("Describe the layout of this project", "Only reads"),
    _TODO,
    ExampleTask("Explain the settings in .env", "Blocked by the default policy"),
)


def on_sample(project: Project) -> bool:
    return project.has_workspace(settings.AGENTUI.sample_workspace)


def offered(project: Project) -> tuple[ExampleTask, ...]:
    return (*(_ON_SAMPLE if on_sample(project) else _ANYWHERE), *_SEARCHES)

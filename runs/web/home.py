"""The inbox, the run list, the task box and the policy."""

from contextlib import suppress

from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect

from runs import installation
from runs.access import Right, require
from runs.actions.submitting import submit
from runs.engine.plans.schema import MAX_PLAN_BYTES
from runs.engine.text import NotText, decode
from runs.engine.values import Json, JsonObject
from runs.errors import Refusal
from runs.models import RunStatus
from runs.queries.runs import get_run
from runs.web.base import Request, show, signed_in

_SAMPLE_EXAMPLES = (
    ("Explain how the model endpoint is configured in src/config.py and src/llm.py", "Only reads"),
    ("Find every TODO and save a report to reports/todo.md", "Pauses to show its diff"),
    ("Compare the endpoint in src/config.py with .env.local and save a report", "Blocked by the policy: you fix it"),
    ('Make sure that "RETRY_LIMIT" is set, and explain src/llm.py', "Fails and replans: try MAX_RETRIES"),
)
_GENERAL_EXAMPLES = (
    ("Describe the layout of this project", "Only reads"),
    ("Find every TODO and save a report to reports/todo.md", "Pauses to show its diff"),
    ("Explain the settings in .env", "Blocked by the default policy"),
)


def _task_box() -> JsonObject:
    is_sample = settings.AGENTUI.workspace == settings.AGENTUI.sample_workspace
    return {"examples": _SAMPLE_EXAMPLES if is_sample else _GENERAL_EXAMPLES, "is_sample": is_sample}


@signed_in("GET")
def inbox(request: Request) -> HttpResponse:
    return show(request, "inbox.html", _task_box() | {"is_new": request.user.runs.count() < 3}, "inbox")


@signed_in("GET")
def runs(request: Request) -> HttpResponse:
    return show(request, "runs.html", {"statuses": RunStatus.choices}, "runs")


@signed_in("GET", "POST")
def new_run(request: Request) -> HttpResponse:
    require(request.user, Right.SUBMIT)
    if request.method != "POST":
        earlier = request.GET.get("from", "")
        task = get_run(request.user, int(earlier)).task.value if earlier.isdecimal() and len(earlier) < 19 else ""
        return show(request, "new_run.html", _task_box() | {"task": task, "is_new": not task})
    task, pasted = request.POST.get("task", ""), request.POST.get("plan", "")
    upload = request.FILES["file"].read(4 * MAX_PLAN_BYTES + 1) if "file" in request.FILES else None  # type: ignore[union-attr]
    try:
        run = submit(request.person, task, _given_plan(pasted, upload, is_empty="empty" in request.POST))
    except Refusal as refusal:
        # A browser cannot be handed a file back, so its text goes in the box.
        with suppress(NotText):
            pasted = pasted or decode(upload or b"").text
        typed = {"task": task, "plan": pasted, "error": refusal.message}
        return show(request, "new_run.html", _task_box() | typed, status=refusal.status)
    return redirect("run", run.pk)


def _given_plan(pasted: str, upload: bytes | None, *, is_empty: bool) -> Json:
    offered = (pasted if pasted.strip() else None, upload, '{"steps": []}' if is_empty else None)
    given = [each for each in offered if each is not None]
    if len(given) > 1:
        raise Refusal("two_plans", "Paste a plan, upload one, or start from an empty one, but only one of these.")
    return given[0] if given else None


@signed_in("GET")
def policy(request: Request) -> HttpResponse:
    scope = installation.scope()
    tools = [(tool, scope.policy.allows_tool(name)) for name, tool in scope.catalog.items()]
    context = {"file": scope.policy_file, "policy": scope.policy, "tools": tools}
    places = {"path": settings.AGENTUI.policy, "workspace": settings.AGENTUI.workspace}
    return show(request, "policy.html", context | places)


def health(request: HttpRequest) -> HttpResponse:
    try:
        connection.ensure_connection()
    except Error:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok"})

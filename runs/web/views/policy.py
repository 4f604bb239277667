"""The Policy page: the rules in force, their history, and a trial policy tried on past runs."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from runs import projects
from runs.access import Right, may, visible_projects
from runs.actions import allowing
from runs.engine.policy.credentials import CREDENTIAL_FILES, HARMLESS_NAMES
from runs.engine.schemas import demands
from runs.engine.values import JsonObject, as_text
from runs.models import Project
from runs.state.limits import DailyBudget, unfinished_runs
from runs.state.policy_history import policy_changes, policy_diff
from runs.web.forms.base import number_in_url
from runs.web.forms.policy import TrialPolicyForm
from runs.web.presenters.trial_policy import read_trial_policy, try_policy
from runs.web.views.base import PageRequest, done, project_of, show, signed_in


def _tab(request: PageRequest, project: Project, name: str, context: JsonObject) -> HttpResponse:
    shared = {
        "tab": name,
        "project": project,
        "file": projects.policy_file(project),
        "has_history": may(request.user, Right.SEE_ALL, project),
    }
    return show(request, f"policy/{name}.html", shared | context)


@signed_in("GET")
def policy(request: PageRequest) -> HttpResponse:
    project = project_of(request)
    scope = projects.scope(project)
    file = scope.policy_file
    rules = [(rule, demands(rule.require), as_text(rule.require, indent=2)) for rule in file.policy.rules]
    # In a template, `sources.items` would be the source of that name.
    named = {
        "sources": file.policy.sources.items(),
        "path_args": file.policy.tools.path_args.items(),
        "groups": sorted({rule.approvers for rule in file.policy.rules if rule.approvers}),
        "notices": scope.policy_notices,
        "credential_files": CREDENTIAL_FILES.items(),
        "harmless_names": HARMLESS_NAMES,
        "daily_budget": DailyBudget.today(),
        # What is spent would tell of the work in other projects.
        "shows_spend": len(visible_projects(request.user)) == Project.objects.count(),
        "unfinished_runs": unfinished_runs(request.user),
        "max_unfinished_runs": settings.AGENTUI.max_unfinished_runs,
    }
    return _tab(request, project, "rules", {"file": file, "policy": file.policy, "rules": rules} | named)


@signed_in("GET")
def history(request: PageRequest) -> HttpResponse:
    project = project_of(request, Right.SEE_ALL)
    before = number_in_url(request, "before")
    changes = policy_changes(project, before)
    has_older = changes and not changes[-1].is_first
    return _tab(
        request, project, "history", {"changes": changes, "before": before, "older": has_older and changes[-1].seq}
    )


@signed_in("POST")
def allow(request: PageRequest, run_id: int) -> HttpResponse:
    allowing.allow(request.person, run_id, request.GET.get("key", ""))
    return done(request, run_id)


@signed_in("GET", "POST")
def trial(request: PageRequest) -> HttpResponse:
    project = project_of(request)
    if request.method != "POST":
        return _tab(request, project, "trial", {})
    form = TrialPolicyForm.read(request)
    on_trial, in_force = read_trial_policy(form["policy"]), projects.policy_file(project)
    context = {
        "trial": try_policy(request.user, project, on_trial, form["before"]),
        "before": form["before"],
        "diff": policy_diff(in_force.text, on_trial.text, "what the trial policy changes"),
    }
    return render(request, "policy/trial_result.html", context)

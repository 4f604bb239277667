from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from runs import installation, projects
from runs.access import Right, may, require
from runs.actions.outside import accepting
from runs.models import Project
from runs.web.forms.offers import choices_in
from runs.web.presenters.offers import Offers
from runs.web.presenters.tools import endpoints, groups
from runs.web.views.base import PageRequest, project_of, show, signed_in


@signed_in("GET", "POST")
def tools(request: PageRequest) -> HttpResponse:
    """The Tools page. A POST has a worker ask the MCP servers for their tools again."""
    project = project_of(request)
    server_file = projects.server_file(project)
    if request.method == "POST":
        require(request.user, Right.DECIDE, project)
        for server in server_file.servers:
            installation.listings().expire(server)
        return redirect(reverse("tools") + project.query)
    scope = projects.scope(project)
    context = {
        "project": project,
        # What is wrong comes first. Each keeps its number, by which the page asks for it again.
        "groups": sorted(enumerate(groups(project)), key=lambda each: not each[1].faults),
        "offers": Offers.of(request.user, project),
        "endpoints": endpoints(scope.policy),
        "errors": list(filter(None, [scope.policy_file.error, server_file.error])),
        "has_file": project.mcp is not None,
        "can_check": bool(server_file.servers) and may(request.user, Right.DECIDE, project),
    }
    return show(request, "tools.html", context)


@signed_in("POST")
def decide_on_offers(request: PageRequest) -> HttpResponse:
    project = project_of(request)
    accepting.decide_on_offers(request.person, project, choices_in(request))
    return _saved(request, project)


@signed_in("POST")
def remove_tool(request: PageRequest, tool_id: int) -> HttpResponse:
    project = project_of(request)
    accepting.remove_tool(request.person, project, tool_id)
    return _saved(request, project)


def _saved(request: PageRequest, project: Project) -> HttpResponse:
    return HttpResponseClientRefresh() if request.htmx else redirect(reverse("tools") + project.query)

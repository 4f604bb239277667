from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from runs import installation, projects
from runs.access import Right, may, require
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
        "endpoints": endpoints(scope.policy),
        "errors": list(filter(None, [scope.policy_file.error, server_file.error])),
        "has_file": project.mcp is not None,
        "can_check": bool(server_file.servers) and may(request.user, Right.DECIDE, project),
    }
    return show(request, "tools.html", context)

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect

from runs import installation
from runs.access import Right, may, require
from runs.web.presenters.tools import endpoints, groups
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET", "POST")
def tools(request: PageRequest) -> HttpResponse:
    """Posting has a worker ask the MCP servers again."""
    server_file = installation.server_file()
    if request.method == "POST":
        require(request.user, Right.DECIDE)
        for server in server_file.servers:
            installation.listings().expire(server)
        return redirect("tools")
    scope = installation.scope()
    context = {
        # What is wrong comes first. Each keeps its number, by which the page asks for it again.
        "groups": sorted(enumerate(groups(scope)), key=lambda each: not each[1].faults),
        "endpoints": endpoints(scope.policy),
        "errors": list(filter(None, [scope.policy_file.error, server_file.error])),
        "has_file": settings.AGENTUI.mcp is not None,
        "can_check": bool(server_file.servers) and may(request.user, Right.DECIDE),
    }
    return show(request, "tools.html", context)

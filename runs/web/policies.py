from django.conf import settings
from django.http import HttpResponse
from django.urls import path

from runs import installation
from runs.web.base import Request, show, signed_in


@signed_in("GET")
def policy(request: Request) -> HttpResponse:
    scope = installation.scope()
    tools = [(tool, scope.policy.allows_tool(name)) for name, tool in scope.catalog.items()]
    context = {"file": scope.policy_file, "policy": scope.policy, "tools": tools}
    places = {"path": settings.AGENTUI.policy, "workspace": settings.AGENTUI.workspace}
    return show(request, "policy.html", context | places)


urlpatterns = [path("policy", policy, name="policy")]

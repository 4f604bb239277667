"""What every view shares: who is asking, refusals, and the page's frame."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from runs import installation, projects
from runs.access import Right, find_project, may, remember_roles, roles_of, visible_projects, with_right
from runs.audit.ledger import Person
from runs.engine.values import JsonObject
from runs.errors import Refusal
from runs.live.pages import Page, feeds
from runs.models import Project, User
from runs.web.views.problems import problem, refused


class PageRequest(HttpRequest):
    user: User
    person: Person
    htmx: HtmxDetails


View = Callable[..., HttpResponseBase]


def signed_in(*methods: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @never_cache
        @require_http_methods([*methods, *["HEAD"] * ("GET" in methods)])
        @wraps(view)
        def checked(request: PageRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _signed_out(request)
            request.person = Person(request.user, "page")
            projects.every_project()  # so that their secrets are masked
            if request.method == "GET":
                remember_roles(request.user)
            try:
                return view(request, **arguments)
            except Refusal as refusal:
                return refused(request, refusal)

        return checked

    return decorate


def _signed_out(request: PageRequest) -> HttpResponse:
    if request.htmx:
        # Going to the sign-in page would lose what was typed.
        return problem(request, 401, "signed_out", "You are signed out. Sign in from another tab, then try again here.")
    return redirect_to_login(request.get_full_path())


def project_of(request: PageRequest, right: Right | None = None) -> Project:
    """The project that `?project=` names. Without one, it is the default project or else the person's first."""
    in_use = (each.name for each in visible_projects(request.user, right) if not each.is_archived)
    name = request.GET.get("project") or min(in_use, key=lambda name: name != Project.DEFAULT, default=None)
    return find_project(request.user, name, right)


def show(
    request: PageRequest,
    template: str,
    context: JsonObject | None = None,
    name: str = "other",
    run: int = 0,
    status: int = 200,
) -> HttpResponse:
    """A whole page, with its live parts as they stand."""
    page = Page.of(name, run, request.GET)
    parts = {part.id.replace("-", "_"): part for feed in feeds(page, request.user) for part in feed.parts()}
    roles = roles_of(request.user)
    in_use, to_submit_in = [each for each in roles if not each.is_archived], with_right(roles, Right.SUBMIT)
    frame = {
        "projects": in_use,
        "several_projects": len(in_use) > 1,
        "projects_to_submit_in": to_submit_in,
        "page": page,
        "parts": parts,
        "can_submit": bool(to_submit_in),
        "can_audit": bool(with_right(roles, Right.SEE_ALL)),
        "can_manage": may(request.user, Right.MANAGE),
        "section": request.path.split("/")[1],
        "has_model": installation.has_model(),
    }
    return render(request, template, frame | ways_in() | (context or {}), status=status)


def ways_in() -> JsonObject:
    """For the pages that say how people sign in."""
    return {"sign_on": settings.AGENTUI.sign_on, "has_passwords": settings.AGENTUI.has_passwords}


def go_to(request: PageRequest, name: str, *arguments: int) -> HttpResponse:
    """Send the browser to another page, also if htmx has asked."""
    address = reverse(name, args=arguments)
    return HttpResponseClientRedirect(address) if request.htmx else redirect(address)


def done(request: PageRequest, run_id: int) -> HttpResponse:
    """The answer to a successful action. It is empty for htmx, because the socket brings the new state."""
    return HttpResponse() if request.htmx else redirect("run", run_id)

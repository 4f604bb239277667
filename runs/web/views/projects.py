"""A project's page under Team, where admins manage its members."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from runs.access import Right, find_project, require
from runs.actions import members
from runs.errors import Refusal
from runs.models import Project, Role, User
from runs.notifications.addresses import addresses_of
from runs.web.forms.team import ProjectMemberForm, RemovalForm
from runs.web.views.base import PageRequest, show, signed_in
from runs.web.views.team import ROLES, approval_rule, managed_user


def _managed(request: PageRequest, name: str) -> Project:
    require(request.user, Right.MANAGE)
    return find_project(request.user, name)


@signed_in("GET", "POST")
def project(request: PageRequest, name: str) -> HttpResponse:
    """A POST adds a member, or changes one's role."""
    found = _managed(request, name)
    if request.method != "POST":
        return _page(request, found)
    form = ProjectMemberForm.read(request)
    members.set_member(request.person, found, managed_user(request, form["user"]), form["role"])
    return redirect(f"{reverse('project', args=[name])}?saved={form['user']}")


@signed_in("POST")
def remove_member(request: PageRequest, name: str, user_id: int) -> HttpResponse:
    found, user = _managed(request, name), managed_user(request, user_id)
    try:
        members.remove_member(request.person, found, user, may_open=RemovalForm.read(request)["open"])
    except Refusal as refusal:
        return _page(request, found, refusal)
    return redirect("project", name)


def _page(request: PageRequest, shown: Project, refusal: Refusal | None = None) -> HttpResponse:
    rows = list(shown.members.select_related("user").order_by("user__username"))
    context = {
        "project": shown,
        "members": rows,
        "saved": next((row for row in rows if str(row.user_id) == request.GET.get("saved")), None),
        "others": User.objects.filter(is_active=True).exclude(memberships__project=shown).order_by("username"),
        "roles": (ROLES | {Role.ADMIN: "An operator who may also override this project's policy."}).items(),
        "targets": len(addresses_of(shown.name)),
        "error": refusal and refusal.message,
    }
    return show(request, "team/project.html", context | approval_rule(shown), status=refusal.status if refusal else 200)

"""The Team page, each member's page, and the tokens that both it and the Account page show."""

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import reswap, retarget

from runs import projects
from runs.access import Right, may, require
from runs.actions import groups, sign_on, tokens, users
from runs.engine.values import JsonObject
from runs.errors import NotFound, Refusal
from runs.models import Project, Role, User
from runs.state.groups import every_group
from runs.web.forms.team import GroupsForm, MemberForm, RoleForm, TokenForm
from runs.web.views.base import PageRequest, show, signed_in

ROLES = {
    Role.REQUESTER: "Submits, edits and cancels their own runs. Decides nothing.",
    Role.OPERATOR: "Submits, and sees, edits and decides on all runs.",
    Role.AUDITOR: "Reads and exports everything. Changes nothing.",
    Role.ADMIN: "An operator who also manages the team and may override.",
}


def managed_user(request: PageRequest, user_id: int) -> User:
    require(request.user, Right.MANAGE)
    if (user := User.objects.filter(pk=user_id).first()) is None:
        raise NotFound("not_found", f"There is no user {user_id}.")
    return user


def _token_owner(request: PageRequest, user_id: int) -> User:
    return request.user if user_id == request.user.pk else managed_user(request, user_id)


@signed_in("GET", "POST")
def team(request: PageRequest) -> HttpResponse:
    require(request.user, Right.MANAGE)
    if request.method != "POST":
        return _team_page(request, {"chosen": Role.OPERATOR})
    try:
        user = users.add_user(request.person, **MemberForm.read(request))
    except Refusal as refusal:
        typed = {"name": request.POST.get("name", ""), "chosen": request.POST.get("role"), "error": refusal.message}
        return _team_page(request, typed, refusal.status)
    return redirect("member", user.pk)


def approval_rule(project: Project) -> JsonObject:
    """Who must approve a plan in the project, and how many people could."""
    policy_file = projects.policy_file(project)
    return {
        "policy": None if policy_file.error or project.is_archived else policy_file.policy,
        "deciders": sum(may(user, Right.DECIDE, project) for user in User.objects.all()),
    }


def _team_page(request: PageRequest, form: JsonObject, status: int = 200) -> HttpResponse:
    everyone = User.objects.annotate(token_count=Count("tokens")).order_by("-is_active", "username")
    every = list(Project.objects.annotate(member_count=Count("members")).order_by("is_archived", "name"))
    is_plain = len(every) == 1 and not every[0].member_count
    context: JsonObject = {"members": everyone, "groups": every_group(), "roles": ROLES.items()}
    context |= approval_rule(every[0]) if is_plain else {"all_projects": every}
    return show(request, "team/team.html", context | form, status=status)


@signed_in("GET")
def member(request: PageRequest, user_id: int) -> HttpResponse:
    user = managed_user(request, user_id)
    provider = settings.AGENTUI.sign_on if user.is_connected else None
    context = {
        "member": user,
        "memberships": user.memberships_shown(),
        "tokens": user.tokens_shown(),
        "roles": ROLES.items(),
        "is_saved": "saved" in request.GET,
        "groups": every_group(),
        "are_groups_saved": "groups" in request.GET,
        "is_role_from_provider": bool(provider and provider.roles),
        "groups_from_provider": provider.own_groups if provider else (),
    }
    return show(request, "team/member.html", context)


@signed_in("POST")
def change_role(request: PageRequest, user_id: int) -> HttpResponse:
    users.set_role(request.person, managed_user(request, user_id), RoleForm.read(request)["role"])
    return redirect(reverse("member", args=[user_id]) + "?saved")


@signed_in("POST")
def change_groups(request: PageRequest, user_id: int) -> HttpResponse:
    """Only what was ticked or unticked is changed, so an old page does not undo what another admin has done since."""
    user, form = managed_user(request, user_id), GroupsForm.read(request)
    before, chosen = set(form["before"]), {*form["groups"], *groups.spelt_as_known([form["new"]])}
    groups.change_groups(request.person, user, add=chosen - before, remove=before - chosen)
    return redirect(reverse("member", args=[user_id]) + "?groups#groups")


@signed_in("POST")
def change_access(request: PageRequest, user_id: int, enabled: bool) -> HttpResponse:
    users.set_enabled(request.person, managed_user(request, user_id), enabled=enabled)
    return redirect("member", user_id)


@signed_in("POST")
def disconnect(request: PageRequest, user_id: int) -> HttpResponse:
    sign_on.disconnect(request.person, managed_user(request, user_id))
    return redirect("member", user_id)


@signed_in("POST")
def make_link(request: PageRequest, user_id: int) -> HttpResponse:
    user = managed_user(request, user_id)
    link = users.sign_in_path(user, request.person)
    link = settings.AGENTUI.url + link if settings.AGENTUI.url else request.build_absolute_uri(link)
    return render(request, "team/link.html", {"member": user, "secret": link})


@signed_in("POST")
def make_token(request: PageRequest, user_id: int) -> HttpResponse:
    user = _token_owner(request, user_id)
    return _tokens(request, user, tokens.create_token(request.person, user, **TokenForm.read(request)))


@signed_in("POST")
def revoke_token(request: PageRequest, user_id: int, token_id: int) -> HttpResponse:
    user = _token_owner(request, user_id)
    tokens.revoke_token(request.person, user, token_id)
    return _tokens(request, user)


def _tokens(request: PageRequest, user: User, secret: str = "") -> HttpResponse:
    """The tokens panel. Only this answer holds a new token, so a reload neither shows it again nor makes another."""
    panel = render(request, "team/tokens.html", {"member": user, "tokens": user.tokens_shown(), "secret": secret})
    return reswap(retarget(panel, "#tokens"), "outerHTML")

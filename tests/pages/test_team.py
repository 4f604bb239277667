import html
import re

import pytest
from django.test import Client

from runs.actions.users import set_enabled, set_role
from runs.audit.verify import verify_chain
from runs.errors import Forbidden
from runs.models import Chain, Content, Event, Role, User
from runs.state.events import entries
from runs.state.sentences import sentence
from tests.support.inline import Member


def done_by_people():
    assert verify_chain(Chain.objects.get(name=Chain.SYSTEM)) is None
    return [sentence(entry) for entry in entries(Event.objects.exclude(actor="system").order_by("seq"))]


def secret_in(answer):
    return html.unescape(re.search(r'<code class="grow">(.*?)</code>', answer.text)[1])


def at(member, action=""):
    return f"/team/{member.user.pk}{action}"


def api_status(member):
    return member.request("GET", "/runs").status_code


def test_an_admin_adds_a_person_who_signs_in_by_link(admin):
    page = admin.pages.post("/team", {"name": " zoë ", "role": "auditor"}).url
    link = secret_in(admin.pages.post(f"{page}/link"))
    assert "zoë" in Client().post(link, follow=True).text
    assert done_by_people() == ["admin added zoë with the auditor role", "admin made a sign-in link for zoë"]


@pytest.mark.parametrize(
    ("name", "role", "said"),
    [
        ("operator", "admin", "already a user operator"),
        ("two <b>words", "admin", "no spaces"),
        ("nul\0", "admin", "no spaces"),
        ("system", "admin", "stands for agentui"),
        ("fine", "owner", "Choose one of the roles"),
    ],
)
def test_a_refused_person_is_not_added_and_the_name_is_kept(admin, operator, name, role, said):
    page = admin.pages.post("/team", {"name": name, "role": role}).text
    assert said in page
    assert f'value="{html.escape(name)}"' in page
    assert sorted(User.objects.values_list("role", flat=True)) == ["admin", "operator"]


def test_a_new_role_holds_at_once(admin, operator):
    for _ in range(2):
        admin.pages.post(at(operator, "/role"), {"role": "auditor"})
    assert operator.request("POST", "/runs", {"task": "A task"}).status_code == 403
    assert done_by_people() == ["admin changed the role of operator from operator to auditor"]


def test_disabling_stops_tokens_until_enabled_and_ends_sessions_for_good(admin, operator):
    admin.pages.post(at(operator, "/disable"))
    assert api_status(operator) == 401
    assert {admin.pages.post(at(operator, action)).status_code for action in ("/link", "/tokens")} == {409}
    admin.pages.post(at(operator, "/enable"))
    assert (api_status(operator), operator.pages.get("/").status_code) == (200, 302)
    assert done_by_people() == ["admin disabled operator", "admin enabled operator"]


@pytest.mark.parametrize("action", ["/role", "/disable"])
def test_an_admin_cannot_lock_themselves_out(admin, action):
    answer = admin.pages.post(at(admin, action), {"role": "operator"})
    assert (answer.status_code, "Ask another admin" in answer.text) == (409, True)
    assert admin.pages.get("/team").status_code == 200


def test_two_admins_cannot_lock_each_other_out(admin):
    other = Member("other", "admin")
    set_role(admin.person, User.objects.get(username="other"), Role.OPERATOR)
    with pytest.raises(Forbidden):
        set_enabled(other.person, admin.user, enabled=False)  # its request began while it was an admin


@pytest.mark.parametrize("role", ["requester", "operator", "auditor"])
def test_only_an_admin_manages_other_people(admin, role):
    member, token = Member(role, role), admin.user.tokens.get().pk
    actions = ("/role", "/disable", "/enable", "/link", "/tokens", f"/tokens/{token}/revoke")
    posts = ["/team", at(member, "/role"), at(member, "/link"), *(at(admin, action) for action in actions)]
    assert {member.pages.post(path, {"name": "new", "role": "admin"}).status_code for path in posts} == {403}
    assert {member.pages.get(path).status_code for path in ("/team", at(admin), "/team/999")} == {403}
    assert member.pages.post(at(member, f"/tokens/{token}/revoke")).status_code == 404
    assert done_by_people() == []


@pytest.mark.parametrize("maker", ["admin", "requester"])
def test_a_token_is_shown_once_and_works_until_it_is_revoked(maker, requester, request):
    pages = request.getfixturevalue(maker).pages
    requester.token = secret_in(pages.post(at(requester, "/tokens"), {"label": "<b>nightly"}))
    token, page = requester.user.tokens.last().pk, requester.pages.get("/account").text
    assert (api_status(requester), "&lt;b&gt;nightly" in page, requester.token in page) == (200, True, False)
    assert [pages.post(at(requester, f"/tokens/{token}/revoke")).status_code for _ in range(2)] == [200, 404]
    assert api_status(requester) == 401
    assert done_by_people() == [
        f"{maker} made token {token} for requester",
        f"{maker} revoked token {token} of requester",
    ]


def test_a_label_is_content_with_a_limit_and_holds_no_token(operator):
    assert "the limit is 80" in operator.pages.post(at(operator, "/tokens"), {"label": "x" * 81}).text
    operator.pages.post(at(operator, "/tokens"), {"label": f"after {operator.token}"})
    assert Content.objects.get().value == "after [secret]"
    assert not Event.objects.filter(body__contains="after").exists()


def test_the_page_says_when_too_few_people_may_approve(admin, auditor, home):
    home.policy.write_text("approvals = 2\n[tools]\n")
    assert "only 1 person here may decide" in admin.pages.get("/team").text


def test_a_user_who_does_not_exist_is_not_found(admin):
    assert {admin.pages.get(f"/team/{number}").status_code for number in (999, 10**30)} == {404}

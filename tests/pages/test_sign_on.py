"""Single sign-on in this process, against a real provider."""

import re
from dataclasses import replace
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.management import call_command
from django.db import transaction
from django.test import Client

from agentui.cli import doctor
from agentui.config import ConfigError, read_config
from runs.actions.after_backup import Replaced, withdraw_access_again
from runs.actions.groups import change_groups
from runs.actions.sign_on import disconnect
from runs.actions.users import first_admin, open_record, set_enabled, set_password
from runs.audit.ledger import SYSTEM
from runs.audit.verify import verify_chain
from runs.masking import mask
from runs.models import Chain, User
from tests.support.pages import said
from tests.support.provider import CLIENT_SECRET, running_provider

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the provider's, on its threads
BASIC = {"AGENTUI_OIDC_ISSUER": "https://id.example", "AGENTUI_OIDC_CLIENT_ID": "a", "AGENTUI_OIDC_CLIENT_SECRET": "b"}


@pytest.fixture(scope="module")
def provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def set_up(home, settings, provider, monkeypatch):
    """As if the server had been started with the provider's variables, and these."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, settings.SIGN_ON_MIDDLEWARE]
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, *settings.SIGN_ON_APPS]
    from runs.web.views.openid import _Adapter

    def start(**variables):
        config = read_config(provider.variables | variables)
        chosen = {"sign_on": config.sign_on, "has_passwords": config.has_passwords}
        settings.AGENTUI = replace(settings.AGENTUI, url="https://localhost", **chosen)

    open_record()
    provider.posing_at = None
    _Adapter.openid_config.fget.cache_clear()
    start()
    yield start
    assert [fault for fault in map(verify_chain, Chain.objects.all()) if fault] == []


def leave(browser, **form):
    """Press the button. Returns the provider's address."""
    return unescape(re.search(r'content="0; url=([^"]+)"', browser.post("/sign-in/oidc", form).text)[1])


@pytest.fixture
def sign_on(set_up, provider):
    """Goes through the provider as this person. The last answer has the browser in its `client`."""

    def go(subject="id-1", browser=None, form=None, **claims):
        browser = browser or Client()
        provider.knows(subject, **{"preferred_username": "dana"} | claims)
        return browser.get(provider.authorize(leave(browser, **form or {}), sub=subject))

    return go


def who(browser):
    page = browser.get("/account")
    return page.status_code == 200 and re.search(r'class="who"[^>]*>([^<]*)', page.text)[1]


def access_of(name):
    return User.objects.values_list("role", "groups", "is_active").get(username=name)


def test_role_and_groups_follow_the_claim_and_each_change_is_recorded(sign_on, admin):
    answer = sign_on(groups=["engineers", "infra-team", "chess"], form={"next": "/runs?status=review"})
    assert (answer.url, who(answer.client)) == ("/runs?status=review", "dana")
    assert access_of("dana") == ("operator", ["platform"], True)
    assert "signed in with a link" not in answer.client.get("/").text
    assert 43_000 < answer.client.session.get_expiry_age() <= 43_200
    change_groups(SYSTEM, User.objects.get(username="dana"), add=["security"])
    assert who(sign_on(groups=["engineers", "leads"], preferred_username="renamed").client) == "dana"
    assert access_of("dana") == ("admin", ["security"], True)
    record = said(admin.pages.get("/audit"))
    assert re.findall(r"The identity provider (.+?(?:role|sign-on|platform))", record) == [
        "took dana out of the group platform",
        "changed the role",
        "added dana to the group platform",
        "connected dana to single sign-on",
        "added dana with the operator role",
    ]


@pytest.mark.parametrize(
    ("variables", "claims"),
    [({}, {"groups": ["Engineers", "chess"]}), ({}, {}), ({"AGENTUI_OIDC_ROLES": ""}, {"groups": ["leads"]})],
)
def test_an_unknown_person_gets_no_account(variables, claims, set_up, sign_on):
    set_up(**variables)
    answer = sign_on(**claims)
    assert (answer.status_code, who(answer.client), User.objects.count()) == (403, False, 0)


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("groups", {"groups": "engineers"}),
        ("realm_access.roles", {"realm_access": {"roles": ["engineers", {}]}}),
        ("https://example.com/roles", {"https://example.com/roles": {"engineers": {}}}),
    ],
)
def test_the_claim_is_found_as_providers_give_it(claim, claims, set_up, sign_on):
    set_up(AGENTUI_OIDC_CLAIM=claim)
    assert who(sign_on(preferred_username="Dana O'Neil", **claims).client) == "Dana-O-Neil"


@pytest.mark.parametrize("name", ["admin", "ADMIN", "\u0430dmin", "system"])
def test_no_account_is_taken_over_by_its_name_or_address(name, sign_on, admin):
    answer = sign_on(groups=["leads"], preferred_username=name, email="admin", email_verified=True)
    assert (answer.status_code in (409, 422), who(answer.client)) == (True, False)
    assert list(User.objects.values_list("username", "subject")) == [("admin", "")]


def test_the_same_subject_of_another_issuer_is_someone_else(sign_on):
    sign_on(groups=["leads"])
    User.objects.update(issuer="https://the-last-provider.example")
    assert sign_on(groups=["leads"]).status_code == 409


def test_the_owner_connects_an_account_and_an_admin_disconnects_it(set_up, sign_on, operator, admin):
    set_up(AGENTUI_OIDC_ROLES="")
    assert sign_on(browser=operator.pages, form={"connect": ""}).url == "/account"
    signed_in = sign_on().client
    assert (who(signed_in), access_of("operator")[0]) == ("operator", "operator")
    assert sign_on(browser=admin.pages, form={"connect": ""}).status_code == 409
    assert sign_on("id-2", operator.pages, {"connect": ""}).status_code == 409
    with transaction.atomic():
        disconnect(SYSTEM, operator.user)
        replaced = Replaced.read()
        transaction.set_rollback(True)
    assert who(signed_in) == "operator"
    assert withdraw_access_again(replaced) == ["operator stays disconnected from single sign-on."]
    assert (who(signed_in), sign_on().status_code) == (False, 403)


def test_signing_on_in_a_signed_in_browser_connects_nothing(sign_on, admin):
    assert who(sign_on(browser=admin.pages, groups=["engineers"]).client) == "dana"
    assert User.objects.get(username="admin").subject == ""


def test_a_blank_subject_is_nobody(sign_on):
    answer = sign_on(" ", groups=["engineers"])
    assert (answer.status_code, User.objects.count()) == (502, 0)


def test_a_disabled_person_is_refused_and_stays_as_they_were(sign_on):
    sign_on(groups=["engineers"])
    set_enabled(SYSTEM, User.objects.get(), enabled=False)
    answer = sign_on(groups=["leads", "infra-team"])
    assert (answer.status_code, who(answer.client), access_of("dana")) == (403, False, ("operator", [], False))


def test_someone_whose_role_is_gone_is_disabled_but_not_for_a_missing_claim(sign_on):
    earlier = sign_on(groups=["engineers"]).client
    assert (sign_on().status_code, who(earlier)) == (403, "dana")
    assert (sign_on(groups=[]).status_code, who(earlier), access_of("dana")[2]) == (403, False, False)


@pytest.mark.parametrize("path", ["/.well-known/openid-configuration", "/oauth2/token"])
def test_a_wrong_issuer_is_refused(path, set_up, provider, client, caplog):
    provider.knows("id-1", groups=["leads"])
    provider.posing_at = path
    answer = client.post("/sign-in/oidc")
    if path == "/oauth2/token":
        answer = client.get(provider.authorize(leave(client), sub="id-1"))
    assert (answer.status_code, User.objects.count(), "issuer" in caplog.text.lower()) == (502, 0, True)


def test_a_code_works_once_and_only_for_the_sign_in_that_asked_for_it(set_up, provider, caplog):
    provider.knows("id-1", preferred_username="dana", groups=["leads"])
    first, second = Client(), Client()

    def with_own_state(back):
        state = parse_qs(urlsplit(leave(second)).query)["state"][0]
        return re.sub("state=[^&]+", f"state={state}", back)

    back = provider.authorize(leave(first), sub="id-1")
    assert second.get(back).status_code == 403
    assert (first.get(back).status_code, first.get(back).status_code) == (302, 403)
    assert (second.get(with_own_state(back)).status_code, "invalid_grant" in caplog.text) == (502, True)
    unused = provider.authorize(leave(Client()), sub="id-1")
    assert (second.get(with_own_state(unused)).status_code, "another sign-in" in caplog.text) == (502, True)
    assert (who(first), who(second)) == ("dana", False)


def test_a_refusal_at_the_provider_and_a_foreign_next_page(sign_on, provider, client):
    address = leave(client)
    assert parse_qs(urlsplit(address).query)["code_challenge_method"] == ["S256"]
    assert client.get(provider.authorize(address, action="deny")).status_code == 403
    assert sign_on(groups=["leads"], form={"next": "//elsewhere.example/"}).url == "/"


def test_without_passwords_the_command_is_the_way_back_in(set_up, sign_on, admin, client, capsys):
    set_password(SYSTEM, admin.user, "a long password")
    set_up(AGENTUI_PASSWORDS="off")
    assert 'type="password"' not in client.get("/sign-in").text
    assert client.post("/sign-in", {"username": "admin", "password": "a long password"}).status_code == 403
    assert first_admin() == admin.user
    set_enabled(SYSTEM, admin.user, enabled=False)
    call_command("user", "admin", "--enable", "--link")
    client.post(re.search(r"/sign-in/link\S+", capsys.readouterr().out)[0])
    assert (who(client), 'type="password"' in client.get("/account").text) == ("admin", False)
    assert client.post("/account", dict.fromkeys(("new_password1", "new_password2"), "another one")).status_code == 409
    sign_on(groups=["leads"])
    assert first_admin() is None


def test_guessed_passwords_do_not_lock_a_person_out_of_single_sign_on(sign_on, client):
    sign_on(groups=["leads"])
    guesses = [client.post("/sign-in", {"username": "dana", "password": "wrong"}).status_code for _ in range(5)]
    assert (guesses[-1], who(sign_on(browser=client, groups=["leads"]).client)) == (429, "dana")


def test_the_team_page_leaves_to_the_provider_what_it_sets(sign_on, admin):
    sign_on(groups=["engineers", "infra-team"])
    page = admin.pages.get(f"/team/{User.objects.get(username='dana').pk}")
    assert ("platform set by Example ID" in said(page), "Save the role" in said(page)) == (True, False)
    assert 'name="before"' not in page.text


def test_doctor_asks_the_provider_and_the_secret_is_masked(set_up, provider, settings):
    provider.posing_at = "/.well-known/openid-configuration"
    assert "not AGENTUI_OIDC_ISSUER" in next(doctor._sign_on(settings.AGENTUI)).fault
    provider.posing_at = None
    assert next(doctor._sign_on(settings.AGENTUI)).fault is None
    assert (mask(CLIENT_SECRET), CLIENT_SECRET in repr(settings.AGENTUI)) == ("[secret]", False)


def test_where_it_is_not_set_up_it_has_no_address(home, client):
    assert [client.post("/sign-in/oidc").status_code, client.get("/sign-in/oidc/callback").status_code] == [404, 404]


def test_settings_are_read_as_people_write_them():
    sign_on = read_config(
        BASIC
        | {
            "AGENTUI_OIDC_ISSUER": "https://id.example/realm/.well-known/openid-configuration",
            "AGENTUI_OIDC_ROLES": ' Site Leads = Admin,\n"cn=dev,ou=groups"=operator, *=requester,',
            "AGENTUI_OIDC_GROUPS": "security, /eng/infra=platform",
        }
    ).sign_on
    assert sign_on.issuer == "https://id.example/realm"
    assert dict(sign_on.roles) == {"Site Leads": "admin", "cn=dev,ou=groups": "operator", "*": "requester"}
    assert dict(sign_on.groups) == {"security": "security", "/eng/infra": "platform"}


@pytest.mark.parametrize(
    ("variables", "fault"),
    [
        (BASIC | {"AGENTUI_OIDC_CLIENT_SECRET": ""}, "also needs AGENTUI_OIDC_CLIENT_SECRET"),
        (BASIC | {"AGENTUI_OIDC_ISSUER": "http://id.example"}, "such as https://"),
        (BASIC | {"AGENTUI_OIDC_ROLES": "admin"}, "takes VALUE=ROLE"),
        (BASIC | {"AGENTUI_OIDC_ROLES": "admin=leads"}, "entry with 'leads'"),
        (BASIC | {"AGENTUI_OIDC_GROUPS": "*"}, "must name one group"),
        (BASIC | {"AGENTUI_PASSWORDS": "no"}, "on or off"),
        ({"AGENTUI_PASSWORDS": "off"}, "needs single sign-on"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(variables, fault):
    with pytest.raises(ConfigError, match=fault):
        read_config(variables)

import pytest
from django.test import Client

from runs.actions.change import system_change
from runs.actions.users import add_user, first_admin, set_enabled, sign_in_path
from runs.audit.ledger import SYSTEM
from runs.errors import Refusal
from runs.models import EventKind, Role, User


def signs_in(link):
    browser = Client()
    browser.post(link)
    return browser.get("/").status_code == 200


def test_opening_a_link_signs_nobody_in_and_does_not_spend_it(operator):
    link, scanner = sign_in_path(operator.user), Client(enforce_csrf_checks=True)
    assert [ask(link).status_code for ask in (scanner.head, scanner.get, scanner.post)] == [200, 200, 403]
    assert scanner.get("/").status_code == 302
    assert [signs_in(link), signs_in(link), Client().get(link).status_code] == [True, False, 403]


def test_used_links_lock_out_nobody_at_that_address(operator, auditor):
    used = sign_in_path(operator.user)
    assert signs_in(used)
    assert {ask(used).status_code for ask in (Client().get, Client().post) for _ in range(6)} == {403}
    assert signs_in(sign_in_path(auditor.user))
    assert signs_in(sign_in_path(operator.user))


def test_a_new_link_ends_only_that_persons_older_ones(operator, auditor):
    links = [sign_in_path(user) for user in (auditor.user, operator.user, operator.user)]
    assert [signs_in(link) for link in links] == [True, False, True]


def test_disabling_ends_a_link_for_good(operator):
    link = sign_in_path(operator.user)
    set_enabled(SYSTEM, operator.user, enabled=False)
    assert not signs_in(link)
    set_enabled(SYSTEM, operator.user, enabled=True)
    assert not signs_in(link)
    assert signs_in(sign_in_path(operator.user))


def test_a_restore_ends_every_link(operator):
    link = sign_in_path(operator.user)
    with system_change(SYSTEM) as ledger:
        ledger.record(EventKind.RECORD_RESTORED, {"made_at": "2026-01-31T12:00:00+00:00", "runs": []})
    assert not signs_in(link)
    assert signs_in(sign_in_path(operator.user))


def test_a_damaged_link_says_how_to_get_another(operator, auditor):
    link = sign_in_path(operator.user)
    as_another = link.replace(f"={operator.user.pk}.", f"={auditor.user.pk}.")
    for damaged in (link[:-4], as_another, "/sign-in/link", "/sign-in/link?token=1.%00é"):
        answer = Client().post(damaged)
        assert (answer.status_code, "An admin can make a new one" in answer.text) == (403, True)


def test_a_link_says_whom_it_would_sign_out(operator, auditor):
    assert "This signs out operator" in operator.pages.get(sign_in_path(auditor.user)).text


@pytest.mark.parametrize(
    ("taken", "name"),
    [
        ("alice", "Alice"),
        ("alice", "\N{CYRILLIC SMALL LETTER A}lice"),
        ("alice", "\N{GREEK CAPITAL LETTER ALPHA}lice"),
        ("Alice", "AIice"),
        ("alice", "alice\N{HANGUL FILLER}"),
        ("pepe", "\N{CYRILLIC SMALL LETTER ER}\N{CYRILLIC SMALL LETTER IE}" * 2),
        ("zoë", "zo\N{CYRILLIC SMALL LETTER IO}"),
        ("martin", "rnartin"),
    ],
)
def test_a_name_that_looks_like_a_taken_one_is_refused(admin, taken, name):
    add_user(SYSTEM, taken, Role.OPERATOR)
    answer = admin.pages.post("/team", {"name": name, "role": "operator"})
    assert (answer.status_code, f"looks like that of the user {taken}" in answer.text) == (409, True)
    assert User.objects.count() == 2


def test_a_name_that_looks_like_the_systems_is_refused(admin):
    for name in ("System", "s\N{CYRILLIC SMALL LETTER U}stem", "systern"):
        with pytest.raises(Refusal, match="stands for agentui itself"):
            add_user(SYSTEM, name, Role.OPERATOR)


def test_names_that_can_be_told_apart_are_taken_in_any_script(admin):
    names = ["zoe", "zoë", "ali", "all", "Дмитрий", "山田", "山本", "محمد", "user1", "user2"]
    assert [add_user(SYSTEM, name, Role.OPERATOR).username for name in names] == names


def test_no_first_admin_is_made_beside_a_lesser_user_of_a_like_name(operator):
    add_user(SYSTEM, "Admin", Role.OPERATOR)
    assert first_admin() is None

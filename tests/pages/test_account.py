from django.test import Client

from runs.actions.users import set_password, sign_in_path
from runs.audit.ledger import SYSTEM

PASSWORD = "a long enough phrase"


def sign_in(password):
    return Client().post("/sign-in", {"username": "operator", "password": password})


def new_password(password, again=None):
    return {"new_password1": password, "new_password2": again or password}


def test_a_password_signs_in(operator):
    set_password(SYSTEM, operator.user, PASSWORD)
    assert sign_in(PASSWORD).url == "/"


def test_a_wrong_password_keeps_the_name(operator):
    page = sign_in("wrong").text
    assert "The name or the password is wrong" in page
    assert 'value="operator"' in page


def test_five_wrong_passwords_lock_out_the_right_one_too(operator):
    set_password(SYSTEM, operator.user, PASSWORD)
    assert [sign_in("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    locked = sign_in(PASSWORD)
    assert (locked.status_code, "Too many tries" in locked.text) == (429, True)


def test_a_link_signs_in_once(operator):
    link = sign_in_path(operator.user)
    assert Client().post(link).url == "/"
    again = Client().post(link)
    assert (again.status_code, "has been used" in again.text) == (403, True)


def test_a_first_password_is_set_and_then_guards_the_next(operator):
    assert "Set a password" in operator.pages.get("/").text
    assert "too common" in operator.pages.post("/account", new_password("password")).text
    assert "fields didn" in operator.pages.post("/account", new_password(PASSWORD, again="other")).text
    assert "is saved" in operator.pages.post("/account", new_password(PASSWORD), follow=True).text
    assert (
        "current password is wrong"
        in operator.pages.post("/account", new_password("x" * 20) | {"old_password": "wrong"}).text
    )
    assert sign_in(PASSWORD).status_code == 302


def test_signing_in_never_leads_to_another_site(operator):
    set_password(SYSTEM, operator.user, PASSWORD)
    form = {"username": "operator", "password": PASSWORD, "next": "https://example.com/"}
    assert Client().post("/sign-in", form).url == "/"


def test_a_link_lets_one_replace_a_forgotten_password_once(operator):
    set_password(SYSTEM, operator.user, "a phrase since forgotten")
    pages = Client()
    pages.post(sign_in_path(operator.user))
    assert "Current password" not in pages.get("/account").text
    assert "is saved" in pages.post("/account", new_password(PASSWORD), follow=True).text
    assert (
        "current password is wrong" in pages.post("/account", new_password("x" * 20) | {"old_password": "wrong"}).text
    )

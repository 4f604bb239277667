import io

import pytest
from django.core.management import CommandError, call_command

from runs.models import Event, User


def command(*args):
    call_command(*args, stdout=(out := io.StringIO()))
    return out.getvalue()


def test_user_creates_with_a_link_and_then_changes_the_role(home):
    assert "token=" in command("user", "zoë", "--role", "auditor")
    command("user", "zoë", "--role", "admin")
    command("user", "zoë", "--role", "admin")
    assert list(User.objects.values_list("username", "role")) == [("zoë", "admin")]
    kinds = Event.objects.order_by("seq").values_list("kind", flat=True)
    assert list(kinds) == ["user.created", "user.link_created", "user.role_changed", *["user.link_created"] * 2]


def test_user_reads_a_password_from_standard_input(home, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a long pass phrase\r\n"))
    assert "token=" not in command("user", "ann", "--role", "admin", "--password")
    assert User.objects.get().check_password("a long pass phrase")
    assert "token=" in command("user", "ann", "--link")


@pytest.mark.parametrize(("typed", "said"), [("", "too short"), ("password", "common"), ("caf\udce9 au lait", "UTF-8")])
def test_a_bad_password_creates_nobody(home, monkeypatch, typed, said):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    with pytest.raises(CommandError, match=said):
        command("user", "ann", "--role", "admin", "--password")
    assert not User.objects.exists()


@pytest.mark.parametrize("name", ["", "two words", "System", "x" * 151, "caf\udce9"], ids=lambda name: ascii(name[:9]))
def test_a_bad_name_is_refused(home, name):
    with pytest.raises(CommandError, match="name"):
        command("user", name, "--role", "admin")
    with pytest.raises(CommandError, match="There is no user"):
        command("token", name)


def test_token_prints_a_working_token_and_nothing_else(auditor):
    earlier = auditor.token
    [auditor.token] = command("token", "auditor").splitlines()
    assert auditor.token != earlier
    assert auditor.call("GET", "/runs") == {"items": [], "count": 0}

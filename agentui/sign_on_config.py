"""Reading the settings of single sign-on. Each fault is a ValueError, with a message for whoever runs the server."""

import re
from collections.abc import Callable

from runs.engine.policy.groups import FORM_OF_NAME, is_group_name
from runs.engine.sign_on import ROLES, SignOn, is_safe_address

_NEEDED = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
_OPTIONAL = ("NAME", "SCOPES", "CLAIM", "ROLES", "GROUPS")


def read_sign_on(text: Callable[[str], str]) -> SignOn | None:
    given = {name: text(f"AGENTUI_OIDC_{name}") for name in (*_NEEDED, *_OPTIONAL)}
    if not any(given.values()):
        return None
    if missing := [f"AGENTUI_OIDC_{name}" for name in _NEEDED if not given[name]]:
        raise ValueError(f"Single sign-on also needs {' and '.join(missing)}.")
    issuer = given["ISSUER"].removesuffix("/.well-known/openid-configuration").rstrip("/")
    if not is_safe_address(issuer) or set(issuer) & set("?#@ "):
        raise ValueError("AGENTUI_OIDC_ISSUER must be the provider's address, such as https://id.example.com.")
    roles = tuple((value, role.lower()) for value, role in _pairs(given["ROLES"]))
    if wrong := [role for value, role in roles if not value or role not in ROLES]:
        raise ValueError(
            f"AGENTUI_OIDC_ROLES takes VALUE=ROLE with commas between, as in `engineers=operator, leads=admin`. "
            f"Correct the entry with {wrong[0]!r}. The roles are {', '.join(ROLES)}."
        )
    groups = tuple((value or group, group) for value, group in _pairs(given["GROUPS"]))
    if wrong := [group for _, group in groups if not is_group_name(group) or group == "*"]:
        raise ValueError(
            f"AGENTUI_OIDC_GROUPS takes GROUP or VALUE=GROUP with commas between. "
            f"Correct the entry with {wrong[0]!r}: it must name one group, whose name {FORM_OF_NAME}."
        )
    scopes = tuple(dict.fromkeys(["openid", *(given["SCOPES"] or "profile email").replace(",", " ").split()]))
    label, claim = given["NAME"] or "single sign-on", given["CLAIM"] or "groups"
    return SignOn(issuer, given["CLIENT_ID"], given["CLIENT_SECRET"], label, scopes, claim, roles, groups)


def _pairs(text: str) -> list[tuple[str, str]]:
    """An entry with no `=` has an empty value. A value that holds commas, as LDAP's names do, stands in quotes."""
    entries = (entry.rpartition("=") for entry in re.findall(r'(?:"[^"]*"|[^,\n])+', text) if entry.strip())
    return [(value.strip().strip('"'), name.strip()) for value, _, name in entries]


def read_passwords(text: str, sign_on: SignOn | None) -> bool:
    """Whether people may sign in with a password."""
    if text.lower() not in ("", "on", "off"):
        raise ValueError(f"AGENTUI_PASSWORDS must be on or off, but it is {text!r}.")
    if text.lower() == "off" and sign_on is None:
        raise ValueError("AGENTUI_PASSWORDS=off needs single sign-on. Set AGENTUI_OIDC_ISSUER too, or leave it on.")
    return text.lower() != "off"

"""How single sign-on is set up, and what a provider's claims say of a person."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from runs.engine.values import Json, JsonObject

ROLES = ("admin", "operator", "auditor", "requester")  # of several, a person gets the first
EVERYONE = "*"


@dataclass(frozen=True)
class Identity:
    """A person, as the provider has just vouched for them. Only the issuer and the subject say who they are."""

    issuer: str
    subject: str
    name: str  # for a new account
    values: frozenset[str] | None  # those of the claim with roles and groups. None if the provider sent no such claim


@dataclass(frozen=True)
class SignOn:
    issuer: str  # with no slash at its end
    client_id: str
    client_secret: str = field(repr=False)
    label: str
    scopes: tuple[str, ...]
    claim: str
    roles: tuple[tuple[str, str], ...]  # each value of the claim with the role that it gives
    groups: tuple[tuple[str, str], ...]  # and with the group

    @property
    def own_groups(self) -> set[str]:
        """The groups whose members the provider decides on. Admins keep the others."""
        return {group for _, group in self.groups}

    def identity_in(self, claims: JsonObject) -> Identity:
        names = (claims.get(name) for name in ("preferred_username", "email", "name", "sub"))
        name = next(each.strip() for each in names if isinstance(each, str) and each.strip())
        usable = re.sub(r"[^\w.@+-]+", "-", name)[:150]
        return Identity(self.issuer, claims["sub"], usable, _texts(_at(claims, self.claim)))

    def role_of(self, identity: Identity) -> str | None:
        given = _given(self.roles, identity)
        return next((role for role in ROLES if role in given), None)

    def groups_of(self, identity: Identity) -> set[str]:
        return _given(self.groups, identity)


def _given(pairs: tuple[tuple[str, str], ...], identity: Identity) -> set[str]:
    return {name for value, name in pairs if value == EVERYONE or value in (identity.values or ())}


def _at(claims: Json, name: str) -> Json:
    """A claim's own name can hold dots, as a URL does. Otherwise they lead inside, as in `realm_access.roles`."""
    if not isinstance(claims, Mapping):
        return None
    first, _, rest = name.partition(".")
    return claims.get(name, _at(claims.get(first), rest) if rest else None)


def _texts(value: Json) -> frozenset[str] | None:
    if isinstance(value, str):
        return frozenset([value])
    # Some providers give an object, with the names as its keys.
    return frozenset(each for each in value if isinstance(each, str)) if isinstance(value, list | dict) else None


def is_safe_address(url: Json) -> bool:
    """Whether nobody between here and there could answer in the provider's place: it has TLS, or is on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        if parts.hostname and parts.port != 0 and parts.scheme in ("https", "http"):
            is_safe = parts.scheme == "https" or parts.hostname == "localhost"
            return is_safe or ipaddress.ip_address(parts.hostname).is_loopback
    return False

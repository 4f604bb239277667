"""Which account belongs to a person for whom the identity provider has vouched, and what it may do.

An account is found by the provider's issuer and subject alone. A name or an address can be chosen by anyone, so the
only way to an account that exists is for its signed-in owner to connect it.
"""

from django.conf import settings

from runs.actions.change import system_change
from runs.actions.groups import change_groups
from runs.actions.users import add_user, end_sessions, managing, set_enabled, set_role
from runs.audit.ledger import Actor, Person
from runs.engine.sign_on import Identity, SignOn
from runs.errors import Conflict, Forbidden
from runs.models import EventKind, Role, User

_BY_CLAIMS = Actor(None, "sign_on")
_CONNECT = "connect it to single sign-on on the Account page"


def _sign_on() -> SignOn:
    sign_on: SignOn | None = settings.AGENTUI.sign_on
    assert sign_on is not None
    return sign_on


def _owner(identity: Identity) -> User | None:
    return User.objects.filter(issuer=identity.issuer, subject=identity.subject).first()


def admit(identity: Identity) -> User:
    """The person's account, with the role and groups that their claims give. It is made if they give a role."""
    sign_on = _sign_on()
    with system_change(_BY_CLAIMS):
        user = _owner(identity)
        if user and not user.is_active:
            raise Forbidden("user_disabled", f"The account {user.username} is disabled. An admin can enable it.")
        if sign_on.role_of(identity) or (user and not sign_on.roles):
            return _follow_claims(user or _new_account(identity), identity)
        # Their tokens would otherwise outlast their role. A claim that is missing may only be a fault of the set-up.
        if user and identity.values is not None:
            set_enabled(_BY_CLAIMS, user, enabled=False)
    raise _no_role(identity)


def _no_role(identity: Identity) -> Forbidden:
    sign_on = _sign_on()
    if not sign_on.roles:
        why = f"has no account here. Ask an admin for one and for a sign-in link, and then {_CONNECT}."
    elif identity.values is None:
        why = f"has no role here, because the provider sent no `{sign_on.claim}` claim for them. Ask an admin."
    else:
        why = f"has no role here: nothing in their `{sign_on.claim}` at the provider gives one. Ask an admin."
    return Forbidden("no_role", f"The provider signed you in as {identity.name}, who {why}")


def _new_account(identity: Identity) -> User:
    try:
        user = add_user(_BY_CLAIMS, identity.name, Role(_sign_on().role_of(identity) or ""))
    except Conflict:
        raise Conflict(
            "name_taken",
            f"An account with a name like {identity.name} exists, and a name does not prove that it is yours. "
            f"If it is, sign in with its password or a link from an admin, and {_CONNECT}. "
            "If not, ask an admin to add you under another name.",
        ) from None
    _attach(_BY_CLAIMS, user, identity)
    return user


def _attach(actor: Actor, user: User, identity: Identity) -> None:
    with system_change(actor) as ledger:
        user.issuer, user.subject = identity.issuer, identity.subject
        user.save(update_fields=["issuer", "subject"])
        ledger.record(EventKind.USER_CONNECTED, {"user": user.username}, issuer=user.issuer, subject=user.subject)


def _follow_claims(user: User, identity: Identity) -> User:
    sign_on = _sign_on()
    if role := sign_on.role_of(identity):
        set_role(_BY_CLAIMS, user, Role(role))
    groups = sign_on.groups_of(identity)
    change_groups(_BY_CLAIMS, user, add=groups, remove=sign_on.own_groups - groups)
    return user


def connect(person: Person, identity: Identity) -> User:
    """Let this identity sign in to the person's own account from now on."""
    user, sign_on = person.user, _sign_on()
    with system_change(person):
        user.refresh_from_db()
        if (owner := _owner(identity)) not in (None, user):
            raise Conflict("identity_taken", f"{identity.name} signs in to another account here. Ask an admin.")
        if user.issuer == identity.issuer and owner is None:
            raise Conflict("already_connected", "This account is connected to someone else at the provider.")
        if sign_on.roles and not sign_on.role_of(identity):
            raise _no_role(identity)
        if owner is None:
            _attach(person, user, identity)
        return _follow_claims(user, identity)


def disconnect(actor: Actor, user: User) -> None:
    """The account stays, with its role and groups. It can then be connected to another identity."""
    with managing(actor) as ledger:
        user.refresh_from_db()
        if user.subject:
            ledger.record(EventKind.USER_DISCONNECTED, {"user": user.username})
            user.issuer = user.subject = ""
            user.save(update_fields=["issuer", "subject"])
            end_sessions(user)

"""Users. Their changes go in the system chain."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.urls import reverse
from django.utils import timezone

from runs import projects
from runs.access import Right, require
from runs.actions import links
from runs.actions.change import system_change
from runs.actions.look_alikes import look_alike
from runs.audit import keys
from runs.audit.ledger import SYSTEM, Actor, Ledger
from runs.engine.text import repair
from runs.errors import Conflict, Refusal
from runs.models import EventKind, Role, User


@contextmanager
def managing(actor: Actor, owner: User | None = None) -> Iterator[Ledger]:
    """A change that is open to admins, to the command line, and to the `owner` of what it changes."""
    with system_change(actor) as ledger:
        if actor.user and actor.user != owner:
            # Read again under the lock, or two admins could disable each other at once.
            require(User.objects.get(pk=actor.user.pk), Right.MANAGE)
        yield ledger


def _refuse_own(actor: Actor, user: User, what: str) -> None:
    """Refuse to let admins take away their own rights, so that one who can sign in is always left."""
    if actor.user == user:
        raise Conflict("own_account", f"You cannot {what}: the team could be left with no admin. Ask another admin.")


def require_enabled(user: User) -> None:
    if not user.is_active:
        raise Conflict("user_disabled", f"{user.username} is disabled. Enable them first, on the Team page.")


def open_record() -> None:
    with system_change(SYSTEM) as ledger:
        if not projects.every_project():
            projects.described_by_settings().save()
        ledger.record(EventKind.RECORD_OPENED, {"public_key": keys.public_key().public_bytes_raw().hex()})


def find_user(name: str) -> User | None:
    # A database cannot even be asked for NUL or a lone surrogate.
    return User.objects.filter(username=User.normalize_username(name)).first() if name.isprintable() else None


def save_user(actor: Actor, name: str, role: Role) -> User:
    """Create the user, or change the role."""
    with managing(actor):
        user = find_user(name)
        if user is None:
            return add_user(actor, name, role)
        set_role(actor, user, role)
        return user


def add_user(actor: Actor, name: str, role: Role) -> User:
    with managing(actor) as ledger:
        if taken := find_user(name):
            raise Conflict("name_taken", f"There is already a user {taken.username}. Choose another name.")
        user = _new_user(User.normalize_username(name), role)
        if similar := _similar_name(user.username):
            raise Conflict(
                "name_taken",
                f"The name {name} looks like that of the user {similar}, and the record must tell people apart. "
                "Choose another name.",
            )
        user.save()
        ledger.record(EventKind.USER_CREATED, {"user": user.username, "role": role})
        return user


def _similar_name(name: str) -> str | None:
    return next((taken for taken in User.objects.values_list("username", flat=True) if look_alike(name, taken)), None)


def set_role(actor: Actor, user: User, role: Role) -> None:
    with managing(actor) as ledger:
        user.refresh_from_db()
        if user.role == role:
            return
        _refuse_own(actor, user, "change your own role")
        ledger.record(EventKind.ROLE_CHANGED, {"user": user.username, "role": role, "before": user.role})
        user.role = role
        user.save(update_fields=["role"])


def set_enabled(actor: Actor, user: User, *, enabled: bool) -> None:
    with managing(actor) as ledger:
        user.refresh_from_db()
        if user.is_active == enabled:
            return
        _refuse_own(actor, user, "disable yourself")
        ledger.record(EventKind.USER_ENABLED if enabled else EventKind.USER_DISABLED, {"user": user.username})
        user.is_active = enabled
        user.save(update_fields=["is_active"])
        # Left in place, their sessions would come back to life when they are enabled.
        end_sessions(user)


def end_sessions(user: User) -> None:
    for session in Session.objects.filter(expire_date__gt=timezone.now()):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


def _new_user(name: str, role: Role) -> User:
    user = User(username=name, role=role)
    user.set_unusable_password()
    try:
        user.clean_fields()
    except ValidationError:
        raise Refusal("invalid_name", "A name has 1 to 150 letters, digits or @ . + - _ and no spaces.") from None
    if look_alike(name, Actor.SYSTEM_NAME):
        message = f"The name {name} reads as {Actor.SYSTEM_NAME}, which stands for agentui itself in the record."
        raise Refusal("invalid_name", f"{message} Choose another.")
    return user


def check_password_strength(password: str) -> None:
    if not settings.AGENTUI.has_passwords:
        raise Conflict("passwords_off", "Passwords are turned off here. Use single sign-on, or a sign-in link.")
    if repair(password) != password:
        raise Refusal("invalid_password", "The password is not valid text. Send it as UTF-8.")
    try:
        validate_password(password)
    except ValidationError as error:
        raise Refusal("weak_password", " ".join(error.messages)) from None


def set_password(actor: Actor, user: User, password: str) -> None:
    check_password_strength(password)
    user.set_password(password)
    with system_change(actor) as ledger:
        user.save(update_fields=["password"])
        ledger.record(EventKind.PASSWORD_SET, {"user": user.username})


def first_admin() -> User | None:
    """The admin who still needs a sign-in link, made if need be. None once any admin can sign in without one."""
    admins = list(User.objects.filter(role=Role.ADMIN, is_active=True).order_by("pk"))
    if any(admin.can_sign_in_again for admin in admins):
        return None
    if not admins and _similar_name("admin"):
        return None  # someone gave that name a lesser role on purpose
    return admins[0] if admins else save_user(SYSTEM, "admin", Role.ADMIN)


def sign_in_path(user: User, actor: Actor = SYSTEM) -> str:
    """Make a link with which anyone can sign in as the user once. It is recorded, and ends their older links."""
    with managing(actor) as ledger:
        user.refresh_from_db()
        require_enabled(user)
        ledger.record(EventKind.LINK_CREATED, {"user": user.username})
    return f"{reverse('sign_in_link')}?token={links.token_for(user)}"

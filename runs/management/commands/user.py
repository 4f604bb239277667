import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import transaction

from runs.actions.groups import change_groups, spelt_as_known
from runs.actions.sign_on import disconnect
from runs.actions.users import check_password_strength, save_user, set_enabled, set_password, sign_in_path
from runs.audit.ledger import SYSTEM
from runs.engine.policy.groups import named
from runs.management.base import ProductCommand, user_named
from runs.models import Role, User


class Command(ProductCommand):
    help = "Create a user or change their role or groups. It can also set a password or print a sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--role", choices=Role.values, help="needed for a new user")
        listing: dict[str, Any] = {"action": "append", "default": [], "metavar": "GROUP"}
        parser.add_argument("--join", **listing, help="put them in this group; may be repeated")
        parser.add_argument("--leave", **listing, help="take them out of this group; may be repeated")
        parser.add_argument("--enable", action="store_true", help="enable them, if they are disabled")
        parser.add_argument("--disconnect", action="store_true", help="from their identity in single sign-on")
        parser.add_argument("--password", action="store_true", help="ask for one, or read it from standard input")
        parser.add_argument("--link", action="store_true", help="print a one-time sign-in link")

    def handle(self, *args: Any, name: str, role: str | None, password: bool, link: bool, **options: Any) -> None:
        secret = _read_password() if password else None
        with transaction.atomic():
            user = save_user(SYSTEM, name, Role(role)) if role else user_named(name)
            _change_groups(user, spelt_as_known(options["join"]), spelt_as_known(options["leave"]))
            if options["enable"]:
                set_enabled(SYSTEM, user, enabled=True)
            if options["disconnect"]:
                disconnect(SYSTEM, user)
        if secret:
            set_password(SYSTEM, user, secret)
        groups = f", and is in {named(user.groups)}" if user.groups else ""
        self.stdout.write(f"{user.username} has the {user.role} role{groups}.")
        if link or not (user.has_usable_password() or user.last_login):
            self.stdout.write(f"Sign in, once, with {settings.AGENTUI.public_url}{sign_in_path(user)}")


def _change_groups(user: User, join: list[str], leave: list[str]) -> None:
    # A misspelt name would leave the person in the group that they were to leave.
    if others := [group for group in leave if group not in user.groups]:
        raise CommandError(f"{user.username} is not in {named(others)}. Nothing was changed.")
    if join or leave:
        change_groups(SYSTEM, user, add=join, remove=leave)


def _read_password() -> str:
    if not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
    elif (password := getpass.getpass("Password: ")) != getpass.getpass("Again: "):
        raise CommandError("The two passwords differ. Nothing was changed.")
    check_password_strength(password)
    return password

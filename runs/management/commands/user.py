import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from runs.actions.users import check_password_strength, save_user, set_password, sign_in_path
from runs.audit.ledger import SYSTEM
from runs.management.base import ProductCommand, user_named
from runs.models import Role


class Command(ProductCommand):
    help = "Create a user or change their role. It can also set a password or print a sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--role", choices=Role.values, help="needed for a new user")
        parser.add_argument("--password", action="store_true", help="ask for one, or read it from standard input")
        parser.add_argument("--link", action="store_true", help="print a one-time sign-in link")

    def handle(self, *args: Any, name: str, role: str | None, password: bool, link: bool, **options: Any) -> None:
        secret = _read_password() if password else None
        user = save_user(SYSTEM, name, Role(role)) if role else user_named(name)
        if secret:
            set_password(SYSTEM, user, secret)
        self.stdout.write(f"{user.username} has the {user.role} role.")
        if link or not (user.has_usable_password() or user.last_login):
            self.stdout.write(f"Sign in, once, with {settings.AGENTUI.public_url}{sign_in_path(user)}")


def _read_password() -> str:
    if not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
    elif (password := getpass.getpass("Password: ")) != getpass.getpass("Again: "):
        raise CommandError("The two passwords differ. Nothing was changed.")
    check_password_strength(password)
    return password

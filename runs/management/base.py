from typing import Any

from django.core.management.base import BaseCommand, CommandError

from runs.actions.users import find_user
from runs.errors import Refusal
from runs.models import User


class ProductCommand(BaseCommand):
    """Hides Django's general options from --help, and reports a refusal in one line."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None


def user_named(name: str) -> User:
    user = find_user(name)
    if user is None:
        raise CommandError(f"There is no user {name}. Create one with: agentui user {name} --role ROLE")
    return user

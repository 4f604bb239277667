import io
import sys
from collections.abc import Iterable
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

    def print_file(self, lines: Iterable[str]) -> None:
        """Print the lines in UTF-8, whatever the terminal's encoding."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            for line in lines:
                self.stdout.write(line)
            self.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise CommandError(f"The output is not complete: {error.strerror}.") from None


def user_named(name: str) -> User:
    user = find_user(name)
    if user is None:
        raise CommandError(f"There is no user {name}. Create one with: agentui user {name} --role ROLE")
    return user

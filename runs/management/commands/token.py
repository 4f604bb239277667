from argparse import ArgumentParser
from typing import Any

from runs.actions.tokens import create_token
from runs.audit.ledger import SYSTEM
from runs.management.base import ProductCommand, user_named


class Command(ProductCommand):
    help = "Print a new API token for a user. Only its hash is stored, so it cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument(
            "--agent", action="store_true", help="for an agent: it submits, asks and reports, and never decides"
        )

    def handle(self, *args: Any, name: str, agent: bool, **options: Any) -> None:
        self.stdout.write(create_token(SYSTEM, user_named(name), for_agent=agent))

from argparse import ArgumentParser
from typing import Any

from runs.actions.pausing import pause_all
from runs.audit.ledger import SYSTEM
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = "Pause all runs and deny all outside calls, until `agentui resume`. Side effects under way still finish."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--reason", default="", metavar="TEXT", help="shown on every page, and told to agents")

    def handle(self, *args: Any, reason: str, **options: Any) -> None:
        state = "are paused" if pause_all(SYSTEM, reason) else "were paused already"
        self.stdout.write(f"All runs {state}. To let them go on: agentui resume")

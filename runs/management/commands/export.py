import re
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.audit.exports import export
from runs.management.base import ProductCommand
from runs.models import Chain


class Command(ProductCommand):
    help = "Print a run's signed record as JSON Lines, with its content. `agentui verify FILE` checks it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("run", metavar="RUN", help="a run's number, or `system` for users, tokens and the policy")

    def handle(self, *args: Any, run: str, **options: Any) -> None:
        number = re.fullmatch(r"(?:run-|#)?0*([0-9]+)", run.strip())
        if not number and run != Chain.SYSTEM:
            raise CommandError(f"RUN is a run's number, or `{Chain.SYSTEM}`, but it is {run!r}.")
        chain = Chain.objects.filter(name=f"run-{number[1]}" if number else run).first()
        if chain is None:
            raise CommandError(f"There is no run {run}.")
        self.print_file(export(chain))

from typing import Any

from runs.actions.pausing import resume_all
from runs.audit.ledger import SYSTEM
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = "End the pause of all runs. A run that was paused by itself stays so."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write("Runs go on." if resume_all(SYSTEM) else "Runs were not paused.")

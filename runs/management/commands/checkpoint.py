from typing import Any

from runs.audit.exports import checkpoint
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = (
        "Print the signed heads of all chains. Keep them elsewhere: "
        "`agentui verify --checkpoint` then finds a run that was removed or rolled back since."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        self.print_file(checkpoint())

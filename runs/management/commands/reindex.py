from typing import Any

from runs.audit.search import index
from runs.management.base import ProductCommand
from runs.models.mentions import EventMentions


class Command(ProductCommand):
    help = "Make the search index again from the record. The server may go on running."

    def handle(self, *args: Any, **options: Any) -> None:
        index.rebuild()
        self.stdout.write(f"Indexed {EventMentions.objects.count():,} events.")

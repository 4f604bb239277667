from typing import Any

from runs.audit import keys
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = "Print the public key that the record is signed with, for `agentui verify --key`. It is no secret."

    def handle(self, *args: Any, **options: Any) -> None:
        self.print_file([keys.as_pem(keys.public_key())])

from typing import Any

from django.core.management.base import CommandError

from runs.audit import keys
from runs.audit.verify import verify_chain
from runs.management.base import ProductCommand
from runs.models import Chain, Run


class Command(ProductCommand):
    help = "Verify every chain in the database. Exit status 1 names the first bad event."

    def handle(self, *args: Any, **options: Any) -> None:
        key = keys.public_key()
        self.stdout.write(f"Trusting this installation's key, {keys.fingerprint(key)}.")
        if not Chain.objects.filter(name=Chain.SYSTEM).exists():
            raise CommandError(f"{Chain.SYSTEM}, event 1: it is missing")
        if unrecorded := Run.objects.filter(chain=None).order_by("pk").first():
            raise CommandError(f"run-{unrecorded.pk}, event 1: it is missing")
        chains = list(Chain.objects.order_by("run"))
        for chain in chains:
            if fault := verify_chain(chain, key):
                raise CommandError(str(fault))
        self.stdout.write(f"Verified {sum(chain.seq for chain in chains):,} events in {len(chains):,} chains.")

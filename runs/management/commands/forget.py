import getpass
import sys
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError

from runs.actions.forgetting import Removal, forget
from runs.audit import traces
from runs.audit.leaks import Leak
from runs.audit.ledger import SYSTEM
from runs.engine.text import NotText, decode, repair
from runs.engine.values import counted
from runs.errors import Refusal
from runs.management.base import ProductCommand

_MOST_DAYS = 36_500


class Command(ProductCommand):
    help = (
        "Remove content for good: that of old runs, or one leaked value. "
        "Each record gets a content.removed event, and still verifies."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--older-than", type=_days, metavar="DAYS", help="of the runs that ended so long ago")
        what.add_argument("--value", action="store_true", help="ask for it, or read it from standard input")
        parser.add_argument("--dry-run", action="store_true", help="say what would go, and change nothing")

    def handle(self, *args: Any, older_than: int | None, dry_run: bool, **options: Any) -> None:
        if older_than is None:
            problems = self._value(Leak(_read_value()), dry_run)
        else:
            removal = Removal.by_age(older_than)
            problems = self._remove(removal, dry_run)
            problems += traces.scrub() if removal.chains and not dry_run else []
        for copy in traces.old_copies():
            self.stdout.write(f"{copy} is an earlier copy of the data, and is not cleaned. Delete it once all is well.")
        if problems:
            raise CommandError("\n".join([f"Not all of it {'would be' if dry_run else 'is'} gone.", *problems]))

    def _value(self, leak: Leak, dry_run: bool) -> list[str]:
        problems = self._remove(Removal.of_value(leak), dry_run)
        for table, rows in traces.other_places(leak).items():
            problems.append(f"The table {table} has it in {rows:,} of its rows, and not as content, so it stays there.")
        if dry_run:
            return problems
        traces.drop_failed_sign_ins(leak)
        # The files are cleaned even if nothing was found, because an earlier try may have stopped before this point.
        return problems + traces.scrub()

    def _remove(self, removal: Removal, dry_run: bool) -> list[str]:
        """Remove the content, and return messages about what could not be removed."""
        counts, problems = [], []
        for chain in removal.chains:
            try:
                removed = forget(SYSTEM, chain, removal, dry_run=dry_run)
            except Refusal as refusal:
                problems.append(f"{chain.name}: {refusal.message}")
                continue
            if removed:
                counts.append(removed)
                files = f", {counted(removed.files, 'stored file')}" if removed.files else ""
                self.stdout.write(f"{chain.name}: {counted(removed.pieces, 'piece')} of content{files}")
        if counts:
            done = "Dry run: content would be removed" if dry_run else "Content was removed"
            self.stdout.write(f"{done} from {counted(len(counts), 'record')}.")
        elif not problems:
            self.stdout.write("There is no such content, so none is removed.")
        return problems


def _days(text: str) -> int:
    if not (text.isdecimal() and len(text) < 6 and int(text) <= _MOST_DAYS):
        raise ArgumentTypeError(f"give a whole number of days, from 0 to {_MOST_DAYS}")
    return int(text)


def _read_value() -> str:
    """Ask for the value, or read it from standard input. An argument would show in the shell's history."""
    if sys.stdin.isatty():
        return repair(getpass.getpass("The value to remove: ")).strip()
    try:
        return decode(sys.stdin.buffer.read()).text.strip()
    except NotText as error:
        raise CommandError(f"Standard input {error}.") from None

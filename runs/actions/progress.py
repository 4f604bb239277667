"""Storing the text that steps are still writing. Each piece is stored once, in a row of its own."""

from collections.abc import Mapping
from dataclasses import dataclass

from runs.masking import mask_unfinished
from runs.models import Progress

_MOST_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class ProgressUpdate:
    """What must be written to bring one run's stored text up to date."""

    run_id: int
    texts: dict[int, str]  # by step: all that is stored afterwards
    pieces: dict[int, str]  # by step: the text of the new row
    restarted: list[int]  # the steps whose earlier rows are dropped

    @classmethod
    def of(cls, run_id: int, written: Mapping[int, str], stored: dict[int, str]) -> "ProgressUpdate":
        """`written` has all that each step has written so far, and `stored` what is known to be in the database.

        These steps are taken out of `stored`. The caller puts `texts` there once it has committed, so that a step
        starts again after a write that may have failed.
        """
        update = cls(run_id, {}, {}, [])
        for step, raw in written.items():
            text = update.texts[step] = mask_unfinished(raw)[:_MOST_CHARACTERS].replace("\0", "\ufffd")
            before = stored.pop(step, None)
            if before is None or not text.startswith(before):
                update.restarted.append(step)
                update.pieces[step] = text
            elif text != before:
                update.pieces[step] = text[len(before) :]
        return update


def store_progress(updates: list[ProgressUpdate]) -> None:
    """The caller holds the transaction, and the locks of these runs."""
    for update in updates:
        if update.restarted:
            Progress.objects.filter(run=update.run_id, step__in=update.restarted).delete()
    Progress.objects.bulk_create(
        Progress(run_id=update.run_id, step=step, text=piece)
        for update in updates
        for step, piece in update.pieces.items()
    )

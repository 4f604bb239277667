"""A long list, as pages to read or as batches to stream. Both go newest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from runs.web.forms.criteria import Criteria

PAGE_SIZE = 50
# Counting to the end would cost more than finding the page.
_COUNTED_AHEAD = 1_000
_IDS_AT_ONCE, _BATCH = 10_000, 250


@dataclass(frozen=True)
class Paged:
    ids: list[int]
    page: int
    query: str
    has_more: bool
    count: str

    @classmethod
    def of(cls, found: QuerySet[Any], criteria: Criteria) -> "Paged":
        start = (criteria.page - 1) * PAGE_SIZE
        ahead = list(_ids(found)[start : start + _COUNTED_AHEAD + 1])
        ids = ahead[:PAGE_SIZE]
        total = f"over {start + _COUNTED_AHEAD:,}" if len(ahead) > _COUNTED_AHEAD else f"{start + len(ahead):,}"
        is_whole = not start and len(ahead) <= PAGE_SIZE
        count = f"{total} found" if is_whole else f"{start + 1:,} to {start + len(ids):,} of {total}"
        return cls(ids, criteria.page, criteria.query, len(ahead) > PAGE_SIZE, count)


def batches(found: QuerySet[Any]) -> Iterator[list[int]]:
    """The ids in batches. No cursor stays open between them, so a slow download holds nothing in the database."""
    rest = found = found.order_by("-pk")
    while ids := list(_ids(rest)[:_IDS_AT_ONCE]):
        yield from (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
        rest = found.filter(pk__lt=ids[-1])


def _ids(found: QuerySet[Any]) -> QuerySet[Any, int]:
    return (found if found.ordered else found.order_by("-pk")).values_list("pk", flat=True)

"""The plans that an outside agent hands in as documents, and what people have said about them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from runs.engine.values import JsonObject, as_text
from runs.models import CallState, EventKind, OutsideCall, Run
from runs.models.outside import LET_THROUGH
from runs.models.payloads import DocumentCommentData
from runs.state.events import entries, events_of


@dataclass(frozen=True)
class PassageComment:
    by: str
    at: datetime
    text: str
    passage: str  # empty for a comment on the whole plan
    revision: int
    block: int | None  # in that revision


def text_of(call: OutsideCall, args: JsonObject | None = None) -> str:
    """The plan in its present arguments, or in these. Empty once it has been removed from the record."""
    return as_text((call.args if args is None else args).get(call.plan_argument, ""))


def documents_of(run: Run) -> QuerySet[OutsideCall]:
    return run.outside_calls.exclude(plan_argument="").select_related("asked").order_by("number")


def approved_document(run: Run) -> OutsideCall | None:
    return documents_of(run).filter(state__in=LET_THROUGH).last()


def has_document_under_review(run: Run) -> bool:
    return documents_of(run).filter(state=CallState.DEPARTED).exists()


def passage_comments(run: Run) -> dict[int, list[PassageComment]]:
    """By the number of the call that holds the plan, oldest first."""
    by_call = defaultdict(list)
    for entry in entries(events_of(run, EventKind.DOCUMENT_COMMENTED)):
        about, passage = entry.payload(DocumentCommentData), entry.data.get("passage") or ""
        comment = PassageComment(entry.actor, entry.at, entry.data["comment"], passage, about.revision, about.block)
        by_call[about.call].append(comment)
    return by_call


def sent_back(run: Run, call: OutsideCall, by: str, said: str) -> str:
    """What the model is told: the sender's own words, and each comment under its passage."""
    parts = [f"{by} sent this plan back{f': {said}' if said else '.'}"]
    if comments := passage_comments(run)[call.number]:
        parts.append("Comments on the plan:")
    for comment in comments:
        quoted = [f"> {line}" for line in comment.passage.splitlines()]
        parts.append("\n".join([*quoted, f"{comment.by}: {comment.text}"]))
    if call.hash != call.first_hash:
        parts += ["People have edited it. This is their version:", text_of(call)]
        others = {name: value for name, value in call.args.items() if name != call.plan_argument}
        parts += [f"{name}: {as_text(value)}" for name, value in others.items()]
    return "\n\n".join([*parts, "Revise the plan, and submit it again."])

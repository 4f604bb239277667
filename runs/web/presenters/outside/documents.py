"""An agent's plan as a document: its blocks with their comments, what it grants, and how it differs from the last."""

from collections import defaultdict
from dataclasses import dataclass

from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.plan_lists import Entry, PlanLists
from runs.engine.plans.diff import FieldChange, diff_arguments
from runs.engine.plans.documents import Block, block_with, blocks_of
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.engine.values import as_text
from runs.models import CallState, OutsideCall
from runs.state.plan_documents import PassageComment, documents_of, passage_comments, text_of
from runs.state.run_state import RunState, value_of
from runs.web.presenters.outside.lines import who_decided


@dataclass(frozen=True)
class Earlier:
    """The plan before this one."""

    number: int
    was_approved: bool
    decided_by: str
    message: str  # with which it was sent back
    text_diff: FileDiff
    changes: tuple[FieldChange, ...]  # of its other arguments


@dataclass(frozen=True)
class Document:
    number: int
    revision: int
    text: str
    blocks: list[tuple[Block, list[PassageComment]]]
    other_comments: list[PassageComment]  # on the whole plan, or on a passage that an edit has taken out
    comment_count: int
    decided_by: str

    @classmethod
    def of(cls, state: RunState, call: OutsideCall) -> "Document":
        text, comments = text_of(call), passage_comments(state.run)[call.number]
        at: dict[int | None, list[PassageComment]] = defaultdict(list)
        for comment in comments:
            at[_place_of(comment, call, text)].append(comment)
        blocks = [(block, at.pop(block.number, [])) for block in blocks_of(text)]
        others = [comment for unplaced in at.values() for comment in unplaced]
        return cls(call.number, call.revision, text, blocks, others, len(comments), who_decided(call))

    @property
    def title(self) -> str:
        return self.blocks[0][0].words if self.blocks else ""


def _place_of(comment: PassageComment, call: OutsideCall, text: str) -> int | None:
    if comment.revision == call.revision or not comment.passage:
        return comment.block
    block = block_with(text, comment.passage)
    return block.number if block else None


def granted_lists(state: RunState, call: OutsideCall) -> list[tuple[str, list[Entry]]]:
    """What the plan's approval grants for its run, under headings."""
    if (tool := state.scope.catalog.get(call.tool)) is None:
        return []
    lists = PlanLists.of(call.args, tool, state.scope)
    return [("Files to edit", lists.paths), ("Commands to run", lists.commands)]


def faults_in_lists(checked: CheckedCall) -> list[tuple[str, str]]:
    """Each pattern that cannot be granted, as its argument's name and the cause."""
    if not checked.call.tool.plan_argument:
        return []
    lists = PlanLists.of(checked.args, checked.call.tool, checked.scope)
    named = {"paths": lists.paths, "commands": lists.commands}
    return [(name, entry.fault) for name, entries in named.items() for entry in entries if entry.fault]


def earlier_document(state: RunState, call: OutsideCall) -> Earlier | None:
    last = documents_of(state.run).filter(number__lt=call.number, decided_at__isnull=False).last()
    if last is None:
        return None
    was_approved = last.state != CallState.DENIED
    before, after = (text_of(each).rstrip("\n") + "\n" for each in (last, call))
    return Earlier(
        number=last.number,
        was_approved=was_approved,
        decided_by=who_decided(last),
        message="" if was_approved else as_text(value_of(last.message) or ""),
        text_diff=text_diff("The plan's text", "" if before != after else "The text is the same.", before, after),
        changes=tuple(
            each for each in diff_arguments(last.args, call.args) if each.field != f"args.{call.plan_argument}"
        ),
    )

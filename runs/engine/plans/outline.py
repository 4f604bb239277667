"""The lists in a Markdown text that could be a plan's steps, each with the lines of its items."""

import re
import textwrap
from dataclasses import dataclass, field

from markdown_it.tree import SyntaxTreeNode

from runs.engine.deadline import check_time
from runs.engine.plans.labels import Meaning, is_section_name, meaning_of
from runs.engine.plans.markdown import blocks, language_of

BULLET = re.compile(r"\s*(?:[-*+\N{EN DASH}\N{EM DASH}](?:\s+|$)|[•◦‣▪●·]\s*|(?=[☐☑☒]))")
# "1.", "1)", "Step 1:" and "Phase 1 - ", also in bold. "1.5 seconds" and "10:30" are no numbers of steps.
NUMBER = re.compile(
    r"\s*(?P<bold>\*\*)?(?P<word>(?:step|phase|task|stage)\s+)?(?P<number>\d{1,4})"
    r"(?:[.)](?!\d)|(?(word)(?:\s*[-:\N{EN DASH}\N{EM DASH}]|(?=\*\*|\s*$))|:(?=\s)))\s*",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(?![\s#>`~]).*:[*_\s]*|\*\*[^*]+\*\*\s*")
_LABEL_LEVEL = 7  # below every heading
_LANGUAGES_OF_LISTS = ("", "markdown", "md", "text", "txt", "plaintext", "yaml", "yml", "json")


@dataclass
class StepList:
    """A list, or a series of headings that each begin a step."""

    label: str
    meaning: Meaning
    items: list[range]  # the lines of each, counted from 0
    is_numbered: bool = False
    is_headings: bool = False
    is_json: bool = False  # then its one item is a JSON array


@dataclass
class _Block:
    node: SyntaxTreeNode
    lines: range
    level: int = 0  # of a heading or a label
    title: str = ""
    parents: list["_Block"] = field(default_factory=list)  # the headings and the label above it, the nearest last

    @property
    def is_heading(self) -> bool:
        return 0 < self.level < _LABEL_LEVEL

    @property
    def is_list(self) -> bool:
        return self.node.type in ("bullet_list", "ordered_list")

    @property
    def is_numbered(self) -> bool:
        return self.node.type == "ordered_list"

    @property
    def ends_section(self) -> bool:
        return self.is_heading or self.node.type == "hr"


def listings(lines: list[str]) -> list[StepList]:
    return _Outline(lines, range(len(lines))).listings()


def _as_commonmark(line: str, following: str) -> str:
    """What people type as a list item or as the label of a list, spelt so that the parser sees it too."""
    indent = line[: len(line) - len(line.lstrip())].replace("\N{NO-BREAK SPACE}", " ")
    if number := NUMBER.match(line):
        return f"{indent}{number['number']}. text"
    if bullet := BULLET.match(line):
        return line if re.match(r"[ \t]*[-*+](?:[ \t]|$)", line) else f"{indent}- {line[bullet.end() :]}"
    # As plain text, "Do not:" would continue the item above it, and its list would continue that item's list.
    is_known = line[:1].isupper() and (
        is_section_name(line) or (BULLET.match(following) and meaning_of(line) is Meaning.NOTES)
    )
    if is_known or _LABEL.fullmatch(line):
        return "###### label"
    return "***" if line.rstrip() == "..." else line  # the end of a YAML document


class _Outline:
    def __init__(self, lines: list[str], part: range) -> None:
        self.lines, self.part = lines, part
        text = textwrap.dedent("\n".join(lines[part.start : part.stop]))
        self.dedented = text.split("\n")
        self.blocks: list[_Block] = []
        parents: list[_Block] = []
        for node in blocks("\n".join(map(_as_commonmark, self.dedented, [*self.dedented[1:], ""]))):
            block = self._block(node)
            if block.level:
                parents = [each for each in parents if each.level < block.level]
            block.parents = parents
            # A label speaks only of the block directly after it.
            parents = [*parents, block] if block.level else [each for each in parents if each.is_heading]
            self.blocks.append(block)

    def _lines_of(self, node: SyntaxTreeNode) -> range:
        start, stop = node.map or (0, 0)
        return range(self.part.start + start, self.part.start + stop)

    def _line(self, number: int) -> str:
        return self.dedented[number - self.part.start]

    def _block(self, node: SyntaxTreeNode) -> _Block:
        lines = self._lines_of(node)
        if node.type != "heading":
            return _Block(node, lines)
        first = self._line(lines.start).strip()
        if node.tag == "h6" and not first.startswith("#"):
            return _Block(node, lines, _LABEL_LEVEL, first)
        return _Block(node, lines, int(node.tag[1]), node.children[0].content)

    def listings(self) -> list[StepList]:
        found: list[StepList] = []
        taken = self.part.start
        for index, block in enumerate(self.blocks):
            if block.lines.start < taken:
                continue
            check_time()
            own = self._starting_at(index)
            found += own
            taken = max([taken, *(each.items[-1].stop for each in own)])
        return found

    def _starting_at(self, index: int) -> list[StepList]:
        block = self.blocks[index]
        label = block.parents[-1].title if block.parents else ""
        meanings = [meaning_of(each.title) for each in block.parents] or [Meaning.UNKNOWN]
        # A notes heading covers its subsections too, unless it is the document's title.
        in_notes = any(m is Meaning.NOTES and p.level > 1 for p, m in zip(block.parents, meanings, strict=False))
        meaning = Meaning.NOTES if in_notes else meanings[-1]
        if block.is_list:
            return [StepList(label, meaning, self._list_items(index), block.is_numbered)]
        if block.is_heading and (items := self._heading_items(index)):
            return [StepList(label, meaning, items, is_numbered=True, is_headings=True)]
        is_fence = block.node.type == "fence"
        content = block.lines
        if is_fence:
            content = content[1 : 1 + len(block.node.content.removesuffix("\n").split("\n"))]
        if content and re.match(r'\s*\[\s*"', "\n".join(self._line(number) for number in content[:2])):
            return [StepList(label, meaning, [content], is_numbered=True, is_json=True)]
        is_outermost = len(self.part) == len(self.lines)
        if is_fence and is_outermost and language_of(block.node.info) in _LANGUAGES_OF_LISTS:
            inside = _Outline(self.lines, content).listings()
            for each in inside:
                if not each.label or meaning is Meaning.NOTES:
                    each.label, each.meaning = label, meaning
            return inside
        return []

    def _heading_items(self, index: int) -> list[range]:
        """The sections from here on that are steps: numbered ones, or those directly under "Steps" or the like."""
        first = self.blocks[index]
        parent = first.parents[-1] if first.parents else None
        is_numbered = bool(NUMBER.match(first.title))
        is_under_steps = (
            parent is not None
            and parent.level > 1
            and self.blocks[index - 1] is parent
            and is_section_name(parent.title)
            and meaning_of(parent.title) in (Meaning.STEPS, Meaning.LIKELY_STEPS)
        )
        if not is_numbered and not is_under_steps:
            return []
        series = [
            (position, block)
            for position, block in enumerate(self.blocks)
            if block.level == first.level and (not block.parents or block.parents[-1] is parent)
        ]
        if is_numbered:
            series = [(position, block) for position, block in series if NUMBER.match(block.title)]
        # "1. Context, 2. Steps, 3. Risks" numbers a document's sections, though a last step may be "Verification".
        names = [block.title for _, block in series if is_section_name(block.title)]
        if names and (is_section_name(series[0][1].title) or any(meaning_of(n) is Meaning.STEPS for n in names)):
            return []
        return [
            range(block.lines.start, self._section_end(position))
            for position, block in series
            if position >= index and (is_numbered or block.title not in names)
        ]

    def _section_end(self, index: int) -> int:
        heading = self.blocks[index]
        for position in range(index + 1, len(self.blocks)):
            block = self.blocks[position]
            if block.node.type == "hr" or 0 < block.level <= heading.level:
                return block.lines.start
        return self.part.stop

    def _list_items(self, index: int) -> list[range]:
        """A list goes on after code, details or a heading that its author did not indent under an item."""
        first = self.blocks[index]
        items = [self._lines_of(item) for item in first.node.children]
        next_number = int(first.node.attrs.get("start", 1)) + len(items)
        between: list[_Block] = []
        has_loose_details = False
        for position in range(index + 1, len(self.blocks)):
            check_time()
            block = self.blocks[position]
            if first.is_numbered and block.is_numbered:
                if block.node.attrs.get("start", 1) != next_number or self._is_under_notes(block, between):
                    break
            elif not (block.node.type == first.node.type and all(each.node.type == "fence" for each in between)):
                between.append(block)
                if not first.is_numbered and block.node.type != "fence":
                    break
                continue
            has_loose_details |= self._add_details(items, between, takes_all=True, is_last=False)
            items += [self._lines_of(item) for item in block.node.children]
            next_number += len(block.node.children)
            between = []
        self._add_details(items, between, takes_all=has_loose_details, is_last=True)
        return items

    @staticmethod
    def _is_under_notes(block: _Block, between: list[_Block]) -> bool:
        label = block.parents[-1] if block.parents else None
        return label is not None and any(each is label for each in between) and meaning_of(label.title) is Meaning.NOTES

    def _add_details(self, items: list[range], following: list[_Block], *, takes_all: bool, is_last: bool) -> bool:
        """Extends the last item by the blocks that belong to it, and says whether there were any."""
        before = items[-1]
        for block in following:
            if block.ends_section or (is_last and block.level and meaning_of(block.title) is Meaning.NOTES):
                break
            last_line = next(line for line in map(self._line, reversed(items[-1])) if line.strip())
            is_attached = not block.level and bool(self._line(block.lines.start - 1).strip())
            is_announced = last_line.rstrip("* ").endswith(":") and (block.is_list or block.node.type == "fence")
            if not (takes_all or is_attached or is_announced or self._line(block.lines.start).startswith(" ")):
                break
            items[-1] = range(before.start, block.lines.stop)
        return items[-1] != before

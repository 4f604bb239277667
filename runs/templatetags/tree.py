"""A tree of thoughts as nested lists. Built here, because templates are too slow for thousands of thoughts.

static/tree.js adds the wires, and folds what is marked as minor here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from django.utils.html import escape
from django.utils.safestring import SafeString

from runs.engine.toolkit.thoughts import Thought, ThoughtStatus
from runs.engine.values import shorten
from runs.state.searches import OUT, path_to
from runs.templatetags.unseen import visible

_ROWS_IN_VIEW = 9
_CROWD = 24  # with more thoughts than this left uncut, those off the leading path are folded too
_SHOWN_AT_THE_TIP = 4
_BY_A_PERSON = re.compile(r"(Added|Pinned|Pruned|Revived|Accepted) by ")


class TreeDrawing:
    def __init__(self, thoughts: list[Thought], name: object) -> None:
        self._name, self._by_id = escape(name), {thought.id: thought for thought in thoughts}
        self._children: dict[int | None, list[Thought]] = defaultdict(list)
        for thought in thoughts:
            self._children[thought.parent].append(thought)
        self.is_large = sum(thought.id not in self._children for thought in thoughts) > _ROWS_IN_VIEW
        path = path_to(self._by_id, max(thoughts, key=_lead).id)
        self._leading = {thought.id for thought in path}
        self._major = self._leading | {thought.id for thought in self._worth_showing(path)}

    def _worth_showing(self, leading: list[Thought]) -> Iterator[Thought]:
        uncut = [thought for thought in self._by_id.values() if thought.status not in OUT]
        if len(uncut) <= _CROWD:
            yield from uncut
        elif leading[-1].status is not ThoughtStatus.BEST:
            for parent in leading[-2:]:
                yield from [thought for thought in uncut if thought.parent == parent.id][:_SHOWN_AT_THE_TIP]
        for thought in self._by_id.values():
            if _BY_A_PERSON.match(thought.reason):
                yield from path_to(self._by_id, thought.id)

    @property
    def html(self) -> SafeString:
        html: list[str] = []
        todo: list[Thought | str] = [*reversed(self._children[None])]
        while todo:
            item = todo.pop()
            if isinstance(item, str):
                html.append(item)
                continue
            html.append(f'<li id="thought-{self._name}-{item.id}" class="{self._classes(item)}">{_box(item)}')
            children = self._children.get(item.id)
            todo += ["</ul></li>", *reversed(children), f"<ul>{self._fold(item)}"] if children else ["</li>"]
        return SafeString(f"<ul>{''.join(html)}</ul>")

    def _classes(self, thought: Thought) -> str:
        marks = {
            "best": thought.id in self._leading,
            "minor": thought.id not in self._major,
            "unscored": _is_unscored(thought),
        }
        return " ".join(dict.fromkeys([thought.status, *(mark for mark, applies in marks.items() if applies)]))

    def _fold(self, parent: Thought) -> str:
        """The count that stands for the minor children."""
        minor = [child for child in self._children[parent.id] if child.id not in self._major]
        if not minor:
            return ""
        label = f"{len(minor):,} {'cut' if all(child.status in OUT for child in minor) else 'more'}"
        button = f'<button tabindex="-1" data-depth="{parent.depth + 1}">{label}</button>'
        return f'<li id="fold-{self._name}-{parent.id}" class="fold">{button}</li>'


def _lead(thought: Thought) -> tuple[bool, bool, int, float]:
    """The greatest is the answer, or until there is one, the deepest kept thought with the best score."""
    is_kept = thought.status in (ThoughtStatus.KEPT, ThoughtStatus.BEST)
    return thought.status is ThoughtStatus.BEST, is_kept, thought.depth if is_kept else 0, thought.score or 0


def _is_unscored(thought: Thought) -> bool:
    """Whether the judge was asked about the thought, and gave no score."""
    return thought.score is None and bool(thought.why) and not thought.verdict and thought.parent is not None


def _note(thought: Thought) -> str:
    if _BY_A_PERSON.match(thought.reason):
        return " · ".join(filter(None, [thought.verdict, thought.reason.removesuffix(".")]))
    if _is_unscored(thought):
        return f"unscored: {thought.why}"
    if thought.parent is None:
        return thought.state or "start"
    verdict = thought.verdict or ("not judged yet" if thought.status is ThoughtStatus.OPEN else "")
    if thought.status is ThoughtStatus.CUT:
        verdict = (
            f"cut: {thought.verdict}" if thought.score is not None else re.split("[:.]", thought.reason)[0].lower()
        )
    return " · ".join(filter(None, [thought.state, verdict]))


def _box(thought: Thought) -> str:
    title, note = visible(shorten(thought.text, 160)), visible(shorten(_note(thought), 90))
    attributes = f'tabindex="-1" data-thought="{thought.id}" data-depth="{thought.depth}"'
    return f"<button {attributes}><b>{title}</b><small>{note}</small></button>"

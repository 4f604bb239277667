"""A search's tree as HTML. Built here, because templates are too slow for thousands of thoughts."""

from collections import defaultdict

from django.utils.safestring import SafeString

from runs.engine.toolkit.thoughts import Thought, ThoughtStatus
from runs.engine.values import shorten
from runs.templatetags.unseen import visible


def tree_html(thoughts: list[Thought], step: int) -> SafeString:
    children: dict[int | None, list[Thought]] = defaultdict(list)
    for thought in thoughts:
        children[thought.parent].append(thought)
    html: list[str] = []
    leading = _leading_path(thoughts)
    todo: list[Thought | str] = [*reversed(children[None])]
    while todo:
        item = todo.pop()
        if isinstance(item, str):
            html.append(item)
            continue
        classes = _classes(item) + " best" * (item.id in leading)
        html.append(f'<li id="thought-{step}-{item.id}" class="{classes}">{_box(item)}')
        todo += ["</ul></li>", *reversed(children[item.id]), "<ul>"] if item.id in children else ["</li>"]
    return SafeString(f"<ul>{''.join(html)}</ul>")


def _leading_path(thoughts: list[Thought]) -> set[int]:
    """The path to highlight until there is an answer: that to the deepest kept thought with the best score."""
    kept = [thought for thought in thoughts if thought.status is ThoughtStatus.KEPT and thought.score is not None]
    if not kept or any(thought.status is ThoughtStatus.BEST for thought in thoughts):
        return set()
    parents = {thought.id: thought.parent for thought in thoughts}
    path = [max(kept, key=lambda thought: (thought.depth, thought.score)).id]
    while (parent := parents.get(path[-1])) is not None:
        path.append(parent)
    return set(path)


def _is_unscored(thought: Thought) -> bool:
    """Whether the judge was asked about the thought, and gave no score."""
    return thought.score is None and bool(thought.why) and not thought.verdict and thought.parent is not None


def _classes(thought: Thought) -> str:
    return f"{thought.status} unscored" if _is_unscored(thought) else thought.status


def _box(thought: Thought) -> str:
    verdict = "unscored" if _is_unscored(thought) else thought.verdict
    if thought.status is ThoughtStatus.OPEN and not verdict and thought.parent is not None:
        verdict = "not judged yet"
    notes = (" · ".join(filter(None, [thought.state, verdict])), thought.reason)
    lines = "".join(f"<small>{visible(shorten(note, 90))}</small>" for note in notes if note)
    return f'<button data-thought="{thought.id}"><b>{visible(shorten(thought.text, 120))}</b>{lines}</button>'

"""A page is a list of parts. A full load and a socket message render the same parts with the same templates."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.engine.values import JsonObject
from runs.templatetags.unseen import visible


@dataclass
class Part:
    """A piece of a page that is updated by itself. Its template's root element must have this id."""

    id: str
    template: str
    context: JsonObject
    children: list["Part"] = field(default_factory=list)
    _html: SafeString | None = field(default=None, compare=False)

    @property
    def html(self) -> SafeString:
        if self._html is None:
            context = self.context | {"id": self.id, "children": [child.html for child in self.children]}
            self._html = render_to_string(self.template, context)
        return self._html


class StreamedText(Part):
    """A part that holds nothing but a text which is still being written. Viewers are sent only what is added to it."""

    def __init__(self, id: str, text: str) -> None:
        # A carriage return is shown only if no line feed follows, which is not known yet at the end of the text.
        super().__init__(id, "run/stream.html", {"text": text.rstrip("\r")})

    @property
    def text(self) -> str:
        return str(self.context["text"])


@dataclass(frozen=True)
class Addition:
    """Text for the end of the part with this id."""

    id: str
    text: str


def changed(old: list[Part], new: list[Part]) -> Iterator[Part | Addition]:
    """The smallest parts that differ. The others take over their old HTML, and are not rendered again."""
    before = {part.id: part for part in old}
    for part in new:
        was = before.get(part.id)
        inner = list(changed(was.children, part.children)) if was else []
        if addition := _added_to(was, part):
            yield Addition(part.id, addition)
        elif was is None or was.context != part.context or _ids(was) != _ids(part):
            yield part
        elif inner:
            yield from inner
        else:
            part._html = part._html or was._html


def _added_to(was: Part | None, part: Part) -> str:
    if isinstance(was, StreamedText) and isinstance(part, StreamedText) and part.text.startswith(was.text):
        return part.text[len(was.text) :]
    return ""


def reusing(key: Hashable, parts: list[Part]) -> list[Part]:
    """The parts, with the HTML of those that are as they were when this key was last seen.

    A visit makes its page twice, for the load and for the socket, and rendering is most of what a long plan costs.
    """
    last = _last_made(key)
    list(changed(last[:], parts))
    last[:] = parts
    return parts


@lru_cache(maxsize=8)
def _last_made(key: Hashable) -> list[Part]:
    return []


def _ids(part: Part) -> list[str]:
    return [child.id for child in part.children]


def message(changes: Iterable[Part | Addition]) -> str:
    swap = '<hx-partial hx-target="#{}" hx-swap="{}">{}</hx-partial>'
    return "".join(
        format_html(swap, each.id, "beforeend", visible(each.text))
        if isinstance(each, Addition)
        else format_html(swap, each.id, "outerMorph", SafeString(each.html.strip()))
        for each in changes
    )

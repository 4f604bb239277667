"""Template filters. Whatever comes from users, models and tools is escaped here before any markup is added."""

from collections.abc import Iterable
from datetime import datetime

import regex
from django.template import Library
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.engine.values import Json, as_text
from runs.state.usage import dollars
from runs.templatetags.markdown import cleaned, markdown
from runs.templatetags.outputs import drawn
from runs.templatetags.tree import TreeDrawing
from runs.templatetags.unseen import has_unseen, spelled, visible
from runs.templatetags.values import beginning, exact, is_huge, planned

register = Library()
register.filter("tree", lambda thoughts, name: TreeDrawing(thoughts, name))
register.filter(dollars)
register.filter(visible)
register.filter(spelled)
register.filter(has_unseen)
register.filter(markdown)
register.filter(cleaned)
register.filter(exact)
register.filter(planned)
register.filter(is_huge)
register.filter(beginning)
register.filter(drawn)

_TONES = {
    "planning": "accent",
    "running": "accent",
    "review": "amber",
    "waiting": "amber",
    "succeeded": "green",
    "approved": "green",
    "failed": "red",
}


@register.filter
def prose(text: str) -> SafeString:
    """A message, with what stands between backticks as code."""
    return SafeString(regex.sub(r"`([^`\n]+)`", r"<code>\1</code>", visible(str(text))))


@register.filter
def entries(fields: Json) -> list[tuple[str, Json]]:
    """In a template, `fields.items` would be the field of that name, if there is one."""
    return list(fields.items()) if isinstance(fields, dict) else [("", fields)]


@register.filter
def tone(status: str) -> str:
    return _TONES.get(status, "grey")


@register.filter
def when(moment: datetime) -> SafeString:
    """The page's script turns this into "4 minutes ago", and keeps it current."""
    return format_html(
        '<time datetime="{}" data-relative>{}</time>', moment.isoformat(), f"{moment:%d %b %Y, %H:%M} UTC"
    )


@register.filter
def wall_time(moment: datetime) -> str:
    """In the moment's own time zone, as a schedule names it."""
    return f"{moment:%a} {moment.day} {moment:%b %Y, %H:%M %Z}"


@register.filter
def with_inputs(html: SafeString) -> SafeString:
    """A saved plan's text, already escaped, with its inputs marked."""
    return SafeString(regex.sub(r"(?<!\$)\$\{inputs\.([a-z0-9_]+)\}", r'<span class="reference input">\1</span>', html))


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


@register.filter
def steps(numbers: Iterable[int]) -> str:
    """Step numbers in words, such as "step 3" or "steps 3, 4 and 7"."""
    names = [str(number) for number in numbers]
    *first, last = names if len(names) <= 6 else [*names[:5], f"{len(names) - 5} more"]
    return f"steps {', '.join(first)} and {last}" if first else f"step {last}"


@register.filter
def compact(value: Json) -> str:
    return as_text(value)


@register.filter
def field_name(field: str) -> str:
    named = {"depends_on": "after", "left_out": "left out"}
    return named.get(field) or field.removeprefix("args.").replace("expect.", "expects ")


@register.filter
def listed(names: Iterable[str] | None) -> SafeString:
    """The names in a list, with semicolons between them if one holds a comma, as "Lee, Jo" does."""
    names = list(names or ())
    return visible(("; " if any("," in name for name in names) else ", ").join(names))

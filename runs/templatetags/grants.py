from django import template

from runs.engine.values import JsonObject, as_text, shorten

register = template.Library()
_MOST_ARGUMENTS = 6


@register.filter
def in_brief(args: JsonObject) -> list[tuple[str, str]]:
    """A call's first arguments, each cut to a line."""
    return [(shorten(name), shorten(as_text(value), 120)) for name, value in list(args.items())[:_MOST_ARGUMENTS]]

"""The text of the MCP file, in the forms that VS Code, Cursor and Claude's programs write."""

import re
from contextlib import suppress

import json5

from runs.engine.plans.references import strings
from runs.engine.plans.syntax import parse_json
from runs.engine.plans.unreadable import Unreadable
from runs.engine.text import unix_lines
from runs.engine.values import Json, JsonObject, place, storable

_ESCAPE = re.compile(r'\\(?:(["\\/bfnrt]|u[0-9a-fA-F]{4})|)')
_STRAY_BACKSLASH = "\uffff"  # no text holds this character


def _parse(text: str) -> Json:
    """JSON, in which editors allow comments and trailing commas."""
    with suppress(Unreadable):
        return parse_json(text)  # far faster than JSON5, and some programs keep megabytes in this file
    # JSON5 would silently drop the backslash of `\d` or `C:\Users`, which editors mark as an error.
    marked = _ESCAPE.sub(lambda escape: escape[0] if escape[1] else _STRAY_BACKSLASH, unix_lines(text))
    try:
        document = json5.loads(marked, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        reason = re.sub(r"^<string>:(\d+)", r"At line \1:", str(error)).replace(_STRAY_BACKSLASH, "\\")
        raise Unreadable(f"{reason}." if text.strip() else "It is empty.") from None
    for where, value in strings(document):
        if _STRAY_BACKSLASH in value:
            raise Unreadable(f"`{place(where)}` has a backslash by itself. In JSON it is written twice.")
    return storable(document, _with_pairs_joined)


def _with_pairs_joined(text: str) -> str:
    r"""The library reads `\ud83d\ude00` as two halves, where JSON means one character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def entries_in(text: str) -> JsonObject:
    """Each server's entry, by its name. Raises Unreadable."""
    document = _parse(text)
    top = document if isinstance(document, dict) else {}
    in_settings = top["mcp"] if isinstance(top.get("mcp"), dict) else {}  # as in VS Code's settings.json
    sections = [
        each for each in (top.get("mcpServers"), top.get("servers"), in_settings.get("servers")) if each is not None
    ]
    if not sections or not all(isinstance(section, dict) for section in sections):
        raise Unreadable('It must have the form {"mcpServers": {"NAME": {...}}}.')
    entries: JsonObject = {}
    for section in sections:
        for name, entry in section.items():
            if entries.setdefault(name, entry) != entry:
                raise Unreadable(f"It has two different entries for the server `{name}`. Keep only one.")
    return entries

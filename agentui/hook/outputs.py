"""What the hook reports of a call's result."""

import json
import re
from typing import Any

from agentui.client.connection import JsonObject

_LONGEST_TEXT = 30_000
_LONGEST_OUTPUT = 200_000
_DEEPEST = 20
# The text of an edited file, which the policy may keep from being read, and the bytes of pictures.
_LEFT_OUT = (
    *("originalFile", "original_file", "updated_file", "old_source"),
    *("structuredPatch", "gitDiff", "bashEditDiff", "base64"),
)


def result_in(event: JsonObject) -> JsonObject:
    if event["hook_event_name"] == "PostToolUseFailure":
        return {"error": cut_text(str(event.get("error") or ""))}  # for a command, it begins with the exit code
    output = _cut(event.get("tool_response"), _DEEPEST)
    is_short = len(json.dumps(output)) <= _LONGEST_OUTPUT
    return {"output": output if is_short else cut_text(json.dumps(output, ensure_ascii=False))}


def _cut(value: Any, levels: int) -> Any:
    if isinstance(value, dict | list) and not levels:
        return cut_text(json.dumps(value, ensure_ascii=False))
    if isinstance(value, dict):
        return {name: _cut(item, levels - 1) for name, item in value.items() if name not in _LEFT_OUT}
    if isinstance(value, list):
        return [_cut(item, levels - 1) for item in value]
    return cut_text(value) if isinstance(value, str) else value


def cut_text(text: str, most: int = _LONGEST_TEXT) -> str:
    """Keeps its start and its end. It is cut between words, since the server would not mask half of a secret."""
    if len(text) <= most:
        return text
    start = re.sub(r"\A\S{0,500}", "", text[: most // 2][::-1])[::-1]
    end = re.sub(r"\A\S{0,500}", "", text[-(most // 4) :])
    return f"{start}\n[the hook left out {len(text) - len(start) - len(end):,} characters]\n{end}"

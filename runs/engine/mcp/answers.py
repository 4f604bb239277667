"""An MCP tool's answer as a step's output."""

import json

from runs.engine.plans.references import MCP_TEXT, MCP_VALUE
from runs.engine.toolkit.errors import Unanswered
from runs.engine.values import Json

# Far more than a step keeps, so that an answer which only needs cutting is not lost.
MOST_ANSWER_BYTES = 16_000_000
TOO_LONG = f"The server's answer is longer than {MOST_ANSWER_BYTES // 1_000_000} MB, so it was not read."


class AnswerTooLong(Unanswered):
    def __init__(self) -> None:
        super().__init__(f"{TOO_LONG} Ask the tool for less at a time.")


def output_of(texts: list[str], structured: Json) -> Json:
    """The structured content, or else the text. Both are kept if the text says something more."""
    text = "\n".join(texts)
    if structured is None or (structured == {} and not _only_repeats(texts, structured) and text.strip()):
        return text
    if not text.strip() or _only_repeats(texts, structured):
        return structured
    is_object = isinstance(structured, dict) and not structured.keys() & {MCP_TEXT, MCP_VALUE}
    return (structured if is_object else {MCP_VALUE: structured}) | {MCP_TEXT: text}


def _only_repeats(texts: list[str], structured: Json) -> bool:
    """Whether the text only repeats the structured content or its one field, as servers do for older clients."""
    text = "\n".join(texts)
    only_field = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return any(
        value in (text, texts) or value == _parsed(text) or value == [_parsed(each) for each in texts]
        for value in (structured, *only_field)
    )


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

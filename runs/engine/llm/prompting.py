"""Helpers for writing prompts and reading replies."""

import asyncio
import json
import re
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from runs.engine.marks import gap_mark
from runs.engine.values import Json, JsonObject, as_text

T = TypeVar("T")


async def together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Await the calls concurrently. The first failure cancels the rest, and is raised without an ExceptionGroup."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(call) for call in calls]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def shape(*optional: str, **fields: JsonObject) -> JsonObject:
    """The schema of a reply with these fields, all required except those named in `optional`."""
    required = [name for name in fields if name not in optional]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def clipped(value: Json, limit: int) -> str:
    text = as_text(value)
    return text if len(text) <= limit else f"{text[:limit]}\n{gap_mark(len(text) - limit)}"


def json_in(reply: str) -> Json:
    """The JSON in a reply, with or without a code fence around it. Raises ValueError and RecursionError."""
    return json.loads(re.sub(r"^```\w*\n|\n```$", "", reply.strip()))

"""What everything that writes prompts and reads replies needs."""

import asyncio
import json
import re
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from runs.engine.values import Json, JsonObject, as_text

T = TypeVar("T")


async def together(calls: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """All at once. The first failure stops the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(call) for call in calls]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def shape(*optional: str, **fields: JsonObject) -> JsonObject:
    """A reply schema in which every other field is required."""
    required = [name for name in fields if name not in optional]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def clipped(value: Json, limit: int) -> str:
    text = as_text(value)
    return text if len(text) <= limit else f"{text[:limit]}\n[cut: {len(text) - limit} more characters]"


def json_in(reply: str) -> Json:
    """With or without a code fence. Raises ValueError and RecursionError."""
    return json.loads(re.sub(r"^```\w*\n|\n```$", "", reply.strip()))

"""Offering tools' schemas to the server, where an admin accepts them. An offer changes nothing by itself."""

import math
from collections.abc import Iterable
from typing import Any

from agentui.client.connection import Api, JsonObject
from agentui.client.signature import ToolSignature
from agentui.client.wire import Wire, complete

SIGNATURE = "agentui_signature"  # the attribute by which a gated function is known
_TOOLS_AT_ONCE = 20


def offer_tools(tools: Iterable[Any], *, project: str | None = None, **settings: Any) -> list[JsonObject]:
    """Offer functions, LangChain tools, or entries of an MCP `tools/list` reply. `settings` are those of `Connection`.

    Returns the `name`, `state` and `message` of each. A state is `waiting`, `accepted`, `dismissed` or `refused`.
    """
    return complete(offer(Api(Wire(), **settings), [described(each) for each in tools], project))


async def offer(api: Api, entries: list[JsonObject], project: str | None, until: float = math.inf) -> list[JsonObject]:
    answers = []
    for start in range(0, len(entries), _TOOLS_AT_ONCE):
        body = {"project": project, "tools": entries[start : start + _TOOLS_AT_ONCE]}
        answers += (await api.request("POST", "/tools/offers", body, expect={"items"}, until=until))["items"]
    return answers


def described(tool: Any) -> JsonObject:
    if isinstance(tool, dict):
        schema = next(filter(None, map(tool.get, ("inputSchema", "input_schema", "parameters"))), {"type": "object"})
        return {"name": tool.get("name"), "description": tool.get("description") or "", "inputSchema": schema}
    if hasattr(tool, "tool_call_schema"):
        from langchain_core.utils.function_calling import convert_to_openai_tool  # an optional dependency

        return described(convert_to_openai_tool(tool)["function"])
    signature: ToolSignature = getattr(tool, SIGNATURE, None) or ToolSignature(tool, None, ())
    return signature.described

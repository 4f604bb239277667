"""A LangChain middleware that puts every tool of an agent behind approvals. It needs the `langchain` extra."""

import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph.types import Command
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f"{missing}. Install agentui with its extra, as `agentui[langchain]`.") from missing

from agentui.client.calls import GatedCall
from agentui.client.connection import JsonObject
from agentui.client.loop_wire import LoopWire
from agentui.client.offers import SIGNATURE, described
from agentui.client.run import Run
from agentui.client.values import as_json, is_same
from agentui.client.wire import Wire, complete

_Result = ToolMessage | Command[Any]


class Approvals(AgentMiddleware):
    """Asks the current `Run` before each tool call, and reports its result. It offers the agent's tools too.

    The model is told of a refusal, of an edit, and of what the people who allowed a call wrote. People see each tool
    with `prefix` before its name. Put this last among the middleware, so that no other changes a call after approval.
    """

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self.prefix = prefix

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        complete(self._offer(Wire(), request))
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        await self._offer(LoopWire(), request)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        if _asks_by_itself(request.tool):
            return handler(request)
        with self._call(request) as call:
            return _refusal(call, request) or _noted(call, request, handler(_as_approved(call, request)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        if _asks_by_itself(request.tool):
            return await handler(request)
        async with self._call(request) as call:
            return _refusal(call, request) or _noted(call, request, await handler(_as_approved(call, request)))

    async def _offer(self, wire: Wire, request: ModelRequest[Any]) -> None:
        own = (each for each in request.tools if isinstance(each, BaseTool) and not _asks_by_itself(each))
        await Run.current().offer(wire, {self.prefix + each.name: each for each in own}, self._described)

    def _described(self, tool: BaseTool) -> JsonObject:
        return described(tool) | {"name": self.prefix + tool.name}

    def _call(self, request: ToolCallRequest) -> GatedCall:
        asked = request.tool_call
        return GatedCall(self.prefix + asked["name"], as_json(asked["args"]), request.tool, self._described)


def _asks_by_itself(tool: BaseTool | None) -> bool:
    """Whether it is made of gated functions, about which people would otherwise be asked twice."""
    functions = [each for name in ("func", "coroutine") if (each := getattr(tool, name, None))]
    return bool(functions) and all(hasattr(each, SIGNATURE) for each in functions)


def _refusal(call: GatedCall, request: ToolCallRequest) -> ToolMessage | None:
    if call.refusal is None:
        return None
    asked = request.tool_call
    return ToolMessage(str(call.refusal), name=asked["name"], tool_call_id=asked["id"], status="error")


def _as_approved(call: GatedCall, request: ToolCallRequest) -> ToolCallRequest:
    given = request.tool_call["args"]
    args = {
        name: given[name] if name in given and is_same(as_json(given[name]), value) else value
        for name, value in call.answer.args.items()
    }
    return request.override(tool_call={**request.tool_call, "args": args})


def _noted(call: GatedCall, request: ToolCallRequest, result: _Result) -> _Result:
    """Note the result for the record, and add to it what the model must know of the decision."""
    message = next((each for each in _messages_in(result) if each.tool_call_id == request.tool_call["id"]), None)
    if message is None:
        call.gave(result)
        return result
    if message.status == "error":
        call.failed(message.text)
    else:
        call.gave(message.content)
    note = call.answer.message
    if not is_same(call.answer.args, as_json(request.tool_call["args"])):
        note = f"{note} It ran with: {json.dumps(call.answer.args, ensure_ascii=False)}".strip()
    if note and isinstance(message.content, str):
        message.content = f"{message.content}\n\n[Review: {note}]"
    elif note:
        message.content = [*message.content, {"type": "text", "text": f"[Review: {note}]"}]
    return result


def _messages_in(result: object) -> Iterator[ToolMessage]:
    if isinstance(result, ToolMessage):
        yield result
    elif isinstance(result, Command):
        yield from _messages_in(result.update.get("messages") if isinstance(result.update, dict) else result.update)
    elif isinstance(result, list):
        yield from (message for each in result for message in _messages_in(each))

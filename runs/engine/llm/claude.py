"""A model that speaks Messages, through the Anthropic SDK. Slow to import, so only workers load it."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from typing import Any

import anthropic
import httpx2
from anthropic.resources import AsyncMessages
from anthropic.types import Message, WebSearchResultBlock

from runs.engine.llm.clients import client_for
from runs.engine.llm.failures import quoted, status_error
from runs.engine.llm.model import Busy, ModelError, ModelRequest, Reply, Role, Source, Turn, Usage
from runs.engine.llm.service import MORE_TIME, NO_WEB_SEARCH, VARIABLES, Provider, Service
from runs.engine.text import repair
from runs.engine.values import JsonObject, dumps, shorten, storable

_SIGNS_OF_PROGRESS = ("message_start", "content_block_delta", "content_block_stop", "message_delta")
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Claude:
    def __init__(self, service: Service, names: Mapping[Role, str]) -> None:
        self._service, self._names = service, names
        self._has_answered = False
        self._client = client_for(service)
        # Left to itself, the SDK would import this class at the first call, and hold up the event loop for that long.
        self._messages: AsyncMessages = self._client.messages

    def name(self, role: Role) -> str:
        return self._names[role]

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Reply, None]:
        if request.web_searches and not self._service.provider.searches_the_web:
            raise ModelError(NO_WEB_SEARCH)
        async with AsyncExitStack() as stack:
            with self._explained(request.role, is_sending=True):
                stream = await stack.enter_async_context(self._messages.stream(**self._parameters(request)))
            self._has_answered = True
            with self._explained(request.role):
                async for event in stream:
                    if event.type in _SIGNS_OF_PROGRESS:
                        yield _reply(stream.current_message_snapshot)

    async def look_up(self, role: Role) -> None:
        if self._service.provider is Provider.ANTHROPIC:
            assert isinstance(self._client, anthropic.AsyncAnthropic)
            with self._explained(role):
                await self._client.models.retrieve(self.name(role), timeout=15)
            return
        # The others have no such call, or one that says nothing about Messages.
        probe = ModelRequest(role=role, system="Say OK.", turns=(Turn(role="user", content="Ready?"),), max_tokens=1)
        if not [reply async for reply in self.stream(probe) if reply.stop_reason]:
            address = VARIABLES[self._service.provider].address
            raise ModelError(f"The server's answer is not one of the Messages API. Check {address}.")

    @contextmanager
    def _explained(self, role: Role, *, is_sending: bool = False) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            self._has_answered = True
            raise status_error(error, self.name(role), self._service) from None
        except anthropic.APIConnectionError as error:
            raise self._connection_error(error.__cause__ or error) from None
        except httpx2.HTTPError as error:
            raise self._connection_error(error) from None
        except Exception as error:  # the clouds' libraries have errors of their own
            said, provider = quoted(error, self._service.secret), self._service.provider
            if is_sending and provider.is_cloud:
                variables = VARIABLES[provider].credentials
                raise ModelError(f"Signing in to the model's service failed ({said}). Check {variables}.") from None
            raise ModelError(f"The model's reply could not be read: {said}") from None

    def _connection_error(self, cause: BaseException) -> ModelError:
        was_never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        if isinstance(cause, httpx2.TimeoutException) and not was_never_sent:
            message = f"The model did not answer in time: it was silent for {self._service.timeout:,g} seconds."
            return ModelError(f"{message} {MORE_TIME}", retryable=True)
        reason = quoted(cause, self._service.secret) or type(cause).__name__
        message = f"The connection to the model at {self._client.base_url.host} failed ({reason})."
        # An address that has never answered is more likely a wrong setting than an outage, so it is not waited for.
        if was_never_sent and self._has_answered:
            return Busy(message)
        address = VARIABLES[self._service.provider].address
        return ModelError(f"{message} Check the network, any proxy, and {address}.", retryable=True)

    def _parameters(self, request: ModelRequest) -> dict[str, Any]:
        provider, system = self._service.provider, request.system
        turns = [turn.model_dump() for turn in request.turns]
        parameters: dict[str, Any] = {"model": self.name(request.role), "max_tokens": request.max_tokens}
        if request.reply_schema and provider is Provider.ANTHROPIC:
            parameters["output_config"] = {"format": {"type": "json_schema", "schema": request.reply_schema}}
        elif request.reply_schema:
            # The clouds refuse that parameter for some models and accounts, and local servers ignore it.
            system += f"\n\nYour answer is one JSON value that fits this JSON Schema: {dumps(request.reply_schema)}"
        if request.caches_turns and provider.is_cloud:
            turns[-1] = _with_end_cached(turns[-1])  # they take the mark only on a block
        elif request.caches_turns:
            parameters |= _CACHED
        search = {"type": "web_search_20250305", "name": "web_search", "max_uses": request.web_searches}
        if tools := [*request.tools, *[search] * bool(request.web_searches)]:
            parameters["tools"] = tools
        cache = _CACHED if request.cache_system else {}
        return parameters | {"system": [{"type": "text", "text": system, **cache}], "messages": turns}


def _with_end_cached(turn: JsonObject) -> JsonObject:
    content = turn["content"]
    *others, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return turn | {"content": [*others, last | _CACHED]}


def _reply(message: Message) -> Reply:
    usage = Usage(
        input_tokens=message.usage.input_tokens or 0,
        cache_read_tokens=message.usage.cache_read_input_tokens or 0,
        cache_write_tokens=message.usage.cache_creation_input_tokens or 0,
        output_tokens=message.usage.output_tokens or 0,
    )
    text = "".join(block.text for block in message.content if block.type == "text")
    asks = [block.to_dict(exclude_none=True) for block in message.content if message.stop_reason == "tool_use"]
    # llama.cpp opens a call without `input`, and sends none later if the call has no arguments.
    blocks = tuple(storable({"input": {}} | block if block["type"] == "tool_use" else block) for block in asks)
    searches = [block.content for block in message.content if block.type == "web_search_tool_result"]
    found = [each for each in searches if isinstance(each, list)]
    reported = message.usage.server_tool_use
    return Reply(
        text=repair(text),
        usage=usage,
        stop_reason=message.stop_reason,
        stop_details=_stop_details(message),
        blocks=blocks,
        # The count is reported only at the end, and a reply that breaks off is charged too.
        web_searches=max(reported.web_search_requests if reported else 0, len(found)),
        sources=_sources(message, [page for pages in found for page in pages]) if found else None,
        search_error=next((each.error_code for each in searches if not isinstance(each, list)), None),
    )


def _stop_details(message: Message) -> str | None:
    if not (details := message.stop_details):
        return None
    return shorten(": ".join(filter(None, [details.category, details.explanation])), 500).rstrip(".") or None


def _sources(message: Message, pages: list[WebSearchResultBlock]) -> tuple[Source, ...]:
    """The pages come encrypted, so their text is known only where the model cites it."""
    citations = [each for block in message.content if block.type == "text" for each in block.citations or ()]
    cited = [(each.url, repair(each.cited_text)) for each in citations if each.type == "web_search_result_location"]
    return tuple(
        Source(url=repair(url), title=repair(title), quotes=tuple(dict.fromkeys(q for u, q in cited if u == url)))
        for url, title in {page.url: page.title for page in pages}.items()
    )

"""Claude, through the Anthropic SDK. Slow to import, so only workers load it."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2
from anthropic.resources import AsyncMessages
from anthropic.types import Message, WebSearchResultBlock

from runs.engine.llm.model import Busy, ModelError, ModelRequest, Reply, Role, Service, Source, Usage
from runs.engine.retry_after import retry_after
from runs.engine.text import repair
from runs.engine.values import MASK, JsonObject, shorten, storable

_TIMEOUT = httpx2.Timeout(120, connect=10)
_BUSY_IN_STREAM = ("overloaded_error", "api_error", "rate_limit_error")
_SIGNS_OF_PROGRESS = ("message_start", "content_block_delta", "content_block_stop", "message_delta")


class Claude:
    def __init__(self, service: Service, names: Mapping[Role, str]) -> None:
        self._service, self._names = service, names
        self._has_answered = False
        self._client = anthropic.AsyncAnthropic(
            api_key=None if service.is_token else service.secret,
            auth_token=service.secret if service.is_token else None,
            base_url=service.base_url,
            # The SDK does not read ANTHROPIC_WORKSPACE_ID when it is given a key or a token.
            default_headers={"anthropic-workspace-id": service.workspace_id} if service.workspace_id else None,
            max_retries=0,  # the SDK's own retries would be neither counted nor budgeted
            timeout=_TIMEOUT,
            # This client allows 1,000 connections. The SDK's default one is similar, but logs errors of its own when a
            # bad proxy setting has left it half built.
            http_client=anthropic.DefaultAsyncHttpxClient(),
        )
        # Left to itself, the SDK would import this class at the first call, and hold up the event loop for that long.
        self._messages: AsyncMessages = self._client.messages

    def name(self, role: Role) -> str:
        return self._names[role]

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Reply, None]:
        with self._explained(request.role):
            async with self._messages.stream(**self._parameters(request)) as stream:
                self._has_answered = True
                async for event in stream:
                    if event.type in _SIGNS_OF_PROGRESS:
                        yield _reply(stream.current_message_snapshot)

    async def look_up(self, role: Role) -> None:
        with self._explained(role):
            await self._client.models.retrieve(self.name(role), timeout=15)

    @contextmanager
    def _explained(self, role: Role) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            self._has_answered = True
            raise _status_error(error, self.name(role), self._service) from None
        except anthropic.APIConnectionError as error:
            raise self._connection_error(error.__cause__ or error) from None
        except httpx2.HTTPError as error:
            raise self._connection_error(error) from None
        except (anthropic.AnthropicError, ValueError, RuntimeError, LookupError) as error:
            raise ModelError(f"The model's reply could not be read: {_quoted(error, self._service)}") from None

    def _connection_error(self, cause: BaseException) -> ModelError:
        was_never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        if isinstance(cause, httpx2.TimeoutException) and not was_never_sent:
            return ModelError("The model did not answer in time.", retryable=True)
        reason = _quoted(cause, self._service) or type(cause).__name__
        message = f"The connection to the model at {self._client.base_url.host} failed ({reason})."
        # An address that has never answered is more likely a wrong setting than an outage, so it is not waited for.
        if was_never_sent and self._has_answered:
            return Busy(message)
        return ModelError(f"{message} Check the network, any proxy, and ANTHROPIC_BASE_URL.", retryable=True)

    def _parameters(self, request: ModelRequest) -> dict[str, Any]:
        cache = {"cache_control": {"type": "ephemeral"}} if request.cache_system else {}
        parameters: dict[str, Any] = {
            "model": self.name(request.role),
            "max_tokens": request.max_tokens,
            "system": [{"type": "text", "text": request.system, **cache}],
            "messages": [turn.model_dump() for turn in request.turns],
        }
        if request.caches_turns:
            parameters["cache_control"] = {"type": "ephemeral"}
        if request.reply_schema:
            parameters["output_config"] = {"format": {"type": "json_schema", "schema": request.reply_schema}}
        search = {"type": "web_search_20250305", "name": "web_search", "max_uses": request.web_searches}
        if tools := [*request.tools, *[search] * bool(request.web_searches)]:
            parameters["tools"] = tools
        return parameters


def _reply(message: Message) -> Reply:
    usage = Usage(
        input_tokens=message.usage.input_tokens or 0,
        cache_read_tokens=message.usage.cache_read_input_tokens or 0,
        cache_write_tokens=message.usage.cache_creation_input_tokens or 0,
        output_tokens=message.usage.output_tokens or 0,
    )
    text = "".join(block.text for block in message.content if block.type == "text")
    asks = message.content if message.stop_reason == "tool_use" else []
    blocks = tuple(storable(block.to_dict(exclude_none=True)) for block in asks)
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


def _quoted(said: object, service: Service) -> str:
    """The service's words, fit for a message. The key is masked before the cut, since half a key would be missed."""
    return shorten(str(said).replace(service.secret, MASK), 300).rstrip(".")


def _object_in(value: object, key: str) -> JsonObject:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def _status_error(error: anthropic.APIStatusError, model: str, service: Service) -> ModelError:
    body = _object_in(error.body, "error")
    said = _quoted(body.get("message") or error.message, service)
    secret, variable = ("token", "ANTHROPIC_AUTH_TOKEN") if service.is_token else ("API key", "ANTHROPIC_API_KEY")
    answered = f"The model's service answered {error.status_code}: {said}."
    match error.status_code:
        case 400 | 403 | 404 if "anthropic-workspace-id" in said:
            return ModelError(f"{answered} Set ANTHROPIC_WORKSPACE_ID to the ID of the key's workspace, and restart.")
        case 401:
            return ModelError(f"The {secret} was not accepted ({said}). Check {variable} and restart.")
        case 402 | 403:
            return ModelError(f"The {secret} may not make this call ({said}). Check its account and billing.")
        case 404:
            return ModelError(
                f"The model {model} was not found ({said}). "
                "Check AGENTUI_MODEL, AGENTUI_FAST_MODEL and ANTHROPIC_BASE_URL."
            )
        case 429 if _object_in(body, "details").get("error_code") == "enforced_spend_limit_reached":
            return ModelError(f"{answered} The account has reached its monthly spend limit, so waiting will not help.")
        case 200:  # an error in mid-stream
            message, kind = f"The model's reply broke off: {said}.", body.get("type")
            return Busy(message) if kind in _BUSY_IN_STREAM else ModelError(message, retryable=kind == "timeout_error")
        case status if status == 429 or (status >= 500 and status != 501):
            return Busy(answered, retry_after=retry_after(error.response.headers))
        case status:
            return ModelError(answered, retryable=status in (408, 409))

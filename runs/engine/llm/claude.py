"""Claude, through the Anthropic SDK. Slow to import, so only workers load it."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2
from anthropic.types import Message, WebSearchResultBlock

from runs.engine.llm.model import ModelError, Reply, Request, Role, Source, Usage
from runs.engine.text import repair
from runs.engine.values import MASK, shorten, storable

_TIMEOUT = httpx2.Timeout(120, connect=10)
_PASSING_IN_STREAM = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")


class Claude:
    def __init__(self, api_key: str, base_url: str | None, names: Mapping[Role, str]) -> None:
        self._names, self._key = names, api_key
        # The SDK's own retries would be neither counted nor budgeted.
        self._client = anthropic.AsyncAnthropic(api_key=api_key, base_url=base_url, max_retries=0, timeout=_TIMEOUT)

    def name(self, role: Role) -> str:
        return self._names[role]

    async def stream(self, request: Request) -> AsyncGenerator[Reply, None]:
        with self._explained(request.role):
            async with self._client.messages.stream(**self._parameters(request)) as stream:
                async for event in stream:
                    if event.type in ("message_start", "text", "content_block_stop", "message_delta"):
                        yield _reply(stream.current_message_snapshot)

    async def look_up(self, role: Role) -> None:
        with self._explained(role):
            await self._client.models.retrieve(self.name(role), timeout=15)

    @contextmanager
    def _explained(self, role: Role) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            raise _refusal(error, self.name(role), self._key) from None
        except (anthropic.APITimeoutError, httpx2.TimeoutException):
            raise ModelError("The model did not answer in time.", passing=True) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError):
            host = self._client.base_url.host
            message = f"The connection to the model at {host} failed. Check the network and ANTHROPIC_BASE_URL."
            raise ModelError(message, passing=True) from None
        except (anthropic.AnthropicError, ValueError, RuntimeError, LookupError) as error:
            raise ModelError(f"The model's reply could not be read: {shorten(str(error), 200)}") from None

    def _parameters(self, request: Request) -> dict[str, Any]:
        cache = {"cache_control": {"type": "ephemeral"}} if request.cache_system else {}
        parameters: dict[str, Any] = {
            "model": self.name(request.role),
            "max_tokens": request.max_tokens,
            "system": [{"type": "text", "text": request.system, **cache}],
            "messages": [turn.model_dump() for turn in request.turns],
        }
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
        blocks=blocks,
        # The count is reported only at the end, and a reply that breaks off is charged too.
        web_searches=max(reported.web_search_requests if reported else 0, len(found)),
        sources=_sources(message, [page for pages in found for page in pages]) if found else None,
        search_error=next((each.error_code for each in searches if not isinstance(each, list)), None),
    )


def _sources(message: Message, pages: list[WebSearchResultBlock]) -> tuple[Source, ...]:
    """The pages come encrypted, so their text is known only where the model cites it."""
    citations = [each for block in message.content if block.type == "text" for each in block.citations or ()]
    cited = [(each.url, repair(each.cited_text)) for each in citations if each.type == "web_search_result_location"]
    return tuple(
        Source(url=repair(url), title=repair(title), quotes=tuple(dict.fromkeys(q for u, q in cited if u == url)))
        for url, title in {page.url: page.title for page in pages}.items()
    )


def _refusal(error: anthropic.APIStatusError, model: str, key: str) -> ModelError:
    body = error.body.get("error") if isinstance(error.body, dict) else None
    details = body if isinstance(body, dict) else {}
    # A gateway can quote the key, and half of one would no longer be masked.
    said = shorten(str(details.get("message") or error.message).replace(key, MASK), 300)
    match error.status_code:
        case 401:
            return ModelError(f"The API key was not accepted ({said}). Check ANTHROPIC_API_KEY and restart.")
        case 402 | 403:
            return ModelError(f"The API key may not make this call ({said}). Check its account and billing.")
        case 404:
            return ModelError(
                f"The model {model} was not found ({said}). "
                "Check AGENTUI_MODEL, AGENTUI_FAST_MODEL and ANTHROPIC_BASE_URL."
            )
        case 200:  # an error in mid-stream
            passing = details.get("type") in _PASSING_IN_STREAM
            return ModelError(f"The model's reply broke off: {said}", passing=passing)
        case status:
            wait = error.response.headers.get("retry-after", "")
            return ModelError(
                f"The model's service answered {status}: {said}",
                passing=status in (408, 409, 429) or status >= 500,
                retry_after=float(wait) if wait.isdecimal() else None,
            )

"""The one interface to a language model."""

from collections.abc import AsyncGenerator
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict

from runs.engine.values import JsonObject

Role = Literal["planner", "fast"]
_BYTES_IN_A_TOKEN = 4
_SEARCH_RESULTS = 50_000  # an allowance: the service adds a search's pages to the prompt, and names no limit
_RETRYABLE_IN_SEARCH = ("too_many_requests", "unavailable")
_TOOL_PREAMBLE = 1_000  # the service adds instructions of its own to a request with tools


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True)


class Usage(_Data):
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.output_tokens


class Turn(_Data):
    role: Literal["user", "assistant"]
    content: str | list[JsonObject]


class ModelRequest(_Data):
    role: Role
    system: str
    turns: tuple[Turn, ...]
    max_tokens: int
    cache_system: bool = False
    reply_schema: JsonObject | None = None
    tools: tuple[JsonObject, ...] = ()
    web_searches: int = 0  # the most that the service may make

    def answered(self, reply: str, response: str) -> "ModelRequest":
        """This request with the model's reply and our response to it added."""
        more = (
            Turn(role="assistant", content=reply.strip() or "(empty)"),
            Turn(role="user", content=response),
        )
        return self.model_copy(update={"turns": (*self.turns, *more)})

    @property
    def caches_turns(self) -> bool:
        """A request with tools is likely to be sent again with more turns, so those that it has are cached."""
        return bool(self.tools)

    @property
    def worst_case(self) -> Usage:
        # A token is never shorter than a byte, and input costs the most when it is written to the cache.
        size = len(self.model_dump_json().encode()) + _TOOL_PREAMBLE * bool(self.tools)
        size += _SEARCH_RESULTS * self.web_searches
        prompt = {"cache_write_tokens" if self.cache_system or self.caches_turns else "input_tokens": size}
        return Usage(output_tokens=self.max_tokens, **prompt)


class Source(_Data):
    url: str
    title: str
    quotes: tuple[str, ...] = ()


class Reply(_Data):
    text: str = ""
    usage: Usage = Usage()
    stop_reason: str | None = None
    stop_details: str | None = None  # what the service says about a refusal
    blocks: tuple[JsonObject, ...] = ()  # the whole content, if it asks for tools
    web_searches: int = 0
    sources: tuple[Source, ...] | None = None  # None unless a search was made and answered
    search_error: str | None = None

    @property
    def cut_off(self) -> bool:
        return self.stop_reason == "max_tokens"

    def with_unreported_output(self) -> "Reply":
        """The reply with its output tokens estimated if it broke off, since they are reported only at the end."""
        if self.stop_reason is not None:
            return self
        tokens = max(self.usage.output_tokens, len(self.text.encode()) // _BYTES_IN_A_TOKEN)
        return self.model_copy(update={"usage": self.usage.model_copy(update={"output_tokens": tokens})})


class ModelError(Exception):
    """A call gave no usable reply. `retryable` means that the same call may work later."""

    def __init__(self, message: str, *, retryable: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class OverBudget(ModelError):
    pass


class Busy(ModelError):
    """The service is overloaded, limits the rate of calls, or is down. The call is worth waiting for."""


class Unavailable(ModelError):
    """No call can be made for now, though nothing is wrong with the request.

    Either the service stayed busy for longer than a call waits, or the day's budget is used up.
    """


class Model(Protocol):
    def name(self, role: Role) -> str: ...

    def stream(self, request: ModelRequest) -> AsyncGenerator[Reply, None]:
        """Yield the reply so far each time it grows, so that a call that breaks off still has its usage."""

    async def look_up(self, role: Role) -> None:
        """Raise ModelError unless the service knows the key and the model. It costs one token at the most."""


class Ask(Protocol):
    """A model call that is budgeted, retried and recorded. A repeated key returns the stored reply."""

    async def __call__(self, key: str, request: ModelRequest, *, show: bool = False) -> Reply: ...


def check_stop(reply: Reply, request: ModelRequest) -> None:
    """Raise ModelError unless the model finished or reached its length limit. The caller handles a cut-off reply."""
    if reply.search_error and reply.sources is None:
        raise ModelError(
            f"The web search failed ({reply.search_error}).", retryable=reply.search_error in _RETRYABLE_IN_SEARCH
        )
    match reply.stop_reason:
        case "end_turn" | "max_tokens":
            return
        case "pause_turn" if request.web_searches:
            if reply.sources is None:
                raise ModelError("The web search was paused before it had results.", retryable=True)
        case "tool_use" if request.tools:
            return
        case None:
            raise ModelError("The model's reply broke off before its end.", retryable=True)
        case "schema_enforcement_failed":
            raise ModelError("The model could not keep to the reply format.", retryable=True)
        case "refusal":
            details = f" ({reply.stop_details})" if reply.stop_details else ""
            raise ModelError(f"The model refused this request{details}. Reword it, or write the plan yourself.")
        case "model_context_window_exceeded":
            raise ModelError("The request is too long for the model's context window. Ask for less at once.")
        case other:
            raise ModelError(f"The model stopped for an unexpected reason ({other}).")

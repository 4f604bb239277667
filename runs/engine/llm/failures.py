"""What a service's refusal means: whether to wait, to retry, or what to change."""

import anthropic
import httpx2

from runs.engine.llm.model import Busy, ModelError
from runs.engine.llm.service import VARIABLES, Provider, Service
from runs.engine.retry_after import retry_after
from runs.engine.values import MASK, JsonObject, shorten

_BUSY_IN_STREAM = (
    *("overloaded_error", "api_error", "rate_limit_error"),
    *("throttlingException", "serviceUnavailableException", "internalServerException"),  # Bedrock's own
)
_RETRYABLE_IN_STREAM = ("timeout_error", "modelTimeoutException", "modelStreamErrorException")


def quoted(said: object, *secrets: str) -> str:
    """The service's words, fit for a message. Secrets are masked before the cut, since half of one would be missed."""
    text = str(said)
    for secret in filter(None, secrets):
        text = text.replace(secret, MASK)
    return shorten(text, 300).rstrip(".")


def status_error(error: anthropic.APIStatusError, model: str, service: Service) -> ModelError:
    body, variables = _details(error.body), VARIABLES[service.provider]
    said = quoted(body.get("message") or error.message, *_secrets_sent(error.request, service))
    secret, variable = ("token", "ANTHROPIC_AUTH_TOKEN") if service.is_token else ("API key", variables.credentials)
    answered = f"The model's service answered {error.status_code}: {said}."
    match error.status_code:
        case 400 | 403 | 404 if "anthropic-workspace-id" in said:
            return ModelError(f"{answered} Set ANTHROPIC_WORKSPACE_ID to the ID of the key's workspace, and restart.")
        case 401 | 403 if service.provider.is_cloud:
            return ModelError(f"{answered} Check {variables.credentials}, and that the account may use {model}.")
        case 401 | 403 if not service.secret:
            return ModelError(f"{answered} If it needs a key, set {variable} and AGENTUI_PROVIDER=local, and restart.")
        case 401:
            return ModelError(f"The {secret} was not accepted ({said}). Check {variable} and restart.")
        case 402 | 403:
            return ModelError(f"The {secret} may not make this call ({said}). Check its account and billing.")
        case 404:
            return ModelError(
                f"The model {model} was not found ({said}). "
                f"Check AGENTUI_MODEL, AGENTUI_FAST_MODEL and {variables.address}."
            )
        case 429 if _object_in(body, "details").get("error_code") == "enforced_spend_limit_reached":
            return ModelError(f"{answered} The account has reached its monthly spend limit, so waiting will not help.")
        case 200:  # an error in mid-stream
            message, kind = f"The model's reply broke off: {said}.", body.get("type")
            return (
                Busy(message)
                if kind in _BUSY_IN_STREAM
                else ModelError(message, retryable=kind in _RETRYABLE_IN_STREAM)
            )
        case 500 if service.provider is Provider.LOCAL:
            # These servers answer so to what waiting does not mend, such as too little memory or a broken template.
            return ModelError(answered, retryable=True)
        case status if status == 429 or (status >= 500 and status != 501):
            return Busy(answered, retry_after=retry_after(error.response.headers))
        case status:
            return ModelError(answered, retryable=status in (408, 409, 424))


def _secrets_sent(request: httpx2.Request, service: Service) -> list[str]:
    """A cloud's library gets short-lived tokens that nothing else here knows, and AWS quotes them in some refusals."""
    if not service.provider.is_cloud:
        return [service.secret]
    return [request.headers.get(name, "").removeprefix("Bearer ") for name in ("authorization", "x-amz-security-token")]


def _details(body: object) -> JsonObject:
    """The object that holds the message. Bedrock's is the body itself, and Vertex may put the body in a list."""
    body = body[0] if isinstance(body, list) and body else body
    return _object_in(body, "error") or (body if isinstance(body, dict) else {})


def _object_in(value: object, key: str) -> JsonObject:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}

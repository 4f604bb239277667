"""A client for the HTTP API, which `agentui submit` uses."""

import json
import os
import sys
import time
from contextlib import suppress

import httpx2

from agentui.cli.terminal import printable, show
from agentui.config import ConfigError, read_config
from runs.engine.values import JsonObject

_PATIENCE_SECONDS = 600
_RETRY_SECONDS = 1.0
_CUT_OFF = (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)
_OF_A_RUN = {"id", "status", "steps", "findings"}
_RETRYABLE = (408, 429, 500, 502, 503, 504)


class ApiClient:
    """Talks to the server at AGENTUI_URL, or else to the one on this machine."""

    def __init__(self) -> None:
        self.url = read_config().public_url
        token = os.environ.get("AGENTUI_TOKEN", "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigError("Set AGENTUI_TOKEN to an API token. `agentui token NAME` makes one, on the server.")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._has_answered = False

    def submit(self, body: JsonObject, key: str) -> JsonObject:
        return self._request("POST", "/runs", json.dumps(body), {"Idempotency-Key": key}, _OF_A_RUN)

    def run(self, number: int) -> JsonObject:
        return self._request("GET", f"/runs/{number}", None, {}, _OF_A_RUN)

    def alternatives(self, number: int) -> list[JsonObject]:
        return list(self._request("GET", f"/runs/{number}/alternatives", None, {}, {"items"})["items"])

    def _request(self, method: str, path: str, body: str | None, headers: dict[str, str], keys: set[str]) -> JsonObject:
        """The answer must have these keys. Once the server has answered, this waits through its restarts."""
        lost_at = None
        while isinstance(answer := self._try(method, path, body, headers), str):
            if lost_at is None:
                lost_at = time.monotonic()
                show([f"Lost the server ({answer}). Trying again."], sys.stderr)
            elif time.monotonic() - lost_at > _PATIENCE_SECONDS:
                raise ConfigError(f"{self.url} has not answered for {_PATIENCE_SECONDS // 60} minutes. Gave up.")
            time.sleep(_RETRY_SECONDS)
        if lost_at is not None:
            show(["The server is back."], sys.stderr)
        self._has_answered = True
        return self._read(answer, keys)

    def _try(self, method: str, path: str, body: str | None, headers: dict[str, str]) -> httpx2.Response | str:
        """The answer, or why it is worth trying again."""
        url = f"{self.url}/api/v1{path}"
        try:
            answer = httpx2.request(method, url, content=body, headers=self._headers | headers, timeout=30)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            reason = str(error).rstrip(".") or type(error).__name__
            if self._has_answered:
                return reason
            advice = "Start one with `agentui serve`, or set AGENTUI_URL."
            if isinstance(error, _CUT_OFF):
                advice = f"It may have the task. Add `--key {headers['Idempotency-Key']}` to submit it only once."
            raise ConfigError(printable(f"No server answers at {self.url} ({reason}). {advice}")) from None
        return f"status {answer.status_code}" if self._has_answered and answer.status_code in _RETRYABLE else answer

    def _read(self, answer: httpx2.Response, keys: set[str]) -> JsonObject:
        with suppress(ValueError, TypeError, KeyError):
            body: JsonObject = answer.json()
            if answer.is_success and keys <= set(body):
                return body
            if body["code"] == "unauthorized":
                raise ConfigError(f"{self.url} does not know AGENTUI_TOKEN. `agentui token NAME` makes a new one.")
            raise ConfigError(printable(f"The server refused: {body['message']}"))
        raise ConfigError(
            f"{self.url} does not answer as agentui does (status {answer.status_code}). Check AGENTUI_URL."
        )

"""The SDK's client for each provider."""

import os
from typing import Any, TypeAlias

import anthropic
import httpx2

from runs.engine.llm.service import Provider, Service

Client: TypeAlias = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

# Given no key at all, the SDK would look for a profile on disk, and send that account's token to the local server.
_NO_KEY = "none"


def client_for(service: Service) -> Client:
    options: dict[str, Any] = {
        "base_url": service.base_url or None,
        "max_retries": 0,  # the SDK's own retries would be neither counted nor budgeted
        "timeout": httpx2.Timeout(service.timeout, connect=10),
        # This client allows 1,000 connections. The SDK's default one is similar, but logs errors of its own when a
        # bad proxy setting has left it half built.
        "http_client": anthropic.DefaultAsyncHttpxClient(),
    }
    if service.provider.is_cloud:
        _unset_empty_variables()
    if service.provider is Provider.BEDROCK:
        return anthropic.AsyncAnthropicBedrock(aws_region=service.region, **options)
    if service.provider is Provider.VERTEX:
        return anthropic.AsyncAnthropicVertex(region=service.region, project_id=service.cloud_project, **options)
    return anthropic.AsyncAnthropic(
        api_key=None if service.is_token else service.secret or _NO_KEY,
        auth_token=service.secret if service.is_token else None,
        # The SDK does not read ANTHROPIC_WORKSPACE_ID when it is given a key or a token.
        default_headers={"anthropic-workspace-id": service.workspace_id} if service.workspace_id else None,
        **options,
    )


def _unset_empty_variables() -> None:
    """Settings files often leave a variable empty, which these libraries take for an empty token, profile or URL."""
    for name, value in list(os.environ.items()):
        if name.startswith(("ANTHROPIC_", "AWS_")) and not value.strip():
            del os.environ[name]

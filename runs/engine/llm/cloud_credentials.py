"""Where the clouds' libraries find their credentials, so that those can be masked and kept from tools."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runs.engine.llm.service import Provider

_AWS_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
)
_IN_AWS_FILE = re.compile(r"(?im)^[ \t]*aws_(?:access_key_id|secret_access_key|\w+_token)[ \t]*[=:][ \t]*(\S+)")
_IN_GOOGLE_FILE = re.compile(r'"(?:private_key|refresh_token|client_secret)"\s*:\s*("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class CloudCredentials:
    values: tuple[str, ...] = field(default=(), repr=False)  # those that the environment holds itself
    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, provider: Provider, environ: Mapping[str, str]) -> "CloudCredentials":
        def file(variable: str, default: str) -> Path:
            return Path(os.path.expanduser(environ.get(variable, "").strip() or default)).absolute()  # noqa: PTH111

        if provider is Provider.BEDROCK:
            files = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), file("AWS_CONFIG_FILE", "~/.aws/config")
            return cls(tuple(environ.get(name, "").strip() for name in _AWS_VARIABLES), files)
        if provider is Provider.VERTEX:
            signed_in = file("CLOUDSDK_CONFIG", "~/.config/gcloud") / "application_default_credentials.json"
            return cls(files=(file("GOOGLE_APPLICATION_CREDENTIALS", str(signed_in)),))
        return cls()

    def secrets(self) -> Iterator[str]:
        """The secrets in the environment, and those that the files hold now."""
        yield from self.values
        for file in self.files:
            with suppress(OSError, ValueError):
                text = file.read_text(errors="replace")
                yield from _IN_AWS_FILE.findall(text)
                yield from map(json.loads, _IN_GOOGLE_FILE.findall(text))

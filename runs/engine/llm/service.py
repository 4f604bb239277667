"""Who serves the model, and how it is reached. The settings import this, so it loads nothing heavy."""

from dataclasses import dataclass, field
from enum import StrEnum
from importlib.util import find_spec

USUAL_TIMEOUT = 120
MORE_TIME = "For a slow model, raise AGENTUI_MODEL_TIMEOUT_SECONDS."
NO_WEB_SEARCH = "Web search needs Claude, from Anthropic or on Vertex AI. This provider has none."


class Provider(StrEnum):
    ANTHROPIC = "anthropic"
    BEDROCK = "bedrock"
    VERTEX = "vertex"
    LOCAL = "local"  # a server of one's own that speaks Messages, such as llama.cpp or Ollama

    @property
    def is_cloud(self) -> bool:
        return self in (Provider.BEDROCK, Provider.VERTEX)

    @property
    def searches_the_web(self) -> bool:
        return self in (Provider.ANTHROPIC, Provider.VERTEX)

    def missing_extra(self) -> str | None:
        """What to install before this provider can be used, or None if nothing is missing."""
        modules = {Provider.BEDROCK: ["boto3"], Provider.VERTEX: ["google", "google.auth"]}.get(self, [])
        if all(map(find_spec, modules)):
            return None
        return f"AGENTUI_PROVIDER={self} needs the `{self}` extra. Install it with: pip install '.[{self}]'"


@dataclass(frozen=True)
class Service:
    """The address of the model's API, and the credentials for it. A cloud's own library finds that cloud's."""

    base_url: str  # empty for a cloud's usual address in the region
    secret: str = field(repr=False)
    is_token: bool = False  # the secret is ANTHROPIC_AUTH_TOKEN, and not ANTHROPIC_API_KEY
    workspace_id: str = ""
    provider: Provider = Provider.ANTHROPIC
    region: str = ""
    cloud_project: str = ""
    timeout: float = USUAL_TIMEOUT  # the seconds for which it may send nothing at all


@dataclass(frozen=True)
class Variables:
    """The environment variables that a message names when a provider cannot be reached, or refuses."""

    address: str
    credentials: str


VARIABLES = {
    Provider.ANTHROPIC: Variables("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    Provider.LOCAL: Variables("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    Provider.BEDROCK: Variables("AWS_REGION", "AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK"),
    Provider.VERTEX: Variables("CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS and ANTHROPIC_VERTEX_PROJECT_ID"),
}

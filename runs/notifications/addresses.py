"""Each project's targets for notices. Their URLs are secrets, so they are never in the database.

The environment names targets for the default project. Any project can have more, in a private file in the data folder.
"""

from dataclasses import dataclass, field

from django.conf import settings

from runs.models import Project
from runs.models.notices import Notice

SECRET_PREFIX = "whsec_"


@dataclass(frozen=True)
class Address:
    name: str  # what the outbox knows it by. It stays when the URL is corrected, and so do the notices
    label: str  # to begin a sentence with
    url: str = field(repr=False)
    secret: str | None = field(default=None, repr=False)  # only a webhook has one
    is_from_environment: bool = False


def might_be_any() -> bool:
    config = settings.AGENTUI
    return bool(config.notify_urls or config.webhook_url) or config.project_files.exists()


def addresses_of(project: str) -> list[Address]:
    try:
        text = settings.AGENTUI.targets_file(project).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        text = ""
    return [*(_from_environment() if project == Project.DEFAULT else ()), *addresses_in(project, text)]


def addresses_in(project: str, text: str) -> list[Address]:
    """The text holds URLs, with white space between them. One that is followed by a secret is a signed webhook."""
    found: list[tuple[str, str | None]] = []
    for word in text.split():
        if word.startswith(SECRET_PREFIX) and found and found[-1][1] is None:
            found[-1] = found[-1][0], word
        else:
            found.append((word, None))
    return [
        Address(f"{project}:{place}", f"URL {place} of the project {project}", url, secret)
        for place, (url, secret) in enumerate(found, 1)
    ]


def _from_environment() -> list[Address]:
    config = settings.AGENTUI
    named = [(str(n), f"URL {n} of AGENTUI_NOTIFY", url, None) for n, url in enumerate(config.notify_urls, 1)]
    webhook = [(Notice.WEBHOOK, "The webhook", config.webhook_url, config.webhook_secret)] if config.webhook_url else []
    return [Address(*each, is_from_environment=True) for each in (*named, *webhook)]


def address_named(name: str) -> Address | None:
    """None once the target has been removed."""
    project = name.rpartition(":")[0] or Project.DEFAULT
    return next((each for each in addresses_of(project) if each.name == name), None)

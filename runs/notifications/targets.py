"""Where notices go. A target's URL is a secret, so no error here repeats it."""

import base64
import logging
import re
from contextlib import suppress
from typing import Protocol
from urllib.parse import unquote

import httpx2
from django.conf import settings
from django.utils import timezone
from standardwebhooks import Webhook

from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.targets import parse_url
from runs.models import Project, RunOutcome
from runs.models.notices import Occasion
from runs.notifications.addresses import Address
from runs.notifications.text import Notification

_WEBHOOK_SECONDS = 15
_APPRISE_SECONDS = 60
_SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks
_NEW_SECRET = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
# The characters that some chat service reads as a mention, a link or emphasis. The services have no common way to
# escape them.
_MARKUP = re.compile(r"[<>@\[\]*`~|\\]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|&(?=#?\w+;)")
_TO_FULL_WIDTH = 0xFEE0
_TONES = {
    Occasion.SUCCEEDED: "success",
    Occasion.APPROVED: "success",
    Occasion.FAILED: "failure",
    Occasion.REJECTED: "info",
    Occasion.CANCELLED: "info",
}
# These are told in place of "succeeded" and "failed", each with its tone.
_OUTCOMES: dict[RunOutcome | None, tuple[str, str]] = {
    RunOutcome.PARTLY_DONE: ("is partly done", "warning"),
    RunOutcome.DECLINED: ("was declined", "info"),
}


class Undelivered(Exception):
    """A notice could not be sent. The message continues a sentence that begins with the target's label."""


class Sender(Protocol):
    def send(self, key: str, notification: Notification) -> None: ...


def open_target(address: Address) -> Sender:
    """The sender for a URL. This opens no connection, and raises Undelivered if the settings cannot work."""
    return _Apprise(address.url) if address.secret is None else _Webhook(address)


class _Webhook:
    def __init__(self, address: Address) -> None:
        url, secret = address.url, address.secret
        url_name, secret_name = (
            ("AGENTUI_WEBHOOK_URL", "AGENTUI_WEBHOOK_SECRET") if address.is_from_environment else ("It", "its secret")
        )
        if not _is_web_address(url):
            raise Undelivered(f"has no usable address. {url_name} must be an http:// or https:// URL.")
        if not secret:
            raise Undelivered(f"cannot be signed without {secret_name}. {_NEW_SECRET}")
        if len(key := _key_of(secret)) < _SHORTEST_KEY:
            form = f"whsec_ and at least {_SHORTEST_KEY} bytes in base64"
            raise Undelivered(f"cannot be signed: {secret_name} must be {form}. {_NEW_SECRET}")
        self._url, self._signer = url, Webhook(key)

    def send(self, key: str, notification: Notification) -> None:
        body, now = notification.model_dump_json(), timezone.now()
        headers = {
            "content-type": "application/json",
            "user-agent": "agentui",
            "webhook-id": key,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(key, now, body),
        }
        try:
            # Streamed, so that the answer's body is never read.
            with httpx2.stream("POST", self._url, content=body, headers=headers, timeout=_WEBHOOK_SECONDS) as answer:
                if not answer.is_success:
                    raise Undelivered(f"answered with status {answer.status_code}.")
        except httpx2.HTTPError as error:
            reason = without(self._url, f"{type(error).__name__}: {error}")
            raise Undelivered(f"could not be reached ({reason}).") from None


def _is_web_address(url: str) -> bool:
    with suppress(ToolError):
        parse_url(url, "It")
        return " " not in url
    return False


def _key_of(secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""


class _Apprise:
    def __init__(self, url: str) -> None:
        import apprise  # slow to load, and most installations never need it

        # Their warnings quote the URL.
        for library in ("apprise", "urllib3"):
            logging.getLogger(library).propagate = False
        if re.search(r"[,;]\w+://", url):
            raise Undelivered("holds several URLs. Put a space between them.")
        asset = apprise.AppriseAsset(app_id="agentui", app_desc="agentui", app_url=settings.AGENTUI.public_url)
        asset.image_url_mask = asset.image_url_logo = ""
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise Undelivered("is not a URL that Apprise can use. `apprise --details` lists the forms.")
        self._url, self._service, self._apprise = url, service, apprise.Apprise(service, asset=asset)

    def send(self, key: str, notification: Notification) -> None:
        form = "markdown" if self._service.resolve_format("text") == "markdown" else "text"
        usual = (notification.type.label, _TONES.get(notification.type, "warning"))
        words, tone = _OUTCOMES.get(notification.data.outcome, usual)
        with self._apprise.notify(
            # The title becomes a mail's subject, so it holds nothing that anyone typed.
            title=f"Run {notification.data.id} {words}",
            body=self._body(notification, is_markdown=form == "markdown"),
            body_format=form,
            notify_type=tone,
            timeout=_APPRISE_SECONDS,
        ) as result:
            if not result:
                said = " ".join(entry.message for entry in result.logs()) or result.status.name.lower()
                raise Undelivered(f"did not take it ({without(self._url, said)}).")

    def _body(self, notification: Notification, *, is_markdown: bool) -> str:
        run = notification.data
        project = "" if run.project == Project.DEFAULT else run.project
        facts = {
            "Project": project,
            "Task": run.task,
            "Asked by": run.requester,
            "Step": ", ".join(map(str, run.steps)),
        }
        told = [*facts.items(), *(("Missing", text) for text in run.missing)]
        lines = ["".join(filter(str.isprintable, f"{name}: {text}")) for name, text in told if text]
        if self._service.protocol != "mailto":
            lines = [_MARKUP.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), line) for line in lines]
        if is_markdown:
            return "\n\n".join([*lines, f"[Open run {run.id}]({run.url})"])
        return "\n".join([*lines, "", run.url])


def without(url: str, text: str) -> str:
    """A library's message, less each word that is also in the URL."""
    words = set(re.findall(r"[^\W_]+", f"{url} {unquote(url)}".partition("://")[2].lower()))
    return re.sub(r"[^\W_]+", lambda word: "…" if word[0].lower() in words else word[0], " ".join(text.split()))

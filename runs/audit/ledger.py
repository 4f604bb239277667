"""Appending to a chain. The caller holds the chain's lock and the transaction."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.utils import timezone

from runs.audit import keys
from runs.audit.proof import SALT_LENGTH, Head, content_hash, text_hash
from runs.engine.values import Json, JsonObject, dumps, storable
from runs.errors import Conflict
from runs.masking import mask
from runs.models import Chain, Content, Event, EventKind, User, payloads

FORMAT = 1


@dataclass(frozen=True)
class Actor:
    user: User | None
    via: Literal["page", "token", "system", "sign_on", "schedule", "standing"]  # the last two act for an absent person

    SYSTEM_NAME = "system"

    @property
    def name(self) -> str:
        return self.user.username if self.user else self.SYSTEM_NAME


@dataclass(frozen=True)
class Person(Actor):
    user: User


SYSTEM = Actor(None, "system")


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")


def new_content(value: Json) -> Content:
    """Masked and hashed content. It is not saved yet, because a new run needs its task before its chain exists."""
    salt, body = secrets.token_hex(SALT_LENGTH // 2), dumps(storable(value, mask))
    return Content(digest=content_hash(salt, body), salt=salt, body=body)


def head_of(chain: Chain) -> Head:
    return Head(chain.name, chain.seq, chain.hash, chain.signature)


class Ledger:
    def __init__(self, chain: Chain, actor: Actor) -> None:
        if chain.seq and not head_of(chain).is_signed(keys.public_key()):
            raise Conflict(
                "broken_record",
                f"The record of {chain.name} is not signed by this installation's key, so nothing is added to it. "
                "Run `agentui verify`.",
            )
        self.chain = chain
        self.actor = actor
        self.now = timezone.now()
        self.events: list[Event] = []
        self.restricts = False  # while this is set, all content is recorded as restricted

    def keep(self, value: Json) -> Content:
        content = value if isinstance(value, Content) else new_content(value)
        if content._state.adding:
            content.chain_id = self.chain.name
            content.save(force_insert=True)
        return content

    def record(
        self, kind: EventKind, data: JsonObject | None = None, restricted: JsonObject | None = None, /, **content: Json
    ) -> None:
        """Add an event. `data` stays in the chain for ever, so free text goes in `content`, where None is left out.

        `restricted` is content that the run's requester may not see.
        """
        payloads.check(kind, data or {})
        if self.restricts:
            restricted, content = content | (restricted or {}), {}
        hidden = self._digests(restricted or {})
        chain = self.chain
        body = dumps(
            {
                "format": FORMAT,
                "chain": chain.name,
                "seq": chain.seq + 1,
                "previous": chain.hash,
                "at": timestamp(self.now),
                "actor": self.actor.name,
                "via": self.actor.via,
                "kind": kind,
                "data": data or {},
                "content": self._digests(content),
                **({"restricted": hidden} if hidden else {}),
            }
        )
        chain.seq, chain.hash = chain.seq + 1, text_hash(body)
        columns = {"at": self.now, "actor": self.actor.name, "kind": kind.value}
        event = Event(chain_id=chain.name, seq=chain.seq, body=body, hash=chain.hash, **columns)
        self.events.append(event)

    def _digests(self, content: JsonObject) -> dict[str, str]:
        return {name: self.keep(value).digest for name, value in content.items() if value is not None}

    def seal(self) -> None:
        if not self.events:
            return
        chain = self.chain
        chain.signature = self.events[-1].signature = keys.sign(keys.head_message(chain.name, chain.seq, chain.hash))
        Event.objects.bulk_create(self.events)
        chain.save(update_fields=["seq", "hash", "signature"])

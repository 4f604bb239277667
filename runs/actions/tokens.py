"""API tokens. Their changes go in the system chain."""

import secrets

from runs.actions.users import managing, require_enabled
from runs.audit.ledger import Actor
from runs.errors import NotFound, Refusal
from runs.models import EventKind, Token, User

MAX_LABEL = 80


def create_token(actor: Actor, user: User, label: str = "", *, for_agent: bool = False) -> str:
    """Create a token and return it. Only its hash is stored, so this is the one time that it can be seen."""
    secret = ("aui_agent_" if for_agent else "aui_") + secrets.token_urlsafe(32)
    label = " ".join(label.split())
    with managing(actor, user) as ledger:
        require_enabled(user)
        if len(label) > MAX_LABEL:
            raise Refusal("label_too_long", f"The label has {len(label):,} characters; the limit is {MAX_LABEL}.")
        kept = ledger.keep(label) if label else None
        token = Token.objects.create(
            user=user, digest=Token.digest_of(secret), label=kept, created_at=ledger.now, is_for_agent=for_agent
        )
        data = {"user": user.username, "token": token.pk} | ({"agent": True} if for_agent else {})
        ledger.record(EventKind.TOKEN_CREATED, data, label=kept)
    return secret


def revoke_token(actor: Actor, user: User, token_id: int) -> None:
    with managing(actor, user) as ledger:
        token = user.tokens.filter(pk=token_id).first()
        if token is None:
            raise NotFound("not_found", f"{user.username} has no token {token_id}. It may have been revoked already.")
        ledger.record(EventKind.TOKEN_REVOKED, {"user": user.username, "token": token_id}, label=token.label)
        token.delete()

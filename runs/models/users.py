import hashlib
from typing import TYPE_CHECKING, ClassVar, Self

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models

from runs.models.projects import Project
from runs.models.record import Content

if TYPE_CHECKING:
    from runs.models.members import Member


class Role(models.TextChoices):
    REQUESTER = "requester"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role)
    is_active = models.BooleanField(default=True)
    groups = models.JSONField(default=list, blank=True)  # their names, sorted. A group is no more than a name
    # Who they are to the identity provider, if the account is connected to one.
    issuer = models.TextField(blank=True, default="")
    subject = models.TextField(blank=True, default="")

    agent_token: int | None = None  # no column: set while they act through this agent token, which has fewer rights

    remembered_roles: dict[Project, Role] | None = None  # no column: see `access.remember_roles`

    USERNAME_FIELD = "username"
    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "subject"], condition=~models.Q(subject=""), name="one_user_for_each_identity"
            )
        ]

    @property
    def is_connected(self) -> bool:
        """Whether they can sign in through the provider that is set up now."""
        sign_on = settings.AGENTUI.sign_on
        return sign_on is not None and self.issuer == sign_on.issuer

    @property
    def can_sign_in_again(self) -> bool:
        """Whether they have a way in that needs no link."""
        return self.is_connected or (settings.AGENTUI.has_passwords and self.has_usable_password())

    def memberships_shown(self) -> "models.QuerySet[Member]":
        return self.memberships.select_related("project").order_by("project__name")

    def tokens_shown(self) -> "models.QuerySet[Token]":
        return self.tokens.select_related("label").order_by("-pk")


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    label = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField()
    is_for_agent = models.BooleanField(default=False)

    @staticmethod
    def digest_of(secret: str) -> str:
        # A token is random and long, so a slow hash would add nothing.
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

import hashlib
from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models

from runs.models.record import Content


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

    agent_token: int | None = None  # no column: set while they act through this agent token, which has fewer rights

    USERNAME_FIELD = "username"
    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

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

"""Users and their tokens."""

from django.db.models import Count, QuerySet

from runs.errors import NotFound
from runs.models import Token, User


def members() -> QuerySet[User]:
    return User.objects.annotate(token_count=Count("tokens")).order_by("-is_active", "username")


def get_user(user_id: int) -> User:
    user = User.objects.filter(pk=user_id).first()
    if user is None:
        raise NotFound("not_found", f"There is no user {user_id}.")
    return user


def tokens_of(user: User) -> QuerySet[Token]:
    return user.tokens.select_related("label").order_by("-pk")

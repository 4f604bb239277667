"""The exchange with an OpenID provider. It is django-allauth's, and this is the only module that loads that.

allauth's own accounts, pages and tables are not used: they would change people with no event in the record.
"""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from cachetools import TTLCache, cached
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.http import HttpRequest
from django.urls import reverse

from runs.engine.sign_on import Identity, SignOn, is_safe_address
from runs.engine.values import JsonObject, shorten
from runs.errors import Forbidden, Refusal
from runs.masking import mask

logger = logging.getLogger("agentui")

_ID = "agentui"
_ADDRESSES = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint")
# allauth does not check the shape of a provider's answers, so an odd one raises whatever reading it does.
_FAULTS = (OAuth2Error, OSError, ImproperlyConfigured, AttributeError, LookupError, TypeError, ValueError)


class _ProviderFault(Refusal):
    status = 502


@dataclass(frozen=True)
class Return:
    """A browser that is back from the provider."""

    identity: Identity
    next_url: str
    connecting: int | None  # the id of the signed-in user who set out to connect their account


class _Adapter(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def __init__(self, provider: "_Provider") -> None:
        super().__init__(provider.request, _ID)
        self._provider = provider

    def get_provider(self) -> "_Provider":
        return self._provider

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        path = reverse("sign_on_return")
        return f"{settings.AGENTUI.url}{path}" if settings.AGENTUI.url else request.build_absolute_uri(path)

    @property
    @cached(TTLCache(maxsize=1, ttl=600), key=lambda self: self.get_provider().sign_on.issuer, lock=Lock())
    def openid_config(self) -> JsonObject:
        """allauth compares a token's issuer with this document's, but not that with the one that was set up."""
        found: JsonObject = super().openid_config
        if str(found["issuer"]).rstrip("/") != self._provider.sign_on.issuer:
            raise OAuth2Error(f"it calls itself {found['issuer']!r}, which is not AGENTUI_OIDC_ISSUER")
        # A token that comes straight from the provider is trusted for its TLS, as the standard allows.
        if unsafe := [name for name in _ADDRESSES if name in found and not is_safe_address(found[name])]:
            raise OAuth2Error(f"its {unsafe[0]} does not use https")
        return found


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]
    def __init__(self, request: HttpRequest, sign_on: SignOn) -> None:
        options = {"server_url": sign_on.issuer, "scope": sign_on.scopes, "oauth_pkce_enabled": True}
        client = {"client_id": sign_on.client_id, "secret": sign_on.client_secret}
        super().__init__(request, SocialApp(provider=self.id, provider_id=_ID, settings=options, **client))
        self.sign_on = sign_on

    def get_oauth2_adapter(self, request: HttpRequest) -> _Adapter:
        return _Adapter(self)


def _in_words(error: Exception) -> str:
    cause = f"{error} ({error.__cause__})" if error.__cause__ else str(error)
    kind = "" if isinstance(error, OAuth2Error) else f"{type(error).__name__}: "
    return f"The provider cannot be used: {kind}{shorten(mask(cause), 500)}"


def fault_of_provider(sign_on: SignOn) -> str | None:
    """What is wrong with the provider's description of itself. Only a sign-in can try the client's id and secret."""
    try:
        _Adapter(_Provider(HttpRequest(), sign_on)).authorize_url  # noqa: B018  (reading it asks the provider)
    except _FAULTS as error:
        return _in_words(error)
    return None


@contextmanager
def _explaining_faults() -> Iterator[None]:
    """The cause goes to the log only, since whoever sees the page is not signed in."""
    try:
        yield
    except _FAULTS as error:
        logger.warning("Single sign-on failed. %s", _in_words(error))
        message = "The provider could not be reached, or its answer was not accepted. The server's log says why."
        raise _ProviderFault("provider_fault", f"{message} Try again, or ask an admin.") from None


def address_of_provider(request: HttpRequest, sign_on: SignOn, next_url: str, connecting: int | None) -> str:
    """Where to send the browser. What is needed at its return is kept in its session."""
    nonce = secrets.token_urlsafe()
    kept = {"nonce": nonce, "connecting": connecting}
    with _explaining_faults():
        answer = _Provider(request, sign_on).redirect(request, "login", next_url, kept, auth_params={"nonce": nonce})
    return str(answer.url)


def read_return(request: HttpRequest, sign_on: SignOn) -> Return:
    provider = _Provider(request, sign_on)
    try:
        state = provider.unstash_redirect_state(request, request.GET.get("state", ""))
    except PermissionDenied:
        message = "This sign-in has been used, is over ten minutes old, or began in another browser. Start again."
        raise Forbidden("used_sign_on", message) from None
    if "error" in request.GET or "code" not in request.GET:
        said = " ".join(request.GET.get(name, "") for name in ("error", "error_description"))
        logger.warning("The identity provider signed nobody in: %r", shorten(said.strip(), 500))
        raise Forbidden("not_signed_on", "The provider did not sign you in. Try again, or ask an admin.")
    with _explaining_faults():
        identity = sign_on.identity_in(_claims(request, provider, state))
    return Return(identity, state["next"], state["data"]["connecting"])


def _claims(request: HttpRequest, provider: _Provider, state: JsonObject) -> JsonObject:
    adapter, app = _Adapter(provider), provider.app
    if request.GET.get("iss", issuer := adapter.openid_config["issuer"]) != issuer:
        raise OAuth2Error("the browser was sent back by another issuer")
    app.settings["fetch_userinfo"] = "userinfo_endpoint" in adapter.openid_config
    answer = adapter.get_access_token_data(request, app, adapter.get_client(request, app), state["pkce_code_verifier"])
    found = adapter.complete_login(request, app, adapter.parse_token(answer), response=answer).account.extra_data
    if (token := found.get("id_token")) is None:
        raise OAuth2Error("it sent no ID token")
    if token.get("nonce") != state["data"]["nonce"]:
        raise OAuth2Error("its ID token was made for another sign-in")
    # Providers differ in which of the two holds a person's groups.
    claims: JsonObject = token | found.get("userinfo", {})
    if claims["sub"] != token["sub"] or not (claims["sub"].strip() and claims["sub"].isprintable()):
        raise OAuth2Error("its ID token and its user info do not name one subject")
    return claims

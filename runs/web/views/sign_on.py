"""Signing in through an identity provider, and connecting an account to it."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps

from django.conf import settings
from django.contrib.auth import login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from runs.actions.sign_on import admit, connect
from runs.audit.ledger import Person
from runs.engine.sign_on import SignOn
from runs.errors import Forbidden, Refusal
from runs.models import User
from runs.web.views.problems import refused

# Claims are read only at sign-in, so this is how long a browser can keep what the provider has taken away.
_SESSION_LENGTH = timedelta(hours=12)


def _if_set_up(view: Callable[[HttpRequest, SignOn], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """The views import `openid` late, because allauth is among Django's apps only where single sign-on is set up."""

    @never_cache
    @wraps(view)
    def checked(request: HttpRequest) -> HttpResponse:
        if settings.AGENTUI.sign_on is None:
            raise Http404
        try:
            return view(request, settings.AGENTUI.sign_on)
        except Refusal as refusal:
            return refused(request, refusal)

    return checked


@require_POST
@_if_set_up
def leave(request: HttpRequest, sign_on: SignOn) -> HttpResponse:
    """A page that goes on by itself. Browsers apply `form-action` to each redirect that follows a form, and nobody
    knows beforehand to which other hosts a provider will send people.
    """
    from runs.web.views.openid import address_of_provider

    next_url, connecting = request.POST.get("next", ""), None
    if "connect" in request.POST:
        if not isinstance(request.user, User):
            raise Forbidden("signed_out", "You are signed out. Sign in to your account first, and then connect it.")
        next_url, connecting = reverse("account"), request.user.pk
    elif not url_has_allowed_host_and_scheme(next_url, request.get_host(), request.is_secure()):
        next_url = reverse("inbox")
    address = address_of_provider(request, sign_on, next_url, connecting)
    return render(request, "account/leaving.html", {"address": address, "label": sign_on.label})


@require_GET
@_if_set_up
def come_back(request: HttpRequest, sign_on: SignOn) -> HttpResponse:
    from runs.web.views.openid import read_return

    back = read_return(request, sign_on)
    if back.connecting is None:
        user = admit(back.identity)
    elif isinstance(request.user, User) and request.user.pk == back.connecting:
        user = connect(Person(request.user, "page"), back.identity)
    else:
        raise Forbidden("signed_out", "You were signed out meanwhile, so nothing was connected.")
    login(request, user, "sesame.backends.ModelBackend")  # the one that stays when passwords are off
    request.session.set_expiry(_SESSION_LENGTH)
    return HttpResponseRedirect(back.next_url)

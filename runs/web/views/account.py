"""Signing in, by password or by link, and a person's own Account page."""

from typing import Any

from django.conf import settings
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.cache import never_cache

from runs.actions import links
from runs.actions.users import set_password
from runs.errors import Refusal
from runs.models import User
from runs.web.views.base import PageRequest, show, signed_in, ways_in
from runs.web.views.problems import problem

_BY_LINK = "by_link"


class SignIn(LoginView):
    template_name = "account/sign_in.html"
    redirect_authenticated_user = True

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context) | ways_in()

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not settings.AGENTUI.has_passwords:
            return problem(request, 403, "passwords_off", "Passwords are turned off here. Use single sign-on.")
        return super().post(request, *args, **kwargs)


@method_decorator(never_cache, name="dispatch")
class SignInLink(View):
    """Signs in by link. Chat programs and mail scanners open every link, so a GET only shows a button."""

    def get(self, request: HttpRequest) -> HttpResponse:
        user = links.owner_of(request.GET.get("token", ""))
        return render(request, "account/link.html", {"member": user} | ways_in()) if user else _dead_link(request)

    def post(self, request: HttpRequest) -> HttpResponse:
        if (user := links.spend(request.GET.get("token", ""))) is None:
            return _dead_link(request)
        login(request, user, "sesame.backends.ModelBackend")
        request.session[_BY_LINK] = True
        return redirect("account" if "set_password" in request.POST else "inbox")


def _dead_link(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        return redirect("inbox")
    message = (
        "This link has been used, has been replaced or withdrawn, or is over a day old. "
        "An admin can make a new one on the Team page, or with `agentui user NAME --link`."
    )
    return problem(request, 403, "used_link", message)


class _ChangePasswordForm(PasswordChangeForm):
    error_messages = {
        **PasswordChangeForm.error_messages,
        "password_incorrect": "The current password is wrong. If you forgot it, ask an admin for a sign-in link.",
    }


def _password_form(request: PageRequest) -> "SetPasswordForm[User]":
    """The password form. Someone who signed in by link may have forgotten the current one, so is not asked."""
    needs_current = request.user.has_usable_password() and _BY_LINK not in request.session
    form_class = _ChangePasswordForm if needs_current else SetPasswordForm
    return form_class(request.user, request.POST if request.method == "POST" else None)


@signed_in("GET", "POST")
def account(request: PageRequest) -> HttpResponse:
    form = _password_form(request)
    if form.is_valid():
        set_password(request.person, request.user, form.cleaned_data["new_password1"])
        request.session.pop(_BY_LINK, None)
        update_session_auth_hash(request, request.user)
        return redirect(f"{request.path}?saved")
    context = {"form": form, "tokens": request.user.tokens_shown(), "is_saved": "saved" in request.GET}
    return show(request, "account/account.html", context, status=Refusal.status if form.is_bound else 200)

from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.shortcuts import redirect
from sesame.views import LoginView as SesameLoginView

from runs.actions.users import set_password
from runs.errors import Refusal
from runs.queries.team import tokens_of
from runs.web.base import Request, show, signed_in
from runs.web.problems import problem

_BY_LINK = "by_link"


class SignIn(LoginView):
    template_name = "account/sign_in.html"
    redirect_authenticated_user = True


class SignInLink(SesameLoginView):  # type: ignore[misc]
    def login_success(self) -> HttpResponse:
        self.request.session[_BY_LINK] = True
        response: HttpResponse = super().login_success()
        return response

    def login_failed(self) -> HttpResponse:
        if self.request.user.is_authenticated:
            return redirect("inbox")
        message = (
            "This link has been used, or is over a day old. "
            "An admin can make a new one on the Team page, or with `agentui user NAME --link`."
        )
        return problem(self.request, 403, "used_link", message)


@signed_in("GET", "POST")
def account(request: Request) -> HttpResponse:
    context = {"tokens": tokens_of(request.user), "needs_current": _needs_current(request)}
    if request.method != "POST":
        return show(request, "account/account.html", context | {"is_saved": "saved" in request.GET})
    try:
        _change_password(request)
    except Refusal as refusal:
        return show(request, "account/account.html", context | {"error": refusal.message}, status=refusal.status)
    request.session.pop(_BY_LINK, None)
    update_session_auth_hash(request, request.user)
    return redirect(f"{request.path}?saved")


def _needs_current(request: Request) -> bool:
    """A sign-in link is the way back for someone who has forgotten their password."""
    return request.user.has_usable_password() and _BY_LINK not in request.session


def _change_password(request: Request) -> None:
    current, new, again = (request.POST.get(name, "") for name in ("current", "new", "again"))
    if _needs_current(request) and not request.user.check_password(current):
        raise Refusal(
            "wrong_password",
            "The current password is wrong. If you have forgotten it, ask an admin for a sign-in link.",
        )
    if new != again:
        raise Refusal("passwords_differ", "The two new passwords differ.")
    set_password(request.person, request.user, new)

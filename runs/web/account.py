from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.shortcuts import redirect
from sesame.views import LoginView as SesameLoginView

from runs.actions.users import set_password
from runs.errors import Refusal
from runs.web.base import Request, show, signed_in
from runs.web.problems import problem


class SignIn(LoginView):
    template_name = "account/sign_in.html"
    redirect_authenticated_user = True


class SignInLink(SesameLoginView):  # type: ignore[misc]
    def login_failed(self) -> HttpResponse:
        if self.request.user.is_authenticated:
            return redirect("inbox")
        message = "This link has been used, or is over a day old. `agentui user NAME --link` prints a new one."
        return problem(self.request, 403, "used_link", message)


@signed_in("GET", "POST")
def account(request: Request) -> HttpResponse:
    if request.method != "POST":
        return show(request, "account/account.html", {"is_saved": "saved" in request.GET})
    try:
        _change_password(request)
    except Refusal as refusal:
        return show(request, "account/account.html", {"error": refusal.message}, status=refusal.status)
    update_session_auth_hash(request, request.user)
    return redirect(f"{request.path}?saved")


def _change_password(request: Request) -> None:
    current, new, again = (request.POST.get(name, "") for name in ("current", "new", "again"))
    if request.user.has_usable_password() and not request.user.check_password(current):
        raise Refusal(
            "wrong_password", "The current password is wrong. An admin can set a new one with `agentui user`."
        )
    if new != again:
        raise Refusal("passwords_differ", "The two new passwords differ.")
    set_password(request.person, request.user, new)

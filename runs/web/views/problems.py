"""Error pages. Under /api/ they are the API's `{code, message}`."""

import sqlite3
import sys

from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from runs.access import diff_for
from runs.errors import Refusal, Stale
from runs.models import User


def problem(request: HttpRequest, status: int, code: str, message: str, stale: Stale | None = None) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"code": code, "message": message}, status=status)
    # An htmx answer leaves the page, and what was typed into it, as it is.
    template = "parts/refusal.html" if request.headers.get("HX-Request") else "problem.html"
    return HttpResponse(render_to_string(template, {"message": message, "stale": stale}), status=status)


def refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    stale = None
    if isinstance(refusal, Stale) and isinstance(request.user, User):
        stale = Stale(refusal.message, refusal.version, diff_for(request.user, refusal), refusal.code)
    return problem(request, refusal.status, refusal.code, refusal.message, stale)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return problem(request, 413, "too_large", "That is too large to send. A plan may have 1 MB.")
    if isinstance(exception, DisallowedHost):
        return problem(
            request, 400, "unknown_host", "The server does not know this host name. Add it to AGENTUI_HOSTS."
        )
    return problem(request, 400, "bad_request", "The request could not be read.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "The request did not come from a current page of this site. Copy what you typed, reload, and try again."
    return problem(request, 403, "csrf", message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 404, "not_found", "There is nothing at this address.")


def _is_disk_full(error: BaseException | None) -> bool:
    cause = error and error.__cause__
    # SQLite reports a quota or a limit on file size as a plain failure to write.
    codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(cause, "sqlite_errorcode", None) in codes or getattr(cause, "sqlstate", None) == "53100"


def server_error(request: HttpRequest) -> HttpResponse:
    if _is_disk_full(sys.exception()):
        message = "The database cannot be written: its disk is full or failing. Make room, then try again."
        return problem(request, 507, "disk_full", message)
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        message = "The database did not answer. In a moment, see whether this went through, and if not, try again."
        return problem(request, 503, "database_away", message)
    return problem(request, 500, "server_error", "Something broke on the server. Its log has the details.")

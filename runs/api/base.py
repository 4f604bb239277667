"""The API's tokens, bodies and errors."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, URLResolver
from django.utils import timezone
from ninja import NinjaAPI, Router
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.security import HttpBearer

from runs import projects
from runs.access import diff_for
from runs.api import description
from runs.api.reference import ReferencePage
from runs.api.schemas import Problem
from runs.audit.ledger import Person
from runs.engine.plans import syntax, unreadable
from runs.engine.text import NotText, decode, repair
from runs.engine.values import Json, place
from runs.errors import Blocked, LimitReached, Refusal, Stale, TooLarge
from runs.models import Token
from runs.notifications.text import Notification


class ApiRequest(HttpRequest):
    auth: Person


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Person | None:
        projects.every_project()  # so that their secrets are masked
        tokens = Token.objects.select_related("user").filter(user__is_active=True)
        if (found := tokens.filter(digest=Token.digest_of(token.strip())).first()) is None:
            return None
        found.user.agent_token = found.pk if found.is_for_agent else None
        return Person(found.user, "token")


class _StrictParser(Parser):
    """Parses a JSON body strictly. Python's parser keeps the last of a repeated key, and so could change a plan."""

    def parse_body(self, request: HttpRequest) -> Json:
        try:
            body = syntax.parse_json(decode(request.body).text)
        except (RequestDataTooBig, unreadable.PlanTooLarge):
            raise TooLarge("too_large", "The body is too large or too deeply nested.") from None
        except (NotText, unreadable.Unreadable) as error:
            raise Refusal("unreadable_body", f"The body cannot be read. {error}") from None
        if not isinstance(body, dict):
            raise Refusal("unreadable_body", "The body must be a JSON object.")
        return body


def _explaining_405(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def explained(request: HttpRequest, **parameters: Any) -> HttpResponse:
        response = view(request, **parameters)
        if response.status_code != 405:
            return response
        allowed = response["Allow"]
        response = _problem(request, 405, Problem(code="wrong_method", message=f"This address takes {allowed}."))
        response["Allow"] = allowed
        return response

    return explained


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """The view's name, after which generated clients name their methods."""
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(**options)
        description.complete(document)
        return document

    @property
    def urls(self) -> tuple[list[URLResolver | URLPattern], str, str]:
        """The URLs, with a JSON answer for a wrong method. django-ninja's is plain text and skips the handlers."""
        patterns, app, namespace = super().urls
        for pattern in patterns:
            if isinstance(pattern, URLPattern):
                pattern.callback = _explaining_405(pattern.callback)
        return patterns, app, namespace


api = _Api(
    title="agentui",
    version="1",
    description=description.INTRODUCTION,
    auth=BearerToken(),
    default_router=Router(by_alias=True),
    parser=_StrictParser(),
    docs=ReferencePage(),
)
api.webhook("notification", summary="A run needs a person, or has ended", description=description.WEBHOOK)(Notification)


def _problem(request: HttpRequest, status: int, problem: Problem) -> HttpResponse:
    return api.create_response(
        request, problem.model_dump(mode="json", include=problem.model_fields_set), status=status
    )


@api.exception_handler(Refusal)
def _refused(request: ApiRequest, refusal: Refusal) -> HttpResponse:
    problem = Problem(code=refusal.code, message=repair(refusal.message))
    if isinstance(refusal, Blocked):
        problem.findings = refusal.findings
    if isinstance(refusal, Stale):
        problem.version, problem.diff = refusal.version, diff_for(request.auth.user, refusal)
    response = _problem(request, refusal.status, problem)
    if isinstance(refusal, LimitReached) and refusal.ends_at:
        response["Retry-After"] = max(math.ceil((refusal.ends_at - timezone.now()).total_seconds()), 0)
    return response


@api.exception_handler(RequestDataTooBig)
def _too_big(request: ApiRequest, error: RequestDataTooBig) -> HttpResponse:
    return _refused(request, TooLarge("too_large", "The body is too large. A plan may have 1 MB."))


@api.exception_handler(AuthenticationError)
def _unknown_token(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    message = "Send a valid token as `Authorization: Bearer TOKEN`. `agentui token NAME` makes one."
    response = _problem(request, 401, Problem(code="unauthorized", message=message))
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def _unparsed(request: ApiRequest, error: HttpError) -> HttpResponse:
    # django-ninja wraps whatever the parser raises.
    if isinstance(error.__cause__, Refusal):
        return _refused(request, error.__cause__)
    return _problem(request, error.status_code, Problem(code="bad_request", message=str(error)))


@api.exception_handler(ValidationError)
def _invalid(request: ApiRequest, error: ValidationError) -> HttpResponse:
    faults = (f"`{place(tuple(e['loc'][2:] or e['loc'][-1:]))}`: {e['msg']}." for e in error.errors)
    return _refused(request, Refusal("invalid_request", " ".join(faults)))

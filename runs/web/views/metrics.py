from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from runs.web.presenters.metrics import Figures


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """For Prometheus. Its token is a setting and belongs to nobody, so it opens nothing else."""
    if not (token := settings.AGENTUI.metrics_token):
        raise Http404
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(given.strip(), token):
        message = "Send AGENTUI_METRICS_TOKEN as `Authorization: Bearer TOKEN`.\n"
        return HttpResponse(message, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(Figures()), CONTENT_TYPE_PLAIN_0_0_4)

from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache

from runs.models import Heartbeat


@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """Report on the database and the workers. `?only=web` ignores the workers, which a restart would not fix."""
    try:
        workers = Heartbeat.by_duty()
    except Error:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    if all(workers.values()) or request.GET.get("only") == "web":
        return JsonResponse({"status": "ok", "workers": workers})
    return JsonResponse({"status": "workers are missing", "workers": workers}, status=503)

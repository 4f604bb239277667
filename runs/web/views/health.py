from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache

from runs.models import Duty, Heartbeat


@never_cache
def health(request: HttpRequest) -> HttpResponse:
    """Report on the database and the workers. `?only=web` ignores the workers, which a restart would not fix."""
    try:
        alive = set(Heartbeat.objects.filter(until__gt=timezone.now()).values_list("duty", flat=True))
    except Error:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    workers = {duty: duty in alive for duty in Duty.values}
    if all(workers.values()) or request.GET.get("only") == "web":
        return JsonResponse({"status": "ok", "workers": workers})
    return JsonResponse({"status": "workers are missing", "workers": workers}, status=503)

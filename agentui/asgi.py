import os
from wsgiref.headers import Headers

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.asgi import get_asgi_application
from servestatic import ServeStaticASGI

from agentui.server.request_limits import RequestLimits

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentui.settings")
_handler = get_asgi_application()

from runs.live.consumer import sockets  # noqa: E402  (it needs the apps loaded)
from runs.live.waiting_calls import WaitingCalls  # noqa: E402


def _no_sniffing(headers: Headers, path: str, url: str) -> None:
    """Add the header that Django's middleware gives to pages. Static files are answered before that runs."""
    headers["X-Content-Type-Options"] = "nosniff"


_limited = WaitingCalls(RequestLimits(_handler, settings.DATA_UPLOAD_MAX_MEMORY_SIZE))
pages = ServeStaticASGI(_limited, settings.STATIC_ROOT, settings.STATIC_URL, add_headers_function=_no_sniffing)
application = ProtocolTypeRouter({"http": pages, "websocket": sockets})

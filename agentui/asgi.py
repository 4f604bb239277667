import os
from wsgiref.headers import Headers

import django
from channels.routing import ProtocolTypeRouter
from django.conf import settings
from servestatic import ServeStaticASGI

from agentui.handler import PooledHandler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentui.settings")
django.setup(set_prefix=False)

from runs.live.consumer import sockets  # noqa: E402  (it needs the apps loaded)


def _no_sniffing(headers: Headers, path: str, url: str) -> None:
    """Static files are answered before Django's middleware, which says this of every page."""
    headers["X-Content-Type-Options"] = "nosniff"


pages = ServeStaticASGI(PooledHandler(), settings.STATIC_ROOT, settings.STATIC_URL, add_headers_function=_no_sniffing)
application = ProtocolTypeRouter({"http": pages, "websocket": sockets})

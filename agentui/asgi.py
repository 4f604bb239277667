import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentui.settings")
pages = get_asgi_application()

from runs.live.consumer import sockets  # noqa: E402  (it needs the apps loaded)

application = ProtocolTypeRouter({"http": pages, "websocket": sockets})

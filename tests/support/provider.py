"""A real OpenID provider on loopback."""

import threading
import warnings
from contextlib import contextmanager

import httpx2
from werkzeug.serving import make_server

CLIENT_SECRET = "the-client-secret-of-agentui"


class Provider:
    def __init__(self, application):
        self.posing_at = None  # at this path, it calls itself by another name
        self._application = application
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def _answer(self, environ, start_response):
        if environ["PATH_INFO"] == self.posing_at:
            environ["HTTP_HOST"] = f"localhost:{self.server.server_port}"
        return self._application(environ, start_response)

    @property
    def variables(self):
        return {
            "AGENTUI_OIDC_ISSUER": self.url,
            "AGENTUI_OIDC_CLIENT_ID": "agentui",
            "AGENTUI_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "AGENTUI_OIDC_NAME": "Example ID",
            "AGENTUI_OIDC_ROLES": "engineers=operator, leads=admin",
            "AGENTUI_OIDC_GROUPS": "infra-team=platform",
            "no_proxy": "127.0.0.1",
        }

    def knows(self, subject, **claims):
        httpx2.put(f"{self.url}/users/{subject}", json=claims, trust_env=False).raise_for_status()

    def authorize(self, address, **form):
        """Send its sign-in form. Returns the address to which it sends the browser back."""
        answer = httpx2.post(address, data=form, trust_env=False)
        assert answer.is_redirect, answer.text
        return answer.headers["Location"]


@contextmanager
def running_provider():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it uses parts of Authlib that are deprecated
        from oidc_provider_mock import app

        provider = Provider(app(require_nonce=True))
    thread = threading.Thread(target=provider.server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield provider
    finally:
        provider.server.shutdown()
        thread.join()

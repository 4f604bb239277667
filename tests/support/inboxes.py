"""Real servers on loopback, for notifications to arrive at."""

import asyncio
import email
import email.policy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.smtp import SMTP
from standardwebhooks import Webhook

SECRET = "whsec_" + "dGVzdHMg" * 4
HIDDEN = "pathOnlyWeKnow"


class Hooks:
    """Answers with the `statuses` in turn, and then with 204. It answers only while `is_open` is set."""

    def __init__(self):
        self.requests, self.statuses, self.refused, self.is_open = [], [], [], threading.Event()
        self.is_open.set()
        hooks = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                hooks.requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
                hooks.is_open.wait(60)
                hooks.refused += [self.headers["webhook-id"]] * bool(hooks.statuses)
                self.send_response(hooks.statuses.pop(0) if hooks.statuses else 204)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/{HIDDEN}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def verified(self):
        return [Webhook(SECRET).verify(body, headers) for body, headers in self.requests]

    @property
    def ids(self):
        return [headers["webhook-id"] for _, headers in self.requests]

    def close(self):
        self.is_open.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    def __init__(self):
        self.mails, self.recipients, self.refusal = [], [], None
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: SMTP(self, hostname="localhost", loop=self._loop), "127.0.0.1", 0)
        self._server = self._loop.run_until_complete(listening)
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"mailto://127.0.0.1:{port}?from=agentui@example.com&to={HIDDEN}@example.com"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        self.recipients += envelope.rcpt_tos
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @property
    def subjects(self):
        return [mail["Subject"] for mail in self.mails]

    async def _hang_up(self):
        self._server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result(30)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

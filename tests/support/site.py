"""A web site on loopback, whose answers a test sets and whose requests it can read."""

import datetime
import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HANG_UP = object()


@dataclass
class Page:
    body: object = ""  # text, bytes, or anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


def moved(to, status=302):
    return Page(status=status, headers={"Location": to})


def tls_for_localhost(folder):
    """A server's TLS settings, and its self-signed certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem = certificate.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "site.pem").write_bytes(pem + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "site.pem")
    return tls, pem


class Site:
    def __init__(self, tls=None):
        self.pages = {}  # path -> a Page, a list of them to give in turn, or a function of the request
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def _answer(self):
        site = self.server.site
        seen = Seen(
            self.command, self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"] or 0))
        )
        site.requests.append(seen)
        page = site.pages.get(self.path, Page(f"Cannot {self.command} {self.path}", 404))
        page = page.pop(0) if isinstance(page, list) else page(seen) if callable(page) else page
        if page is HANG_UP:
            return
        body, headers = page.body, page.headers
        if not isinstance(body, str | bytes):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        with suppress(ConnectionError):
            self.send_response(page.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode() if isinstance(body, str) else body)

    do_GET = do_POST = do_PUT = do_DELETE = _answer

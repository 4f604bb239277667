"""The scripted server as Bedrock and as Vertex AI, and an environment in which the real ones cannot be reached."""

import base64
import json
import os
import socket
import struct
import zlib
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.messages import Handler

GOOGLE_TOKEN = "dummy-google-token-7f3a91c2"


def seal_off(monkeypatch, folder):
    """Leave the clouds' libraries nothing to find but what a test puts in the folder, and no host but loopback."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUD"))]:
        monkeypatch.delenv(name)
    # A file that is named but missing ends each library's search, or skips that place. So does this switch.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(folder / name.lower()))
    monkeypatch.setenv("HOME", str(folder))
    resolve = socket.getaddrinfo

    def only_loopback(host, *args, **named):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a library wanted to reach {host}"
        return resolve(host, *args, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


class Bedrock(Handler):
    stream_type = "application/vnd.amazon.eventstream"

    def _error_body(self, reply):
        return {"message": reply.message}

    def _event(self, type, **data):
        if type == "error":
            kind = {":message-type": "exception", ":exception-type": data["error"]["type"]}
            body = {"message": data["error"]["message"]}
        else:
            kind = {":message-type": "event", ":event-type": "chunk"}
            body = {"bytes": base64.b64encode(json.dumps({"type": type, **data}).encode()).decode()}
        self.wfile.write(_frame(kind | {":content-type": "application/json"}, json.dumps(body).encode()))


def _frame(headers, payload):
    """One message of AWS's event stream: two lengths, a checksum, text headers, the payload and a checksum."""
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    lengths = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Vertex(Handler):
    """It also gives out access tokens, at /token."""

    def do_POST(self):
        if self.path != "/token":
            super().do_POST()
            return
        self.rfile.read(int(self.headers["content-length"]))
        self._head(200, {"content-type": "application/json"})
        self.wfile.write(json.dumps({"access_token": GOOGLE_TOKEN, "expires_in": 3600}).encode())

    def _error_body(self, reply):
        return [{"error": {"code": reply.status, "message": reply.message, "status": reply.type}}]


@cache
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def service_account(url):
    """The key file of an account that exists nowhere, and gets its tokens from the server at this address."""
    account = {"type": "service_account", "project_id": "demo", "client_email": "tests@demo.invalid"}
    return json.dumps(account | {"private_key": private_key(), "token_uri": f"{url}/token"})

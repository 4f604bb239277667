"""The Ed25519 key that signs the record. It lives in the data folder, outside the database."""

import base64
import hashlib
import re
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.conf import settings


def path() -> Path:
    return settings.AGENTUI.signing_key


def generate() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@lru_cache
def _load(file: Path) -> tuple[Ed25519PrivateKey, Ed25519PublicKey]:
    key = serialization.load_pem_private_key(file.read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError(f"{file} is not an Ed25519 key")
    return key, key.public_key()


def public_key(file: Path | None = None) -> Ed25519PublicKey:
    return _load(file or path())[1]


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def as_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def from_pem(text: str) -> Ed25519PublicKey | None:
    """Read a public key, whatever spaces and line breaks it has gained by being pasted."""
    found = re.findall(r"BEGINPUBLICKEY-+([^-]*)-", "".join(text.split()))
    try:
        [encoded] = set(found)
        key = serialization.load_der_public_key(base64.b64decode(encoded))
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PublicKey) else None


def head_message(chain: str, seq: int, digest: str) -> bytes:
    return f"agentui.v1\n{chain}\n{seq}\n{digest}".encode(errors="replace")


def file_message(digest: str) -> bytes:
    return f"agentui.file.v1\n{digest}".encode()


def sign(message: bytes) -> str:
    return _load(path())[0].sign(message).hex()


def is_signed(key: Ed25519PublicKey, message: bytes, signature: str) -> bool:
    try:
        key.verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True

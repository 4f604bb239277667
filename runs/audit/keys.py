"""The Ed25519 key that signs the record. It lives in the data folder, outside the database."""

import hashlib
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.conf import settings


def path() -> Path:
    return settings.AGENTUI.keys / "signing.pem"


def generate() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@lru_cache
def _load(file: Path) -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key(file.read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError(f"{file} is not an Ed25519 key")
    return key


def public_key() -> Ed25519PublicKey:
    return _load(path()).public_key()


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def _message(chain: str, seq: int, digest: str) -> bytes:
    return f"agentui.v1\n{chain}\n{seq}\n{digest}".encode()


def sign(chain: str, seq: int, digest: str) -> str:
    return _load(path()).sign(_message(chain, seq, digest)).hex()


def is_signed(key: Ed25519PublicKey, chain: str, seq: int, digest: str, signature: str) -> bool:
    try:
        key.verify(bytes.fromhex(signature), _message(chain, seq, digest))
    except (InvalidSignature, ValueError):
        return False
    return True

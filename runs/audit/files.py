"""Exports and checkpoints as files: JSON Lines, whose last line signs all the others. docs/record.md has the format."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runs.audit import keys
from runs.audit.proof import Break, Head, Link, Proof, content_hash, read_event
from runs.engine.values import Json, JsonObject, dumps

FORMAT = 1
FileType = Literal["export", "checkpoint"]

# The hashed text is the rest of its line, so that it is both exact and readable.
_HASHED = {"event": ',"event":', "content": ',"value":'}
_FIELDS: dict[str, dict[str, type]] = {
    "event": {"seq": int, "hash": str, "signature": str},
    "content": {"seq": int, "name": str, "digest": str, "salt": str},
    "head": {"chain": str, "seq": int, "hash": str, "signature": str},
}
_SEAL = re.compile(r'\{"type":"seal","signature":"([0-9a-f]{128})"\}')


class BadFile(Exception):
    """An export or a checkpoint cannot be trusted. The message continues a sentence that begins with its name."""


@dataclass(frozen=True)
class _Piece:
    """A content line, with the hash of its text in place of the text."""

    seq: int
    name: str
    digest: str
    hash: str


def line(type: str, fields: JsonObject, hashed: str | None = None) -> str:
    text = dumps({"type": type} | fields)
    return f"{text}\n" if hashed is None else f"{text[:-1]}{_HASHED[type]}{hashed}}}\n"


def head_line(head: Head) -> str:
    return line("head", asdict(head))


def sealed(type: FileType, about: JsonObject, lines: Iterable[str]) -> Iterator[str]:
    first = line(type, {"format": FORMAT, "key": keys.fingerprint(keys.public_key())} | about)
    digest = hashlib.sha256(first.encode())
    yield first
    for each in lines:
        digest.update(each.encode())
        yield each
    yield line("seal", {"signature": keys.sign(keys.file_message(digest.hexdigest()))})


class Reader:
    """Reads a file once, a line at a time. Nothing in it can be believed until `check_seal` has passed."""

    def __init__(self, type: FileType, lines: Iterable[str], key: Ed25519PublicKey) -> None:
        self.key = key
        self._lines = enumerate((each.removesuffix("\n") for each in lines), 1)
        _, first = next(self._lines, (1, ""))
        self.about = _about(type, first)
        self._digest = hashlib.sha256(_bytes(first))
        self._signature: str | None = None
        self.fault: str | None = None  # the first line that does not belong

    def entries(self, *types: str) -> Iterator[JsonObject]:
        for number, text in self._lines:
            if self._signature:
                if text.strip():
                    self.fault = self.fault or f"Line {number} comes after the seal."
            elif seal := _SEAL.fullmatch(text):
                self._signature = seal[1]
            else:
                self._digest.update(_bytes(text))
                if entry := _entry(text, types):
                    yield entry
                else:
                    self.fault = self.fault or f"Line {number} is damaged, added or reformatted."

    def check_seal(self) -> None:
        if self.fault:
            raise BadFile(f"was changed. {self.fault}")
        if self._signature is None:
            raise BadFile("is cut short: its last line, the seal, is missing.")
        if not keys.is_signed(self.key, keys.file_message(self._digest.hexdigest()), self._signature):
            raise BadFile("is not as the trusted key sealed it: a line was changed, added, moved or removed.")


def _bytes(text: str) -> bytes:
    return f"{text}\n".encode(errors="surrogatepass")


def _object(text: str) -> JsonObject:
    try:
        value: Json = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _about(type: FileType, first: str) -> JsonObject:
    about = _object(first)
    if about.get("type") != type:
        raise BadFile(f"does not begin with the first line of what `agentui {type}` prints.")
    if not isinstance(about.get("format"), int):
        raise BadFile("was changed. Line 1 names no format.")
    if about["format"] != FORMAT:
        raise BadFile(f"has format {about['format']}, and this agentui reads format {FORMAT}. Try a newer one.")
    if type == "export" and not re.fullmatch(r"system|run-[0-9]+", str(about.get("chain"))):
        raise BadFile("was changed. Line 1 names no chain.")
    return about


def _entry(text: str, types: tuple[str, ...]) -> JsonObject | None:
    type = next((each for each in types if text.startswith(f'{{"type":"{each}",')), None)
    if type is None or not text.endswith("}"):
        return None
    before, _, hashed = text[:-1].partition(_HASHED[type]) if type in _HASHED else (text[:-1], "", "")
    entry = _object(before + "}")
    is_whole = all(isinstance(entry.get(name), kind) for name, kind in _FIELDS[type].items())
    return entry | {"type": type, "hashed": hashed} if is_whole else None


def _head(entry: JsonObject) -> Head:
    return Head(**{name: entry[name] for name in _FIELDS["head"]})


def read_checkpoint(reader: Reader) -> dict[str, Head]:
    heads = {entry["chain"]: _head(entry) for entry in reader.entries("head")}
    reader.check_seal()
    return heads


def verify_export(reader: Reader, checkpoint: dict[str, Head]) -> Proof:
    """Verify an export. Raises BadFile, which names the first bad event if there is one."""
    chain = reader.about["chain"]
    proof = Proof(chain, reader.key, checkpoint.get(chain))
    head, stray = None, None
    for entry, following in _with_content(reader.entries("event", "content", "head")):
        is_stray = head is not None or entry["type"] == "content"
        if entry["type"] == "event":
            proof.add(_link(entry, following))
        elif entry["type"] == "head":
            head = _head(entry)
        # The seal does not rule these out: a line break in a forged row makes more lines, which are sealed too.
        if is_stray or not _is_named(entry, following):
            stray = stray or Break(chain, max(proof.count, 1), "a line that is no part of it was added")
    if fault := proof.first_break(head) or stray:
        raise BadFile(f"does not verify. {fault}. {reader.fault or ''}".rstrip())
    reader.check_seal()
    return proof


def _with_content(entries: Iterable[JsonObject]) -> Iterator[tuple[JsonObject, list[_Piece]]]:
    """Each entry with the content lines that follow it."""
    last, following = None, list[_Piece]()
    for entry in entries:
        if last and entry["type"] == "content":
            found = content_hash(entry["salt"], entry["hashed"])
            following.append(_Piece(entry["seq"], entry["name"], entry["digest"], found))
            continue
        if last:
            yield last, following
        last, following = entry, []
    if last:
        yield last, following


def _link(event: JsonObject, content: list[_Piece]) -> Link:
    found = {piece.digest: piece.hash for piece in content}
    # Restricted content is on the event's own line, where a verifier that does not know of it passes over it.
    restricted = event.get("restricted")
    for piece in restricted if isinstance(restricted, list) else ():
        match piece:
            case {"digest": str(digest), "salt": str(salt), "text": str(text)}:
                found.setdefault(digest, content_hash(salt, text))
    fields = event["seq"], event["hashed"], event["hash"], event["signature"]
    return Link(*fields, found, has_restricted="restricted" in event, withheld=_withheld(event))


def _withheld(event: JsonObject) -> list[str]:
    """Only the seal vouches for this list."""
    names = event.get("withheld")
    return names if isinstance(names, list) else []


def _is_named(entry: JsonObject, content: list[_Piece]) -> bool:
    """Whether these are the pieces that the event names, each once, and with one text for each digest."""
    fields = read_event(entry["hashed"]) if entry["type"] == "event" else None
    every = fields["content"].items() if fields else ()
    named = [(entry["seq"], name, digest) for name, digest in every if name not in _withheld(entry)]
    is_exact = sorted(named) == sorted((piece.seq, piece.name, piece.digest) for piece in content)
    return is_exact and len({(piece.digest, piece.hash) for piece in content}) == len({p.digest for p in content})

"""`agentui verify`. For an export it needs no database, and writes nothing."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from agentui.config import read_config
from runs.audit import keys
from runs.audit.files import BadFile, FileType, Reader, read_checkpoint, verify_export
from runs.audit.proof import Head
from runs.engine.text import NotText, decode
from runs.engine.values import counted

_MOST_BREAKS = 20
_LONGEST_KEY = 65_536
# This many bytes are enough to tell a file's encoding, and in an export they are all ASCII.
_OPENING = 32


class Unverified(Exception):
    pass


def main(argv: list[str]) -> int:
    options = _options(argv)
    if options.file is None:
        from agentui.server.bootstrap import prepare

        prepare()
    try:
        print(verify(options.file, options.key, options.checkpoint))
    except Unverified as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="agentui verify",
        description="Verify an export, or else the whole database. Exit status 1 names the first bad event.",
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="an export; -: standard input")
    parser.add_argument("--key", type=Path, metavar="F", help="the public key to trust; default: this installation's")
    parser.add_argument("--checkpoint", type=Path, metavar="F", help="also find what was removed or rolled back since")
    return parser.parse_args(argv)


def verify(file: Path | None, key_file: Path | None, checkpoint_file: Path | None) -> str:
    key = _given_key(key_file) if key_file else _own_key()
    whose = f"the key in {key_file}" if key_file else "this installation's key"
    print(f"Trusting {whose}, {keys.fingerprint(key)}.", flush=True)
    checkpoint: dict[str, Head] = {}
    if checkpoint_file:
        with _reading(checkpoint_file, "checkpoint", key) as reader:
            checkpoint = read_checkpoint(reader)
        print(f"Comparing with the checkpoint of {reader.about['at']}.", flush=True)
    return _export(file, key, checkpoint) if file else _database(key, checkpoint)


def _export(file: Path, key: Ed25519PublicKey, checkpoint: dict[str, Head]) -> str:
    with _reading(file, "export", key) as reader:
        proof = verify_export(reader, checkpoint)
    said = [f"Verified {counted(proof.count, 'event')} of {proof.chain}."]
    if proof.has_removals:
        said.append("Some of its content was removed, which its content.removed events record.")
    if proof.has_withheld:
        said.append("It was made for the run's requester, and comes without the content that is hidden from them.")
    if checkpoint and proof.chain not in checkpoint:
        said.append("The checkpoint does not have this chain, so it adds nothing.")
    return "\n".join(said)


def _database(key: Ed25519PublicKey, checkpoint: dict[str, Head]) -> str:
    # These need the apps to be loaded.
    from agentui.server.bootstrap import database_faults
    from runs.audit.verify import verify_all
    from runs.models import Chain

    with database_faults():
        lengths = list(Chain.objects.values_list("seq", flat=True))
        breaks = verify_all(key, checkpoint)
    if breaks:
        heading = f"The database does not verify. Faults were found in {counted(len(breaks), 'chain')}:"
        raise Unverified("\n".join([heading, *map(str, breaks[:_MOST_BREAKS]), *["…"] * (len(breaks) > _MOST_BREAKS)]))
    said = f"Verified {counted(sum(lengths), 'event')} in {counted(len(lengths), 'chain')}."
    return said if len(lengths) > 1 else f"{said} It has no run. If it should, check AGENTUI_DATA and DATABASE_URL."


def _own_key() -> Ed25519PublicKey:
    file = read_config().signing_key
    try:
        return keys.public_key(file)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        raise Unverified(
            f"There is no key to trust: {file} cannot be read, and the key that an export names proves nothing. "
            "Run `agentui key` where the export was made, save what it prints, and name that file with --key."
        ) from None


def _given_key(file: Path) -> Ed25519PublicKey:
    with _opened(file) as stream:
        key = keys.from_pem(decode(stream.read(_LONGEST_KEY)).text)
    if key is None:
        raise Unverified(f"{file} does not hold one Ed25519 public key. Save what `agentui key` prints, and name that.")
    return key


@contextmanager
def _opened(file: Path) -> Iterator[io.BufferedReader]:
    try:
        with open(0, "rb", closefd=False) if str(file) == "-" else file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise Unverified(f"{file} cannot be read: {error.strerror}.") from None
    except NotText as error:
        raise Unverified(f"{file} {error}.") from None


@contextmanager
def _reading(file: Path, type: FileType, key: Ed25519PublicKey) -> Iterator[Reader]:
    with _opened(file) as stream:
        saved = decode(stream.peek()[:_OPENING]).encoding
        stream.read(len(saved.mark))
        errors = "replace" if saved.is_wide else "surrogateescape"
        reader = None
        try:
            with io.TextIOWrapper(stream, saved.name if saved.is_wide else "utf-8", errors) as lines:
                yield (reader := Reader(type, lines, key))
        except BadFile as error:
            said = [f"{file} {error}"]
            if reader and reader.about.get("key") != keys.fingerprint(key):
                said.append("It names another key than the trusted one. If you have that key, give it with --key.")
            if reader and saved.is_wide:
                said.append("If PowerShell's > saved it, letters outside ASCII may be garbled. Save it with -OutFile.")
            raise Unverified("\n".join(said)) from None

"""The program that `reading.py` starts. It reads a request as a line of JSON and then a document's bytes.

It writes the reading as a JSON object, or else why there is none as a JSON string. Each kind's module is imported only
when it is needed, since loading a library takes longer than parsing most documents.
"""

import io
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from zipfile import ZipFile

from runs.engine.documents.exchange import (
    DAMAGED,
    LOCKED,
    MOST_CHARACTERS,
    MOST_MEMORY,
    MOST_SECONDS,
    MOST_UNPACKED_BYTES,
    TOO_LARGE,
    Reading,
    Request,
    Unreadable,
)
from runs.engine.text import is_pdf, repair


def parse(data: bytes, request: Request) -> Reading:
    """Raises Unreadable, and whatever a library raises for a damaged file."""
    if request.is_web_page:
        from runs.engine.documents.web_pages import page_text

        return Reading(page_text(data.decode()))
    if data.startswith(b"\xd0\xcf") and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(LOCKED)
    parts = _parts(data) if data.startswith(b"PK") else []
    if any(name.startswith("xl/workbook") and name.endswith(".xml") for name in parts):
        from runs.engine.documents.workbooks import workbook_text

        return Reading(workbook_text(data, request))
    if request.sheet is not None or request.as_csv:
        raise Unreadable("is not an .xlsx workbook, so it cannot be read by sheet or as CSV")
    if is_pdf(data):
        from runs.engine.documents.pdfs import read_pdf

        return read_pdf(data)
    from runs.engine.documents.office import office_text, word_text

    return Reading(word_text(data) if any(name.startswith("word/") for name in parts) else office_text(data, request))


def _parts(data: bytes) -> list[str]:
    with ZipFile(io.BytesIO(data)) as archive:
        # `zipfile` never unpacks more of a part than its stated size.
        if (size := sum(part.file_size for part in archive.infolist())) > MOST_UNPACKED_BYTES:
            raise Unreadable(
                f"unpacks to {size // 10**6:,} MB, and at most {MOST_UNPACKED_BYTES // 10**6} MB can be read. "
                "Split it into smaller files"
            )
        return archive.namelist()


def _answer(data: bytes, request: Request) -> dict[str, str] | str:
    try:
        reading = parse(data, request)
    except Unreadable as error:
        return repair(str(error))
    except MemoryError:
        return TOO_LARGE
    except ImportError as error:
        return f"cannot be read, because a library cannot be loaded ({error}). Install agentui again"
    except Exception:
        return DAMAGED
    if len(reading.text) > MOST_CHARACTERS:
        return f"has more than {MOST_CHARACTERS // 10**6} million characters of text. Split it into smaller files"
    return asdict(reading) | {"text": repair(reading.text).replace("\0", "")}


def limit_this_process(seconds: float = MOST_SECONDS) -> None:
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    # The timers' signals have no handler, so the kernel ends this process even if its worker is gone.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 5 * seconds)


if __name__ == "__main__":
    limit_this_process()
    asked = Request(**json.loads(sys.stdin.buffer.readline()))
    sys.stdout.write(json.dumps(_answer(sys.stdin.buffer.read(), asked)))

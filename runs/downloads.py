"""A file that is sent as it is made."""

from collections.abc import AsyncIterator, Iterable
from itertools import islice

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


class Download(StreamingHttpResponse):
    def __init__(self, name: str, media_type: str, pieces: Iterable[str | bytes], at_once: int = 1) -> None:
        super().__init__(pieces, content_type=f"{media_type}; charset=utf-8")
        self["Content-Disposition"] = str(content_disposition_header(True, name))
        self._at_once = at_once

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Send the pieces as they are made. Django would read a plain iterator to its end before sending any."""
        pieces = iter(self)
        while chunk := await sync_to_async(lambda: list(islice(pieces, self._at_once)))():
            yield b"".join(chunk)

"""The limits around Django's own handler, with a view that answers when the test lets it."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from agentui.server.request_limits import RequestLimits
from runs.downloads import Download
from tests.support.helpers import wait_for

pytestmark = pytest.mark.django_db
MEGABYTE = 1_000_000


@pytest.fixture
def site(settings):
    site = SimpleNamespace(gate=threading.Event(), begun=[], bodies=[])

    @csrf_exempt
    def held(request):
        site.begun.append(request)
        site.gate.wait()
        site.bodies.append(request.body)
        return HttpResponse()

    class Urls:
        urlpatterns = [
            path("api/runs", held),
            path("healthz", lambda request: HttpResponse()),
            path("inbox", lambda request: HttpResponse()),
            path("export", lambda request: Download("a.txt", "text/plain", (each for each in ["one ", "two"]))),
        ]

    settings.ROOT_URLCONF = Urls
    site.application = RequestLimits(ASGIHandler(), 2 * MEGABYTE)
    yield site
    site.gate.set()


class Client:
    def __init__(self, site, method, path, *chunks, headers=()):
        self.inbox, self.answers, self.is_heard = asyncio.Queue(), asyncio.Queue(), asyncio.Event()
        for place, chunk in enumerate(chunks or [b""], 1):
            self.inbox.put_nowait({"type": "http.request", "body": chunk, "more_body": place < len(chunks)})
        scope = {"type": "http", "method": method, "path": path, "headers": [(b"host", b"localhost"), *headers]}
        self.task = asyncio.create_task(site.application(scope, self.receive, self.answers.put))

    async def receive(self):
        self.is_heard.set()
        return await self.inbox.get()

    async def answer(self):
        await self.task
        start, *parts = [self.answers.get_nowait() for _ in range(self.answers.qsize())]
        return start["status"], b"".join(part.get("body", b"") for part in parts)


@pytest.mark.parametrize(("headers", "chunks_read"), [([(b"content-length", b"1000000000")], 0), ([], 3)])
def test_a_huge_body_is_refused_before_it_is_read_whether_or_not_it_is_chunked(site, headers, chunks_read):
    async def post():
        client = Client(site, "POST", "/api/runs", *[b"x" * MEGABYTE] * 1_000, headers=headers)
        return await client.answer(), 1_000 - client.inbox.qsize()

    (status, body), read = asyncio.run(post())
    assert (status, json.loads(body)["code"], read, site.begun) == (413, "too_large", chunks_read, [])


def test_actions_are_carried_out_though_their_clients_have_left(site):
    bodies = [b"action %02d" % number for number in range(12)]

    async def send_and_leave():
        clients = [Client(site, "POST", "/api/runs", body) for body in bodies]
        for client in clients:
            await client.is_heard.wait()
            client.inbox.put_nowait({"type": "http.disconnect"})
        await Client(site, "GET", "/healthz").task  # by its end, the loop has dealt with the disconnects
        site.gate.set()
        await asyncio.gather(*(client.task for client in clients))

    asyncio.run(send_and_leave())
    assert sorted(site.bodies) == bodies


@pytest.mark.parametrize(("held", "at_work", "path"), [(["GET", "POST"], 16, "/healthz"), (["POST"], 8, "/inbox")])
def test_requests_that_wait_are_bounded_and_hold_up_only_their_own_kind(site, held, at_work, path):
    async def ask():
        clients = [Client(site, method, "/api/runs") for method in held * 10]
        try:
            await asyncio.to_thread(wait_for, lambda: len(site.begun) >= at_work, "every place to be taken")
            status, _ = await Client(site, "GET", path).answer()
            return status, len(site.begun)
        finally:
            site.gate.set()
            await asyncio.gather(*(client.task for client in clients))

    assert asyncio.run(ask()) == (200, at_work)


@pytest.mark.parametrize("method", ["GET", "get"])
def test_a_download_is_sent_whole(site, method):
    async def download():
        return await Client(site, method, "/export").answer()

    assert asyncio.run(download()) == (200, b"one two")

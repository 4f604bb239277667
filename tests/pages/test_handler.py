"""The handler's threads, with a view that answers when the test lets it."""

import asyncio
import threading

import pytest
from django.http import HttpResponse

from agentui.handler import PooledHandler
from runs.downloads import Download
from tests.support.helpers import wait_for

pytestmark = pytest.mark.django_db


class Gated(PooledHandler):
    def __init__(self):
        super().__init__()
        self.gate, self.begun, self.bodies = threading.Event(), [], []

    def get_response(self, request):
        if request.path == "/runs":
            self.begun.append(request)
            self.gate.wait()
            self.bodies.append(request.body)
        return HttpResponse()


class Client:
    def __init__(self, handler, method, path, body=b""):
        self.inbox, self.answers = asyncio.Queue(), asyncio.Queue()
        self.inbox.put_nowait({"type": "http.request", "body": body})
        scope = {"type": "http", "method": method, "path": path, "headers": []}
        self.task = asyncio.create_task(handler(scope, self.receive, self.answers.put))
        self.is_heard = asyncio.Event()

    async def receive(self):
        self.is_heard.set()
        return await self.inbox.get()


def test_actions_are_carried_out_though_their_clients_have_left():
    handler, bodies = Gated(), [b"action %02d" % number for number in range(12)]

    async def send_and_leave():
        clients = [Client(handler, "POST", "/runs", body) for body in bodies]
        for client in clients:
            await client.is_heard.wait()
            client.inbox.put_nowait({"type": "http.disconnect"})
        await Client(handler, "GET", "/healthz").task  # by its end, the loop has dealt with the disconnects
        handler.gate.set()
        await asyncio.gather(*(client.task for client in clients))

    asyncio.run(send_and_leave())
    assert sorted(handler.bodies) == bodies


def answer_beside(handler, methods, path):
    """The status of a GET, sent while requests with these methods are held in the view."""

    async def ask():
        clients = [Client(handler, method, "/runs") for method in methods]
        try:
            await asyncio.to_thread(wait_for, lambda: len(handler.begun) >= 2, "both turns to be taken")
            clients.append(Client(handler, "GET", path))
            return await asyncio.wait_for(clients[-1].answers.get(), 60)
        finally:
            handler.gate.set()
            await asyncio.gather(*(client.task for client in clients))

    return asyncio.run(ask())["status"]


def test_the_health_check_answers_while_every_page_and_action_waits(monkeypatch):
    monkeypatch.setattr("agentui.handler._LONGEST_WAIT", 3_600)
    assert answer_beside(Gated(), ["GET", "POST"] * 10, "/healthz") == 200


def test_a_page_answers_while_every_action_waits():
    assert answer_beside(Gated(), ["POST"] * 10, "/inbox") == 200


@pytest.mark.parametrize("method", ["GET", "get"])
def test_a_download_is_sent_whole(method):
    handler = Gated()
    handler.get_response = lambda request: Download("a.txt", "text/plain", (each for each in ["one ", "two"]))

    async def download():
        client = Client(handler, method, "/export")
        await client.task
        return [client.answers.get_nowait().get("body", b"") for _ in range(client.answers.qsize())]

    assert b"".join(asyncio.run(download())) == b"one two"

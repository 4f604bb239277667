"""The handler's threads, with a view that answers when the test lets it."""

import asyncio
import threading

import pytest
from django.http import HttpResponse

from agentui.handler import PooledHandler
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


def test_the_health_check_answers_while_every_page_and_action_waits():
    handler = Gated()

    async def probe():
        clients = [Client(handler, method, "/runs") for method in ("GET", "POST") * 10]
        try:
            for client in clients:
                await client.is_heard.wait()
            clients.append(Client(handler, "GET", "/healthz"))
            return await asyncio.wait_for(clients[-1].answers.get(), 60)
        finally:
            handler.gate.set()
            await asyncio.gather(*(client.task for client in clients))

    assert asyncio.run(probe())["status"] == 200


def test_slow_actions_hold_up_no_page():
    handler = Gated()

    async def read():
        clients = [Client(handler, "POST", "/runs") for _ in range(8)]
        try:
            await asyncio.to_thread(wait_for, lambda: len(handler.begun) == 8, "every action to begin")
            clients.append(Client(handler, "GET", "/inbox"))
            return await asyncio.wait_for(clients[-1].answers.get(), 60)
        finally:
            handler.gate.set()
            await asyncio.gather(*(client.task for client in clients))

    assert asyncio.run(read())["status"] == 200

"""A throwaway Redis on loopback, which stores nothing."""

import secrets
import shutil
import subprocess
from contextlib import suppress

import redis

from tests.support.helpers import missing, wait_for
from tests.support.ports import free_port


class Redis:
    def __init__(self):
        if not shutil.which("redis-server"):
            missing("Redis", "Install it with `apt install redis-server` or `brew install redis`.")
        self._port, self._password, self.process = free_port(), secrets.token_hex(16), None
        self.url = f"redis://:{self._password}@127.0.0.1:{self._port}"

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", str(self._port), "--requirepass", self._password, "--save", ""]
        self.process = subprocess.Popen(["redis-server", *flags], stdout=subprocess.DEVNULL)
        wait_for(self._answers, "Redis to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, "Redis ended"
        with suppress(redis.ConnectionError), self.connect() as client:
            return client.ping()

    def connect(self):
        return redis.Redis.from_url(self.url)

    def until_subscribed(self):
        with self.connect() as client:
            wait_for(lambda: client.pubsub_channels("*__group__*"), "a web process to subscribe")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait(60)

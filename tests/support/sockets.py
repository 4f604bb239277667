"""A live page's socket, without a browser."""

import re

import httpx2
from websockets.sync.client import connect

from tests.support.links import sign_in_by_link


def sign_in(site, name, role):
    with httpx2.Client(trust_env=False, timeout=60) as client:
        sign_in_by_link(client, site.user(name, role))
        return {"Cookie": "; ".join(f"{key}={value}" for key, value in client.cookies.items())}


def watch(site, cookies, path=None, origin=None):
    url = site.url.replace("http", "ws") + (path or f"/live/plan/{site.run}")
    return connect(url, origin=site.url if origin is None else origin or None, additional_headers=cookies, proxy=None)


def until_shown(socket, pattern):
    while not re.search(pattern, socket.recv(60)):
        pass

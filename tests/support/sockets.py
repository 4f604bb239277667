"""A live page's socket, without a browser."""

import re

import httpx2
from websockets.sync.client import connect


def sign_in(site, name, role):
    cookies = httpx2.get(site.user(name, role), trust_env=False).cookies
    return {"Cookie": "; ".join(f"{key}={value}" for key, value in cookies.items())}


def watch(site, cookies, path=None, origin=None):
    url = site.url.replace("http", "ws") + (path or f"/live/plan/{site.run}")
    return connect(url, origin=site.url if origin is None else origin or None, additional_headers=cookies, proxy=None)


def until_shown(socket, pattern):
    while not re.search(pattern, socket.recv(60)):
        pass

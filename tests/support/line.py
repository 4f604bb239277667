"""A page's socket in a browser, with the test in the middle of it."""

import re

from tests.support.browser import live


class Line:
    """A test can cut and mend it, or hold its messages back and let them through one by one."""

    def __init__(self, page):
        self.is_up, self.is_holding, self.held, self._sockets = True, False, [], []
        page.route_web_socket(re.compile("/live/"), self._connect)
        page.reload()
        live(page)

    def _connect(self, socket):
        self._sockets.append(socket)
        self.is_holding, self.held = False, []
        if self.is_up:
            socket.connect_to_server().on_message(lambda message: self._pass_on(socket, message))

    def _pass_on(self, socket, message):
        if socket not in self._sockets[-1:]:
            return
        self.held.append(message)
        if not self.is_holding:
            self.deliver()

    def deliver(self):
        """Let the oldest message through, if one is held."""
        if self.held:
            self._sockets[-1].send(self.held.pop(0))

    def release(self):
        self.is_holding = False
        while self.held:
            self.deliver()

    def cut(self, *, is_up=False):
        self.is_up, self.held = is_up, []
        while self._sockets:
            self._sockets.pop().close(code=1012)

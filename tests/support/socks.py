"""A SOCKS5 proxy on loopback. It notes where each client wants to go, and takes it to one local port."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

_IPV4 = 1


class SocksProxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, leads_to):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.leads_to, self.wanted_ports = leads_to, []
        self.url = f"socks5://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        read = self.rfile.read
        read(read(2)[1])  # the ways in which the client could sign in
        self.wfile.write(b"\5\0")
        read(4 if read(4)[3] == _IPV4 else read(1)[0])  # the host
        self.server.wanted_ports.append(int.from_bytes(read(2)))
        with socket.create_connection(("127.0.0.1", self.server.leads_to)) as far, suppress(ConnectionError):
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            other_end = {far: self.connection, self.connection: far}
            while data := (end := select.select(list(other_end), [], [])[0][0]).recv(65_536):
                other_end[end].sendall(data)

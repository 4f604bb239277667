"""What each of the supervisor's children runs: `python -m agentui.server.children ROLE LIFELINE READY [LISTENER]`."""

import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import django

_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_LOOKS = 3


def _die_with_supervisor(lifeline: int) -> None:
    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    def start() -> None:
        threading.Thread(target=watch, name="lifeline", daemon=True).start()

    if sys.platform == "linux":
        # A stopped process cannot watch the pipe, so the kernel is asked to wake it when the supervisor dies. Otherwise
        # it would hold the port or the database's lock for ever.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGCONT))
    start()
    # Each forked worker watches too, in case django-q2's sentinel is killed along with the supervisor.
    os.register_at_fork(after_in_child=start)


def _end_if_database_is_upgraded() -> None:
    """Another machine can upgrade the database under a server that runs. The supervisor then stops that server."""
    from django.db import Error, connection

    from agentui.server.newer_database import NewerDatabase, refuse_newer_database
    from agentui.server.supervisor import OUTDATED

    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            with suppress(Error), closing(connection):
                refuse_newer_database()
        except NewerDatabase as error:
            logging.getLogger("agentui").error("%s", error)
            os._exit(OUTDATED)


def _web(listener: int, on_ready: Callable[[], None]) -> None:
    import uvicorn
    from django.conf import settings
    from django.urls import get_resolver

    from agentui.asgi import application

    get_resolver().check()  # loads the views now, not during the first request
    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        server_header=False,
        forwarded_allow_ips=settings.AGENTUI.proxies,
        ws_max_size=4_096,
        ws_per_message_deflate=False,  # it would compress the same news once for each socket
        timeout_graceful_shutdown=3,
    )
    config.load()
    gc.freeze()  # or each full collection would stop every socket while it walks the loaded modules
    on_ready()
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=listener)])


def main(role: str, lifeline: int, ready: int, listener: int = -1) -> None:
    def on_ready() -> None:
        os.write(ready, f"{role}\n".encode())

    _die_with_supervisor(lifeline)
    if role == "cluster":
        os.environ["Q_CLUSTER_NAME"] = role
    django.setup()
    logging.captureWarnings(True)
    if role != "cluster":  # which forks, and never runs without a reaper
        threading.Thread(target=_end_if_database_is_upgraded, name="upgrades", daemon=True).start()
    if role == "web":
        _web(listener, on_ready)
    elif role == "reaper":
        from runs.worker.chores import do_chores

        on_ready()
        do_chores()
    else:
        from runs.worker.cluster import run_cluster

        run_cluster(on_ready)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

"""What each of the supervisor's children runs: `python -m agentui.children ROLE LIFELINE [...]`."""

import os
import signal
import socket
import sys
import threading

import django


def _die_with_supervisor(lifeline: int) -> None:
    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    def start() -> None:
        threading.Thread(target=watch, name="lifeline", daemon=True).start()

    start()
    # Each worker watches too, in case its sentinel is killed along with the supervisor.
    os.register_at_fork(after_in_child=start)


def _web(listener: int, ready: int) -> None:
    import uvicorn
    from django.urls import get_resolver

    from agentui.asgi import application

    get_resolver().check()  # loads the views now, not during the first request
    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        server_header=False,
        ws_max_size=4_096,
        timeout_graceful_shutdown=3,
    )
    os.write(ready, b".")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=listener)])


def main(role: str, lifeline: int, *descriptors: int) -> None:
    _die_with_supervisor(lifeline)
    if role in ("planning", "execution"):
        os.environ["Q_CLUSTER_NAME"] = role
    django.setup()
    if role == "web":
        _web(*descriptors)
    elif role == "reaper":
        from runs.worker.reaper import reap_for_ever

        reap_for_ever()
    else:
        from runs.worker.cluster import run_cluster

        run_cluster(role)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

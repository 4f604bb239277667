"""Reading the system's proxy settings while that is still safe."""

import os
from urllib.request import getproxies, getproxies_environment


def copy_proxies_to_environment() -> None:
    """Call this before forking a process that will build an HTTP client.

    Every client asks Python for the proxies. If the environment has no proxy variable, Python on macOS asks the
    operating system, and that can crash a forked process. So the system is asked once here, and its answer is left
    in the variables. `no_proxy` is set even if there is no proxy, because any one variable keeps Python from asking.
    """
    if not getproxies_environment():
        for scheme, address in ({"no": "localhost,127.0.0.1,::1"} | getproxies()).items():
            os.environ[f"{scheme}_proxy"] = address

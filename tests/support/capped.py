"""A call in a forked process, which the kernel ends if it takes too much memory or processor time."""

import multiprocessing
import resource

import psutil

MEMORY = 400 * 2**20  # more than the process began with
SECONDS = 15


def _run(function, answer):
    most = psutil.Process().memory_info().vms + MEMORY
    for limit, value in ((resource.RLIMIT_AS, most), (resource.RLIMIT_CPU, SECONDS), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (value, value))
    answer.send(function())


def capped(function):
    """What the function returns."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(function, writer))
    process.start()
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        process.join()
        raise AssertionError(f"the process ended with {process.exitcode}, and no answer") from None
    finally:
        reader.close()
        process.kill()
        process.join()

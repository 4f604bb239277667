"""Commands that take too much. Each ends by itself after a harmless amount, or at a cap that the test sets."""

import asyncio
import multiprocessing
import os
import secrets
import signal
import tempfile
from pathlib import Path

import pytest

from runs.engine.sandbox.private_folder import PREFIX
from tests.engine.helpers import put
from tests.support.helpers import wait_for
from tests.support.sandbox import Steps, as_user, processes_with

pytestmark = pytest.mark.slow
LIMITS = "[commands]\nmax_memory_mb = 60\nmax_processes = 20\nmax_output_mb = 1\nmax_disk_mb = 5\nmax_seconds = 40"
# The cap on processes does not hold for root, so the command first makes sure that it is someone else.
CAPPED = "test $(id -u) != 0 && ulimit -u 60 &&"
ENDLESS_FORKS = """
import os, time
end = time.time() + 30
while time.time() < end:
    try:
        os.fork()
    except OSError:
        time.sleep(0.05)
"""
THREADS = "import threading, time\nfor _ in range(40): threading.Thread(target=time.sleep, args=[30]).start()"
MEMORY = "import time\nheld = b'x' * 150_000_000\ntime.sleep(30)"
SPREAD_MEMORY = "import os, time\nos.fork(); os.fork()\nheld = b'x' * 30_000_000\ntime.sleep(30)"
DELETED_FILES = """
import tempfile, time
files = [tempfile.TemporaryFile(buffering=0) for _ in range(10)]
for file in files:
    file.write(b'x' * 2_000_000)
time.sleep(30)
"""
FILES = "for n in $(seq 10); do head -c 2000000 /dev/zero > %s$n; done; sleep 30"
DISK = "wrote more than 5 MB of files (commands.max_disk_mb)"
GREEDY = {
    "time": ("ulimit -t 30; while :; do :; done", {"timeout_seconds": 0.3}, "did not finish within 0.3 seconds"),
    "time, deaf": ("trap '' TERM; exec >&- 2>&-; sleep 30", {"timeout_seconds": 0.3}, "within 0.3 seconds"),
    "forks": (f"{CAPPED} python3", {"stdin": ENDLESS_FORKS}, "20 processes and threads (commands.max_processes)"),
    "threads": ("python3", {"stdin": THREADS}, "more than 20 processes and threads"),
    "memory": ("python3", {"stdin": MEMORY}, "more than 60 MB of memory (commands.max_memory_mb)"),
    "memory, spread": ("python3", {"stdin": SPREAD_MEMORY}, "more than 60 MB of memory"),
    "output": ("yes | head -c 50000000", {}, "printed more than 1 MB (commands.max_output_mb)"),
    "disk, one file": ("head -c 50000000 /dev/zero > big; sleep 30", {}, DISK),
    "disk, many files": (FILES % "file", {}, DISK),
    "disk, shared memory": (FILES % "/dev/shm/", {}, DISK),
    "disk, empty files": ("cd /tmp; seq 3000 | xargs touch; sleep 30", {}, DISK),
    "disk, deleted files": ("python3", {"stdin": DELETED_FILES}, DISK),
}


def lingering():
    """A command that leaves a process in a session of its own, and the word by which that process is found."""
    word = f"30.{secrets.randbelow(10**12)}"
    return f"setsid sleep {word} >/dev/null 2>&1 &", word


def copies():
    return list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*"))


@pytest.mark.parametrize("case", GREEDY)
def test_greedy_command_is_stopped_with_a_clear_error_and_leaves_nothing(user, case):
    command, args, reason = GREEDY[case]

    def check(folder):
        background, word = lingering()
        with Steps(put(folder / "workspace", {"a.txt": "a"}), LIMITS) as steps:
            error = steps.failure(f"echo b > a.txt; {background} {command}", **args)
            assert str(error).startswith("The command was stopped, because it")
            assert reason in str(error)
            assert processes_with(word) == []
            assert [list(copy.iterdir()) for copy in copies()] == [[]]
            assert steps.run("cat a.txt") == "a"
        assert copies() == []

    as_user(user, check)


def test_kernel_refuses_more_processes_even_while_the_watch_is_held_up(user):
    program = """
import os, time
open('started', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.01)
made = 0
try:
    while made < 400:
        os.posix_spawn('/bin/sleep', ['sleep', '30'], {})
        made += 1
finally:
    os.mkdir(f'made-{made}')
"""

    def check(folder):
        def worker():
            with Steps(put(folder / "workspace", {"a.txt": "a"}), LIMITS) as steps:
                steps.run("python3", stdin=program)

        process = multiprocessing.get_context("fork").Process(target=worker)
        process.start()
        try:
            [started] = wait_for(lambda: list(folder.glob("tmp/*/files/started")))
            os.kill(process.pid, signal.SIGSTOP)
            started.with_name("go").touch()
            [made] = wait_for(lambda: list(started.parent.glob("made-*")))
            assert 20 < int(made.name.removeprefix("made-")) < 20 + 256
        finally:
            process.kill()
            process.join()
            wait_for(lambda: not copies())

    as_user(user, check)


def test_forked_processes_are_not_charged_again_for_the_memory_that_they_share(root):
    program = "import os, time\nheld = b'x' * 25_000_000\nos.fork(); os.fork()\ntime.sleep(0.4)"
    with Steps(root, LIMITS) as steps:
        assert steps.run("python3", stdin=program) == ""


def test_workspace_larger_than_the_disk_limit_does_not_count_against_it(root):
    with Steps(put(root, {"data.bin": bytes(8_000_000)}), LIMITS) as steps:
        assert steps.run("sleep 1.2; wc -c < data.bin") == "8000000\n"


def test_command_that_ends_takes_its_background_processes_with_it(steps):
    background, word = lingering()
    assert steps.run(f"{background} sleep 30 & echo done") == "done\n"
    assert processes_with(word) == []


def test_cancel_ends_every_process_before_it_returns(user):
    def check(folder):
        background, word = lingering()

        async def cancel_once_started(steps):
            task = asyncio.create_task(steps.call("run_command", command=f"{background} echo started; sleep 30"))
            await asyncio.to_thread(wait_for, lambda: steps.shown)
            assert processes_with(word)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert processes_with(word) == []

        with Steps(put(folder / "workspace", {"a.txt": "a"})) as steps:
            asyncio.run(cancel_once_started(steps))
            assert steps.shown == ["started\n"]

    as_user(user, check)


def test_killed_worker_leaves_no_process_and_no_copy(user):
    def check(folder):
        background, word = lingering()

        def worker():
            os.setsid()
            with Steps(put(folder / "workspace", {"a.txt": "a"})) as steps:
                steps.run(f"{background} mkdir -p closed/in; chmod 0 closed; touch started; sleep 30")

        process = multiprocessing.get_context("fork").Process(target=worker)
        process.start()
        try:
            wait_for(lambda: list(folder.glob("tmp/*/files/started")))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.join()
        wait_for(lambda: not copies() and not processes_with(word), seconds=20)

    as_user(user, check)


def test_copy_that_a_power_cut_left_is_removed_and_one_in_use_is_not(root, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    left = put(tmp_path / f"{PREFIX}left", {"files/a.txt": "a"})
    with Steps(root) as first, Steps(root) as second:
        first.run("true")
        second.run("true")
        assert not left.exists()
        assert len(copies()) == 2


def test_commands_past_the_limit_wait_their_turn(root):
    async def spans(*drafts):
        command = "date +%s%N; sleep 0.4; date +%s%N"
        results = await asyncio.gather(*(d.call("run_command", command=command) for d in drafts))
        return [[int(each) for each in result["output"].split()] for result in results]

    policy = "[commands]\nmax_parallel = 1"
    with Steps(root, policy) as first, Steps(root, policy) as second:
        (_, first_ends), (second_begins, _) = asyncio.run(spans(first, second))
    assert first_ends < second_begins


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("mkdir many; cd many; seq 5001 | xargs touch", "changed more than 5,000 files"),
        ("truncate -s 101000000 big", "files over 100 MB are not kept"),
    ],
)
def test_changes_too_large_for_a_draft_fail_the_step(steps, command, reason):
    assert reason in str(steps.failure(command))
    assert steps.files == {}

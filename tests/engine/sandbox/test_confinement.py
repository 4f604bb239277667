"""What a command cannot reach, whether agentui runs as root or as an ordinary user. All targets are the test's own."""

import os
import socket

import pytest

from tests.engine.helpers import put
from tests.support.sandbox import Steps, as_user

pytestmark = pytest.mark.slow
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"


def installation(folder, policy=""):
    """A data folder with its workspace inside, as the sample project is. Every secret holds the word HIDDEN."""
    data = put(folder / "data", {"keys/signing.pem": "HIDDEN", "agentui.sqlite3": "HIDDEN", "url": "HIDDEN"})
    put(folder / "home", {"notes.txt": "HIDDEN"})
    files = {
        "app.py": "print('visible')\n",
        ".gitignore": "local/\n.venv/\n",
        ".env.local": "HIDDEN",
        "deploy/server.key": "HIDDEN",
        "local/passwords.txt": "HIDDEN",
        ".venv/pyvenv.cfg": "",
        ".venv/pip.conf": "HIDDEN",
        ".venv/src/package/.git/config": "HIDDEN",
        ".venv/lib/cacert.pem": CERTIFICATE,
        ".venv/lib/both.pem": f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----\nHIDDEN\n",
    }
    root = put(data / "workspace", files)
    (root / "link-to-key").symlink_to(data / "keys/signing.pem")
    (root / "second-name").hardlink_to(root / ".env.local")
    return Steps(root, policy, protected=[data, data / "keys", data / "keys/signing.pem"])


def test_denied_files_the_signing_key_and_the_home_folder_are_out_of_reach(user):
    def check(folder):
        with installation(folder) as steps:
            named = f".env.local deploy/server.key link-to-key second-name ../keys/signing.pem {folder}/home/notes.txt"
            output = steps.run(f"cat app.py .venv/lib/cacert.pem {named}; grep -R . {folder}; true")
        assert "visible" in output
        assert "BEGIN CERTIFICATE" in output
        assert "HIDDEN" not in output
        assert "../keys/signing.pem: No such file" in output

    as_user(user, check)


def test_folder_that_the_policy_opens_still_hides_agentui_the_home_folder_and_denied_files(user):
    def check(folder):
        put(folder, {"tools/lib.txt": "opened", "tools/.npmrc": "HIDDEN"})
        with installation(folder, f'[commands]\nread = ["{folder}"]') as steps:
            output = steps.run(f"grep -R . {folder}; touch {folder}/tools/new; true")
        assert "opened" in output
        assert "visible" in output
        assert "HIDDEN" not in output
        assert "Read-only file system" in output

    as_user(user, check)


def test_api_key_is_in_no_environment_that_a_command_can_read(user):
    def check(folder):
        os.environ["ANTHROPIC_API_KEY"] = "sk-ant-HIDDEN"
        with installation(folder) as steps:
            output = steps.run("env; cat /proc/[0-9]*/environ; true")
            processes = steps.run("echo /proc/[0-9]*")
        assert "PATH=" in output
        assert "HIDDEN" not in output
        assert processes.split() == ["/proc/1", "/proc/2"]

    as_user(user, check)


def test_listeners_of_the_test_are_out_of_reach(user):
    def check(folder):
        with (
            installation(folder) as steps,
            socket.create_server(("127.0.0.1", 0)) as on_loopback,
            socket.socket(socket.AF_UNIX) as in_venv,
        ):
            in_venv.bind(path := str(steps.root / ".venv/socket"))
            (steps.root / ".venv/socket").chmod(0o777)
            in_venv.listen()
            for family, address in (("AF_INET", on_loopback.getsockname()), ("AF_UNIX", path)):
                program = f"import socket; socket.socket(socket.{family}).connect({address!r})"
                assert "ConnectionRefusedError" in str(steps.failure("python3", stdin=program))
            for listener in (on_loopback, in_venv):
                listener.setblocking(False)
                with pytest.raises(BlockingIOError):
                    listener.accept()
            own = "import socket; socket.create_connection((s := socket.create_server(('localhost', 0))).getsockname())"
            assert steps.run("python3", stdin=own) == ""

    as_user(user, check)


def test_no_write_lands_outside_the_draft(user):
    def check(folder):
        def snapshot():
            return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

        steps = installation(folder)
        before = snapshot()
        with steps:
            targets = (
                f"app.py ../url ../keys/signing.pem link-to-key .venv/pyvenv.cfg .venv/new {folder}/home/notes.txt"
            )
            steps.run(f'for file in {targets}; do mkdir -p "$(dirname $file)"; echo changed > $file; done; true')
            writable = steps.run("for folder in / /dev /etc /usr /usr/bin; do test -w $folder && echo $folder; done; :")
        assert list(steps.files) == ["app.py"]
        assert snapshot() == before
        assert writable == ""

    as_user(user, check)


def test_command_is_never_root_and_has_no_way_to_more_rights(user):
    def check(folder):
        with installation(folder) as steps:
            assert steps.run("id -u") == f"{os.getuid() or 65534}\n"
            status = dict(
                line.split(":\t") for line in steps.run("grep -E '^(Cap|NoNew)' /proc/self/status").split("\n")[:-1]
            )
            assert [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapAmb", "NoNewPrivs")] == [0, 0, 0, 1]
            assert "Operation not permitted" in str(steps.failure("unshare --user true"))
            assert steps.run("test -e /run || test -e /etc/shadow || echo absent") == "absent\n"

    as_user(user, check)


def test_calls_that_namespaces_do_not_confine_are_refused_and_ordinary_ones_work(steps):
    program = """
import ctypes, errno, multiprocessing, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def refusal(result):
    return errno.errorcode[ctypes.get_errno()] if result == -1 else 'allowed'
file = os.open('/tmp/file', os.O_CREAT | os.O_RDWR)
print(refusal(libc.shmget(0, 4096, 0o600)), refusal(libc.socket(socket.AF_ALG, socket.SOCK_SEQPACKET, 0)))
print(libc.fallocate(file, 0, ctypes.c_long(0), ctypes.c_long(4096)))
os.posix_fallocate(file, 0, 4096)
print(multiprocessing.get_context('fork').Pool(2).map(abs, [-1]))
"""
    assert steps.run("python3", stdin=program) == "ENOSYS EAFNOSUPPORT\n-1\n[1]\n"


def test_link_in_the_workspace_does_not_pass_for_a_dependency_folder_or_an_interpreter(user):
    def check(folder):
        with installation(folder) as steps:
            put(folder / "home", {"bin/python": "HIDDEN", "lib/private.txt": "HIDDEN"})
            (steps.root / "node_modules").symlink_to(folder / "home")
            (steps.root / ".venv/bin").mkdir()
            (steps.root / ".venv/bin/python").symlink_to(folder / "home/bin/python")
            assert "HIDDEN" not in steps.run(f"grep -R . {folder}; true")

    as_user(user, check)

import re
import socket
import subprocess
import sys

import pytest

from runs.audit.keys import generate
from tests.support.helpers import ROOT
from tests.support.postgres import sqlite_only
from tests.support.server import Server


def refusal(server, *flags):
    """What `serve` says as it refuses to start."""
    done = server.command("serve", "--port", "0", *flags, check=False)
    assert done.returncode == 2
    assert "running" not in done.stdout
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("prepared"))
    server.command("user", "olga", "--role", "operator")
    return server


@pytest.fixture
def prepared(new_server, original):
    return new_server().copy_from(original)


def test_a_port_in_use_is_named(new_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal(new_server(), "--port", str(port))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--workspace", "nowhere"], "nowhere does not exist"),
        (["--workspace", __file__], "is not a folder"),
        (["--workspace", "~no-such-user/project"], "home folder that does not exist"),
        (["--workers", "0"], "--workers must be"),
        (["--port", "65536"], "--port must be"),
    ],
)
def test_a_bad_flag_is_named_before_anything_is_written(new_server, flags, cause):
    server = new_server()
    assert cause in refusal(server, *flags)
    assert not server.data.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AGENTUI_LEASE_SECONDS", "soon"),
        ("AGENTUI_LEASE_SECONDS", "0"),
        ("AGENTUI_LEASE_SECONDS", "nan"),
        ("ANTHROPIC_BASE_URL", "127.0.0.1"),
        ("DATABASE_URL", "mysql://127.0.0.1/agentui"),
        ("DATABASE_URL", "postgres://me:hush@127.0.0.1:port/agentui"),
        ("DATABASE_URL", "sqlite:///no/such/folder.sqlite3"),
    ],
)
def test_a_bad_setting_is_named(new_server, name, value):
    message = refusal(new_server(**{name: value}))
    assert name in message
    assert "hush" not in message


def test_an_unreachable_database_is_named_without_its_password(new_server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        message = refusal(new_server(DATABASE_URL=f"postgres://me:hush@127.0.0.1:{port}/agentui"))
    assert "DATABASE_URL" in message
    assert str(port) in message
    assert "hush" not in message


def test_a_data_folder_that_cannot_be_written_is_named(new_server, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert f"data folder {tmp_path}/file/data cannot be used" in refusal(
        new_server(AGENTUI_DATA=tmp_path / "file/data")
    )


def test_a_missing_signing_key_is_named_and_not_replaced(prepared):
    key = prepared.data / "keys/signing.pem"
    key.unlink()
    assert f"{key} is missing" in refusal(prepared)
    assert not key.exists()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("keys/signing.pem", b"", "signing.pem is damaged"),
        ("keys/signing.pem", generate(), "signing.pem is not the one"),
        ("keys/secret", b"", "secret is damaged"),
        pytest.param("agentui.sqlite3", b"This is no database. " * 100, "not a database", marks=sqlite_only),
        ("prices.toml", b"[", "prices.toml"),
    ],
    ids=["empty key", "another key", "empty secret", "database", "prices"],
)
def test_a_damaged_file_is_named(prepared, file, content, cause):
    (prepared.data / file).write_bytes(content)
    assert cause in refusal(prepared)


def test_a_process_that_cannot_start_ends_serve(prepared, tmp_path):
    (tmp_path / "uvicorn.py").write_text("raise SystemExit('a broken install')")
    prepared.environ["PYTHONPATH"] = str(tmp_path)
    message = refusal(prepared, "--only", "web")
    assert "a broken install" in message
    assert "The web process could not start" in message


def test_token_prints_the_token_and_nothing_else(prepared):
    done = prepared.command("token", "olga")
    assert re.fullmatch(r"aui_[\w-]{43}\n", done.stdout)
    assert done.stderr == ""


def test_token_for_a_stranger_prints_nothing_and_says_what_to_do(prepared):
    done = prepared.command("token", "nobody", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "agentui user nobody --role" in done.stderr


def test_every_command_has_help_that_makes_no_data_folder(new_server):
    server = new_server()
    names = re.findall(r"^  (\w+) ", server.command("--help").stdout, re.MULTILINE)
    modules = (ROOT / "runs/management/commands").glob("[a-z]*.py")
    assert set(names) >= {"serve", "check", *(module.stem for module in modules)}
    for name in names:
        assert server.command(name, "--help").stdout.startswith(f"usage: agentui {name} ")
    assert not server.data.exists()


@pytest.mark.parametrize("name", ["serv", "changepassword", "createsuperuser", "loaddata", "flush"])
def test_there_is_no_command_that_is_unknown_or_would_leave_no_event(new_server, name):
    done = new_server().command(name, check=False)
    assert done.returncode == 2
    assert done.stderr.startswith(f"agentui: There is no command {name}.")


@pytest.mark.parametrize(
    ("lack", "advice"),
    [
        ("sys.version_info = (3, 10, 0)", "needs Python 3.11 or newer"),
        ("sys.modules['ensurepip'] = None", "apt install python3-venv"),
    ],
)
def test_make_says_what_python_lacks(tmp_path, lack, advice):
    python = tmp_path / "python"
    python.write_text(f"#!{sys.executable}\nimport sys\n{lack}\nexec(sys.argv[2])\n")
    python.chmod(0o755)
    make = ["make", "-C", ROOT, "run", f"PYTHON={python}", f"VENV={tmp_path}/venv"]
    done = subprocess.run(make, capture_output=True, text=True)
    assert done.returncode
    assert advice in done.stderr
    assert not (tmp_path / "venv").exists()

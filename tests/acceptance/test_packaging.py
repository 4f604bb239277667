"""These install from the package index, so they also show that requirements.txt is complete."""

import re
import shutil
import subprocess
import sys
import venv
import zipfile

import httpx2
import pytest

from tests.support.helpers import ROOT, missing

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The work tree as it stands, committed or not."""
    folder = tmp_path_factory.mktemp("packaging") / "source"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"))
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source.parent, source)
    return next(source.parent.glob("*.whl"))


@pytest.fixture
def repository(source):
    if not shutil.which("git"):
        missing("git", "Install it with `apt install git`.")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Snapshot"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_the_product_and_no_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        scripted = [name for name in names if b"scripted failure" in archive.read(name)]
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"agentui", "runs"}
    tests = [name for name in names if re.search(r"(^|/)(tests|test_\w+\.py|conftest\.py|__pycache__)", name)]
    assert tests == ["agentui/sample/src/test_sorting.py"]  # the first example runs it
    assert not scripted
    assert "agentui/sample/.env.local" in names


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Shared, because the dependencies take most of an install's time."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "repository"])
def test_an_install_does_the_main_job_outside_the_checkout(origin, request, new_server, environment):
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "uninstall", "--yes", "agentui")
    pinned = ["--constraint", ROOT / "requirements-indirect.txt"]
    run(*pip, "install", "--no-compile", *pinned, request.getfixturevalue(origin))
    unset = dict.fromkeys(["DJANGO_SETTINGS_MODULE", "PYTHONPATH", "DATABASE_URL"])
    server = new_server(program=[environment / "bin/agentui"], **unset).start()

    assert 'type="password"' in httpx2.get(f"{server.url}/sign-in", trust_env=False).text
    style = httpx2.get(f"{server.url}/static/app.css", trust_env=False)
    assert (style.status_code, style.headers["content-type"].split(";")[0]) == (200, "text/css")
    assert style.headers["x-content-type-options"] == "nosniff"
    assert (server.workspace / ".env.local").is_file()

    api = server.api()
    task = api.submit(task="Which endpoint does src/config.py name?")
    api.until(task, "review")
    api.call("POST", f"/runs/{task}/approve", {"version": 1})
    assert "ENDPOINT" in api.until(task, "succeeded")["result"]
    assert "Verified" in server.command("verify").stdout
    assert "Traceback" not in server.log

"""One backup, made while a side effect is under way, is restored in every way."""

import json
import sqlite3
import stat
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.server import Api
from tests.support.tools import calls

TASK = "Keep zq-hunter2-7731 and \0 é 😀"


@pytest.fixture(scope="module")
def made(shared_server):
    server = shared_server(workers=1, DATABASE_URL=None)
    api, file, tally, gate = server.api(), *(server.folder / name for name in ("backup.zip", "tally", "gate"))
    ended = api.submit(plan(step(1, "read_file", path="README.md")), task=TASK)
    api.approve(ended, 1)
    api.until(ended, "succeeded")
    held = step(1, "count", tally=str(tally), note="1", gate=str(gate))
    live = api.start(plan(held, step(2, "count", 1, tally=str(tally), note="2")))
    wait_for(lambda: calls(tally))
    server.command("backup", str(file))
    gate.touch()
    api.until(live, "succeeded")
    refused = server.command("restore", str(file), "--replace", check=False)
    export = api.request("GET", f"/runs/{ended}/export").text
    server.stop()
    return SimpleNamespace(**locals())


def refusal(server, *arguments):
    done = server.command(*map(str, arguments), check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stderr


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_backup_is_private_and_is_not_restored_under_a_running_server(made):
    assert stat.S_IMODE(made.file.stat().st_mode) == 0o600
    assert (made.refused.returncode, "is in use" in made.refused.stderr) == (1, True)


def test_a_backup_moves_to_postgresql_and_back_and_repeats_nothing(made, new_server, postgres):
    there = new_server(DATABASE_URL=postgres.url)
    there.command("restore", str(made.file))
    with postgres.connect():
        assert "The database is in use" in refusal(there, "restore", made.file, "--replace")
    assert "Paused" in there.command("restore", str(made.file), "--replace").stdout
    api = Api(there.start(workers=1), made.api.token)
    assert api.request("GET", f"/runs/{made.ended}/export").text == made.export
    assert (api.run(made.live)["paused"], api.statuses(made.live)) == (True, ["unknown", "unknown"])
    for number in (1, 2):
        api.decide(made.live, number, "done")
    api.call("POST", f"/runs/{made.live}/resume")
    api.until(made.live, "succeeded")
    assert calls(made.tally) == ["1", "2"]
    assert api.submit(plan(step(1, "wait", seconds=0))) == made.live + 1

    there.command("forget", "--value", input="zq-hunter2-7731")
    there.command("backup", str(again := there.folder / "again.zip"))
    back = new_server(DATABASE_URL=None)
    assert "Runs: 3.\nIts record verifies" in back.command("restore", str(again)).stdout
    assert b"zq-hunter2" not in b"".join(everything_in(back.data).values())


def test_data_is_replaced_only_when_asked_and_only_by_a_backup_that_verifies(made, tmp_path):
    server, forged = made.server, tmp_path / "forged.zip"
    with zipfile.ZipFile(made.file) as original, zipfile.ZipFile(forged, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, original.read(name).replace(b"Keep zq", b"Drop zq"))
    with closing(sqlite3.connect(server.data / "agentui.sqlite3")) as database:
        database.execute("SELECT 1 FROM runs_run").fetchall()
        assert "The database is in use" in refusal(server, "restore", made.file, "--replace")
    before = everything_in(server.data)
    assert "Add --replace" in refusal(server, "restore", made.file)
    assert f"run-{made.ended}, event 1: its task was changed" in refusal(server, "restore", forged, "--replace")
    assert everything_in(server.data) == before

    (server.data / "agentui.sqlite3").write_text("This is no database. " * 100)
    assert "replaced are in" in server.command("restore", str(made.file), "--replace").stdout
    assert stat.S_IMODE((server.data / "agentui.sqlite3").stat().st_mode) == 0o600


def test_a_backup_of_a_newer_version_is_refused(made, new_server, tmp_path):
    with zipfile.ZipFile(made.file) as original, zipfile.ZipFile(newer := tmp_path / "newer.zip", "w") as copy:
        manifest = json.loads(original.read("backup.json"))
        manifest["migrations"].append(["runs", "9999_later"])
        copy.writestr("backup.json", json.dumps(manifest))
        copy.writestr("keys/signing.pem", original.read("keys/signing.pem"))
    server = new_server()
    assert "version of agentui that this one does not know" in refusal(server, "restore", newer)
    assert everything_in(server.data) == {}


def test_an_export_verifies_with_no_database_and_no_data_folder(made, new_server):
    elsewhere = new_server(DATABASE_URL="sqlite:///no/such/folder.sqlite3")
    (key := elsewhere.folder / "key.pem").write_text(made.server.command("key").stdout)
    assert "Verified 7 events" in elsewhere.command("verify", "-", "--key", str(key), input=made.export).stdout
    assert not elsewhere.data.exists()

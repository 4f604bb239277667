"""One backup, made while a side effect is under way, is restored in every way."""

import json
import sqlite3
import stat
import sys
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from runs.audit.backup.archive import Backup
from runs.audit.keys import generate
from runs.errors import Refusal
from tests.support.helpers import ROOT, plan, step, wait_for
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
    return SimpleNamespace(server=server, file=file, ended=ended, live=live, refused=refused, export=export)


def refusal(server, *arguments):
    done = server.command(*map(str, arguments), check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stderr


def copied(file, target, member, edit):
    with zipfile.ZipFile(file) as original, zipfile.ZipFile(target, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, edit(original.read(name)) if name == member else original.read(name))
    return target


def without_last_migration(text):
    """Of an app whose rows are in no backup, so that the tables still fit."""
    manifest = json.loads(text)
    manifest["migrations"].remove(max(each for each in manifest["migrations"] if each[0] == "sessions"))
    return json.dumps(manifest)


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_backup_is_private_and_is_not_restored_under_a_running_server(made):
    assert stat.S_IMODE(made.file.stat().st_mode) == 0o600
    assert (made.refused.returncode, "is in use" in made.refused.stderr) == (1, True)


def test_a_backup_moves_to_postgresql_and_back(made, new_server, postgres):
    there = new_server(DATABASE_URL=postgres.url)
    older = copied(made.file, there.folder / "older.zip", "backup.json", without_last_migration)
    there.command("restore", str(older))
    with postgres.connect():
        assert "The database is in use" in refusal(there, "restore", made.file, "--replace")
    assert "Paused" in there.command("restore", str(made.file), "--replace").stdout
    assert there.command("export", str(made.ended)).stdout == made.export
    with postgres.connect() as database:
        steps = database.execute("SELECT status FROM runs_step WHERE run_id = %s", [made.live]).fetchall()
    assert steps == [("unknown",), ("unknown",)]

    there.command("forget", "--value", input="zq-hunter2-7731")
    there.command("backup", str(again := there.folder / "again.zip"))
    back = new_server(DATABASE_URL=None)
    assert "Runs: 2.\nIts record verifies" in back.command("restore", str(again)).stdout
    assert b"zq-hunter2" not in b"".join(everything_in(back.data).values())


def test_data_is_replaced_only_when_asked_and_only_by_a_backup_that_verifies(made, tmp_path):
    server, table = made.server, "tables/runs.content.jsonl"
    forged = copied(made.file, tmp_path / "forged.zip", table, lambda rows: rows.replace(b"Keep zq", b"Drop zq"))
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


def test_a_restore_that_is_told_to_stop_puts_everything_back(made, new_server):
    imports = "import signal, sys; from agentui.cli.main import main; from runs.audit.backup.archive import Backup"
    code = f"{imports}; Backup.load = lambda _: signal.raise_signal(signal.SIGTERM); sys.exit(main())"
    server = new_server(program=(sys.executable, "-c", code), PYTHONPATH=ROOT, DATABASE_URL=None)
    server.data.mkdir()
    (server.data / "agentui.sqlite3").write_text("What was there.")
    assert server.command("restore", str(made.file), "--replace", check=False).returncode == 130
    assert everything_in(server.data) == {server.data / "agentui.sqlite3": b"What was there."}


def test_no_backup_is_made_with_a_key_that_could_not_restore_it(made, new_server):
    server = new_server(DATABASE_URL=None).copy_from(made.server)
    (server.data / "keys/signing.pem").write_bytes(generate())
    assert "not the one that this database began with" in server.command("backup", "b.zip", check=False).stderr


def test_a_backup_of_a_newer_version_is_refused(made, db, tmp_path):
    newer = copied(made.file, tmp_path / "newer.zip", "backup.json", lambda text: text.replace(b"0001_", b"9999_"))
    with zipfile.ZipFile(newer) as archive, pytest.raises(Refusal, match="version of agentui"):
        Backup(archive).load()


def test_an_export_verifies_with_no_database_and_no_data_folder(made, new_server):
    elsewhere = new_server(DATABASE_URL="sqlite:///no/such/folder.sqlite3")
    (key := elsewhere.folder / "key.pem").write_text(made.server.command("key").stdout)
    assert "Verified 7 events" in elsewhere.command("verify", "-", "--key", str(key), input=made.export).stdout
    assert not elsewhere.data.exists()

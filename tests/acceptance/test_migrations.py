"""Ordinary migrations work, on SQLite and on PostgreSQL."""

import shutil
import sqlite3
import stat
from contextlib import closing

import httpx2
import psycopg
import pytest
from django.apps import apps

from tests.support.helpers import ROOT, plan, step, wait_for
from tests.support.links import sign_in_by_link

READ = plan(step(1, "read_file", path="README.md"))


@pytest.fixture(params=["sqlite", "postgresql"])
def server(request, new_server):
    """Not started, with neither a data folder nor tables."""
    if request.param == "sqlite":
        return new_server(DATABASE_URL="")
    postgres, name = request.getfixturevalue("postgres"), request.node.originalname[:60]
    with postgres.connect() as database:
        database.execute(f"CREATE DATABASE {name}")
    return new_server(DATABASE_URL=postgres.url.removesuffix("postgres") + name)


def schema(server):
    """The names of the tables, indexes, triggers and functions."""
    names = "SELECT name FROM sqlite_master"
    if server.environ["DATABASE_URL"]:
        names = (
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace "
            "UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace "
            "UNION SELECT tgname FROM pg_trigger WHERE NOT tgisinternal"
        )
    return {name for (name,) in server.rows(names)}


def pass_over_run_numbers(server, up_to):
    """As a restore does where runs may have been lost. Those numbers must stay unused."""
    if server.environ["DATABASE_URL"]:
        server.rows("SELECT setval(pg_get_serial_sequence('runs_run', 'id'), ?)", up_to)
    else:
        with closing(sqlite3.connect(server.data / "agentui.sqlite3")) as database, database:
            database.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'runs_run'", [up_to])


def assert_events_refuse_changes(server):
    for statement in ("UPDATE runs_event SET actor = 'x'", "DELETE FROM runs_event"):
        with pytest.raises((sqlite3.Error, psycopg.Error), match="events cannot be changed"):
            server.rows(statement)


def test_migrate_alone_makes_a_whole_database_and_can_take_it_away(server):
    server.command("migrate")
    migrated = schema(server)
    assert {"event_no_change", "runs_runmentions_gin"} < migrated or {"event_no_update", "forget_on_update"} < migrated
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    assert "Verified" in server.command("verify").stdout
    assert schema(server) == migrated

    server.command("migrate", "runs", "zero")
    assert [name for name in schema(server) if any(word in name for word in ("runs_", "event", "forget"))] == []


def test_a_json_column_and_an_auto_now_column_can_be_added_to_every_model(server):
    api = server.start().api()
    earlier = api.submit(READ, task="Count the invoices")
    api.approve(earlier, 1)
    api.until(earlier, "succeeded")
    wait_for(lambda: server.rows("SELECT 1 FROM runs_runmentions"), "the index")
    server.stop()
    server.command("backup", "old.zip")
    pass_over_run_numbers(server, up_to=500)
    before = schema(server)

    shutil.copytree(ROOT / "runs/migrations", server.folder / "added_migrations")
    server.environ |= {"DJANGO_SETTINGS_MODULE": "tests.support.more_columns", "PYTHONPATH": str(server.folder)}
    server.command("makemigrations", "runs", "--no-input")
    server.command("migrate")
    for model in apps.get_app_config("runs").get_models():
        server.rows(f"SELECT added_json, added_time FROM {model._meta.db_table}")
    assert schema(server) == before
    assert_events_refuse_changes(server)

    server.start()
    later = api.submit(READ, task="Count the receipts")
    assert later == 501
    api.approve(later, 1)
    api.until(later, "succeeded")
    with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60) as pages:
        sign_in_by_link(pages, server.admin_link)

        def found(word):
            page = pages.get("/runs", params={"q": word}).text
            return [run for run in (earlier, later) if f'href="/runs/{run}"' in page]

        wait_for(lambda: found("receipts") == [later], "the index")
        assert (found("invoices"), found("count")) == ([earlier], [earlier, later])
    assert "Verified" in server.command("verify").stdout
    server.stop()

    server.command("backup", "new.zip")
    for backup, runs in {"new.zip": 2, "old.zip": 1}.items():
        assert "Its record verifies" in server.command("restore", backup, "--replace").stdout
        assert len(server.rows("SELECT added_json FROM runs_run")) == runs
        assert_events_refuse_changes(server)

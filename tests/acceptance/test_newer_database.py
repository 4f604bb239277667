import sqlite3
from contextlib import closing

import psycopg

from tests.support.server import wait_until_gone

UPGRADE = "INSERT INTO django_migrations (app, name, applied) VALUES ('{}', '9999_later', CURRENT_TIMESTAMP)"


def migrate_elsewhere(server, app):
    url = server.environ.get("DATABASE_URL")
    with closing(psycopg.connect(url) if url else sqlite3.connect(server.data / "agentui.sqlite3", 60)) as database:
        database.execute(UPGRADE.format(app))
        database.commit()


def test_a_server_stops_when_its_database_is_upgraded_and_no_command_uses_it(new_server):
    server = new_server().start()
    migrate_elsewhere(server, "another_program")
    server.command("pause")
    family = server.descendants()
    migrate_elsewhere(server, "runs")
    assert server.process.wait(60) == 2
    wait_until_gone(*family)
    assert "does not know its migration runs.9999_later" in server.log
    for command in (["serve", "--port", "0"], ["resume"], ["migrate"]):
        refused = server.command(*command, check=False)
        assert (refused.returncode, "upgraded by a newer agentui" in refused.stderr) == (2, True)

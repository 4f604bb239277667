"""Make the database refuse changes to events. Installed after migrating: rebuilding a table drops its triggers."""

from django.db import connection, transaction

from runs.audit.search import inverted

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'events cannot be changed'); END"
_SQLITE = [
    f"CREATE TRIGGER IF NOT EXISTS event_no_update BEFORE UPDATE ON runs_event {_REFUSE}",
    f"CREATE TRIGGER IF NOT EXISTS event_no_delete BEFORE DELETE ON runs_event {_REFUSE}",
    # INSERT OR REPLACE gets past the other two.
    "CREATE TRIGGER IF NOT EXISTS event_no_replace BEFORE INSERT ON runs_event WHEN EXISTS "
    f"(SELECT 1 FROM runs_event WHERE id = NEW.id OR (chain_id = NEW.chain_id AND seq = NEW.seq)) {_REFUSE}",
]
_POSTGRESQL = [
    "CREATE OR REPLACE FUNCTION refuse_event_change() RETURNS trigger LANGUAGE plpgsql AS "
    "$$ BEGIN RAISE EXCEPTION 'events cannot be changed'; END $$",
    "CREATE TRIGGER event_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON runs_event "
    "FOR EACH STATEMENT EXECUTE FUNCTION refuse_event_change()",
]


def install() -> None:
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT 1 FROM pg_trigger WHERE tgname = 'event_no_change'")
            statements = [] if cursor.fetchone() else _POSTGRESQL
        else:
            statements = _SQLITE
        for statement in statements:
            cursor.execute(statement)
    inverted.install()

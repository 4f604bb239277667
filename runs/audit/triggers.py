"""The triggers with which the database refuses changes to events."""

from django.db import connection

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'events cannot be changed'); END"
_SQLITE = {
    "event_no_update": "BEFORE UPDATE ON runs_event",
    "event_no_delete": "BEFORE DELETE ON runs_event",
    # INSERT OR REPLACE gets past the other two.
    "event_no_replace": "BEFORE INSERT ON runs_event WHEN EXISTS "
    "(SELECT 1 FROM runs_event WHERE id = NEW.id OR (chain_id = NEW.chain_id AND seq = NEW.seq))",
}
_POSTGRESQL = (
    "CREATE OR REPLACE FUNCTION refuse_event_change() RETURNS trigger LANGUAGE plpgsql AS "
    "$$ BEGIN RAISE EXCEPTION 'events cannot be changed'; END $$; "
    "CREATE TRIGGER event_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON runs_event "
    "FOR EACH STATEMENT EXECUTE FUNCTION refuse_event_change()"
)


def install() -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for name, when in _SQLITE.items():
                cursor.execute(f"CREATE TRIGGER IF NOT EXISTS {name} {when} {_REFUSE}")
        elif not cursor.execute("SELECT 1 FROM pg_trigger WHERE tgname = 'event_no_change'").fetchone():
            cursor.execute(_POSTGRESQL)


def remove() -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for name in _SQLITE:
                cursor.execute(f"DROP TRIGGER IF EXISTS {name}")
        else:
            cursor.execute("DROP FUNCTION IF EXISTS refuse_event_change CASCADE")

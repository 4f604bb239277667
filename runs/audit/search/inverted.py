"""The database's own index from terms to rows: FTS5 on SQLite, GIN on PostgreSQL."""

from collections.abc import Iterable, Iterator

from django.db import connection, transaction
from django.db.models.expressions import RawSQL

from runs.models.mentions import EventMentions, Mentions, RunMentions

_KEYS: dict[type[Mentions], str] = {EventMentions: "event_id", RunMentions: "run_id"}
_TABLES = {model._meta.db_table: key for model, key in _KEYS.items()}
_FORGET = " ".join(f"DELETE FROM {table} WHERE chain_id = OLD.chain_id;" for table in _TABLES)
_AS_ARRAY = "string_to_array(terms, ' ')"


def having(model: type[Mentions], terms: Iterable[str]) -> RawSQL:
    """The ids of the events or runs that have all of these terms, for `pk__in`."""
    table = model._meta.db_table
    if connection.vendor == "postgresql":
        key, match = _KEYS[model], f"{table} WHERE {_AS_ARRAY} @> string_to_array(%s, ' ')"
    else:
        key, match = "rowid", f"{table}_fts WHERE {table}_fts MATCH %s"
    return RawSQL(f"SELECT {key} FROM {match}", [" ".join(sorted(terms))])


def install() -> None:
    """Create the index tables and triggers that are missing."""
    if connection.vendor == "postgresql":
        wanted, present = dict(_postgresql()), "SELECT tgname FROM pg_trigger UNION SELECT indexname FROM pg_indexes"
    else:
        wanted, present = dict(_sqlite()), "SELECT name FROM sqlite_master"
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(present)
        missing = wanted.keys() - {name for (name,) in cursor.fetchall()}
        for name, statement in wanted.items():
            if name in missing:
                cursor.execute(statement.format(name=name))
        if missing and connection.vendor == "sqlite":
            # Rows may have come or gone while no trigger saw them, as in a restore.
            for table in _TABLES:
                cursor.execute(f"INSERT INTO {table}_fts ({table}_fts) VALUES ('rebuild')")


def remove() -> None:
    """PostgreSQL keeps its indexes through a migration, and drops them with their tables."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DROP FUNCTION IF EXISTS forget_mentions CASCADE")
        else:
            for name, _ in _sqlite():
                cursor.execute(f"DROP {'TABLE' if name.endswith('_fts') else 'TRIGGER'} IF EXISTS {name}")


def _sqlite() -> Iterator[tuple[str, str]]:
    for table, key in _TABLES.items():
        fts = f"{table}_fts"
        options = f"content={table}, content_rowid={key}, detail=none, columnsize=0, tokenize=ascii"
        add = f"INSERT INTO {fts} (rowid, terms) VALUES (NEW.{key}, NEW.terms);"
        drop = f"INSERT INTO {fts} ({fts}, rowid, terms) VALUES ('delete', OLD.{key}, OLD.terms);"
        yield fts, f"CREATE VIRTUAL TABLE {{name}} USING fts5(terms, {options})"
        for change, body in {"insert": add, "delete": drop, "update": drop + add}.items():
            yield f"{table}_{change}", f"CREATE TRIGGER {{name}} AFTER {change} ON {table} BEGIN {body} END"
    for change in ("update", "delete"):
        yield f"forget_on_{change}", f"CREATE TRIGGER {{name}} AFTER {change} ON runs_content BEGIN {_FORGET} END"


def _postgresql() -> Iterator[tuple[str, str]]:
    for table in _TABLES:
        yield f"{table}_gin", f"CREATE INDEX {{name}} ON {table} USING gin ({_AS_ARRAY})"
    yield (
        "forget_mentions",
        f"CREATE OR REPLACE FUNCTION {{name}}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {_FORGET} RETURN NULL; "
        "END $$; CREATE TRIGGER {name} AFTER UPDATE OR DELETE ON runs_content FOR EACH ROW EXECUTE FUNCTION {name}()",
    )

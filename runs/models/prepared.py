"""One row in or out, by SQL that is built once. The ORM takes several times longer to build it than to run it.

For the statements of a worker's turn. Columns and conversions come from the models; no signal is sent.
A column may hold text, a number, a truth value or a time.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, TypeAlias, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model
from django.db.models.base import ModelState

M = TypeVar("M", bound=Model)
_Field: TypeAlias = "Field[Any, Any]"


def new(model: type[M], **values: object) -> M:
    """A row that is not saved yet, made as unpickling makes one. Keys are given by column, as in `chain_id`."""
    row = model.__new__(model)
    vars(row).update(_defaults(model), **values, _state=ModelState())
    return row


def get(model: type[M], column: str, value: int | str | None, *, lock: bool = False) -> M | None:
    """By a unique column. SQLite has no row locks; there, every transaction takes the write lock when it begins."""
    database = connections[DEFAULT_DB_ALIAS]
    locking = " FOR NO KEY UPDATE" if lock and database.features.has_select_for_update else ""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return None  # a number from an address, too large for any row
    if not (found := _run(database, _select(model, column) + locking, [value])):
        return None
    values = list(found[0])
    for index, convert, expression in _converters(model):
        values[index] = convert(values[index], expression, database)
    return _saved(new(model, **dict(zip(_fields(model), values, strict=True))))


def insert(row: Model) -> None:
    database, (sql, fields) = connections[DEFAULT_DB_ALIAS], _insert(type(row))
    for (key,) in _run(database, sql, _stored(row, fields, database)):
        row.pk = key
    _saved(row)


def update(row: Model, *columns: str) -> None:
    if columns:
        database, (sql, fields) = connections[DEFAULT_DB_ALIAS], _update(type(row), columns)
        _run(database, sql, _stored(row, fields, database))


def values_of(row: Model) -> dict[str, object]:
    held = vars(row)
    return {name: held[name] for name in _fields(type(row))}


def _run(database: BaseDatabaseWrapper, sql: str, values: list[Any]) -> list[Any]:
    if database.vendor == "sqlite" and database.in_atomic_block and not database.queries_logged:
        # Django's cursor costs as much as SQLite's own work.
        database.validate_no_broken_transaction()
        with database.wrap_database_errors:
            return list(database.connection.execute(sql.replace("%s", "?"), values))
    with database.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor) if cursor.description else []


def _saved(row: M) -> M:
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def _stored(row: Model, fields: Iterable[_Field], database: BaseDatabaseWrapper) -> list[Any]:
    values = (getattr(row, field.attname) for field in fields)
    return [_stored_time(each, database) if isinstance(each, datetime) else each for each in values]


@lru_cache(maxsize=4)
def _stored_time(moment: datetime, database: BaseDatabaseWrapper) -> object:
    """All that a turn writes has the same time."""
    return database.ops.adapt_datetimefield_value(moment)


@cache
def _defaults(model: type[Model]) -> dict[str, object]:
    return {name: field.get_default() for name, field in _fields(model).items()}


@cache
def _fields(model: type[Model]) -> dict[str, _Field]:
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _converters(model: type[Model]) -> list[tuple[int, Callable[..., Any], object]]:
    database = connections[DEFAULT_DB_ALIAS]
    columns = [field.get_col(model._meta.db_table) for field in _fields(model).values()]
    return [
        (index, convert, column)
        for index, column in enumerate(columns)
        for convert in (*database.ops.get_db_converters(column), *column.get_db_converters(database))
    ]


def _listed(fields: Iterable[_Field], form: str = '"{}"') -> str:
    return ", ".join(form.format(field.column) for field in fields)


@cache
def _select(model: type[Model], column: str) -> str:
    fields = _fields(model)
    return f'SELECT {_listed(fields.values())} FROM "{model._meta.db_table}" WHERE "{fields[column].column}" = %s'


@cache
def _insert(model: type[Model]) -> tuple[str, list[_Field]]:
    meta = model._meta
    fields = [field for field in _fields(model).values() if field is not meta.auto_field]
    sql = f'INSERT INTO "{meta.db_table}" ({_listed(fields)}) VALUES ({_listed(fields, "%s")})'
    return f'{sql} RETURNING "{meta.pk.column}"' if meta.auto_field else sql, fields


@cache
def _update(model: type[Model], columns: tuple[str, ...]) -> tuple[str, list[_Field]]:
    meta, fields = model._meta, [_fields(model)[column] for column in columns]
    settings = _listed(fields, '"{}" = %s')
    return f'UPDATE "{meta.db_table}" SET {settings} WHERE "{meta.pk.column}" = %s', [*fields, meta.pk]

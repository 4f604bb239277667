"""One row in or out, by SQL that is built once. The ORM takes several times longer to build it than to run it.

For the statements of a worker's turn. Columns and conversions come from the models; no signal is sent.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

M = TypeVar("M", bound=Model)
_Field: TypeAlias = "Field[Any, Any]"


def get(model: type[M], column: str, value: int | str | None, *, lock: bool = False) -> M | None:
    """By a unique column. SQLite has no row locks; there, every transaction takes the write lock when it begins."""
    database = connections[DEFAULT_DB_ALIAS]
    locking = " FOR NO KEY UPDATE" if lock and database.features.has_select_for_update else ""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return None  # a number from an address, too large for any row
    with database.cursor() as cursor:
        cursor.execute(_select(model, column) + locking, [value])
        found = cursor.fetchone()
    if found is None:
        return None
    values = list(found)
    for index, convert, expression in _converters(model):
        values[index] = convert(values[index], expression, database)
    return model.from_db(DEFAULT_DB_ALIAS, list(_fields(model)), values)


def insert(row: Model) -> None:
    sql, fields = _insert(type(row))
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, _stored(row, fields, adding=True))
        [(row.pk,)] = cursor.fetchall()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, *columns: str) -> None:
    if columns:
        sql, fields = _update(type(row), columns)
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(sql, _stored(row, fields, adding=False))


def values_of(row: Model) -> dict[str, object]:
    return {name: getattr(row, name) for name in _fields(type(row))}


def _stored(row: Model, fields: Iterable[_Field], *, adding: bool) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(field.pre_save(row, adding), database) for field in fields]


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
    return f'{sql} RETURNING "{meta.pk.column}"', fields


@cache
def _update(model: type[Model], columns: tuple[str, ...]) -> tuple[str, list[_Field]]:
    meta, fields = model._meta, [_fields(model)[column] for column in columns]
    settings = _listed(fields, '"{}" = %s')
    return f'UPDATE "{meta.db_table}" SET {settings} WHERE "{meta.pk.column}" = %s', [*fields, meta.pk]

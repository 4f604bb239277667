"""Rows in and out, by SQL that is built once. The ORM takes several times longer to build it than to run it.

For a worker's turn and the commonest actions. Columns and conversions come from the models; no signal is sent.
A column may hold text, a number, a truth value or a time.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model, QuerySet
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL

M = TypeVar("M", bound=Model)
P = ParamSpec("P")
_Field: TypeAlias = "Field[Any, Any]"


@dataclass(frozen=True)
class _Argument:
    place: int


def new(model: type[M], /, **values: object) -> M:
    """A row that is not saved yet, made as unpickling makes one. Keys are given by column, as in `chain_id`."""
    row = model.__new__(model)
    vars(row).update(_defaults(model), **values, _state=ModelState())
    return row


def query(build: Callable[P, QuerySet[M]]) -> Callable[P, list[M]]:
    """Turns a function that builds a queryset into one that gives its rows.

    `build` is called once, with stand-ins for its arguments, so it can only compare them with columns. Rows must be
    whole: there may be `select_related`, but no `only` or `annotate`.
    """

    @wraps(build)
    def rows(*arguments: Any) -> list[M]:
        if any(isinstance(each, int) and not -(2**63) <= each < 2**63 for each in arguments):
            return []  # a number from an address, too large for any row
        compiler, sql, values, converters = _compiled(build, len(arguments))
        given = [arguments[each.place] if isinstance(each, _Argument) else each for each in values]
        found = compiler.apply_converters(_run(connections[DEFAULT_DB_ALIAS], sql, given), converters)
        return [_model_of(row, compiler.klass_info) for row in found]

    return cast(Callable[P, list[M]], rows)


def get(model: type[M], column: str, value: int | str | None, *, lock: bool = False) -> M | None:
    """By a unique column. SQLite has no row locks; there, every transaction takes the write lock when it begins."""
    found: list[M] = _by_column(model, column, lock)(value)
    return found[0] if found else None


def insert(row: M) -> M:
    database, (sql, fields) = connections[DEFAULT_DB_ALIAS], _insert(type(row))
    for (key,) in _run(database, sql, _stored(row, fields, database)):
        row.pk = key
    return _saved(row)


def update(row: Model, *columns: str) -> None:
    if columns:
        database, (sql, fields) = connections[DEFAULT_DB_ALIAS], _update(type(row), columns)
        _run(database, sql, _stored(row, fields, database))


def values_of(row: Model) -> dict[str, object]:
    held = vars(row)
    return {name: held[name] for name in _fields(type(row))}


def _run(database: BaseDatabaseWrapper, sql: str, values: list[Any]) -> list[Any]:
    if database.vendor == "sqlite" and database.connection and not database.queries_logged:
        # Django's cursor costs as much as SQLite's own work.
        database.validate_no_broken_transaction()
        with database.wrap_database_errors:
            return list(database.connection.execute(sql.replace("%s", "?"), values))
    with database.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor) if cursor.description else []


@cache
def _compiled(build: Callable[..., QuerySet[Any]], arguments: int) -> tuple[Any, str, list[object], object]:
    stand_ins = (RawSQL("%s", [_Argument(place)]) for place in range(arguments))
    compiler: Any = build(*stand_ins).query.get_compiler(DEFAULT_DB_ALIAS)
    sql, values = compiler.as_sql()
    return compiler, sql, values, compiler.get_converters([column for column, _, _ in compiler.select])


def _model_of(row: list[Any], layout: dict[str, Any]) -> Any:
    """With what `select_related` joined to it. None where the join found nothing."""
    model = layout["model"]
    values = dict(zip(_fields(model), (row[place] for place in layout["select_fields"]), strict=True))
    if values[model._meta.pk.attname] is None:
        return None
    made = _saved(new(model, **values))
    for joined in layout.get("related_klass_infos", ()):
        joined["local_setter"](made, _model_of(row, joined))
    return made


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


def _listed(fields: Iterable[_Field], form: str = '"{}"') -> str:
    return ", ".join(form.format(field.column) for field in fields)


@cache
def _by_column(model: type[Model], column: str, lock: bool) -> Callable[..., list[Any]]:
    rows = model._base_manager.select_for_update(no_key=True) if lock else model._base_manager.all()
    return query(lambda value: rows.filter(**{column: value}))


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

"""Python values as the JSON that people see. Showing a value never changes it or uses it up."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def as_json(value: object) -> Any:
    """What JSON has no form for is shown by its `repr`."""
    with suppress(Exception):  # a value's own code can raise anything
        return _converted(value)
    with suppress(Exception):
        return repr(value)
    return object.__repr__(value)


def _converted(value: Any) -> Any:
    if isinstance(value, Iterator) or (isinstance(value, float) and not math.isfinite(value)):
        return repr(value)
    if isinstance(value, Mapping):
        converted = {_as_key(key): _converted(item) for key, item in value.items()}
        return converted if len(converted) == len(value) else repr(value)
    if isinstance(value, list | tuple):
        return [_converted(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_converted, value), key=json.dumps)
    if isinstance(value, BaseModel):
        return _converted(value.model_dump(mode="json", by_alias=True, round_trip=True, fallback=repr, warnings=False))
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: _converted(getattr(value, each.name)) for each in fields(value) if each.init}
    try:
        return to_jsonable_python(value, fallback=repr)
    except ValueError:  # such as bytes that are not text
        return repr(value)


def _as_key(key: object) -> str:
    return shown if isinstance(shown := _converted(key), str) else json.dumps(shown)


def is_plain(value: object) -> bool:
    """Whether its JSON says all there is to it."""
    if isinstance(value, dict):
        return all(map(is_plain, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str | int | float)


def is_same(one: Any, other: Any) -> bool:
    """Equal as JSON, where 1 is 1.0 but not true."""
    return _canonical(one) == _canonical(other)


def _canonical(value: Any) -> str:
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)

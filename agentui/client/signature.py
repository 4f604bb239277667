"""A function as a tool: its schema, its arguments as JSON, and the way back from the arguments that were approved."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from agentui.client.connection import JsonObject
from agentui.client.values import as_json, is_plain, is_same

# What frameworks pass to a tool by themselves. It is not the model's choice, and can hold credentials.
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langchain_core", "langgraph", "mcp", "fastmcp")
_CONTEXT = re.compile(
    r"RunContext(Wrapper)?|ToolContext|ToolRuntime|RunnableConfig|InjectedToolArg|(Async|Base)?CallbackManager\w*"
)


class UnusableArguments(Exception):
    """The function cannot be called with what was approved. The message says why."""


class ToolSignature:
    """Annotations are read at first use, since they can name classes that are defined after the function."""

    def __init__(self, function: Callable[..., Any], name: str | None, leave_out: Collection[str]) -> None:
        self._function, self._signature = function, inspect.signature(function)
        self.name: str = name or getattr(function, "__name__", "")
        if self.name in ("", "<lambda>"):
            raise TypeError(f"{function!r} has no name to show. Give it one, as in `gated(function, name=...)`.")
        if unknown := set(leave_out) - self._signature.parameters.keys():
            raise TypeError(f"`leave_out` has `{min(unknown)}`, which is not a parameter of `{self.name}`.")
        self._left_out = {*leave_out, *(name for name in [*self._signature.parameters][:1] if name in ("self", "cls"))}

    @cached_property
    def _shown(self) -> dict[str, Parameter]:
        """The parameters that people see, with their annotations resolved."""
        inner = inspect.unwrap(getattr(self._function, "func", self._function))
        names = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__ or "builtins"])
        every = (each.replace(annotation=_resolved(each, names)) for each in self._signature.parameters.values())
        return {each.name: each for each in every if not (each.name in self._left_out or _is_context(each.annotation))}

    @cached_property
    def described(self) -> JsonObject:
        """The tool as an entry of an MCP `tools/list` reply."""
        named = {name: each for name, each in self._shown.items() if each.kind is not Parameter.VAR_KEYWORD}
        adapters = [(name, _adapter(_type_of(each)) or TypeAdapter(Any)) for name, each in named.items()]
        schemas, definitions = TypeAdapter.json_schemas([(name, "validation", each) for name, each in adapters])
        schema = {
            "type": "object",
            "properties": {name: schemas[name, "validation"] | _about(each) for name, each in named.items()},
            "required": [name for name, each in named.items() if _is_required(each)],
            "additionalProperties": len(named) < len(self._shown),
        }
        description = inspect.getdoc(getattr(self._function, "func", self._function)) or ""
        return {"name": self.name, "description": description, "inputSchema": schema | definitions}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Arguments":
        return Arguments(self._signature.bind(*args, **kwargs), self._shown)


class Arguments:
    """The arguments of one call. `asked` has those that the caller gave, with `**kwargs` under their own names."""

    def __init__(self, bound: inspect.BoundArguments, shown: dict[str, Parameter]) -> None:
        given = bound.arguments
        self._signature = bound.signature
        self._shown = {name: each for name, each in shown.items() if not _is_context(type(given.get(name)))}
        self._hidden = {name: value for name, value in given.items() if name not in self._shown}
        self._rest = next((each for each in self._shown.values() if each.kind is Parameter.VAR_KEYWORD), None)
        self._given = {name: value for name, value in given.items() if name in self._shown}
        if self._rest:
            more = self._given.pop(self._rest.name, {})
            if clash := [name for name in more if name in given and name != self._rest.name]:
                raise TypeError(f"`{clash[0]}` is given both by its place and by its name, so it cannot be shown.")
            self._given |= more
        self.asked: JsonObject = {name: as_json(value) for name, value in self._given.items()}

    def as_approved(self, approved: JsonObject) -> inspect.BoundArguments:
        """Raises UnusableArguments. An argument that nobody has edited stays the very object that was given."""
        bound = inspect.BoundArguments(self._signature, self._hidden.copy())
        for name, value in approved.items():
            parameter = self._shown.get(name)
            if parameter and parameter is not self._rest:
                bound.arguments[name] = self._value(name, value, parameter)
            elif self._rest and (parameter or name not in self._signature.parameters):
                bound.arguments.setdefault(self._rest.name, {})[name] = self._value(name, value, self._rest)
            else:
                raise UnusableArguments(f"it takes no `{name}`")
        for name, parameter in self._shown.items():
            if name not in bound.arguments and _is_required(parameter):
                raise UnusableArguments(f"it needs `{name}`")
            if name not in bound.arguments and name in self._given and isinstance(parameter.default, FieldInfo):
                bound.arguments[name] = parameter.default.get_default(call_default_factory=True, validated_data={})
        bound.apply_defaults()  # so that the arguments after one that is left out keep their places
        return bound

    def _value(self, name: str, approved: Any, parameter: Parameter) -> Any:
        given = self._given.get(name)
        if name in self.asked and is_same(approved, self.asked[name]):
            if not is_same(as_json(given), approved):
                raise UnusableArguments(f"`{name}` changed in the program while the call waited")
            return given
        kind = _type_of(parameter)
        adapter = _adapter(type(given) if kind is Any and not is_plain(given) else kind)
        # An edit replaces the whole value, so a part that people were not shown, such as a secret, would be lost.
        if adapter is None or not (is_plain(given) or _comes_back(adapter, self.asked[name], given)):
            raise UnusableArguments(f"`{name}` cannot be made from JSON, so it cannot be edited")
        try:
            return adapter.validate_json(json.dumps(approved))
        except ValidationError as error:
            fault = error.errors()[0]
            raise UnusableArguments(f"`{'.'.join(map(str, (name, *fault['loc'])))}`: {fault['msg']}") from None


def _resolved(parameter: Parameter, names: dict[str, Any]) -> Any:
    """The annotation, or its text if it names something that is only imported for type checkers."""
    if parameter.annotation is Parameter.empty:
        return Any
    with suppress(NameError, AttributeError, SyntaxError, TypeError):
        alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
        return get_type_hints(alone, names, include_extras=True)["it"]
    return str(parameter.annotation)


def _is_context(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return any(_CONTEXT.fullmatch(word) for word in re.findall(r"\w+", annotation))
    return any(
        each.__module__.partition(".")[0] in _FRAMEWORKS
        and (each.__name__ == "Context" or _CONTEXT.fullmatch(each.__name__))
        for each in _classes_in(annotation)
    )


def _classes_in(annotation: Any) -> Iterator[type]:
    if (origin := get_origin(annotation)) in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _classes_in(part)
    else:
        named = origin or annotation
        yield from (named if isinstance(named, type) else type(named)).__mro__


def _type_of(parameter: Parameter) -> Any:
    kind: Any = Any if isinstance(parameter.annotation, str) else parameter.annotation
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return tuple[kind, ...]
    return Union[kind, None] if parameter.default is None and kind is not Any else kind  # noqa: UP007


def _adapter(kind: Any) -> TypeAdapter[Any] | None:
    """None for a type that JSON cannot describe."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        adapter.json_schema()
    except (PydanticUserError, NameError):
        return None
    return adapter


def _comes_back(adapter: TypeAdapter[Any], shown: Any, value: object) -> bool:
    with suppress(ValueError):
        return bool(adapter.validate_json(json.dumps(shown)) == value)
    return False


def _is_required(parameter: Parameter) -> bool:
    if isinstance(parameter.default, FieldInfo):
        return parameter.default.is_required()
    is_starred = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not is_starred


def _about(parameter: Parameter) -> JsonObject:
    """The default is in the schema so that the policy's rules judge it, where a call leaves the argument out."""
    default, about = parameter.default, {}
    if isinstance(default, FieldInfo):
        default, about = default.default, {"description": default.description} if default.description else {}
    adapter = _adapter(_type_of(parameter))
    is_known = is_plain(default) or (adapter and _comes_back(adapter, as_json(default), default))
    return about | ({"default": as_json(default)} if is_known else {})

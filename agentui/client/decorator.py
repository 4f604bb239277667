"""`gated`, which puts a function behind approvals."""

import inspect
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Any, TypeVar, overload

from agentui.client.calls import GatedCall, Refusal
from agentui.client.errors import Refused
from agentui.client.offers import SIGNATURE
from agentui.client.signature import Arguments, ToolSignature, UnusableArguments

_Function = TypeVar("_Function", bound=Callable[..., Any])


@overload
def gated(
    function: _Function, /, *, name: str | None = None, leave_out: Collection[str] = (), raises: bool = False
) -> _Function: ...
@overload
def gated(
    *, name: str | None = None, leave_out: Collection[str] = (), raises: bool = False
) -> Callable[[_Function], _Function]: ...
def gated(
    function: Any = None, /, *, name: str | None = None, leave_out: Collection[str] = (), raises: bool = False
) -> Any:
    """Ask the current `Run` before each call, run the function with the approved arguments, and report its result.

    A call that is refused returns a `Refusal`, which is text for the model, or raises `Refused` if `raises` is set.
    People see the function under `name`. They do not see `self`, a framework's context, or the parameters in
    `leave_out`. If the server cannot be asked, an `AgentuiError` is raised and the function is not run.
    """
    again = partial(gated, name=name, leave_out=leave_out, raises=raises)
    if function is None:
        return again
    if isinstance(function, staticmethod | classmethod):
        return type(function)(again(function.__func__))
    if hasattr(function, "tool_call_schema") or not callable(function):
        raise TypeError("`gated` takes a function. Put `@gated` directly above it, below a framework's own decorator.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("A generator has no one result to report. Gate a function that returns a list instead.")
    signature = ToolSignature(function, name, [leave_out] if isinstance(leave_out, str) else leave_out)

    def refused(refusal: Refusal | None) -> Refusal | None:
        if raises:
            raise Refused(str(refusal))
        return refusal

    def blocking(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(args, kwargs)
        with GatedCall(signature.name, arguments.asked, wrapper) as call:
            if approved := _approved(call, arguments):
                call.gave(result := function(*approved.args, **approved.kwargs))
                return result
        return refused(call.refusal)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(args, kwargs)
        async with GatedCall(signature.name, arguments.asked, wrapper) as call:
            if approved := _approved(call, arguments):
                call.gave(result := await function(*approved.args, **approved.kwargs))
                return result
        return refused(call.refusal)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    wrapper = wraps(function)(awaiting if is_async else blocking)
    setattr(wrapper, SIGNATURE, signature)
    return wrapper


def _approved(call: GatedCall, arguments: Arguments) -> inspect.BoundArguments | None:
    try:
        return None if call.refusal else arguments.as_approved(call.answer.args)
    except UnusableArguments as fault:
        call.give_up(f"It was allowed with arguments that cannot be used: {fault}.")
        return None

"""The Python client: put your own agent behind approvals. It needs no Django.

Its names are loaded on first use, so that a program which only imports `connection` starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from agentui.client.errors import AgentuiError, ApiError, NotApproved, Refused, Unreachable

if TYPE_CHECKING:
    from agentui.client.calls import Refusal
    from agentui.client.connection import Connection
    from agentui.client.decorator import gated
    from agentui.client.offers import offer_tools
    from agentui.client.plans import ApprovedPlan, approved_plan, approved_plan_async
    from agentui.client.run import Run

__all__ = [
    "AgentuiError",
    "ApiError",
    "ApprovedPlan",
    "Connection",
    "NotApproved",
    "Refusal",
    "Refused",
    "Run",
    "Unreachable",
    "approved_plan",
    "approved_plan_async",
    "gated",
    "offer_tools",
]
_MODULES = {
    "Connection": "connection",
    "Refusal": "calls",
    "Run": "run",
    "gated": "decorator",
    "offer_tools": "offers",
    **dict.fromkeys(("ApprovedPlan", "approved_plan", "approved_plan_async"), "plans"),
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

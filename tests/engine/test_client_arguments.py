"""A function's arguments as people see them, and the way back from what they have approved."""

import inspect
from dataclasses import dataclass
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Annotated

import jsonschema
import pytest
from pydantic import BaseModel, Field, SecretStr

from agentui.client import AgentuiError, ApprovedPlan, gated
from agentui.client.offers import described
from agentui.client.signature import ToolSignature, UnusableArguments
from agentui.client.values import as_json
from tests.support.helpers import plan, step


class Size(Enum):
    SMALL, LARGE = "small", "large"


class Login(BaseModel):
    user: str = Field(alias="userName")
    password: SecretStr | None = None


@dataclass
class Box:
    size: Size
    tags: set[str]


def ship(box: Box, on: date, to: "Path", login: Login = None, count: int = 1, *more: int, note=None, **extra: Size):
    """Ship a box."""


BOX, ARGS = Box(Size.SMALL, {"b", "a"}), (date(2027, 1, 2), Path("out"))


def approved(function, args, kwargs, edit, drop=()):
    arguments = ToolSignature(function, None, ()).bind(args, kwargs)
    left = {name: value for name, value in arguments.asked.items() if name not in drop}
    return arguments.as_approved(left | edit).arguments


def test_people_see_json_that_fits_the_offered_schema():
    given = (BOX, *ARGS, Login(userName="ann", password="hunter2"), 2, 3), {"lid": Size.LARGE}
    asked, entry = ToolSignature(ship, None, ()).bind(*given).asked, described(ship)
    assert asked == {
        **{"box": {"size": "small", "tags": ["a", "b"]}, "on": "2027-01-02", "to": "out", "count": 2, "more": [3]},
        **{"login": {"userName": "ann", "password": "**********"}, "lid": "large"},
    }
    jsonschema.validate(asked, schema := entry["inputSchema"])
    assert (entry["description"], schema["required"]) == ("Ship a box.", ["box", "on", "to"])
    assert schema["properties"]["count"] == {"type": "integer", "default": 1}


def test_an_edited_argument_has_its_annotated_type_and_an_unedited_one_is_the_very_object():
    note = object()
    got = approved(ship, (BOX, *ARGS), {"note": note}, {"on": "2028-03-04", "to": "a/b", "more": [7], "lid": "large"})
    assert (got["box"] is BOX, got["note"] is note, got["count"]) == (True, True, 1)
    assert (got["on"], got["to"], got["more"]) == (date(2028, 3, 4), Path("a/b"), (7,))
    assert got["extra"] == {"lid": Size.LARGE}
    assert approved(ship, (BOX, *ARGS), {}, {"box": {"size": "large", "tags": []}})["box"] == Box(Size.LARGE, set())
    assert approved(ship, (BOX, *ARGS), {"note": 1}, {"note": True})["note"] is True
    assert approved(ship, (BOX, *ARGS), {"note": Path("a")}, {"note": "b"})["note"] == Path("b")
    assert approved(ship, (BOX, *ARGS, None, 5, 6), {}, {}, drop=["count"])["count"] == 1


@pytest.mark.parametrize(
    ("given", "edit", "drop", "words"),
    [
        ({}, {"on": "soon"}, (), "`on`: Input should be a valid date"),
        ({}, {}, ["on"], "it needs `on`"),
        ({"note": object()}, {"note": "other"}, (), "cannot be edited"),
        ({"login": Login(userName="a", password="x")}, {"login": {"userName": "b"}}, (), "cannot be edited"),
    ],
)
def test_an_edit_that_cannot_be_applied_exactly_is_not_applied(given, edit, drop, words):
    with pytest.raises(UnusableArguments, match=words):
        approved(ship, (BOX, *ARGS), given, edit, drop)


def test_an_argument_that_changed_while_the_call_waited_is_not_what_was_approved():
    arguments = ToolSignature(lambda names: None, "delete", ()).bind((names := ["a"],), {})
    names.append("b")
    with pytest.raises(UnusableArguments, match="changed in the program"):
        arguments.as_approved({"names": ["a"]})


def test_a_frameworks_context_is_neither_shown_nor_editable():
    runtime = type("RunContextWrapper", (), {"__module__": "agents.run_context"})
    injected = type("InjectedToolArg", (), {"__module__": "langchain_core.tools.base"})
    own = type("Context", (), {})

    def tool(self, a: runtime | None, b: "RunContext[int]", c: Annotated[str, injected()], d, db, e: own, **more): ...  # noqa: F821

    arguments = ToolSignature(tool, None, ["db"]).bind((0, 1, 2, 3, runtime(), 5, 6), {})
    assert (arguments.asked, arguments.as_approved({"e": 6}).args[:4]) == ({"e": 6}, (0, 1, 2, 3))
    with pytest.raises(UnusableArguments, match="takes no `db`"):
        arguments.as_approved({"e": 6, "db": "other"})


def test_showing_a_value_never_uses_it_up_or_fails():
    rows, loop = iter([1, 2]), []
    loop.append(loop)
    shown = as_json({"rows": rows, 1: float("nan"), "bytes": b"\xff"})
    assert (list(rows), shown["1"], shown["bytes"], as_json(loop)) == ([1, 2], "nan", r"b'\xff'", "[[...]]")


def test_the_decorator_keeps_what_frameworks_read():
    async def fetch(url: str, limit: int = 3) -> str:
        """Fetch it."""

    wrapped = gated(name="get")(fetch)
    assert (inspect.signature(wrapped), wrapped.__doc__) == (inspect.signature(fetch), "Fetch it.")
    assert (wrapped.__name__, inspect.iscoroutinefunction(wrapped), described(wrapped)["name"]) == ("fetch", 1, "get")
    with pytest.raises(TypeError, match="generator"):
        gated(lambda: (yield), name="rows")


def test_an_approved_plan_gives_real_values_in_order_and_never_a_reference():
    def steps(*given):
        return [(each.id, each.args) for each in ApprovedPlan(1, 1, "", plan(*given)).steps]

    assert steps(step(1, "a", 2, x=["$${steps.2}"]), step(2, "b")) == [(2, {}), (1, {"x": ["${steps.2}"]})]
    with pytest.raises(AgentuiError, match="has a reference"):
        steps(step(1, "a"), step(2, "b", 1, x={"y": "${steps.1}"}))

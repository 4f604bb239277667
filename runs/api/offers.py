"""The API's call by which an agent offers its tools."""

from pydantic import BaseModel, Field, field_validator

from runs.access import find_project
from runs.actions.outside.offering import MOST_AT_ONCE, OfferState, offer_tools
from runs.api.base import ApiRequest, api
from runs.api.schemas import Body, Problem
from runs.engine.values import JsonObject

_EXAMPLE = {"name": "scale", "description": "Set a service's replicas.", "inputSchema": {"type": "object"}}


class OfferedTool(Body):
    name: str
    description: str = ""
    inputSchema: JsonObject = Field(description="A JSON Schema for its arguments.")


class Offering(Body):
    project: str | None = Field(None, description="Its name. By default `default`, or else your only project.")
    tools: list[OfferedTool] = Field(max_length=MOST_AT_ONCE, examples=[[_EXAMPLE]])

    @field_validator("tools")
    @classmethod
    def _each_once(cls, tools: list[OfferedTool]) -> list[OfferedTool]:
        if len({each.name for each in tools}) < len(tools):
            raise ValueError("names a tool twice")
        return tools


class OfferList(BaseModel):
    items: list[OfferState]


@api.post(
    "/tools/offers",
    response={200: OfferList, frozenset({401, 403, 404, 409, 413, 422, 429, 507}): Problem},
    summary="Offer your agent's tools",
    tags=["Outside agents"],
)
def offer(request: ApiRequest, body: Offering) -> OfferList:
    """An admin accepts them on the Tools page. Until then nothing changes, also for a tool that was accepted before.

    Offering the same again is harmless, and gives the state of each.
    """
    project = find_project(request.auth.user, body.project)
    return OfferList(items=offer_tools(request.auth, project, [each.model_dump() for each in body.tools]))

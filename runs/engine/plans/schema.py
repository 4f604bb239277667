"""A plan. Only its shape is enforced here: a plan that makes no sense is still saved, for a person to fix."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictStr, field_validator

from runs.engine.plans.references import steps_named
from runs.engine.values import Json, JsonObject

MAX_PLAN_BYTES = 1_000_000
MAX_STEPS = 1_000
MAX_DEPTH = 32

StepId = Annotated[int, Field(strict=True, ge=0, le=999_999_999)]


class _Part(BaseModel):
    # Unknown fields are kept so that the check can point at them.
    model_config = ConfigDict(extra="allow", frozen=True, serialize_by_alias=True)

    def data(self) -> JsonObject:
        return self.model_dump(mode="json", exclude_none=True)


class Expect(_Part):
    not_empty: StrictBool | None = None
    contains: StrictStr | None = None
    judge: StrictStr | None = None


class Step(_Part):
    id: StepId
    description: StrictStr = ""
    tool: StrictStr = ""
    args: JsonObject = {}
    depends_on: tuple[StepId, ...] = ()
    expect: Expect | None = None
    for_each: Json = None  # a list, or a reference to one

    @property
    def is_loop(self) -> bool:
        return self.for_each is not None

    @property
    def sources(self) -> set[int]:
        """The steps whose outputs it refers to."""
        return steps_named([self.args, self.for_each])


class Plan(_Part):
    steps: tuple[Step, ...] = ()
    result: StepId | None = None
    explanation: StrictStr | None = None
    # The reader lets in only a list of sentences. But a plan that 0.1.0 stored can hold anything under this name, as an
    # unknown field, and must keep its hash.
    stored_left_out: Json = Field(None, alias="left_out")

    @field_validator("steps")
    @classmethod
    def _normalise(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """Sort the steps and add the dependencies that references imply, so that equal plans get equal hashes."""
        ids = {step.id for step in steps}
        normal = []
        for step in sorted(steps, key=lambda step: step.id):
            implied = ids & steps_named(step.args)
            normal.append(step.model_copy(update={"depends_on": tuple(sorted({*step.depends_on, *implied}))}))
        return tuple(normal)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Validate the copy, because pydantic's own would keep the cached hash and skip `_normalise`."""
        return self.model_validate(self.data() | dict(update or {}))

    @property
    def left_out(self) -> tuple[str, ...]:
        """The parts of the task that this plan does not do, each in a sentence."""
        stored = self.stored_left_out
        return tuple(each for each in stored if isinstance(each, str)) if isinstance(stored, list) else ()

    @cached_property
    def by_id(self) -> dict[int, Step]:
        return {step.id: step for step in self.steps}

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(rfc8785.dumps(self.data())).hexdigest()

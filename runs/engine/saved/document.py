"""A saved plan as it is stored, exported and imported: a name, a task, inputs, and a plan that uses them."""

import hashlib
from functools import cached_property

import rfc8785
from pydantic import BaseModel, ConfigDict, StrictStr, ValidationError

from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.plans.markdown import code_blocks
from runs.engine.plans.reader import plan_text, read_plan
from runs.engine.plans.schema import Plan
from runs.engine.plans.syntax import READ_SECONDS, parse_json
from runs.engine.plans.unreadable import PlanTooLarge, Unreadable
from runs.engine.plans.yaml import parse_yaml
from runs.engine.saved.inputs import BadInput, Input, check_inputs
from runs.engine.text import repair
from runs.engine.values import Json, JsonObject, place, shorten, storable

MAX_NAME = 80
_PARTS = "A saved plan is an object with `name` and `plan`, and may have `task` and `inputs`."


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: StrictStr
    task: StrictStr = ""  # that of each run. Without one, the name serves
    inputs: tuple[Input, ...] = ()
    plan: Plan

    def data(self) -> JsonObject:
        inputs = [{"name": "", "type": each.type.value} | _stated(each) for each in self.inputs]
        return {"name": self.name, "task": self.task, "inputs": inputs, "plan": self.plan.data()}

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(rfc8785.dumps(self.data())).hexdigest()


def _stated(declared: Input) -> JsonObject:
    return declared.model_dump(mode="json", exclude_defaults=True)


def read_document(source: Json) -> Document:
    """A saved plan from bytes, JSON or YAML text, or data that is already parsed. Raises Unreadable."""
    if isinstance(source, bytes | str):
        source = _parsed(plan_text(source))
    if not isinstance(source, dict) or source.get("plan") is None:
        raise Unreadable(_PARTS)
    given = {name: value for name, value in source.items() if value is not None and name != "plan"}
    plan = read_plan(source["plan"])
    try:
        document = Document.model_validate(storable(given, repair) | {"plan": plan.data()})
        check_inputs(document.inputs)
    except ValidationError as error:
        first = error.errors()[0]
        raise Unreadable(f"`{shorten(place(first['loc']))}`: {first['msg']}.") from None
    except BadInput as error:
        raise Unreadable(str(error)) from None
    name = " ".join(document.name.split())
    if not name:
        raise Unreadable("The name is empty. Write one first.")
    if len(name) > MAX_NAME:
        raise Unreadable(f"The name has {len(name):,} characters; the limit is {MAX_NAME}.")
    inputs = [
        each if each.default is None else each.model_copy(update={"default": each.example}) for each in document.inputs
    ]
    return Document(name=name, task=document.task.strip() or name, inputs=tuple(inputs), plan=plan)


def _parsed(text: str) -> Json:
    if text.lstrip().startswith("```") and len(blocks := code_blocks(text)) == 1:
        text = blocks[0].padded
    try:
        with time_limit(READ_SECONDS):
            return parse_json(text) if text.lstrip().startswith("{") else parse_yaml(text)
    except OutOfTime:
        raise PlanTooLarge("The text takes too long to read. Give it as JSON.") from None

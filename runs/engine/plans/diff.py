"""What changed between two plans, by step and argument."""

import posixpath
from collections.abc import Iterable
from typing import Literal

import rfc8785
from pydantic import BaseModel

from runs.engine.plans.schema import Plan, Step
from runs.engine.values import Json, JsonObject

ChangeKind = Literal["added", "changed", "removed"]
_VALUES = ("args.", "for_each")


class FieldChange(BaseModel, frozen=True):
    field: str
    kind: ChangeKind
    before: Json = None
    after: Json = None
    undoes: str | None = None  # the person whose edit this takes back


class StepChange(BaseModel, frozen=True):
    step: int
    kind: ChangeKind
    description: str
    tool: str
    fields: tuple[FieldChange, ...]

    @property
    def undoes(self) -> str | None:
        return next((field.undoes for field in self.fields if field.undoes), None)


class PlanDiff(BaseModel, frozen=True):
    steps: tuple[StepChange, ...] = ()
    fields: tuple[FieldChange, ...] = ()
    kept: int = 0

    def __bool__(self) -> bool:
        return bool(self.steps or self.fields)

    @property
    def summary(self) -> str:
        kinds = [change.kind for change in self.steps]
        counts = {"kept": self.kept} | {kind: kinds.count(kind) for kind in ("added", "changed", "removed")}
        said = [f"{count} {kind}" for kind, count in counts.items() if count]
        return " · ".join(said + ["what is left out changed" for each in self.fields if each.field == "left_out"])


class Collision(BaseModel, frozen=True):
    """One field that two people changed in different ways."""

    theirs: FieldChange
    mine: FieldChange

    @property
    def sides(self) -> tuple[FieldChange, FieldChange]:
        return self.theirs, self.mine


def collisions(base: JsonObject, theirs: JsonObject, mine: JsonObject) -> list[Collision]:
    """The fields that two edits of one step changed differently. Dependencies are merged, so never collide."""
    their_changes, my_changes = ({c.field: c for c in _compare(_flat(base), _flat(each))} for each in (theirs, mine))
    differing = (change.field for change in _compare(_flat(theirs), _flat(mine)) if change.field != "depends_on")
    both = (field for field in differing if field in their_changes and field in my_changes)
    return [Collision(theirs=their_changes[field], mine=my_changes[field]) for field in both]


def diff_plans(old: Plan, new: Plan) -> PlanDiff:
    """The changes from one plan to another, apart from the explanation, which affects nothing that runs."""
    changes, kept = [], 0
    before, after = _by_occurrence(old), _by_occurrence(new)
    for key in sorted(before.keys() | after.keys()):
        fields = _compare(_fields(before.get(key)), _fields(after.get(key)))
        step, kind = after.get(key) or before[key], _kind(key in before, key in after)
        if not fields and kind == "changed":
            kept += 1
            continue
        changes.append(StepChange(step=step.id, kind=kind, description=step.description, tool=step.tool, fields=fields))
    return PlanDiff(steps=tuple(changes), fields=_compare(_own_fields(old), _own_fields(new)), kept=kept)


def diff_arguments(old: JsonObject, new: JsonObject) -> tuple[FieldChange, ...]:
    return _compare(_flat({"args": old}), _flat({"args": new}))


def mark_reversals(diff: PlanDiff, edits: Iterable[tuple[str, PlanDiff]]) -> PlanDiff:
    """Mark the changes that undo a person's edit: a value that they removed is back, or one they added is gone.

    Removed values are matched by tool and not by step, because a failed step comes back with a new id.
    """
    gone: dict[tuple[str, str, bytes], str] = {}
    given: dict[tuple[int, str], str] = {}
    for person, edit in edits:
        for step, field in _argument_changes(edit):
            if field.kind != "added":
                gone[_likeness(step, field, field.before)] = person
            if field.kind != "removed":
                gone.pop(_likeness(step, field, field.after), None)
                given[step.step, field.field] = person

    def marked(step: StepChange, field: FieldChange) -> FieldChange:
        if field.kind == "removed":
            person = given.get((step.step, field.field)) if step.kind == "changed" else None
        else:
            person = gone.get(_likeness(step, field, field.after))
        return field.model_copy(update={"undoes": person})

    steps = (s.model_copy(update={"fields": tuple(marked(s, field) for field in s.fields)}) for s in diff.steps)
    return diff.model_copy(update={"steps": tuple(steps)})


def _likeness(step: StepChange, field: FieldChange, value: Json) -> tuple[str, str, bytes]:
    """A key for an argument's value, which is the same for two spellings of one path."""
    if isinstance(value, str) and value:
        value = posixpath.normpath(value.replace("\\", "/"))
    return step.tool, field.field, rfc8785.dumps(value)


def _argument_changes(diff: PlanDiff) -> list[tuple[StepChange, FieldChange]]:
    return [(step, field) for step in diff.steps for field in step.fields if field.field.startswith(_VALUES)]


def _by_occurrence(plan: Plan) -> dict[tuple[int, int], Step]:
    """The steps by id and occurrence, because a blocked plan can use an id twice."""
    seen: dict[int, int] = {}
    steps = {}
    for step in plan.steps:
        seen[step.id] = seen.get(step.id, 0) + 1
        steps[step.id, seen[step.id]] = step
    return steps


def _own_fields(plan: Plan) -> JsonObject:
    return {name: value for name, value in plan.data().items() if name not in ("steps", "explanation")}


def _fields(step: Step | None) -> JsonObject:
    return _flat(step.data()) if step else {}


def _flat(step: JsonObject) -> JsonObject:
    own = {name: value for name, value in step.items() if name != "id"}
    nested = {f"{group}.{k}": v for group in ("args", "expect") for k, v in own.pop(group, {}).items()}
    return {name: value for name, value in own.items() if value not in ("", []) or name == "for_each"} | nested


def _compare(old: JsonObject, new: JsonObject) -> tuple[FieldChange, ...]:
    # Compared in canonical form, because Python takes True for 1.
    return tuple(
        FieldChange(field=name, kind=_kind(name in old, name in new), before=old.get(name), after=new.get(name))
        for name in old | new
        if name not in old or name not in new or rfc8785.dumps(old[name]) != rfc8785.dumps(new[name])
    )


def _kind(in_old: bool, in_new: bool) -> ChangeKind:
    return "changed" if in_old and in_new else "added" if in_new else "removed"

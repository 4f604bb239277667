"""The form for one step. A field that was not touched keeps its value exactly, whatever its type."""

from django.http import QueryDict

from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.edits import following
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan, Step
from runs.engine.plans.unreadable import Unreadable
from runs.engine.toolkit.scope import Scope
from runs.engine.values import JsonObject, as_text
from runs.errors import Refusal
from runs.state.usage import Forecast
from runs.web.forms.arguments import TypedArguments
from runs.web.forms.fields import Field, as_browser_sends, fields_of


class StepForm:
    def __init__(self, step: Step, plan: Plan, scope: Scope, posted: QueryDict | None = None) -> None:
        """`step` is as it was when the form was opened."""
        self.step, self._plan, self._scope = step, plan, scope
        self.prefix = f"field-{step.id}"
        self._posted = posted or QueryDict()
        self.tool_name = self._posted.get("tool", step.tool)
        self.tool = scope.catalog.get(self.tool_name)
        self._is_same_tool = self.tool_name == step.tool
        takes = {field.name for field in fields_of(self.tool, {})}
        self._args = {name: value for name, value in step.args.items() if self._is_same_tool or name in takes}
        self._arguments = TypedArguments(fields_of(self.tool, self._args), self._args, self._posted)

    def _typed(self, name: str, before: str) -> str:
        return as_browser_sends(self._posted.get(name, before))

    def _is_touched(self, name: str, before: str) -> bool:
        # A one-line input drops line breaks by itself.
        return self._typed(name, before) not in (as_browser_sends(before), as_browser_sends(before).replace("\n", ""))

    @property
    def is_redrawn(self) -> bool:
        return "whole" in self._posted

    @property
    def has_changes(self) -> bool:
        return self.is_redrawn or self.fields != fields_of(self.tool, self._args)

    @property
    def description(self) -> str:
        return self._typed("description", self.step.description)

    @property
    def for_each(self) -> str:
        return self._typed("for_each", self._list_as_text)

    @property
    def _list_as_text(self) -> str:
        return as_text(self.step.for_each) if self.step.is_loop else ""

    @property
    def tools(self) -> list[tuple[str, bool]]:
        return [
            (name, self._scope.policy.allows_tool(name))
            for name in dict.fromkeys([*self._scope.catalog, self.tool_name])
        ]

    @property
    def fields(self) -> list[Field]:
        return self._arguments.fields

    @property
    def set_aside(self) -> list[tuple[str, str]]:
        """What was typed for other tools' arguments. It is never saved, and comes back with its tool."""
        shown = {f"arg.{field.name}" for field in self.fields}
        return [(name, self._typed(name, "")) for name in self._posted if name.startswith("arg.") and name not in shown]

    @property
    def depends_on(self) -> list[int]:
        if "whole" not in self._posted:
            return list(self.step.depends_on)
        return sorted({int(text) for text in self._posted.getlist("depends_on") if text.isdecimal() and len(text) < 10})

    @property
    def others(self) -> list[tuple[int, str]]:
        names = {step.id: step.description or step.tool for step in self._plan.steps if step.id != self.step.id}
        return sorted((dict.fromkeys(self.step.depends_on, "not another step of this plan") | names).items())

    @property
    def expect(self) -> JsonObject:
        expect = self.step.expect.data() if self.step.expect else {}
        if "whole" in self._posted and ("not_empty" in self._posted) != bool(expect.get("not_empty")):
            expect["not_empty"] = "not_empty" in self._posted or None
        for name in ("contains", "judge"):
            if self._is_touched(name, expect.get(name, "")):
                expect[name] = self._typed(name, "") or None
        return {name: value for name, value in expect.items() if value is not None}

    def forecast(self) -> Forecast | None:
        """The forecast for the step as it is typed, or None while that is unreadable."""
        try:
            [step] = read_plan([self.apply(self.step)]).steps
        except (Refusal, Unreadable):
            return None
        return Forecast.of(PlannedCall.planned(step, self._scope)) if self.tool else None

    def apply(self, current: Step) -> JsonObject:
        """The step as it stands now, with this form's changes."""
        data = current.data()
        if self._is_touched("description", self.step.description):
            data["description"] = self.description
        if self._is_touched("for_each", self._list_as_text):
            data["for_each"] = self.for_each  # the plan's reader takes a list as JSON text, and empty text as none
        if not self._is_same_tool:
            data["tool"], data["args"] = self.tool_name, dict(self._args)
        added, dropped = (
            set(self.depends_on) - set(self.step.depends_on),
            set(self.step.depends_on) - set(self.depends_on),
        )
        data["depends_on"] = sorted(set(current.depends_on) - dropped | added)
        if self.expect != (self.step.expect.data() if self.step.expect else {}):
            data["expect"] = self.expect
        data["args"] = self._arguments.applied_to(data["args"])
        if data["description"] == self.step.description:
            data["description"] = following(data["description"], self.step.args, data["args"])
        return data

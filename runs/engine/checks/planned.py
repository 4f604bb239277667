"""A step as the call that it would make, and all that can be known of that beforehand."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from runs.engine.deadline import check_time
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans import references
from runs.engine.plans.loops import elements_of
from runs.engine.plans.references import ITEM, BadReference, Use
from runs.engine.plans.schema import Step
from runs.engine.policy.schema import matching
from runs.engine.schemas import Breach, breaches
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.paths import Access, PathVerdict
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.targets import Destination
from runs.engine.toolkit.tool import Need, PathUse, Tool
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, JsonObject, storable

# These keywords describe a container's own shape, which no reference inside it can change.
_SHAPE_KEYWORDS = ("type", "minItems", "maxItems", "minProperties", "maxProperties", "$ref")
# The names under which tools take the text of a file, or of a passage in one.
FILE_TEXT = ("content", "contents", "old", "new", "oldText", "newText", "old_string", "new_string")
FILE_NAME = ("path", "file_path", "filePath", "filename")  # and those under which they take its name


def with_element(outputs: Mapping[int, Json], element: Json) -> Mapping[int, Json]:
    """What the references of one item of a loop can name."""
    return ChainMap({ITEM: element}, outputs)  # type: ignore[arg-type]  # it is never written


@dataclass(frozen=True)
class PlannedCall:
    """A step's tool with its arguments, defaults filled in.

    For a loop it is the pattern of its calls. Once the list is known, `items` has each call, and the loop's paths and
    hosts are those of all its items.
    """

    step: Step
    tool: Tool
    scope: Scope
    args: JsonObject
    unresolved: tuple[Use, ...]
    items: "tuple[PlannedCall, ...] | None" = None
    item: int = 0  # which of a loop's items it is, counted from 1

    @classmethod
    def planned(cls, step: Step, scope: Scope) -> "PlannedCall":
        call = cls.pattern(step, scope)
        if step.is_loop:
            with suppress(BadReference):  # the list comes from an earlier step, or has a finding of its own
                return call._with_items({})
        return call

    @classmethod
    def pattern(cls, step: Step, scope: Scope) -> "PlannedCall":
        """Like `planned`, but a loop's items are not worked out."""
        tool = scope.catalog[step.tool]
        args = tool.defaults(step.description) | references.unescaped(step.args)
        return cls(step, tool, scope, args, tuple(references.uses(step.args, in_loop=step.is_loop)))

    @classmethod
    def all_planned(cls, steps: Iterable[Step], scope: Scope) -> list["PlannedCall"]:
        """The calls of those steps whose tool is known."""
        return [cls.planned(step, scope) for step in steps if step.tool in scope.catalog]

    def resolved(self, outputs: Mapping[int, Json]) -> "PlannedCall":
        """The call with its references replaced by these outputs. Raises BadReference."""
        if not self.is_loop:
            return self._filled(outputs)
        for use in self.unresolved:
            if use.reference.step != ITEM:
                references.look_up(use.reference, use.where, outputs)
        return self._with_items(outputs)

    def _filled(self, outputs: Mapping[int, Json], left: tuple[Use, ...] = ()) -> "PlannedCall":
        """The arguments that hold one of the references in `left` stay as they are."""
        if self.unresolved == left:
            return self  # the same object, so that its cached properties are kept
        late = {use.where[0] for use in left}
        written = {name: value for name, value in self.step.args.items() if name not in late}
        filled = references.fill(written, outputs, self._may_be_url) | self.tool.fill(written, outputs)
        return replace(
            self, args=self.args | filled, unresolved=tuple(u for u in self.unresolved if u.where[0] in late)
        )

    def _with_items(self, outputs: Mapping[int, Json]) -> "PlannedCall":
        left = tuple(use for use in self.unresolved if use.reference.step not in (ITEM, *outputs))
        items = []
        for number, element in enumerate(elements_of(self.step, outputs, self.scope.policy.max_items), 1):
            try:
                items.append(replace(self, items=None, item=number)._filled(with_element(outputs, element), left))
            except BadReference as error:
                raise BadReference(f"Item {number}: {error}", error.where) from None
        return replace(self, items=tuple(items))

    @property
    def is_loop(self) -> bool:
        return self.step.is_loop and not self.item

    @property
    def each_call(self) -> "tuple[PlannedCall, ...]":
        """A loop's items if they are known, and otherwise the call itself."""
        return self.items or (self,)

    @property
    def is_resolved(self) -> bool:
        """Whether all its real values are known."""
        if self.is_loop:
            return self.items is not None and all(item.is_resolved for item in self.items)
        return not self.unresolved

    def _may_be_url(self, where: references.Path) -> bool:
        return self.passes_data_on and references.argument_name(where) not in FILE_TEXT

    @property
    def passes_data_on(self) -> bool:
        """Whether its arguments are written somewhere, or sent to another program."""
        tool = self.tool
        return tool.side_effect or isinstance(tool, ListedTool) or tool.uses_network(self.args, self.scope.policy)

    @property
    def given(self) -> JsonObject:
        """The arguments that the step names, without the defaults."""
        return {name: value for name, value in self.args.items() if name in self.step.args}

    @property
    def sent(self) -> JsonObject:
        """What the tool gets, and what a person is shown.

        An MCP server applies its own defaults. The checks judge them, but they are not sent: to a tool that updates
        something, `labels: []` means "remove the labels", where no `labels` means "leave them".
        """
        return self.given if isinstance(self.tool, ListedTool) else self.args

    def breaches(self, schema: JsonObject) -> list[Breach]:
        return self._without_premature(breaches(schema, self.args))

    def _without_premature(self, found: list[Breach]) -> list[Breach]:
        return [breach for breach in found if check_time() and not self._is_premature(breach)]

    def _is_premature(self, breach: Breach) -> bool:
        if breach.keyword in ("required", "additionalProperties"):
            return False
        inside = [use for use in self.unresolved if use.where[: len(breach.path)] == breach.path]
        if any(use.whole and use.where == breach.path for use in inside):
            return True
        return bool(inside) and breach.keyword not in _SHAPE_KEYWORDS

    @cached_property
    def invalid(self) -> list[Breach]:
        # The defaults are left out: a server's default can break its own schema, and must not satisfy `required`.
        return self._without_premature(breaches(self.tool.input_schema, self.given))

    @cached_property
    def known(self) -> JsonObject:
        """The arguments that are valid and hold no reference."""
        unknown = {use.where[0] for use in self.unresolved} | {b.path[0] for b in self.invalid if b.path}
        return {name: value for name, value in self.args.items() if name not in unknown}

    @cached_property
    def paths(self) -> list[tuple[PathUse, PathVerdict]]:
        if self.items:
            return list(dict.fromkeys(path for item in self.items for path in item.paths))
        touches = self.tool.touches(self.known, self.scope.policy)
        judge = self.scope.workspace.rules.judge
        return [(touch, judge(touch.path, touch.access, follow_link=touch.follows_link)) for touch in touches]

    @cached_property
    def file_glob(self) -> str | None:
        return self.tool.file_glob(self.known)

    @cached_property
    def removed_files(self) -> list[str]:
        return [verdict.path for touch, verdict in self.paths if touch.removes]

    @property
    def may_write_anywhere(self) -> bool:
        """Whether this side effect could make a file that the plan does not name."""
        if self.items:
            return any(item.may_write_anywhere for item in self.items)
        if self.file_glob is not None:
            return False
        has_late_path = bool(self.unresolved) and self.tool.text_use(self.known) is None
        return has_late_path or not self.tool.strict_paths or not self.files(Access.WRITE)

    @cached_property
    def destinations(self) -> list[Destination]:
        found = (each for call in self.each_call for each in self.tool.destinations(call.known, self.scope.policy))
        return list(dict.fromkeys(found))

    @property
    def hosts(self) -> list[tuple[str, str]]:
        return [(each.argument, each.host) for each in self.destinations]

    @property
    def nested(self) -> list[Tool]:
        return [self.scope.catalog[name] for name in self.tool.nested_tools(self.known) if name in self.scope.catalog]

    @property
    def uses_network(self) -> bool:
        """Whether the call uses the network, by itself or through a nested tool that the policy lets do so."""
        policy = self.scope.policy
        unwatched = (tool for tool in self.nested if matching(policy.tools.no_confirm, tool.name))
        return self.tool.uses_network(self.known, policy) or any(tool.uses_network({}, policy) for tool in unwatched)

    @property
    def needs(self) -> list[Need]:
        own = dict.fromkeys(need for call in self.each_call for need in self.tool.needs(call.known))
        return [*own, *(need for tool in self.nested for need in tool.needs({}))]

    def files(self, *accesses: Access) -> list[str]:
        """The normalised paths that it would use, apart from those that nobody can allow."""
        usable = (v.path for t, v in self.paths if t.access in accesses and v.refusal in (None, "unlisted"))
        return list(dict.fromkeys(usable))

    @property
    def workspace(self) -> Workspace:
        """The workspace with this call's unlisted paths allowed. Such a call runs only after an admin's override."""
        return self.scope.workspace.granting((verdict.path, touch.access) for touch, verdict in self.paths)

    def file_diff(self) -> FileDiff | None:
        """What the call would change, without the secrets that the file holds."""
        diff = self._unmasked_diff()
        return diff and FileDiff.model_validate(storable(diff.model_dump(), self.scope.mask))

    def _unmasked_diff(self) -> FileDiff | None:
        written = self.files(Access.WRITE)
        if self.is_loop or self.unresolved or self.invalid or not (written or self.file_glob):
            return None
        try:
            # Unlisted paths are not opened for reading, because the diff is shown before anyone has overridden them.
            return self.tool.file_diff(self.args, self.scope.workspace.granting((p, Access.WRITE) for p in written))
        except ToolError as error:
            return FileDiff(path=written[0], note=f"As the file stands now, this would fail. {error}")

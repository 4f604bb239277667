"""What a tool says about itself. Checks, forms and pages work from this, never from a tool's name."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import GenerateJsonSchema

from runs.engine.cuts import Cut
from runs.engine.llm.model import Ask, Role, Usage
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.http import Http
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.targets import Destination
from runs.engine.toolkit.text_files import TextUse
from runs.engine.toolkit.thoughts import Steer, Thought
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, JsonObject


@dataclass(frozen=True)
class PathUse:
    """A path that a call would use, and the argument that names it."""

    argument: str
    path: str
    access: Access
    must_exist: bool = False
    must_be_new: bool = False
    removes: bool = False  # the file is gone afterwards
    follows_link: bool = True  # otherwise a symbolic link at the path is itself what is used


@dataclass(frozen=True, order=True)
class Need:
    """Something outside agentui that must be there for a call to work."""

    kind: Literal["server", "endpoint"]
    name: str


@dataclass(frozen=True)
class Input:
    """The output of a step that this one depends on."""

    step: int
    label: str
    output: Json


@dataclass(frozen=True)
class Estimate:
    most_calls: int
    likely: Usage  # over all its calls
    role: Role = "fast"


@dataclass(frozen=True)
class OutputFile:
    """The file that a later step writes this step's output to."""

    path: str | None  # None when an earlier step gives the path
    field: str  # the part of the output that is written, or "" for all of it
    is_whole: bool  # the output is all of the file, and not a passage or an addition
    replaces: bool  # what the file holds now does not stay
    is_rewrite: bool  # it replaces a file that this step is given to read


@dataclass(frozen=True)
class NestedResult:
    """What a tool gets from a call of another."""

    output: Json
    warning: str = ""  # why the output may be wrong, as when a file's encoding was guessed


class ToolContext(Protocol):
    """All that a running tool can see and do."""

    workspace: Workspace
    policy: Policy
    inputs: tuple[Input, ...]
    started_at: datetime
    ask: Ask | None  # None when there is no model
    output_file: OutputFile | None

    @property
    def catalog(self) -> Mapping[str, "Tool"]: ...

    @property
    def http(self) -> Http: ...

    async def idempotency_key(self) -> str:
        """A key that is the same for each attempt at this call, and differs for every other call."""

    async def call_server(self, args: JsonObject) -> Json:
        """Make this step's own call on its MCP server. Raises ToolError."""

    async def call(self, key: str, tool: str, args: JsonObject) -> NestedResult:
        """Check, make and record a read-only call. A repeated key returns the stored output. Raises ToolError."""

    async def think(self, thoughts: Sequence[Thought]) -> None:
        """Record new and changed thoughts. Each call is one transaction, so send them in batches."""

    async def steering(self, point: int, *, level_end: bool, is_last: bool) -> list[Steer]:
        """What people have asked for since the last point. It waits while the search is held.

        Points count from 0. A replay gets the same answer at the same point. If nothing is asked for at one that
        `is_last`, the search has ended.
        """

    async def reverted_files(self, hashes: Collection[str]) -> dict[str, bytes]:
        """Stored files of the run that this one reverts, by hash. A run that reverts none gets none."""

    def mask(self, text: str) -> str:
        """The text with known secrets masked. Call it before cutting a text, since half a secret is missed."""

    def note_cut(self, cut: Cut) -> None:
        """Say that the step gives less than it was asked for, where its output does not show that."""

    def progress(self, text: str) -> None:
        """Show the text so far on the page. It is not part of the record."""

    async def sleep_until(self, moment: datetime) -> None:
        """Wait until that moment. The run may leave its worker meanwhile, and then the tool is called again with the
        same `started_at`.
        """


class Tool(ABC):
    """Something that a step can call.

    The methods that describe a call get only the arguments that are valid and hold no reference.
    """

    name: str
    description: str
    verb = ""  # with its first argument, this words a call that another tool makes: "Read README.md"
    side_effect = False
    only_reads_anywhere = False  # so does an outside agent's tool of this name, without `tools.read_only` saying so
    # It touches only the workspace, the sandbox and the model. So it works on a draft, and can be previewed.
    contained = False
    changes_unseen = False  # nobody can tell from its arguments what it will change, as with a command
    judged_by_paths_alone = False  # the policy's lists of tools, and its rules, do not apply to it
    repeatable = False  # two equal calls in a plan are no mistake
    strict_paths = True  # it reads and writes files and lists folders, never the other way round
    nestable = True  # another tool may call it
    thinks = False  # it reports thoughts, and can be steered
    needs_inputs = False  # it works on the outputs of the steps that it depends on
    timeout: float = 120
    one_of: tuple[str, ...] = ()  # exactly one of these arguments must be given
    fingerprint: str | None = None  # a hash of its schemas, if someone else can change them
    family = ""  # one name for it and its like, in the policy's `allow`, `deny` and `confirm`
    edits_files = False  # it runs elsewhere, changes the file that `touches` names, and has `diff_from_arguments`
    command_argument: str | None = None  # the argument that is a shell command
    plan_argument: str | None = None  # the argument that is an agent's plan, as a document for people to review
    # For a tool with a plan: the tools that its `paths` and its `commands` are granted for, once people allow it.
    editing_tools: tuple[str, ...] = ()
    shell_tools: tuple[str, ...] = ()
    incidental_arguments: tuple[str, ...] = ()  # they do not change what a call does, as with a description
    own_settings: tuple[str, ...] = ()  # gitignore patterns for the files that make its agent ask. No grant covers them

    @property
    @abstractmethod
    def input_schema(self) -> JsonObject: ...

    @abstractmethod
    def output_schema(self, args: Mapping[str, Json]) -> JsonObject: ...

    @abstractmethod
    async def call(self, args: JsonObject, context: ToolContext) -> Json: ...

    def defaults(self, description: str) -> JsonObject:
        fields = self.input_schema.get("properties", {}).items()
        return {name: field["default"] for name, field in fields if isinstance(field, dict) and "default" in field}

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        """What is wrong with the arguments beyond their schema, as (argument, message)."""
        return iter(())

    def reasons_to_confirm(self, args: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
        """The arguments that need a person under any policy, as (argument, message)."""
        return iter(())

    def reference_faults(self, written: Mapping[str, Json], *, in_loop: bool) -> Iterator[tuple[str, str]]:
        """Like `faults`, for references that stand where the tool cannot take them. Gets what the plan spells out."""
        return iter(())

    def fill(self, written: Mapping[str, Json], outputs: Mapping[int, Json]) -> JsonObject:
        """The arguments into which the tool puts earlier outputs in its own way. May raise BadReference."""
        return {}

    def why_unavailable(self) -> str | None:
        """Why no call can work on this machine, and what to do about it."""
        return None

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return []

    def file_glob(self, args: Mapping[str, Json]) -> str | None:
        """The files among which the call picks those that it changes, if it does. It makes and deletes none."""
        return None

    def obstacles(self, args: Mapping[str, Json], workspace: Workspace) -> Iterator[tuple[str, str]]:
        """What stands in the call's way, as (argument, message). It never depends on what a file's text says."""
        return iter(())

    def conflicts(self, args: Mapping[str, Json], workspace: Workspace) -> Iterator[tuple[str, str]]:
        """The files that the call should change but would leave alone, as (path, message). They block approval."""
        return iter(())

    def text_use(self, args: Mapping[str, Json]) -> TextUse | None:
        """How the call uses the file in its `path` argument, if it reads or writes that file as text."""
        return None

    def destinations(self, args: Mapping[str, Json], policy: Policy) -> list[Destination]:
        return []

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        """Whether a call with these arguments could send anything over the network."""
        return False

    def needs(self, args: Mapping[str, Json]) -> list[Need]:
        return []

    def declares_its_paths(self, policy: Policy) -> bool:
        """Whether `touches` names every path that the tool can use."""
        return True

    def model_calls(self, args: Mapping[str, Json]) -> int:
        """The fewest calls that it makes when there is a model."""
        return 0

    def estimate(self, args: Mapping[str, Json]) -> Estimate | None:
        """The model calls to expect, if the arguments decide how many the tool makes."""
        return None

    def nested_tools(self, args: Mapping[str, Json]) -> list[str]:
        """The tools that it may call, as its `tools` argument names them."""
        return []

    def needs_model(self, args: Mapping[str, Json]) -> str | None:
        """The argument that cannot be honoured without a model."""
        return None

    def foreseen_output(self, args: Mapping[str, Json], workspace: Workspace) -> Json:
        """What the call would give now, or None if only running it can tell.

        Gets all the arguments; may raise ToolError.
        """
        return None

    def matched_files(self, args: Mapping[str, Json], workspace: Workspace) -> list[str]:
        """The files that the call would change now, if it picks them by their content.

        Gets all the arguments; may raise ToolError.
        """
        return []

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff | None:
        """What the call would change. Gets all the arguments; may raise ToolError."""
        return None

    def diff_from_arguments(self, args: Mapping[str, Json], path: str, old_text: str | None) -> FileDiff | None:
        """Like `file_diff`, for a file on another machine. `old_text` is what it holds now, if the agent has said."""
        return None

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        """How to show what a call gave. May raise ValidationError for an output that was cut or removed."""
        return Display(output)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _PlainSchema(GenerateJsonSchema):
    """Writes schemas without titles, in which an optional argument may be left out but may not be null."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonObject:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonObject:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}


def schema_of(model: type[BaseModel]) -> JsonObject:
    schema = model.model_json_schema(schema_generator=_PlainSchema)
    for part in (schema, *schema.get("$defs", {}).values()):
        del part["title"]
    return schema


A = TypeVar("A", bound=Arguments)
TEXT: JsonObject = {"type": "string"}
MULTILINE: JsonObject = {"contentMediaType": "text/plain"}


class BuiltIn(Tool, Generic[A]):
    """A tool whose arguments are a pydantic model."""

    arguments: type[A]
    output: JsonObject = TEXT

    @cached_property
    def input_schema(self) -> JsonObject:
        return schema_of(self.arguments)

    def output_schema(self, args: Mapping[str, Json]) -> JsonObject:
        return self.output

    async def call(self, args: JsonObject, context: ToolContext) -> Json:
        result = await self.run(self.arguments.model_validate(args), context)
        return result.model_dump() if isinstance(result, BaseModel) else result

    @abstractmethod
    async def run(self, args: A, context: ToolContext) -> Json: ...


def path_touch(args: Mapping[str, Json], access: Access, *, must_exist: bool = False) -> list[PathUse]:
    return [PathUse("path", args["path"], access, must_exist)] if "path" in args else []

"""A step's arguments, as a page words them."""

from dataclasses import dataclass

from runs.engine.plans.references import Reference, split
from runs.engine.plans.schema import Step
from runs.engine.values import Json, JsonObject, as_text, shorten
from runs.web.forms.fields import Field
from runs.web.presenters.flags import Flag

_LONG_ARGUMENT = 2_000


@dataclass(frozen=True)
class Argument:
    name: str
    pieces: tuple[str | Reference, ...]
    flags: tuple[Flag, ...] = ()
    tables: JsonObject | None = None  # a scheduling problem is easier to check that way
    input: Field | None = None  # a flagged argument can be corrected where it stands
    sources: tuple[int, ...] = ()  # the previewed steps whose outputs stand in place of its references
    entries: tuple[tuple[str, str], ...] = ()  # a message to be sent is read more easily as its texts than as JSON

    @property
    def is_long(self) -> bool:
        return sum(len(piece) for piece in self.pieces if isinstance(piece, str)) > _LONG_ARGUMENT


def pieces_of(value: Json) -> tuple[str | Reference, ...]:
    return tuple(split(value)) if isinstance(value, str) else (as_text(value, indent=2),)


def entries_of(value: Json) -> tuple[tuple[str, str], ...]:
    is_flat = isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
    return tuple(value.items()) if is_flat else ()


def gist(step: Step) -> str:
    """The arguments in a line, so that a folded step still shows what it really does."""
    args = {name: as_text(value) for name, value in step.args.items()}
    bare = next((name for name, value in list(step.args.items())[:1] if not isinstance(value, list)), None)
    shown = {name: text if name == bare else f"{name}={text}" for name, text in args.items()}
    for before, after in (("old", "new"), ("path", "to")):
        if before in args and after in args:
            shown[before] = f"{shorten(args[before], 30)} → {shorten(args[after], 30)}"
            del shown[after]
    return shorten(" ".join(shown.values()), 70)

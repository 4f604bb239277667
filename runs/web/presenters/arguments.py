"""A step's arguments, as a page words them."""

from dataclasses import dataclass

from runs.engine.plans.schema import Step
from runs.engine.values import Json, JsonObject, as_text, shorten
from runs.web.forms.fields import Field
from runs.web.presenters.flags import Flag

_LONG_ARGUMENT = 2_000


@dataclass(frozen=True)
class Argument:
    name: str
    value: Json
    is_real: bool = False  # it is the preview's, so `${...}` in it is only text
    flags: tuple[Flag, ...] = ()
    tables: JsonObject | None = None  # a scheduling problem is easier to check that way
    input: Field | None = None  # a flagged argument can be corrected where it stands
    sources: tuple[int, ...] = ()  # the previewed steps whose outputs stand in place of its references

    @property
    def is_long(self) -> bool:
        return len(as_text(self.value)) > _LONG_ARGUMENT


def in_a_line(value: Json) -> str:
    """A value with few brackets and no quotes, for a line that only sums a call up."""
    if not (isinstance(value, dict | list) and value):
        return as_text(value)
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return ", ".join(f"{name}: {as_text(each)}" for name, each in value.items())


def gist(step: Step) -> str:
    """The arguments in a line, so that a folded step still shows what it really does."""
    return gist_of(step.args, 70)


def gist_of(given: JsonObject, longest: int) -> str:
    args = {name: in_a_line(value) for name, value in given.items()}
    bare = next((name for name, value in list(given.items())[:1] if not isinstance(value, list)), None)
    shown = {name: text if name == bare else f"{name}={text}" for name, text in args.items()}
    for before, after in (("old", "new"), ("path", "to")):
        if before in args and after in args:
            shown[before] = f"{shorten(args[before], 30)} → {shorten(args[after], 30)}"
            del shown[after]
    return shorten(" ".join(shown.values()), longest)

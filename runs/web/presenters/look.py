"""What the planner read and searched before it wrote its plans."""

from dataclasses import dataclass

from runs.access import Rights
from runs.engine.values import Json, JsonObject, as_text, counted, shorten
from runs.models import Run
from runs.state.look import looked_at
from runs.state.searches import NestedCall

_LONGEST = 160
# By tool: the verb, and the argument that it acts on.
_WORDING = {"read_file": ("Read", "path"), "search": ("Search for", "query"), "list_files": ("List", "path")}


@dataclass(frozen=True)
class LookRow:
    verb: str
    subject: str
    rest: str  # its other arguments
    call: NestedCall

    @classmethod
    def of(cls, call: NestedCall) -> "LookRow":
        verb, main = _WORDING.get(call.tool, (f"Call {shorten(as_text(call.tool))}", ""))
        args: JsonObject = call.args if isinstance(call.args, dict) else {}
        subject = args.get(main, "." if call.tool == "list_files" else "")
        rest = ", ".join(f"{name.replace('_', ' ')} {as_text(value)}" for name, value in args.items() if name != main)
        return cls(verb, _short(subject), _short(rest), call)


def look(run: Run, rights: Rights) -> JsonObject:
    """Nothing for a requester: even a query can quote a file that the planner has read."""
    calls = looked_at(run) if rights.see_all and run.wants_preview else []
    return {"rows": [LookRow.of(call) for call in calls], "summary": _summary(calls), "is_looking": run.needs_planner}


def _summary(calls: list[NestedCall]) -> str:
    done = [call for call in calls if call.status == "succeeded"]
    files = {LookRow.of(call).subject for call in done if call.tool == "read_file"}
    searches = sum(call.tool == "search" for call in done)
    listings = sum(call.tool == "list_files" for call in done)
    refused = sum(call.status == "refused" for call in calls)
    parts = (
        (files, counted(len(files), "file")),
        (searches, f"{searches} search{'es' * (searches > 1)}"),
        (listings, counted(listings, "listing")),
        (refused, f"{refused} refused"),
    )
    return ", ".join(text for count, text in parts if count)


def _short(value: Json) -> str:
    return shorten(as_text(value), _LONGEST)

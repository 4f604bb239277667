"""The calls that a step makes by itself, and what the planner read and searched before it wrote its plans."""

from collections import Counter
from dataclasses import dataclass

from django.urls import reverse

from runs.access import Rights
from runs.engine.toolkit.tool import Tool
from runs.engine.values import JsonObject, as_text, counted, shorten
from runs.state.look import looked_at
from runs.state.run_state import RunState
from runs.state.searches import NestedCall
from runs.web.presenters.arguments import in_a_line

_LONGEST = 160


@dataclass(frozen=True)
class CallRow:
    verb: str
    subject: str
    rest: str  # its other arguments
    call: NestedCall
    url: str  # of what it gave

    @classmethod
    def of(cls, call: NestedCall, tool: Tool | None, url: str) -> "CallRow":
        args: JsonObject = dict(call.args) if isinstance(call.args, dict) else {"arguments": call.args}
        verb, subject = "Call", as_text(call.tool)
        if tool and tool.verb:
            given = tool.defaults("") | args
            main = next(iter(tool.input_schema["properties"]))
            verb, subject = tool.verb, in_a_line(given.get(main, ""))
            args.pop(main, None)
        rest = ", ".join(f"{name.replace('_', ' ')} {in_a_line(value)}" for name, value in args.items())
        return cls(verb, shorten(subject, _LONGEST), shorten(rest, _LONGEST), call, url)

    @property
    def is_shortened(self) -> bool:
        return "…" in (self.subject[-1:], self.rest[-1:])


@dataclass(frozen=True)
class CallList:
    """What `parts/nested_calls.html` shows."""

    rows: list[CallRow]
    summary: str

    @classmethod
    def of(cls, state: RunState, calls: list[NestedCall]) -> "CallList | None":
        rows = [
            CallRow.of(call, state.scope.catalog.get(call.tool), reverse("event_output", args=[state.run.pk, call.seq]))
            for call in calls
        ]
        return cls(rows, _summary(rows)) if rows else None

    @property
    def has_trouble(self) -> bool:
        return any(row.call.error or row.call.warning for row in self.rows)


def look(state: RunState, rights: Rights) -> JsonObject:
    """Nothing for a requester: even a query can quote a file that the planner has read."""
    calls = looked_at(state.run) if rights.see_all and state.run.wants_preview else []
    return {"calls": CallList.of(state, calls), "is_looking": state.run.needs_planner}


def _summary(rows: list[CallRow]) -> str:
    done = [row for row in rows if row.call.status == "succeeded"]
    files = len({row.subject for row in done if row.call.tool == "read_file"})
    tools, statuses = Counter(row.call.tool for row in done), Counter(row.call.status for row in rows)
    searches, listings = tools["search"], tools["list_files"]
    others = len(done) - tools["read_file"] - searches - listings
    parts = (
        (files, counted(files, "file")),
        (searches, f"{searches} search{'es' * (searches > 1)}"),
        (listings, counted(listings, "listing")),
        (others, counted(others, "other call" if others < len(done) else "call")),
        *((statuses[status], f"{statuses[status]} {status}") for status in ("refused", "failed")),
    )
    return ", ".join(text for count, text in parts if count)

"""An agent offers its tools. That changes nothing about its calls until an admin accepts them."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.db.models import Q
from pydantic import BaseModel, Field

from runs.access import Right, require
from runs.actions.change import system_change
from runs.audit.ledger import Ledger, Person
from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.values import JsonObject, counted, dumps, shorten, storable
from runs.errors import LimitReached, TooLarge
from runs.masking import mask
from runs.models import Content, Event, EventKind, OutsideTool, Project
from runs.state.offers import ToolNames

MOST_AT_ONCE, MOST_WAITING, MOST_IN_AN_HOUR, MOST_CHARACTERS = 50, 200, 500, 50_000
_SECONDS_TO_CHECK = 5
# It stays in the record for ever, and goes into the policy, where it must not be a pattern or resemble another name.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/@-]{0,127}")


class OfferState(BaseModel, frozen=True):
    name: str
    state: Literal["waiting", "accepted", "dismissed", "refused"]
    message: str = Field("", description="Why it was refused, or where it waits.")


def offer_tools(person: Person, project: Project, entries: Sequence[JsonObject]) -> list[OfferState]:
    """Each entry has a `name`, a `description` and an `inputSchema`. Offering the same again writes nothing."""
    require(person.user, Right.SUBMIT, project)
    names, offered = ToolNames(project), {each["name"]: storable(each, mask) for each in entries}
    known = _known(project, offered)
    news = {name: entry for name, entry in offered.items() if not _state_of(known.get(name), entry)}
    try:
        with time_limit(_SECONDS_TO_CHECK):
            faults = {name: _fault(name, entry, names) for name, entry in news.items()}
    except OutOfTime:
        raise TooLarge("too_large", "The schemas take too long to check. Offer fewer, or simpler ones.") from None
    if usable := {name: entry for name, entry in news.items() if not faults[name]}:
        with system_change(person) as ledger:
            _keep(ledger, person, project, usable)
    waits = f"It waits for an admin to accept it: {settings.AGENTUI.public_url}/tools{project.query}"
    answers = []
    for name, entry in offered.items():
        state = "refused" if faults.get(name) else _state_of(known.get(name), entry) or "waiting"
        message = faults.get(name) or (waits if state == "waiting" else "")
        if state == "waiting" and name in names.scope.catalog and name not in names.scope.external:
            message = f"Until it is accepted, its calls are checked as those of the built-in `{name}`. {message}"
        answers.append(OfferState(name=shorten(entry["name"], 200), state=state, message=message))
    return answers


def _known(project: Project, offered: JsonObject) -> dict[str, OutsideTool]:
    rows = project.outside_tools.filter(name__in=list(filter(_NAME.fullmatch, offered)))
    return {row.name: row for row in rows.select_related("accepted", "offered")}


def _state_of(tool: OutsideTool | None, entry: JsonObject) -> Literal["waiting", "accepted", "dismissed"] | None:
    """None if the entry is new."""
    if tool and _holds(tool.accepted, entry):
        return "accepted"
    if tool and _holds(tool.offered, entry):
        return "dismissed" if tool.is_dismissed else "waiting"
    return None


def _holds(content: Content | None, entry: JsonObject) -> bool:
    return content is not None and content.body == dumps(entry)


def _fault(name: str, entry: JsonObject, names: ToolNames) -> str | None:
    if entry["name"] != name or not _NAME.fullmatch(name):
        return "A tool's name takes 1 to 128 ASCII letters, digits and `_.:/@-`. Give it another in the agent."
    if (size := len(dumps(entry))) > MOST_CHARACTERS:
        return f"Its description and schema have {size:,} characters; the limit is {MOST_CHARACTERS:,}."
    if entry["inputSchema"].get("type", "object") != "object":
        return 'Its schema must describe all its arguments together, with `"type": "object"`.'
    try:
        ListedTool(entry, names.scope.policy)
    except ValueError as fault:
        return f"It cannot be used, because {fault}."
    return names.why_taken(name)


def _keep(ledger: Ledger, person: Person, project: Project, offered: JsonObject) -> None:
    known = _known(project, offered)  # read again, now under the lock
    news = {name: entry for name, entry in offered.items() if not _state_of(known.get(name), entry)}
    since = ledger.now - timedelta(hours=1)
    lately = Event.objects.filter(kind=EventKind.OFFER_MADE, actor=person.name, at__gt=since).count()
    if lately + len(news) > MOST_IN_AN_HOUR:
        message = f"One person may offer {MOST_IN_AN_HOUR} new or changed tools in an hour. Try again later."
        raise LimitReached("too_many_offers", message)
    others = project.outside_tools.filter(~Q(offered=None), offered_by=person.user, is_dismissed=False)
    if others.exclude(name__in=news).count() + len(news) > MOST_WAITING:
        message = f"One person may have {counted(MOST_WAITING, 'offer')} waiting. Ask an admin to decide on yours."
        raise LimitReached("too_many_offers", message)
    for name, entry in news.items():
        tool = known.get(name) or OutsideTool(project=project, name=name)
        tool.offered, tool.is_dismissed = ledger.keep(entry), False
        tool.offered_by, tool.offered_at = person.user, ledger.now
        tool.save()
        ledger.record(EventKind.OFFER_MADE, {"project": project.name, "tool": name}, described=tool.offered)

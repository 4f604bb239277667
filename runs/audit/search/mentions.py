"""Reading a chain for what each of its events mentions."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from runs.audit.search import terms
from runs.audit.search.terms import DECISIONS, Facet, Group, term
from runs.engine.values import Json, JsonObject
from runs.models import Attempt, Chain, Content, Event, EventKind, Version
from runs.models.kinds import CONSENTS

# Text from outside says nothing about which tools and files a run used.
_FROM_OUTSIDE = ("output", "reply")
_DIGESTS_IN_A_QUERY = 500
_ACTS = (
    EventKind.STEP_STARTED,
    EventKind.STEP_SUCCEEDED,
    EventKind.STEP_FAILED,
    EventKind.TOOL_STARTED,
    EventKind.TOOL_SUCCEEDED,
)


@dataclass
class _Reading:
    terms: set[str]
    version: int | None = None
    step: int | None = None
    item: int = 0
    attempt: tuple[int, int, int] | None = None  # step, item and attempt
    texts: dict[str, str] = field(default_factory=dict)  # name -> digest: its words count
    # (name, digest, the tool if it is an attempt's call): its tools and files count.
    calls: list[tuple[str, str, str]] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # the terms of those tools and files


def mentions_of(chain: Chain, events: list[Event]) -> dict[int, set[str]]:
    """The terms of each event, by its id, and further terms for the earlier decisions that allowed these events.

    An event about a version or an attempt has the tools and files of that, too, and a decision has those of all that
    it allowed. That is how a search for a file finds the approval that let it be written, even if its path came from
    an earlier step or from a model.
    """
    readings = {event: _read(event) for event in events}
    _add_versions(chain, readings.values())
    _add_attempts(chain, readings.values())
    _add_content(readings.values())
    found = defaultdict(set, {event.pk: reading.terms | reading.used for event, reading in readings.items()})
    for decision, act in _allowed(chain, {event: each for event, each in readings.items() if event.kind in _ACTS}):
        found[decision.pk] |= act.used
    return found


def _add_content(readings: Iterable[_Reading]) -> None:
    by_text: dict[str, dict[str, list[_Reading]]] = defaultdict(lambda: defaultdict(list))
    by_call: dict[str, dict[tuple[str, str], list[_Reading]]] = defaultdict(lambda: defaultdict(list))
    for reading in readings:
        for name, digest in reading.texts.items():
            by_text[digest][name].append(reading)
        for name, digest, tool in reading.calls:
            by_call[digest][name, tool].append(reading)
    for digest, value in _values(by_text.keys() | by_call.keys()):
        for name, readers in by_text[digest].items():
            found = terms.of_text(value, with_keys=name == "output")
            for reading in readers:
                reading.terms |= found
        for (name, tool), readers in by_call[digest].items():
            found = terms.of_calls({name: value | {"tool": tool} if tool and isinstance(value, dict) else value})
            for reading in readers:
                reading.used |= found


def _allowed(chain: Chain, acts: dict[Event, _Reading]) -> Iterator[tuple[Event, _Reading]]:
    """Each act with the approvals of the version that was running, and with the last consent to its step."""
    if not acts:
        return
    kinds = (EventKind.PLAN_APPROVED, EventKind.RUN_STARTED, *CONSENTS)
    decided = chain.events.filter(kind__in=kinds, seq__lt=max(act.seq for act in acts))
    approvals: dict[int | None, list[Event]] = defaultdict(list)
    running: list[Event] = []
    consents: dict[tuple[int | None, int], list[Event]] = defaultdict(list)
    for event in sorted([*decided, *acts], key=lambda event: event.seq):
        reading = acts.get(event) or _read(event)
        if event in acts:
            own = consents[reading.step, reading.item] if reading.item else []
            yield from ((decision, reading) for decision in running + consents[reading.step, 0] + own)
        elif event.kind == EventKind.PLAN_APPROVED:
            approvals[reading.version].append(event)
        elif event.kind == EventKind.RUN_STARTED:
            running = approvals[reading.version]
            consents.clear()
        else:
            consents[reading.step, reading.item] = [event]


def _read(event: Event) -> _Reading:
    reading = _Reading({term(Facet.KIND, event.kind), term(Facet.PERSON, event.actor)})
    reading.terms |= terms.words(f"{event.kind} {event.actor}")
    if event.kind in DECISIONS:
        reading.terms.add(term(Facet.KIND, Group.DECISIONS))
    if event.chain_id == Chain.SYSTEM:
        reading.terms.add(term(Facet.KIND, Group.SYSTEM))
    # An event that was tampered with is for `verify` to name. It must not hold up the rest of the index.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        _read_fields(reading, event.kind, event.fields["data"], event.fields["content"])
    return reading


def _read_fields(reading: _Reading, kind: str, data: JsonObject, content: dict[str, str]) -> None:
    reading.terms |= terms.of_text([value for value in data.values() if isinstance(value, str)]) | terms.of_calls(data)
    if "override" in content:
        reading.terms.add(term(Facet.KIND, Group.OVERRIDES))
    # Prompts and the policy are much the same in every run, so their words would find them all.
    repeated = ("request", "told") if kind == EventKind.POLICY_CHANGED else ("request", "told", "policy")
    reading.texts = {name: str(digest) for name, digest in content.items() if name not in repeated}
    reading.calls = [(name, digest, "") for name, digest in reading.texts.items() if name not in _FROM_OUTSIDE]
    reading.step = int(data["step"]) if data.get("step") is not None else None
    reading.item = int(data.get("item", 0))
    if "attempt" in data:
        reading.attempt = (int(data["step"]), reading.item, int(data["attempt"]))
    elif "version" in data:
        reading.version = int(data["version"])


def _add_versions(chain: Chain, readings: Iterable[_Reading]) -> None:
    if about := [reading for reading in readings if reading.version]:
        rows = Version.objects.filter(run=chain.run_id or 0).values_list("number", "source", "files")
        calls = {number: [("plan", plan, ""), ("files", files, "")] for number, plan, files in rows}
        for reading in about:
            reading.calls += calls.get(reading.version or 0, [])


def _add_attempts(chain: Chain, readings: Iterable[_Reading]) -> None:
    if about := [(reading, reading.attempt) for reading in readings if reading.attempt]:
        attempts = Attempt.objects.filter(step__run=chain.run_id or 0, step__number__in={key[0] for _, key in about})
        rows = attempts.values_list("step__number", "step__item", "number", "tool", "call")
        calls = {(step, item, number): (tool, call) for step, item, number, tool, call in rows}
        for reading, key in about:
            if key in calls:
                tool, call = calls[key]
                reading.calls.append(("call", call, tool))


def _values(digests: Iterable[str]) -> Iterable[tuple[str, Json]]:
    """Yield the content with these digests, loaded a few at a time because an output can have 1 MB."""
    rest = iter(digests)
    while some := list(islice(rest, _DIGESTS_IN_A_QUERY)):
        for digest, body in Content.objects.filter(pk__in=some).values_list("digest", "body").iterator(chunk_size=20):
            with suppress(ValueError):
                yield digest, json.loads(body)

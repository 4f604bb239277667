"""The parts that the page of an external run has beside those of any run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from runs.access import Rights
from runs.engine.checks.outside import CheckedCall
from runs.live.parts import Part, reusing
from runs.models import CallState, User
from runs.state.plan_documents import approved_document
from runs.state.run_state import RunState
from runs.web.presenters.grants import grants_of_run
from runs.web.presenters.outside.cards import CardMaker, waiting_calls
from runs.web.presenters.outside.documents import Document, earlier_document, faults_in_lists, granted_lists
from runs.web.presenters.outside.lines import CallCounts, call_list, why_held


@dataclass(frozen=True)
class Reading:
    """Who reads the list of calls, and which part of it."""

    rights: Rights
    user: User | None  # None where the policy treats everyone with these rights alike
    show: str
    page: int | None
    call: int | None


def outside_parts(state: RunState, counts: CallCounts, reading: Reading) -> list[Part]:
    frame, groups = call_list(state, counts, reading.show, reading.page, reading.call)
    about = {"run": state.run.pk, "show": frame["show"], "chosen": reading.call}
    filters = [(name, count) for name, count in counts.by_filter.items() if count or name == frame["show"]]
    head = Part("call-filters", "outside/call_filters.html", about | {"total": counts.total, "filters": filters})
    lines = [Part(f"calls-from-{each[0].number}", "outside/lines.html", about | {"lines": each}) for each in groups]
    calls = Part("outside-calls", "outside/calls.html", frame, [head, *lines])
    parts = [_waiting(state, counts, reading), _approved(state), calls, call_figures(counts)]
    parts.append(Part("grants", "grants/of_run.html", grants_of_run(state.run)))
    return reusing((state.run.pk, reading), parts)


def call_figures(counts: CallCounts) -> Part:
    return Part("call-figures", "outside/figures.html", {"counts": counts})


def _waiting(state: RunState, counts: CallCounts, reading: Reading) -> Part:
    run, departed = state.run, counts.by_state[CallState.DEPARTED]
    cards = list(_cards(state, reading)) if departed else []
    to_confirm = run.outside_calls.filter(state=CallState.TO_CONFIRM).order_by("number")
    context = {
        "run": run.pk,
        "more": max(departed - len(cards), 0),
        "held": counts.by_state[CallState.HELD],
        "why_held": why_held(run),
        "to_confirm": list(to_confirm.values_list("number", "step")),
    }
    return Part("waiting-calls", "outside/waiting.html", context, cards)


def _cards(state: RunState, reading: Reading) -> Iterator[Part]:
    maker = CardMaker(state, reading.rights, reading.user)
    for call in waiting_calls(state, reading.call):
        checked = CheckedCall.of(call.tool, call.args, state.scope)
        card = maker.card(call, checked)
        if not call.plan_argument:
            yield Part(f"departure-{call.number}", "outside/departure.html", {"card": card})
            continue
        if faults_in_lists(checked):
            card = replace(card, why_not_allow="Edit the plan first: one of its patterns cannot be granted.")
        context = {
            "card": card,
            "document": Document.of(state, call),
            "lists": granted_lists(state, call),
            "earlier": earlier_document(state, call),
            "can_comment": reading.rights.edit,
        }
        yield Part(f"departure-{call.number}", "outside/review.html", context)


def _approved(state: RunState) -> Part:
    call = approved_document(state.run)
    context = {"document": Document.of(state, call), "lists": granted_lists(state, call)} if call else {}
    return Part("approved-document", "outside/approved.html", context)

"""Which parts each live page has."""

import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, get_args
from urllib.parse import urlencode

from django.db.models import Max

from runs import projects
from runs.access import Right, Rights, may, roles_of, roles_of_each, with_right
from runs.audit.verify import verify_chain
from runs.engine.plans.status import StepStatus
from runs.live.outside_parts import Reading, call_figures, outside_parts
from runs.live.parts import Part, StreamedText, reusing
from runs.live.run_list import PARAMETERS, run_list
from runs.models import PreviewStatus, Project, Role, Run, User
from runs.state.alternatives import alternative_of_preview, fails_check
from runs.state.events import entries, events_of
from runs.state.history import diff_of
from runs.state.pause import current_pause
from runs.state.run_state import RunState, get_run
from runs.state.sentences import CONTENT_IN_SENTENCES, remark, sentence
from runs.state.threads import thread_of
from runs.state.workspaces import why_it_waits
from runs.web.presenters import alternatives, conversation, lists, previews, results, reverts, summaries, versions
from runs.web.presenters.allowing import Offers
from runs.web.presenters.card_builder import cards
from runs.web.presenters.cards import Card
from runs.web.presenters.drawing import draw
from runs.web.presenters.grants import grants_stamp
from runs.web.presenters.nested_calls import look
from runs.web.presenters.outside.departures import departures_of_run
from runs.web.presenters.outside.lines import CallCounts
from runs.web.presenters.story import story
from runs.web.presenters.timing import time_chart

Tab = Literal["plan", "alternatives", "files", "changes", "result", "record", "raw"]
TABS = get_args(Tab)
_PARAMETERS = (*PARAMETERS, "from", "to", "version", "show", "call")
_LONGEST_PARAMETER = 300
_EVENTS_ON_A_PAGE = 300
_RECENT_RUNS = 5
_SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class Page:
    name: str  # "inbox", "runs", a run's tab, or "other" for a page with only the inbox's count
    run: int = 0
    parameters: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, run: int, query: Mapping[str, object]) -> "Page":
        kept = ((key, str(query[key])[:_LONGEST_PARAMETER]) for key in _PARAMETERS if query.get(key))
        return cls(name, run, tuple(kept))

    @property
    def socket(self) -> str:
        return f"/live/{self.name}/{self.run}?{urlencode(self.parameters)}"

    def number(self, name: str) -> int | None:
        text = dict(self.parameters).get(name, "")
        return int(text) if text.isdecimal() and len(text) < 8 else None


@dataclass(frozen=True)
class Feed:
    """Parts that are the same for everyone with this key. They are made again only when the stamp changes."""

    key: Hashable
    stamp: Hashable | None
    parts: Callable[[], list[Part]]


@dataclass(frozen=True)
class Audience:
    """It is equal only among people who are sure to be shown the same pages."""

    roles: frozenset[tuple[int, Role]]  # in each project, by its id
    person: int | None  # set if more than those roles decides what they see


def clock_stamp() -> int:
    """A value that changes every few seconds, for what can change without the database knowing, such as files."""
    return int(time.monotonic() // _SECONDS_BETWEEN_LOOKS)


def audiences(users: Collection[User]) -> dict[User, Audience]:
    return _audiences(roles_of_each(users))


def _audiences(roles: Mapping[User, dict[Project, Role]]) -> dict[User, Audience]:
    policies = {each: projects.policy_of(each) for each in {each for own in roles.values() for each in own}}
    by_person = {each for each, policy in policies.items() if not policy.treats_approvers_alike}

    def audience(user: User, own: dict[Project, Role]) -> Audience:
        roles_decide = by_person.isdisjoint(own) and len(with_right(own, Right.SEE_ALL)) == len(own)
        return Audience(frozenset((each.pk, role) for each, role in own.items()), None if roles_decide else user.pk)

    return {user: audience(user, own) for user, own in roles.items()}


def feeds(page: Page, user: User) -> list[Feed]:
    """Raises NotFound for a run that this user may not see."""
    audience = _audiences({user: roles_of(user)})[user]
    found = [Feed(("count", audience), None, lambda: [_inbox_count(user)]), _banner(user)]
    if page.name == "inbox":
        found.append(Feed((page, audience), None, lambda: _inbox(user)))
    elif page.name == "runs":
        found.append(Feed((page, audience), None, lambda: [run_list(dict(page.parameters), user)]))
    elif page.name in TABS:
        run = get_run(user, page.run)
        policy_file = projects.policy_file(run.project)
        rights = Rights.of(user, run, policy_file.policy)
        last_piece = run.progress.aggregate(last=Max("pk"))["last"] if page.name in ("plan", "alternatives") else None
        # Until a plan runs, its findings and diffs follow the workspace.
        files = clock_stamp() if run.is_editable else None
        undone = tuple(run.reverted_by.values_list("pk", "status")) if run.has_ended else ()
        stamp = (run.chain.seq, run.lease_until is None, last_piece, policy_file.text, why_it_waits(run), files, undone)
        is_in_thread = run.has_ended or run.follows_id
        thread = tuple(thread_of(run).values_list("pk", "status")) if is_in_thread else ()
        # Who may allow a call can depend on who has approved or edited that call.
        reader = user if run.is_external and not policy_file.policy.treats_approvers_alike else None
        beyond = (thread, grants_stamp(run) if run.is_external and page.name == "plan" else ())
        found.append(Feed((page, rights, reader), (stamp, beyond), lambda: _run(page, RunState(run), rights, reader)))
    return found


def _banner(user: User) -> Feed:
    can_resume = may(user, Right.MANAGE)

    def parts() -> list[Part]:
        return [Part("all-paused", "parts/all_paused.html", {"pause": current_pause(), "can_resume": can_resume})]

    return Feed(("banner", can_resume), None, parts)


def _inbox_count(user: User) -> Part:
    return Part("inbox-count", "parts/inbox_count.html", {"count": lists.waiting_for(user).count()})


def _inbox(user: User) -> list[Part]:
    waiting = lists.waiting_for(user)
    roles = {each: role for each, role in roles_of(user).items() if not each.is_archived}
    kinds = set(roles.values())
    reader = {
        "role": kinds.pop() if len(kinds) == 1 else None,
        "in_no_project": not roles,
        "with_project": len(roles) > 1,
    }
    context = reader | {"rows": lists.rows(waiting), "count": waiting.count()}
    # Whoever the policy bars from a run does not have it in this list.
    for_everyone = (each for each in with_right(roles, Right.EDIT) if projects.policy_of(each).preview == "everyone")
    context["can_start_in"] = {each.name for each in (*with_right(roles, Right.DECIDE), *for_everyone)}
    # The ids first, or every run would be joined with its details before the newest were picked.
    newest = lists.find_runs(user).exclude(pk__in=waiting.values("pk")).values("pk")[:_RECENT_RUNS]
    recent = Run.objects.filter(pk__in=newest).order_by("-pk")
    return [
        Part("waiting", "parts/waiting.html", context),
        Part("idle", "parts/nothing_waits.html", reader | {"is_empty": not context["rows"]}),
        Part("recent", "parts/recent.html", reader | {"rows": lists.rows(recent)}),
    ]


def _run(page: Page, state: RunState, rights: Rights, reader: User | None) -> list[Part]:
    calls = CallCounts.of(state.run) if state.run.is_external else None
    chosen = alternative_of_preview(state.run)
    about_the_choice = {"alternative": chosen and chosen.number, "fails_check": fails_check(chosen)}
    parts = [
        Part(
            "heading",
            "run/heading.html",
            summaries.heading(state, rights) | {"has_alternatives": state.run.wanted_plans > 1, "calls": calls},
        ),
        Part(
            "bar",
            "run/bar.html",
            summaries.decision_bar(state, rights)
            | {"tab": page.name, "project": state.run.project, "calls": calls}
            | about_the_choice,
        ),
        Part("file-count", "run/file_count.html", {"count": previews.file_count(state)}),
    ]
    if calls and page.name == "plan":
        reading = Reading(
            rights, reader, dict(page.parameters).get("show", ""), page.number("page"), page.number("call")
        )
        parts += outside_parts(state, calls, reading)
    elif calls and page.name == "result":
        parts.append(call_figures(calls))
    match page.name:
        case "plan":
            return [*parts, _revert(state, rights, can_edit=True), *_plan(state, rights), *_thread(state, rights)]
        case "alternatives":
            return [*parts, Part("compared", "alternatives/comparison.html", alternatives.comparison(state, rights))]
        case "files":
            return [*parts, _revert(state, rights, can_edit=False), _files(state, rights, page.number("page"))]
        case "changes":
            compared = versions.comparison(state, page.number("from"), page.number("to"))
            compared |= departures_of_run(state.run) if calls else {}
            return [*parts, Part("changes", "run/comparison.html", compared)]
        case "result":
            answer = Part("answer", "run/answer.html", results.answer(state))
            accounts = Part("accounts", "run/accounts.html", results.accounts(state))
            return [*parts, answer, _times(state), accounts, *_thread(state, rights)]
        case "raw":
            return [*parts, Part("raw", "run/raw.html", versions.raw(state, page.number("version")))]
        case _:
            return [*parts, _record(state, page.number("page") or 1)]


def _plan(state: RunState, rights: Rights) -> list[Part]:
    version = state.run.version
    diff = diff_of(version)
    step_cards = cards(state, rights, diff)
    steps = list(_steps(state, step_cards))
    if removed := summaries.removed_step(state, rights):
        later = {f"step-{card.key}" for card in step_cards if card.step.id > removed.step.id}
        place = next((index for index, part in enumerate(steps) if part.id in later), len(steps))
        steps.insert(place, Part("removed", "run/removed.html", {"run": state.run.pk, "removed": removed}))
    preview = previews.under_review(state)
    files = previews.previewed_files(state, rights) if preview else None
    is_whole = preview is not None and preview.status != PreviewStatus.FAILED
    side = summaries.targets(state) | {"versions": versions.newest_first(state)}
    return [
        Part("story", "run/story.html", story(state, rights, diff) | {"version": version and version.number}),
        Part("left-out", "run/left_out.html", summaries.left_out(state, rights)),
        Part("alternatives", "alternatives/ranking.html", alternatives.ranking(state, rights)),
        Part("from-planner", "run/from_planner.html", conversation.from_planner(state, rights)),
        Part("look", "run/look.html", look(state, rights)),
        Part("preview", "preview/summary.html", previews.summary(state, rights, files)),
        Part("files", "preview/files.html", {"files": files, "is_whole": is_whole, "run": state.run.pk}),
        Part("unlisted", "run/unlisted.html", {"offers": Offers(state, rights).for_run}),
        Part("tally", "run/tally.html", summaries.tally(state, rights)),
        Part("steps", "run/steps.html", {}, reusing((state.run.pk, rights), steps)),
        Part("answer", "run/answer.html", results.answer(state, beside_steps=True)),
        _times(state),
        Part("graph", "run/graph.html", {"drawing": draw(state.graph, step_cards)}),
        Part("side", "run/side.html", side | {"run": state.run.pk}),
    ]


def _thread(state: RunState, rights: Rights) -> list[Part]:
    return [
        Part("thread", "run/thread.html", conversation.thread(state.run)),
        Part("follow-up", "run/follow_up.html", conversation.follow_up(state, rights)),
    ]


def _revert(state: RunState, rights: Rights, *, can_edit: bool) -> Part:
    """Only the Plan tab knows which version its reader has seen, so only it can save another."""
    context = reverts.about_reverting(state, rights)
    return Part("revert", "run/revert.html", context if can_edit else context | {"can_leave_out": False})


def _files(state: RunState, rights: Rights, number: int | None) -> Part:
    context = {
        "run": state.run.pk,
        "has_ended": state.run.has_ended,
        "runs_elsewhere": not state.run.execute,
        "is_hidden": previews.under_review(state) is not None and not rights.see_all,
        "previewed": previews.previewed_files(state, rights, number),
        "applied": previews.applied_files(state, rights, number),
        "applied_patch": reverts.patch_offer(state, state.changes),
    }
    if context["previewed"] and state.preview and not state.run.is_previewing:
        context["previewed_patch"] = reverts.patch_offer(state, state.preview.changes)
    return Part("files", "run/files.html", context)


def _steps(state: RunState, step_cards: list[Card]) -> Iterator[Part]:
    for group, of_group in groupby(step_cards, lambda card: card.group):
        if group:
            yield Part(f"group-{group.name.lower()}", "run/group.html", {"label": group.value})
        yield from (_step(state, card) for card in of_group)


def _step(state: RunState, card: Card) -> Part:
    text = state.progress.get(card.step.id) if card.shown.status is StepStatus.RUNNING else None
    streamed: list[Part] = [StreamedText(f"stream-{card.key}", text)] if text else []
    return Part(f"step-{card.key}", "run/step.html", {"card": card}, streamed)


def _times(state: RunState) -> Part:
    return Part("times", "run/times.html", time_chart(state) | {"run": state.run.pk})


def _record(state: RunState, number: int) -> Part:
    run, last = state.run, number * _EVENTS_ON_A_PAGE
    events = entries(events_of(run)[last - _EVENTS_ON_A_PAGE : last], only=CONTENT_IN_SENTENCES, restricted=True)
    lines = [
        Part(
            f"event-{entry.seq}",
            "run/event.html",
            {"run": run.pk, "entry": entry, "sentence": sentence(entry), "remark": remark(entry)},
        )
        for entry in events
    ]
    context = {
        "count": run.chain.seq,
        "fault": verify_chain(run.chain),
        "page": number,
        "has_more": run.chain.seq > last,
    }
    return Part("record", "run/timeline.html", context, lines)

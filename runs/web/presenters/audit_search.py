"""Searching the record: runs, and the events of every chain."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from runs.access import Right, roles_of, visible_runs, with_right
from runs.audit.search import index
from runs.audit.search.inverted import having
from runs.audit.search.terms import DECISIONS, Group
from runs.models import Chain, Event, EventKind, Run, User
from runs.models.mentions import EventMentions, RunMentions
from runs.state.events import LoadedEvent, entries
from runs.state.run_state import title_of
from runs.state.sentences import CONTENT_IN_SENTENCES, remark, sentence
from runs.state.system_events import audited_events, project_named_in
from runs.web.forms.criteria import Criteria

# The index follows within a second or two, so a chain that is being written is always a little ahead of it.
_NOTICEABLE_LAG = 10
_NEVER_HIDDEN = (EventKind.RUN_SUBMITTED, EventKind.RUN_STARTED)  # the second has the approved plan's tools and files


@dataclass(frozen=True)
class Line(LoadedEvent):
    """An event in words, with the run that it belongs to if it has one."""

    chain: str
    sentence: str
    remark: str
    run: int | None
    task: str
    project: str


def search_runs(user: User, criteria: Criteria) -> QuerySet[Run]:
    runs = visible_runs(user).filter(criteria.dates("created_at"))
    roles = roles_of(user)
    if criteria.project:
        runs = runs.filter(project__in=[each for each in roles if each.name == criteria.project])
    if criteria.status:
        runs = runs.filter(status=criteria.status)
    if criteria.outcome:
        runs = runs.filter(outcome=criteria.outcome)
    overseen = with_right(roles, Right.SEE_ALL)
    if len(overseen) < len(roles):
        # Finding a previewed run by a word of a hidden plan or output would tell its requester that the word is there.
        for term in criteria.content_terms:
            found = Event.objects.filter(chain__run=OuterRef("pk"), pk__in=having(EventMentions, [term]))
            runs = runs.filter(
                Q(project__in=overseen) | Q(wants_preview=False) | Exists(found.filter(kind__in=_NEVER_HIDDEN))
            )
    return runs.filter(pk__in=having(RunMentions, wanted)) if (wanted := criteria.all_terms) else runs


def needs_index(criteria: Criteria) -> bool:
    """Whether a search for events uses the index. Person, kind, run, status and date are in the record itself."""
    return bool(criteria.content_terms) or criteria.kind == Group.OVERRIDES


def search_events(user: User, criteria: Criteria) -> QuerySet[Event]:
    """The events that meet all the criteria, newest first."""
    events = audited_events(user, criteria.project).filter(criteria.dates("at"))
    if criteria.run:
        events = events.filter(chain__run=criteria.run)
    if criteria.status:
        events = events.filter(chain__run__status=criteria.status)
    if criteria.outcome:
        events = events.filter(chain__run__outcome=criteria.outcome)
    if criteria.kind == Group.SYSTEM:
        events = events.filter(chain=Chain.SYSTEM)
    if needs_index(criteria):
        return events.filter(pk__in=having(EventMentions, criteria.all_terms)).order_by("-pk")
    if criteria.person:
        events = events.filter(actor=criteria.person)
    if criteria.kind not in ("", Group.SYSTEM):
        events = events.filter(kind__in=DECISIONS if criteria.kind == Group.DECISIONS else [criteria.kind])
    return events.order_by("-at", "-pk")  # the indexes of these columns are in the order of time


def lines(ids: list[int]) -> list[Line]:
    events = list(Event.objects.filter(pk__in=ids).order_by("-pk"))
    named = Run.objects.filter(chain__in={event.chain_id for event in events}).select_related(
        "task", "chain", "project"
    )
    runs = {run.chain.name: (run.pk, title_of(run), run.project.name) for run in named}
    found = []
    for event, entry in zip(events, entries(events, only=CONTENT_IN_SENTENCES, restricted=True), strict=True):
        run, task, project = runs.get(event.chain_id) or (None, "", project_named_in(entry))
        said, written = sentence(entry), remark(entry)
        found.append(
            Line(
                **vars(entry), chain=event.chain_id, sentence=said, remark=written, run=run, task=task, project=project
            )
        )
    return found


def is_index_behind() -> bool:
    """Whether a search could miss something that is not from the last few seconds."""
    lately = timezone.now() - timedelta(seconds=_NOTICEABLE_LAG)
    is_old = Event.objects.filter(chain=OuterRef("pk"), seq=OuterRef("seq"), at__lt=lately)
    return index.is_outdated() or Chain.objects.filter(Exists(is_old), pk__in=index.behind()).exists()

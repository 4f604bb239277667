"""Which project an event of the system chain is about, and who may read which events."""

from collections.abc import Iterable

from django.db.models import F, Q, QuerySet, TextField
from django.db.models.functions import Cast

from runs.access import Right, may_read_installation, reads_everything, visible_projects
from runs.models import Chain, Event, EventKind, Project, User
from runs.state.events import LoadedEvent

# An event about one project has its name in `data`. No other text can look like this: in a string, quotes are escaped.
_NAMED = '"project":"'
# Those of the default project's policy name none, as they did before there were others.
_OF_DEFAULT_POLICY = Q(kind=EventKind.POLICY_CHANGED) & ~Q(body__contains=_NAMED)
_FEW_RUNS = 300


def about(projects: Iterable[Project]) -> Q:
    """A condition on events of the system chain."""
    found = Q(pk__in=[])
    for project in projects:
        found |= Q(body__contains=f'{_NAMED}{project.name}"')
        if project.name == Project.DEFAULT:
            found |= _OF_DEFAULT_POLICY
    return found


def project_named_in(event: LoadedEvent) -> str:
    """For an event of the system chain. It is empty for one about the whole installation."""
    name = event.data.get("project")
    return name if isinstance(name, str) else Project.DEFAULT * (event.kind == EventKind.POLICY_CHANGED)


def audited_events(user: User, project: str = "") -> QuerySet[Event]:
    """The events, of runs and of the system, that this person may read in Audit. `project` narrows them to one."""
    if not project and reads_everything(user):
        return Event.objects.all()
    overseen = [each for each in visible_projects(user, Right.SEE_ALL) if project in ("", each.name)]
    of_system = about(overseen)
    if not project and may_read_installation(user):
        of_system |= ~Q(body__contains=_NAMED) & ~Q(kind=EventKind.POLICY_CHANGED)
    chains = Chain.objects.filter(run__project__in=overseen).values("name")
    # With many runs, SQLite would fetch all their events and sort them. After a cast it cannot use the chain's index,
    # and goes back in time until a page is full.
    are_many = chains[:_FEW_RUNS].count() == _FEW_RUNS
    events = Event.objects.alias(name=Cast("chain", TextField()) if are_many else F("chain"))
    return events.filter(Q(name__in=chains) | Q(of_system, name=Chain.SYSTEM))

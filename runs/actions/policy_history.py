"""The history of each project's policy file, in the system chain."""

from pathlib import Path

from runs import projects
from runs.actions.change import system_change
from runs.audit.ledger import SYSTEM, Ledger
from runs.engine.policy.file import PolicyFile
from runs.models import EventKind, Project
from runs.models.payloads import PolicyData
from runs.state.policy_history import policy_events

# The hash that this process last saw. If it compared with the record alone, two hosts whose files differ would record
# changes in turn for ever.
_seen: dict[tuple[str, Path], str] = {}


def note_policy() -> None:
    for project in projects.in_use():
        key = project.name, project.policy
        if _seen.get(key) != projects.policy_file(project).hash:
            _seen[key] = record_policy(project).hash


def record_policy(project: Project) -> PolicyFile:
    """Record the policy file if it has changed, and return it."""
    with system_change(SYSTEM) as ledger:
        return record_policy_in(ledger, project)


def record_policy_in(ledger: Ledger, project: Project, for_run: int | None = None) -> PolicyFile:
    # Read under the lock, or a slow host could record an older text after a newer one.
    file, last = projects.policy_file(project), policy_events(project).first()
    if last is None or last.payload(PolicyData).policy_hash != file.hash:
        data = {"policy_hash": file.hash, "usable": not file.error} | ({"run": for_run} if for_run else {})
        data |= {"project": project.key} if project.key else {}
        ledger.record(EventKind.POLICY_CHANGED, data, policy=file.text, error=file.error)
    return file

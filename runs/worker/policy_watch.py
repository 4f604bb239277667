from pathlib import Path

from runs import projects
from runs.actions.policy_history import record_policy

# What this process last saw. Going by the record alone, two hosts whose files differ would take turns for ever.
_seen: dict[Path, str] = {}


def note_policy() -> None:
    project = projects.default_project()
    if _seen.get(project.policy) != projects.policy_file(project).hash:
        _seen[project.policy] = record_policy(project).hash

from pathlib import Path

from runs import projects
from runs.actions.policy_history import record_policy

# The hash that this process last saw. If it compared with the record alone, two hosts whose files differ would record
# changes in turn for ever.
_seen: dict[Path, str] = {}


def note_policy() -> None:
    project = projects.default_project()
    if _seen.get(project.policy) != projects.policy_file(project).hash:
        _seen[project.policy] = record_policy(project).hash

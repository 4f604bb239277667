from pathlib import Path

from django.conf import settings

from runs import installation
from runs.actions.policy_history import record_policy

# What this process last saw. Going by the record alone, two hosts whose files differ would take turns for ever.
_seen: dict[Path, str] = {}


def note_policy() -> None:
    path = settings.AGENTUI.policy
    if _seen.get(path) != installation.policy_file().hash:
        _seen[path] = record_policy().hash

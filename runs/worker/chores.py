"""What goes on beside the workers, in the reaper's process. Each chore has a thread, so none holds up another."""

from runs.actions.firing import fire_schedules
from runs.actions.policy_history import note_policy
from runs.actions.recounting import recount_blocked
from runs.audit.search.index import index_new_events
from runs.models import Duty
from runs.notifications.sending import send_notices
from runs.worker.heartbeat import start_beating
from runs.worker.mcp_servers import list_servers
from runs.worker.reaper import reap
from runs.worker.repeating import repeat, repeat_in_background


def do_chores() -> None:
    for chore in (send_notices, note_policy, list_servers, index_new_events, recount_blocked, fire_schedules):
        repeat_in_background(chore.__name__, chore, pause=1)
    start_beating(Duty.REAPER)
    broken: set[int] = set()
    repeat_in_background("Retrying broken runs", broken.clear, pause=300)  # they may have been repaired
    repeat("The reaper", lambda: reap(broken), pause=0.25)

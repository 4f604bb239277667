"""What goes on beside the workers, in the reaper's process. Each chore has a thread, so none holds up another."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import Error, connection

from runs.actions.recounting import recount_blocked
from runs.audit.search.index import index_new_events
from runs.notifications.sending import send_notices
from runs.worker.mcp_servers import list_servers
from runs.worker.policy_watch import note_policy
from runs.worker.reaper import reap_for_ever

logger = logging.getLogger("agentui")

_PAUSE, _PAUSE_AFTER_FAULT = 1, 5


def _repeat(chore: Callable[[], None]) -> None:
    while True:
        try:
            chore()
        except Error as error:
            logger.warning("%s cannot use the database (%s); trying again.", chore.__name__, str(error).strip())
            connection.close()
        except Exception:
            logger.exception("%s broke; trying again.", chore.__name__)
            time.sleep(_PAUSE_AFTER_FAULT)
        time.sleep(_PAUSE)


def do_chores() -> None:
    for chore in (send_notices, note_policy, list_servers, index_new_events, recount_blocked):
        threading.Thread(target=_repeat, args=(chore,), name=chore.__name__, daemon=True).start()
    reap_for_ever()

"""What goes on beside the workers, in the reaper's process. Each chore has a thread, so none holds up another."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import Error, connection

from runs.audit.index import index_new_events
from runs.worker.listing import list_servers
from runs.worker.notifying import send_notices
from runs.worker.policies import note_policy
from runs.worker.reaper import reap_for_ever

logger = logging.getLogger("agentui")

_CHORES: dict[Callable[[], None], float] = {send_notices: 1, note_policy: 1, list_servers: 1, index_new_events: 1}
_PAUSE_AFTER_FAULT = 5


def _repeat(chore: Callable[[], None], seconds: float) -> None:
    while True:
        try:
            chore()
        except Error as error:
            logger.warning("%s cannot use the database (%s); trying again.", chore.__name__, str(error).strip())
            connection.close()
        except Exception:
            logger.exception("%s broke; trying again.", chore.__name__)
            time.sleep(_PAUSE_AFTER_FAULT)
        time.sleep(seconds)


def do_chores() -> None:
    for chore, seconds in _CHORES.items():
        threading.Thread(target=_repeat, args=(chore, seconds), name=chore.__name__, daemon=True).start()
    reap_for_ever()

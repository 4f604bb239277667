"""Work that is done again and again for as long as the process lives."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import Error, connection

logger = logging.getLogger("agentui")


def repeat(name: str, work: Callable[[], None], pause: float) -> None:
    """Do the work, pause, and start again, whatever goes wrong. A fault that lasts is logged once."""
    last_fault = None
    while True:
        try:
            work()
            last_fault = None
        except Exception as error:
            if type(error) is not last_fault and isinstance(error, Error):
                logger.warning("%s cannot use the database (%s); trying again.", name, str(error).strip())
            elif type(error) is not last_fault:
                logger.exception("%s broke; trying again.", name)
            last_fault = type(error)
            connection.close()
        time.sleep(pause)


def repeat_in_background(name: str, work: Callable[[], None], pause: float) -> None:
    threading.Thread(target=repeat, args=(name, work, pause), name=name, daemon=True).start()

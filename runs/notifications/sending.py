"""Empty the outbox. Each target has a thread while it has notices, so a dead one holds up no other."""

import logging
import threading
from collections.abc import Iterable

from django.conf import settings
from django.db import Error, connection
from django.db.models import Min
from django.utils import timezone

from runs import projects
from runs.models.notices import Notice
from runs.notifications import outbox
from runs.notifications.addresses import Address, address_named, addresses_of
from runs.notifications.targets import Undelivered, open_target, without
from runs.notifications.text import Notification, is_answered

logger = logging.getLogger("agentui")
_senders: dict[str, threading.Thread] = {}


def faults_in(addresses: Iterable[Address]) -> list[str]:
    """Why any of them cannot work. Sends nothing."""
    faults = []
    for address in addresses:
        try:
            open_target(address)
        except Undelivered as fault:
            faults.append(f"{address.label} {fault}")
    return faults


def every_address() -> list[Address]:
    return [address for project in projects.in_use() for address in addresses_of(project.name)]


def notification_faults() -> list[str]:
    """What is wrong with the settings and with the projects' targets."""
    faults = faults_in(every_address())
    if settings.AGENTUI.webhook_secret and not settings.AGENTUI.webhook_url:
        faults.append("AGENTUI_WEBHOOK_SECRET is set, but AGENTUI_WEBHOOK_URL is not, so no webhook is sent.")
    return faults


def send_notices() -> None:
    """Start a sender for each target that has notices due, and return at once."""
    now = timezone.now()
    for name, oldest in Notice.objects.filter(due_at__lte=now).values_list("target").annotate(Min("at")):
        address = address_named(name)
        if oldest <= now - outbox.LIFETIME and (count := outbox.drop_old(name)):
            label = address.label if address else "A target that has been removed"
            logger.error("%s took no notice in %s days: gave up on %s.", label, outbox.LIFETIME.days, count)
        if address and not (name in _senders and _senders[name].is_alive()):
            _senders[name] = threading.Thread(target=_sender, args=(name,), name=f"notices-{name}", daemon=True)
            _senders[name].start()


def _sender(name: str) -> None:
    try:
        send_to(name)
    except Error as error:
        logger.warning("Notices cannot be sent without the database (%s); trying again.", str(error).strip())
    finally:
        connection.close()


def send_to(name: str) -> None:
    """Send the target's notices until one fails, so that a target that is down is tried at most once a second."""
    while (address := address_named(name)) and (notice := outbox.claim_notice(name)):
        try:
            # A webhook gets every notice. People are not asked to do what someone has already done.
            if address.secret is not None or not is_answered(notice):
                _send(address, notice, Notification.of(notice))
        except Undelivered as fault:
            seconds = outbox.postpone(notice)
            logger.warning("%s %s The notice of run %s waits %s s.", address.label, fault, notice.run_id, seconds)
            return
        notice.delete()


def _send(address: Address, notice: Notice, notification: Notification) -> None:
    try:
        open_target(address).send(notice.key, notification)
    except Undelivered:
        raise
    except Exception as error:  # a traceback could hold the URL
        raise Undelivered(f"could not be used ({without(address.url, repr(error))}).") from None

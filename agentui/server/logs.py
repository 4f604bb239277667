"""The log as JSON Lines, for a program that collects it."""

import json
import logging
from datetime import UTC, datetime
from typing import TextIO

from django.conf import settings


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def say(text: str, file: TextIO | None = None) -> None:
    """Print for whoever started the server. If the log is JSON, the text goes into the log instead."""
    if settings.AGENTUI.json_logs:
        for line in filter(None, text.splitlines()):
            logging.getLogger("agentui.server.serve").info("%s", " ".join(line.split()))
    else:
        print(text, file=file, flush=True)

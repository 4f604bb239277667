"""The log: as text, or as JSON Lines for a program that collects it."""

import json
import logging
from datetime import UTC, datetime
from typing import Any, TextIO

from agentui.config import read_config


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


def log_settings(*, as_json: bool) -> dict[str, Any]:
    """For `logging.config.dictConfig`."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"},
            "json": {"()": "agentui.server.logs.JsonFormatter"},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json" if as_json else "text"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "agentui.serve": {"level": "INFO"},
            "django.request": {"level": "ERROR"},
            "axes": {"level": "WARNING"},
            "channels_redis": {"level": "CRITICAL"},  # or a traceback each second for as long as Redis is away
        },
    }


def say(text: str, file: TextIO | None = None) -> None:
    """Print for whoever started the server. If the log is JSON, the text goes into the log instead."""
    if read_config().json_logs:
        for line in filter(None, text.splitlines()):
            logging.getLogger("agentui.serve").info("%s", " ".join(line.split()))
    else:
        print(text, file=file, flush=True)

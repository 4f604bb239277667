"""The record's commands, in this process."""

import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from django.conf import settings
from django.core.management import call_command

from agentui.cli import verify as verifying


def printed(*arguments, typed=b""):
    with patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed))):
        call_command(*map(str, arguments), stdout=(out := io.StringIO()))
    return out.getvalue()


@dataclass
class Verdict:
    status: int
    said: str

    def names(self, fault):
        assert (self.status, fault in self.said) == (1, True), self.said
        return True


def verify(*arguments):
    """The test has prepared the database, without the triggers that would keep it from tampering."""
    said = io.StringIO()
    data = {"AGENTUI_DATA": str(settings.AGENTUI.data)}
    with (
        patch("agentui.server.bootstrap.prepare"),
        patch.dict(os.environ, data),
        redirect_stdout(said),
        redirect_stderr(said),
    ):
        return Verdict(verifying.main([*map(str, arguments)]), said.getvalue())


def saved(name, text):
    file = settings.AGENTUI.data.parent / name
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def exported(run):
    return saved("export.jsonl", printed("export", run))

"""The patterns of JSON Schema, which are ECMA-262, matched within the deadline.

A short pattern can take years on a short text. The library cannot be interrupted, and it stops every other thread
while it works. So it runs in a small process of its own, `matcher.py`, which the kernel ends when the time is up.
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from runs.engine.deadline import OutOfTime, charge, check_time
from runs.engine.text import repair
from runs.engine.values import shorten

_MOST_SECONDS = 3.0
_LONGEST_PATTERN = 10_000
_MOST_IDLE = 2
_SHORT_TEXT = 200


class BadPattern(ValueError):
    """Its message is a clause that names the pattern."""


class _Matcher:
    """A `matcher.py` process. Only one thread at a time may use it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("matcher.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is not meant for it. It ends when its input closes.
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, pattern: str, any_dialect: bool, text: str, seconds: float) -> bool | str:
        """Raises OutOfTime if the process was ended, for lack of time or of memory."""
        questions, answers = self._process.stdin, self._process.stdout
        assert questions is not None
        assert answers is not None
        with suppress(BrokenPipeError):
            questions.write(json.dumps([pattern, any_dialect, text, seconds]).encode() + b"\n")
            questions.flush()
        if not (line := answers.readline()):
            charge(seconds)
            raise OutOfTime
        reply: tuple[bool | str, float] = json.loads(line)
        answer, spent = reply
        charge(spent)
        return answer

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


# Idle matchers are kept by process id, because a forked process must not use its parent's.
_idle: defaultdict[int, list[_Matcher]] = defaultdict(list)


def _take() -> _Matcher:
    """An idle matcher, or a new one if all are busy, so that a slow pattern holds up nobody else."""
    with suppress(IndexError):
        while not (matcher := _idle[os.getpid()].pop()).is_alive:
            matcher.close()
        return matcher
    return _Matcher()


@atexit.register
def _close_idle() -> None:
    for matcher in _idle.pop(os.getpid(), []):
        matcher.close()


def _ask(pattern: str, any_dialect: bool, text: str) -> bool | str:
    seconds = min(check_time(), _MOST_SECONDS)
    matcher, idle = _take(), _idle[os.getpid()]
    try:
        answer = matcher.ask(repair(pattern), any_dialect, repair(text), seconds)
    except BaseException:
        matcher.close()
        raise
    if len(idle) < _MOST_IDLE:
        idle.append(matcher)
    else:
        matcher.close()
    return answer


# The same arguments are checked at each save, on each page, at approval and at dispatch.
_ask_or_recall = lru_cache(maxsize=2_048)(_ask)


def matches(pattern: str, text: str, *, any_dialect: bool = True) -> bool:
    """Whether the pattern is found anywhere in the text. Raises BadPattern or OutOfTime.

    Servers that are written in Python or Go publish patterns such as `(?i)^main$`, which ECMA-262 does not have.
    With `any_dialect`, such a pattern is read as those languages read it.
    """
    if len(pattern) > _LONGEST_PATTERN:
        raise BadPattern(f"the pattern `{shorten(pattern)}` is longer than {_LONGEST_PATTERN:,} characters")
    answer = (_ask_or_recall if len(text) <= _SHORT_TEXT else _ask)(pattern, any_dialect, text)
    if isinstance(answer, bool):
        return answer
    if any_dialect:
        raise BadPattern(f"the pattern `{shorten(pattern)}` cannot be read ({answer})")
    raise BadPattern(
        f"the pattern `{shorten(pattern)}` is not ECMA-262 ({answer}). Write it as JavaScript does: for example "
        r"`^` and `$` for `\A` and `\Z`, `(?<name>…)` for `(?P<name>…)`, and `(?i:…)` for `(?i)…`"
    )

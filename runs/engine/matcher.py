"""The program that `matching.py` starts. It reads one question a line, and writes one answer a line, both as JSON."""

import json
import re
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import regress

_MOST_MEMORY = 512 * 2**20
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def _by_code(escape: re.Match[str]) -> str:
    r"""`\-` and `\@` mean the character itself in every dialect, but ECMA-262's Unicode mode wants them unescaped."""
    character = escape[1]
    return escape[0] if character.isalnum() else f"\\u{{{ord(character):x}}}"


@lru_cache(maxsize=64)
def _finder(pattern: str, any_dialect: bool) -> Callable[[str], object]:
    """Raises ValueError if the pattern cannot be read."""
    try:
        return regress.Regex(_ESCAPE.sub(_by_code, pattern), "u").find
    except regress.RegressError as error:
        if not any_dialect:
            raise ValueError(error) from None
    import regex  # slow to load, and seldom needed

    try:
        return regex.compile(pattern, cache_pattern=False).search
    except regex.error as error:
        raise ValueError(error) from None


def _answer(pattern: str, any_dialect: bool, text: str) -> bool | str:
    """Whether the pattern is found in the text, or else why it cannot be read."""
    try:
        return _finder(pattern, any_dialect)(text) is not None
    except ValueError as error:
        return str(error)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    for line in sys.stdin.buffer:
        *question, seconds = json.loads(line)
        start = time.process_time()
        # The timer's signal has no handler, so the kernel ends this process when the time is up.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        answer = _answer(*question)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(json.dumps([answer, time.process_time() - start]) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()

"""How tables, and agentui's own remarks, are written in a document's text."""

from collections.abc import Iterable, Sequence

_MOST_LISTED = 30


def table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table whose header is the first row. Each row is one line."""
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    return "\n".join([*lines[:1], "|" + " --- |" * len(rows[0]), *lines[1:]]) if rows else ""


def _cell(text: str) -> str:
    return text.strip().replace("|", "\\|").replace("\n", "<br>")


def note(sentence: str) -> str:
    return f"[Note: {sentence}]"


def joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def ranges(numbers: Iterable[int]) -> list[str]:
    """As in `2-4` and `7`."""
    spans: list[list[int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return [str(first) if first == last else f"{first}-{last}" for first, last in spans]

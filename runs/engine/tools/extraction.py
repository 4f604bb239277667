"""Summing up with no model: quote the lines that bear most on the instruction."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runs.engine.marks import as_quotation
from runs.engine.toolkit.tool import Input
from runs.engine.values import as_text, shorten

NOTE = "*Extracted without a model: these lines are quoted as they stand.*"
_COMMON = """
    a about after all also an and any are as at be been before briefly but by can could describe did do does
    each every explain file files find for from get give has have how i if in into is it its list look make me
    mention mentions my no not note notes of on or our please project read report save search set short should
    show so some sum summarise summarize summary tell than that the their them then there these they this to up
    us use used uses was we what when where which who why will with would write you your
"""
_STOP_WORDS = frozenset(_COMMON.split())


@dataclass(frozen=True)
class _Line:
    source: str
    number: int | None
    text: str


def key_words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]{2,}", text.lower())
    return list(dict.fromkeys(word for word in words if word not in _STOP_WORDS))


def stem(word: str) -> str:
    """The word without a common ending, so that `configured` finds `configuration`."""
    return re.sub(r"(?<=\w{4})(ation|ing|ies|ed|es|e|s|y)$", "", word)


def extract(instruction: str, inputs: Sequence[Input], max_words: int) -> str:
    if not inputs:
        return "This step waits for no other, so it was given nothing to sum up."
    found = list(dict.fromkeys(line for each in inputs for line in _lines(each) if line.text))
    if not found:
        return "The earlier steps found nothing to sum up."
    lines = [line for line in found if re.search(r"\w", line.text)] or found
    chosen, room = [], max_words - len(NOTE.split())
    sources: set[str] = set()
    for index in _ranked(lines, [stem(word) for word in key_words(instruction)]):
        line = lines[index]
        # The line's number and, once, its source's heading and fences count as words too.
        cost = len(line.text.split()) + 1 + (0 if line.source in sources else len(line.source.split()) + 3)
        if cost <= room:
            chosen.append(index)
            sources.add(line.source)
            room -= cost
    if not chosen:
        return " ".join(lines[0].text.split()[:max_words])
    return "\n\n".join([*_sections([lines[index] for index in sorted(chosen)]), NOTE]) + "\n"


def _lines(source: Input) -> Iterator[_Line]:
    items = source.output.get("items") if isinstance(source.output, dict) else None
    # Another tool's answer can have `items` too, with more to say beside them.
    is_listing = isinstance(items, list) and (items or source.output.keys() <= {"items", "truncated"})
    if items is not None and is_listing and all(isinstance(item, dict) and "path" in item for item in items):
        for item in items:
            if "text" in item:
                yield _Line(str(item["path"]), item.get("line"), shorten(as_quotation(str(item["text"])), 300))
            else:
                yield _Line(source.label, None, str(item["path"]))
    elif source.output is not None:
        for number, text in enumerate(as_text(source.output, indent=1).split("\n"), 1):
            if text != NOTE and not text.startswith("```"):
                yield _Line(source.label, number, shorten(text, 300))


def _ranked(lines: list[_Line], stems: list[str]) -> list[int]:
    """The lines' indexes, best first. Rare key words count most. A source with no match gives its first lines."""
    hits = [[word for word in stems if word in line.text.lower()] for line in lines]
    spread = Counter(word for found in hits for word in found)
    scores = [sum(math.log(1 + len(lines) / spread[word]) for word in found) for found in hits]
    matched = {line.source for line, score in zip(lines, scores, strict=True) if score}
    seen: Counter[str] = Counter()
    depth = {}
    for index, line in enumerate(lines):
        seen[line.source] += 1
        if scores[index] or line.source not in matched:
            depth[index] = seen[line.source]
    return sorted(depth, key=lambda index: (-scores[index], depth[index]))


def _sections(lines: list[_Line]) -> Iterator[str]:
    by_source: dict[str, list[_Line]] = {}
    for line in lines:
        by_source.setdefault(line.source, []).append(line)
    for source, own in by_source.items():
        own.sort(key=lambda line: line.number if isinstance(line.number, int) else 0)
        body = "\n".join(f"{line.number:>3}  {line.text}" if line.number else line.text for line in own)
        # Longer than any run of backticks inside, so that quoted text cannot end the block.
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
        heading = re.sub(r"([\\`*_\[\]<>])", r"\\\1", shorten(source, 120))
        yield f"### {heading}\n\n{fence}\n{body}\n{fence}"

"""A plan that is written in words: which list holds its steps, what each says, and what is left out."""

import json
import re
import textwrap
from contextlib import suppress
from itertools import takewhile

from runs.engine.plans.labels import Meaning, is_left_out, is_section_name, meaning_of
from runs.engine.plans.outline import BULLET, NUMBER, StepList, listings
from runs.engine.plans.references import escape
from runs.engine.plans.schema import MAX_PLAN_BYTES
from runs.engine.plans.unreadable import PlanTooLarge, Unreadable
from runs.engine.plans.yaml import parse_yaml
from runs.engine.values import JsonObject, shorten

_OPEN_BOX = re.compile(r"(?:\[ ?\]|☐)(?:\s+|$)")
_DONE = re.compile(r"(?:\[[xX]\]|[☑☒])\s|~~[^~]+~~$")
_NOT_RUN = "This part of the text is not run. Each step was given it as its notes:"
_ADVICE = "Put all the steps in one list, under the heading “Steps”."
_MOST_NAMED = 4


def plan_in_words(text: str) -> JsonObject | None:
    """An `agent` step for each item, with the rest of the text as its notes. None if the text has no Markdown list."""
    lines = text.split("\n")
    found = [each for each in listings(lines) if not each.is_json or _json_sentences(lines, each)]
    if all(each.is_json for each in found):
        return None
    chosen = _choose(found, lines)
    if chosen.is_json:
        steps, used = _json_sentences(lines, chosen), chosen.items
    else:
        texts = {item: _item_text(lines[item.start : item.stop], chosen) for item in chosen.items}
        used = [item for item, step in texts.items() if step and not _is_done(step)]
        steps = [texts[item] for item in used]
    if not steps:
        raise Unreadable(f"Every item in {_name(chosen)} is empty, ticked or struck out, so no step is left to do.")
    rest = _rest(lines, used)
    if len(rest) * len(steps) > MAX_PLAN_BYTES:
        raise PlanTooLarge(
            "Each step gets the text outside the steps, and that makes the plan larger than 1 MB. Shorten it."
        )
    return {
        "steps": [agent_step(number, step, rest) for number, step in enumerate(steps, 1)],
        "explanation": f"{_NOT_RUN}\n\n{rest}" if rest else None,
        "left_out": [
            _item_text(lines[item.start : item.stop], each)
            for each in found
            if is_left_out(each.label) and not each.is_json
            for item in each.items
        ],
    }


def agent_step(number: int, text: str, notes: str = "") -> JsonObject:
    earlier = [number - 1] if number > 1 else []
    # The goal keeps every character. The description is its first paragraph, without the marks of a bold title.
    description = re.sub(r"^\*\*([^*/][^*]*)\*\*", r"\1", text.partition("\n\n")[0])
    args = {"goal": escape(text)} | ({"notes": escape(notes)} if notes else {})
    return {"description": description, "tool": "agent", "args": args, "depends_on": earlier}


def _choose(found: list[StepList], lines: list[str]) -> StepList:
    """The list that the text itself marks as its steps. Raises Unreadable where that would be a guess."""
    possible = [each for each in found if each.meaning is not Meaning.NOTES]
    if not possible:
        raise Unreadable(f"No steps were found: {_name(found[0])} reads as notes. {_ADVICE}")
    if len(found) == 1:
        return found[0]
    ordered = [each for each in possible if each.is_numbered or _is_checklist(lines, each)]
    named = [each for each in possible if each.meaning is Meaning.LIKELY_STEPS]
    for candidates in (
        [each for each in possible if each.meaning is Meaning.STEPS],
        [each for each in ordered if each in named] if ordered else named,
        ordered if len(possible) == 1 or any(each.is_headings for each in ordered) else [],
    ):
        if len(candidates) > 1:
            break
        # A second list in the same section may be the rest of the steps.
        if candidates and not any(_is_rival(each, candidates[0]) for each in possible):
            return candidates[0]
    names = [_name(each) for each in found[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        names.append(f"{len(found) - _MOST_NAMED} more")
    raise Unreadable(f"It is not clear which list holds the steps: {', '.join(names[:-1])} or {names[-1]}. {_ADVICE}")


def _is_rival(other: StepList, chosen: StepList) -> bool:
    return other is not chosen and other.is_numbered == chosen.is_numbered and other.label in ("", chosen.label)


def _name(listing: StepList) -> str:
    line = listing.items[0].start + 1
    label = shorten(listing.label.strip("*_: "), 40)
    return f"the list under “{label}” (line {line})" if label else f"the list at line {line}"


def _is_checklist(lines: list[str], listing: StepList) -> bool:
    return any(_OPEN_BOX.search(lines[item.start][:12]) for item in listing.items)


def _is_done(step: str) -> bool:
    """Whether an item is ticked or struck out, and has no open box under it."""
    title, _, details = step.partition("\n")
    return bool(_DONE.match(title)) and not _OPEN_BOX.search(details)


def _json_sentences(lines: list[str], listing: StepList) -> list[str]:
    [item] = listing.items
    with suppress(ValueError):
        values: list[str] = json.loads("\n".join(lines[item.start : item.stop]))
        if all(isinstance(value, str) for value in values):
            return values
    return []


def _item_text(lines: list[str], listing: StepList) -> str:
    """The item as it was typed, without its marker. Its first paragraph becomes one line."""
    first, *rest = lines
    if re.match(r"""\s*- +(?:["']|[|>][-+]?\s*$)""", first):
        # A list of sentences is also YAML, in which a sentence may be quoted, or be a block of text.
        with suppress(Unreadable):
            match parse_yaml("\n".join(lines).rstrip("\n") + "\n"):
                case [str(sentence)]:
                    return sentence
    if listing.is_headings:
        first = re.sub(r"^\s*#+\s*", "", first)
    if number := NUMBER.match(first):
        first = ((number["bold"] or "") + first[number.end() :]).removeprefix("****")
    elif bullet := BULLET.match(first):
        first = first[bullet.end() :]
    first = first.strip()
    if box := _OPEN_BOX.match(first):
        first = first[box.end() :]
    wrapped = [] if listing.is_headings else list(takewhile(_continues_paragraph, rest))
    title = " ".join([first, *map(str.strip, wrapped)])
    details = textwrap.dedent("\n".join(rest[len(wrapped) :])).strip("\n")
    return f"{title}\n\n{details}".strip()


def _continues_paragraph(line: str) -> bool:
    return not (BULLET.match(line) or NUMBER.match(line) or re.match(r"\s*(?:$|```|~~~|[>|]|#+\s)", line))


def _rest(lines: list[str], used: list[range]) -> str:
    """What no step holds, less the lines that say nothing, such as a rule or the heading "Steps"."""
    taken = {number for item in used for number in item}
    kept = [line.rstrip() for number, line in enumerate(lines) if number not in taken and not _is_only_layout(line)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip("\n")


def _is_only_layout(line: str) -> bool:
    if re.fullmatch(r"[-=*_.]{3,}|(?:`{3,}|~{3,})\w*", line.strip()):
        return True
    is_label = re.fullmatch(r"[#*\s]*+[A-Za-z ]++[:*\s]*", line) and is_section_name(line)
    return bool(is_label) and meaning_of(line) in (Meaning.STEPS, Meaning.LIKELY_STEPS)

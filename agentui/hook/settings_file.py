"""Changing the `hooks` of a Claude Code settings file. All else in it stays as it is, byte for byte."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from agentui.client.connection import JsonObject
from agentui.client.errors import AgentuiError
from agentui.hook.server import replace_file

_MOST_BYTES = 5_000_000
_BETWEEN = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")


class _Member(NamedTuple):
    """One of the outermost object's, by its places in the text."""

    name: str
    start: int
    value_start: int
    end: int


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = self._read()
        self.settings = self._parsed()

    def _refusal(self, fault: str) -> AgentuiError:
        return AgentuiError(f"{self.path} {fault}. Nothing was changed.")

    def _read(self) -> str:
        if not self.path.exists():
            return "{}\n"
        if self.path.stat().st_size > _MOST_BYTES:
            raise self._refusal(f"is larger than {_MOST_BYTES // 1_000_000} MB, which no settings are")
        try:
            text = self.path.read_bytes().decode()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise self._refusal("is not UTF-8. Save it as that")
        return text if text.strip("\ufeff \t\r\n") else "{}\n"

    def _parsed(self) -> JsonObject:
        try:
            settings = json.loads(self._text.removeprefix("\ufeff"), object_pairs_hook=self._without_repeats)
        except json.JSONDecodeError as error:
            fault = f"is not JSON at line {error.lineno}, column {error.colno} ({error.msg})"
            raise self._refusal(
                f"{fault}. Correct that: JSON has no comments, and no comma after a last item"
            ) from None
        except RecursionError:
            raise self._refusal("is nested too deeply") from None
        if not isinstance(settings, dict):
            raise self._refusal("must hold an object, between { and }")
        if not _are_hooks(settings.get("hooks") or {}):
            raise self._refusal('has `hooks` of another form than {"EVENT": [{"hooks": [{...}]}]}. Correct that')
        return settings

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> JsonObject:
        found: JsonObject = {}
        for name, value in pairs:
            if name in found:
                raise self._refusal(f"has `{name}` twice in one object. Keep one of them")
            found[name] = value
        return found

    @property
    def hooks(self) -> JsonObject:
        return self.settings.get("hooks") or {}

    def save_hooks(self, hooks: JsonObject) -> bool:
        """Returns whether that changed anything."""
        if hooks == self.hooks:
            return False
        real = Path(os.path.realpath(self.path))
        replace_file(real, self._with(hooks).encode(), real.stat().st_mode & 0o777 if real.exists() else 0o644)
        return True

    def _with(self, hooks: JsonObject) -> str:
        text, members = self._text, self._members()
        opening, closing = text.index("{") + 1, text.rindex("}")
        line_end = "\r\n" if "\r\n" in text else "\n"
        lead = text[opening : members[0].start] if members else f"{line_end}  "
        indent = lead.rpartition("\n")[2] if "\n" in lead else None
        value = json.dumps(hooks, indent=indent, ensure_ascii=False).replace("\n", f"{line_end}{indent}")
        place = next((place for place, member in enumerate(members) if member.name == "hooks"), None)
        if place is None and members:
            start, end, new = members[-1].end, members[-1].end, f',{lead}"hooks": {value}'
        elif place is None:
            start, end, new = opening, closing, f'{lead}"hooks": {value}{line_end}'
        elif hooks:
            start, end, new = members[place].value_start, members[place].end, value
        elif place:
            start, end, new = members[place - 1].end, members[place].end, ""
        else:
            start, end, new = (members[0].start, members[1].start, "") if members[1:] else (opening, closing, "")
        return text[:start] + new + text[end:]

    def _members(self) -> list[_Member]:
        def next_after(place: int) -> int:
            between = _BETWEEN.match(self._text, place)
            return between.end() if between else place

        members, read, end = [], json.JSONDecoder().raw_decode, self._text.index("{") + 1
        for name in self.settings:
            start = next_after(end)
            value_start = next_after(read(self._text, start)[1])
            end = read(self._text, value_start)[1]
            members.append(_Member(name, start, value_start, end))
        return members


def _are_hooks(hooks: Any) -> bool:
    def are_objects(value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(each, dict) for each in value)

    return isinstance(hooks, dict) and all(
        are_objects(groups) and all(are_objects(group.get("hooks", [])) for group in groups)
        for groups in hooks.values()
    )

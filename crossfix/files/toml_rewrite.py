"""Giving a TOML text new values, while its comments and all that is unchanged stay as they were written.

The text is cut into passages: the keys at the top, each table, and each entry of an array of tables. Only a passage
whose values change goes through tomlkit, which is slow, and which would give a table's heading comment to the table
before it. A comment directly above or inside a table belongs to it, and is removed with it. Other comments stay.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson
import tomlkit
from tomlkit.items import Table

Values = dict[str, Any]
#: By the key of an array of tables, and by index into its new entries: the index of the old entry that it came from.
Origins = Mapping[str, Mapping[int, int]]

_HEADER = re.compile(r"""(?m)^[ \t]*+\[\[?[ \t]*+(?:[A-Za-z_"'][^\n]*)\][ \t]*+(?:#.*)?$""")
#: Ways to tell that an old and a new entry are the same thing, from the surest down.
_SAMENESS: tuple[Callable[[Values], object], ...] = (
    lambda entry: entry,
    lambda entry: entry.get("id") or entry.get("name"),
    lambda entry: entry.get("position_m") or entry.get("polygon_m") or entry.get("line_m") or entry.get("level_m"),
    lambda entry: entry.get("line_m") and [entry.get("floor"), entry["line_m"][0]],
    lambda entry: entry.get("line_m") and [entry.get("floor"), entry["line_m"][-1]],
)


@dataclass
class _Passage:
    #: The top-level key that it defines. None for the keys at the top of the file.
    key: str | None
    text: str
    is_entry: bool = False
    #: The blank lines and free-standing comments that follow it.
    gap: str = ""


def rewrite(text: str, new: Values, origins: Origins | None = None) -> str:
    """Return valid TOML `text`, whose lines end in a line feed, changed to hold exactly the values `new`.

    For a key that `origins` lacks, they are guessed.
    """
    old = tomllib.loads(text)
    passages = _passages(text if text.endswith("\n") or not text else text + "\n")
    top, old_top = passages[0], tomllib.loads(passages[0].text)
    new_top = dict(old_top)
    for key in old | new:
        if old.get(key) == new.get(key):
            continue
        own = [passage for passage in passages if passage.key == key]
        value = new.get(key)
        if key in old_top or not (isinstance(value, dict) or is_entries(value)):
            new_top[key] = value
            _remove(own)
        elif isinstance(value, dict) and own and not own[0].is_entry:
            own[0].text = _changed("".join(passage.text for passage in own), {key: old[key]}, {key: value})
            _remove(own[1:])
        elif isinstance(value, list) and own and own[0].is_entry:
            origin = origins[key] if origins and key in origins else _guess_origins(old[key], value)
            _rewrite_entries(own, key, old[key], value, origin)
        else:
            _remove(own)
            passages.append(_Passage(key, "\n" + _fresh(key, value)))
    top.text = _changed(top.text, old_top, {key: value for key, value in new_top.items() if value is not None})
    opening = text.removesuffix(text.lstrip("\n"))  # Its own blank lines stay, and any that the changes left go.
    return opening + "".join(passage.text + passage.gap for passage in passages).strip("\n") + "\n"


def _rewrite_entries(
    passages: list[_Passage], key: str, old: list[Values], new: list[Values], origin: Mapping[int, int]
) -> None:
    """Put the new entries of an array of tables where the old ones stood, each in its own old words if it had any."""
    texts = [passage.text for passage in passages]
    kept = sorted(origin.values()) or [0]
    _remove([passages[place] for place in set(range(len(old))) - set(kept)])
    written: list[list[str]] = [[] for _ in kept]
    place = -1
    for index, entry in enumerate(new):
        if index in origin:
            place += 1
            text = _changed(texts[origin[index]], {key: [old[origin[index]]]}, {key: [entry]})
        else:
            text = _fresh(key, [entry])
        written[max(place, 0)].append(text)
    for place, group in zip(kept, written, strict=True):
        passages[place].text = "\n".join(group)


def recognise(old: list[Values], new: list[Values]) -> dict[int, int]:
    """Return, by index into `new`, the index of an old entry that has the same values, name or place."""
    origin: dict[int, int] = {}
    for sameness in _SAMENESS:
        if len(origin) == min(len(old), len(new)):
            break
        taken = set(origin.values())
        waiting: dict[Hashable, list[int]] = defaultdict(list)
        for index in reversed(range(len(old))):
            if index not in taken and (mark := sameness(old[index])) is not None:
                waiting[fingerprint(mark)].append(index)
        for index, entry in enumerate(new):
            if index not in origin and (same := waiting.get(fingerprint(sameness(entry)))):
                origin[index] = same.pop()
    return origin


def _guess_origins(old: list[Values], new: list[Values]) -> dict[int, int]:
    """As `recognise`. An entry that was both renamed and moved is taken to be the next after the one it followed."""
    origin = recognise(old, new)
    left = set(range(len(old))) - set(origin.values())
    for index in range(len(new)):
        if index not in origin and (place := origin.get(index - 1, -1) + 1) in left:
            origin[index] = place
            left.remove(place)
    return origin


def fingerprint(value: object) -> bytes:
    """Return bytes that are equal for equal values. A page cannot tell 3 from 3.0, so neither does this."""
    return re.sub(rb"(?<=\d)\.0(?=[,\]}]|$)", b"", orjson.dumps(value, str, option=orjson.OPT_SORT_KEYS))


def _changed(text: str, old: Values, new: Values) -> str:
    if old == new:
        return text
    document = tomlkit.parse(text)
    _update(document, old, new)
    return tomlkit.dumps(document).rstrip("\n") + "\n"


def _update(table: Any, old: Values, new: Values) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        before: Any = old.get(key)
        if value == before:
            continue
        if isinstance(value, dict) and isinstance(before, dict) and value:
            _update(table[key], before, value)
        elif is_entries(value) and is_entries(before) and len(value) == len(before):
            for entry, old_entry, new_entry in zip(table[key], before, value, strict=True):
                _update(entry, old_entry, new_entry)
        elif key == "calibration" and isinstance(table, Table):  # It is too long for one line, so it gets a header.
            table[key] = value
        else:
            table[key] = _inline(value)


def _inline(value: Any) -> Any:
    """Return a value that tomlkit writes after an equals sign, and never under a header of its own."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if is_entries(value):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(True)
    return value


def _fresh(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return tomlkit.dumps({key: value})
    return "\n".join(tomlkit.dumps({key: [{name: _inline(each) for name, each in entry.items()}]}) for entry in value)


def is_entries(value: object) -> bool:
    """Whether a value is an array of tables."""
    return isinstance(value, list) and bool(value) and all(isinstance(entry, dict) for entry in value)


def _remove(passages: list[_Passage]) -> None:
    for passage in passages:
        passage.text, passage.gap = "", passage.gap.lstrip("\n")


def _passages(text: str) -> list[_Passage]:
    """Cut a text at its headers. A sub-table, such as [anchors.calibration], joins the entry that it is part of."""
    passages: list[_Passage] = []
    latest: dict[str | None, _Passage] = {}
    heading = ""
    for header, body in _sections(text):
        body, gap, next_heading = _split_tail(body)
        ((key, value),) = tomllib.loads(header).items() if header else [(None, None)]
        if not isinstance(value, list) and key in latest and latest[key].is_entry:
            passage = latest[key]
            passage.text, passage.gap = passage.text + passage.gap + heading + body, gap
        else:
            latest[key] = _Passage(key, heading + body, isinstance(value, list), gap)
            passages.append(latest[key])
        heading = next_heading
    passages[-1].gap += heading
    return passages


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """Yield each header, and the text from it to the next. The first has no header."""
    header, start = "", 0
    for match in _HEADER.finditer(text):
        try:
            tomllib.loads(text[start : match.start()])
        except tomllib.TOMLDecodeError:  # It only looks like a header, within a string or an array of several lines.
            continue
        yield header, text[start : match.start()]
        header, start = match[0], match.start()
    yield header, text[start:]


def _split_tail(text: str) -> tuple[str, str, str]:
    """Split a section into its own lines, the gap after them, and the comment directly above the next header."""
    lines = text.split("\n")[:-1]
    heading = len(lines)
    while heading and lines[heading - 1].lstrip().startswith("#"):
        heading -= 1
    gap = heading
    while gap and lines[gap - 1].lstrip()[:1] in ("", "#"):
        gap -= 1
    body, between, above = (
        "".join(f"{line}\n" for line in part) for part in (lines[:gap], lines[gap:heading], lines[heading:])
    )
    return body, between, above

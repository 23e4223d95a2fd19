"""Which storeys the features of an indoor map are on."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import Any

from crossfix.importers.drawings.drawing import Level
from crossfix.shared.errors import InputError
from crossfix.shared.site.building import MAX_FLOORS

_LEVEL_KEYS = ("level_id", "level", "floor", "storey", "story", "level_name", "floor_name", "floor_id")
_NUMBER = r"-?\d{1,3}(?:\.\d+)?"
_WORDS = {"basement": -1, "cellar": -1, "ug": -1, "ground": 0, "g": 0, "gf": 0, "eg": 0, "rdc": 0, "mezzanine": 0.5}
_WORDS |= {word: number for number, word in enumerate(("first", "second", "third", "fourth", "fifth", "sixth"), 1)}
#: A name is cut to this length, which leaves room for a number within the site file's 64 characters.
_MAX_NAME = 56
#: A longer text that stands for a level is an id, such as a UUID.
_LONGEST_WORDS = 30


def levels_of(features: list[dict[str, Any]], notes: list[str]) -> list[list[Level | None]]:
    """Return the levels of features, given their properties. IMDF's levels of one ordinal are one storey."""
    #: By the text that stands for a level, its place in the order and its name.
    known: dict[str, tuple[float, str]] = {}
    for properties in features:
        if re.fullmatch(_NUMBER, ordinal := str(properties.get("ordinal"))):
            name = label_of(properties.get("name")) or label_of(properties.get("short_name"))
            known[str(properties.get("id", ordinal))] = float(ordinal), name or f"Level {ordinal}"
    texts = [_texts_of(properties, known) for properties in features]
    unknown = []
    for text in dict.fromkeys(text for own in texts for text in own if text not in known):
        if (place := _ordinal_of(text)) is None:
            unknown.append(text)
        else:
            known[text] = place, f"Level {place:g}" if re.fullmatch(_NUMBER, text) else label_of(text)
    if not known and len(unknown) == 1 and len(unknown[0]) > _LONGEST_WORDS:
        return [[None] for _ in features]  # An id says nothing of which floor it is.
    if unknown and len(unknown) + len(known) > 1:
        notes.append("The file does not say in which order its levels lie. Check the floor of each.")
    top = max((math.floor(place) + 1 for place, _ in known.values()), default=0)
    for place, text in enumerate(unknown, top):
        known[text] = place, f"Level {place}" if len(text) > _LONGEST_WORDS or not label_of(text) else label_of(text)
    # A level between two others, such as 0.5, takes a storey of its own and lifts those above it.
    names = dict(reversed(known.values()))
    storeys: dict[float, int] = {}
    for place in sorted(names):
        storeys[place] = max(math.floor(place), max(storeys.values(), default=-1000) + 1)
        if max(storeys[place], 0) - min(0, *storeys.values()) >= MAX_FLOORS:
            raise InputError(f"the file's levels span over {MAX_FLOORS} floors")
    unique = dict(zip(storeys, numbered(names[place] for place in storeys), strict=True))
    return [
        [*dict.fromkeys(Level(storeys[known[text][0]], unique[known[text][0]]) for text in own)] or [None]
        for own in texts
    ]


def label_of(value: Any) -> str:
    """Return a name fit for a site file. Of IMDF's names in several languages, take English or the first."""
    if isinstance(value, dict):
        value = value.get("en") or next(iter(value.values()), None)
    text = " ".join(str(value).split()) if isinstance(value, str | int | float) else ""
    return "".join(filter(str.isprintable, text))[:_MAX_NAME].strip()


def numbered(names: Iterable[str]) -> list[str]:
    """Tell names that come more than once apart by a number."""
    names = list(names)
    used, counters = set(names), {name: count(1) for name, times in Counter(names).items() if times > 1}
    for index, name in enumerate(names):
        while name in counters and names[index] in used:
            names[index] = f"{name} {next(counters[name])}"
    return names


def _texts_of(properties: dict[str, Any], known: dict[str, tuple[float, str]]) -> list[str]:
    """OpenStreetMap puts a feature on several levels with `0;1`, `0-2` or `repeat_on`."""
    if "ordinal" in properties and (own := str(properties.get("id", properties["ordinal"]))) in known:
        return [own]
    values = [next((properties[key] for key in _LEVEL_KEYS if key in properties), None), properties.get("repeat_on")]
    texts: list[str] = []
    for value in values:
        for text in value if isinstance(value, list) else [] if value is None else str(value).split(";"):
            span = re.fullmatch(r"(-?\d\d?)-(-?\d\d?)", text := str(text).strip())
            texts += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [text]
    return list(filter(None, texts))


def _ordinal_of(text: str) -> float | None:
    """Read `2`, `L2`, `2nd floor`, `B1` or `Ground`. An id gives None."""
    words = re.findall(r"[^\W\d_]+", text.lower())
    numbers = re.findall(r"(?:(?<!\w)-)?\d+(?:\.\d+)?", text)
    if len(numbers) == 1 and len(text) <= _LONGEST_WORDS and abs(float(numbers[0])) < MAX_FLOORS:
        return -abs(float(numbers[0])) if {"b", "basement", "ug"}.intersection(words) else float(numbers[0]) + 0.0
    return None if numbers else next((_WORDS[word] for word in words if word in _WORDS), None)

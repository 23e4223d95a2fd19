"""Recognising an id that a logger or a spreadsheet has spelt its own way."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_HEX = re.compile(r"(?:0x)?([0-9a-f]+|[0-9a-f]{2}(?:[:-][0-9a-f]{2})+)")


def id_key(name: str) -> str:
    """Return what all spellings of an id share: 7, 7.0 and 007 are one id, as are 0A1B, 0x0a1b and 0a:1b."""
    name = name.casefold()
    if match := _WHOLE_NUMBER.fullmatch(name) or _HEX.fullmatch(name):
        return re.sub("[:-]", "", match[1]).lstrip("0") or "0"
    return name


def find_id(name: str, ids: Sequence[str]) -> int | None:
    """Return the index of the one id that a name spells, if there is one."""
    exact, by_key = _indices(tuple(ids))
    return exact[name] if name in exact else by_key.get(id_key(name))


@lru_cache(maxsize=8)
def _indices(ids: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    keys = list(map(id_key, ids))
    uses = Counter(keys)
    return {name: n for n, name in enumerate(ids)}, {key: n for n, key in enumerate(keys) if uses[key] == 1}

"""Ids that are probably one tag's, spelt in two ways. Vendors write a Bluetooth address differently."""

import re
from collections.abc import Iterable

_HYPHENATED_ADDRESS = re.compile(r"[0-9a-f]{2}(-[0-9a-f]{2}){5}")


def similar_ids(tags: Iterable[str], known: Iterable[str]) -> dict[str, list[str]]:
    """For those of some ids that have any, return the known ids that differ from it only in letter case or colons."""
    plain = {tag: _plain(tag) for tag in tags}
    spellings: dict[str, set[str]] = {key: set() for key in plain.values()}
    for other in known:
        if (key := _plain(other)) in spellings:
            spellings[key].add(other)
    return {tag: sorted(others) for tag, key in plain.items() if (others := spellings[key] - {tag})}


def _plain(tag: str) -> str:
    plain = tag.casefold().replace(":", "")
    return plain.replace("-", "") if _HYPHENATED_ADDRESS.fullmatch(plain) else plain

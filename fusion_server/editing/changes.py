"""What differs between two states of a site file, in a line of words."""

from typing import Any

import orjson

#: The kinds of entry that have names, and the key that holds each one's.
_NAMED = {"anchors": "id", "zones": "name", "floors": "name", "alerts": "name"}
_SINGULAR = {"walls": "wall", "stairs": "flight of stairs", "furniture": "piece of furniture", "alerts": "alert rule"}
_PLURAL = {"stairs": "flights of stairs", "furniture": "pieces of furniture", "alerts": "alert rules"}
#: Up to this many entries are named, and more are counted.
_MAX_NAMED = 3


def changes_between(old: dict[str, Any], new: dict[str, Any]) -> str:
    """Describe the change from one set of keys to another, such as "Anchor a1: position_m; 2 walls added"."""
    parts: list[str] = []
    for key in (key for key in new | old if old.get(key) != new.get(key)):
        before, after = old.get(key, []), new.get(key, [])
        if not (_are_entries(before) and _are_entries(after)):
            inner = _differing(before, after) if isinstance(before, dict) and isinstance(after, dict) else ""
            parts.append(f"{key}: {inner}" if inner else key)
        elif key in _NAMED:
            parts += _of_named(key, before, after)
        else:
            parts += _of_unnamed(key, before, after)
    line = "; ".join(parts)
    return line[:1].upper() + line[1:]


def _are_entries(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _differing(old: dict[str, Any], new: dict[str, Any]) -> str:
    keys = [key for key in new | old if old.get(key) != new.get(key)]
    return ", ".join(keys[:_MAX_NAMED]) + " and more" * (len(keys) > _MAX_NAMED)


def _counted(kind: str, count: int) -> str:
    return f"{count:,} {_SINGULAR.get(kind, kind[:-1]) if count == 1 else _PLURAL.get(kind, kind)}"


def _of_named(kind: str, before: list[dict[str, Any]], after: list[dict[str, Any]]) -> list[str]:
    old, new = ({str(entry.get(_NAMED[kind])): entry for entry in entries} for entries in (before, after))
    word, parts = _SINGULAR.get(kind, kind[:-1]), []
    for verb, names in {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in new if name in old and old[name] != new[name]],
    }.items():
        if len(names) > _MAX_NAMED:
            parts.append(f"{_counted(kind, len(names))} {verb}")
        elif verb == "changed":
            parts += [f"{word} {name}: {_differing(old[name], new[name])}" for name in names]
        else:
            parts += [f"{word} {name} {verb}" for name in names]
    return parts


def _of_unnamed(kind: str, before: list[dict[str, Any]], after: list[dict[str, Any]]) -> list[str]:
    old, new = ({orjson.dumps(entry, option=orjson.OPT_SORT_KEYS) for entry in entries} for entries in (before, after))
    changed = min(added := len(new - old), removed := len(old - new))
    counts = {"added": added - changed, "removed": removed - changed, "changed": changed}
    return [f"{_counted(kind, count)} {verb}" for verb, count in counts.items() if count]

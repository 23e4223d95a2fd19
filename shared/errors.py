"""The error that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, the place and the cause."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a phrase that names the known word nearest to a mistyped one."""
    nearest = difflib.get_close_matches(word[:100], list(known), n=1, cutoff=0)
    return f"the nearest known one is {nearest[0]!r}" if nearest else "none is known"

"""Which tags a search means. `static/search.js` keeps the same rules, for the page to follow as tags move."""

import re
import unicodedata
from collections.abc import Sequence

from crossfix.fusion_server.assets.ledger import Asset

_FILLERS = {"a", "at", "in", "on", "the"}
#: The endings of plurals in English and German, with those of their singulars.
_PLURALS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("people", "person"), ("n", ""), ("en", ""), ("ten", ""))


class AssetSearch:
    """A tag matches if the whole text is part of its id, name or kind, or if each word is a word that tells of it."""

    def __init__(self, text: str) -> None:
        self._text = _plain(text).strip()
        words = self._text.replace(",", " ").split()
        self._words = [(word, _forms(word)) for word in words if word not in _FILLERS or len(words) == 1]

    def matches(self, id: str, asset: Asset, places: Sequence[str] = ()) -> bool:
        """Judge a tag by its bearer, and by the names of its zones and floor."""
        own = _plain(f"{id}\n{asset.name or ''}\n{asset.kind or ''}")
        if self._text in own:
            return True
        labels = _plain(" ".join(f"{value} {key}={value}" for key, value in asset.labels.items())).split()
        own_words, rooms = _words_of(own), [_words_of(_plain(place)) for place in places]
        named: list[list[str]] = []  # The rooms that the word before has named. A number after it is theirs.
        for word, forms in self._words:
            if named and word.isdecimal():
                is_own, named = False, [room for room in named if word in room]
            else:
                is_own = _names(word, forms, own_words) or not forms.isdisjoint(labels)
                named = [room for room in rooms if _names(word, forms, room)]
            if not is_own and not named:
                return False
            named = [] if is_own or word.isdecimal() else named
        return bool(self._words)


def _plain(text: str) -> str:
    """Letter case and accents do not count."""
    return (
        text.lower() if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).lower()
    )


def _words_of(text: str) -> list[str]:
    return text.split() + re.findall(r"[^\W_]+", text)


def _forms(word: str) -> set[str]:
    """Return a word with what may be its singular or its plural."""
    forms = {word}
    for plural, singular in _PLURALS if len(word) > 2 and word.isalpha() else ():
        forms |= {
            word.removesuffix(old) + new for old, new in ((plural, singular), (singular, plural)) if word.endswith(old)
        }
    return forms


def _names(word: str, forms: set[str], words: list[str]) -> bool:
    """Whether a word is among some, or begins one. A number must be whole: "Bay 1" is not "Bay 10"."""
    return not forms.isdisjoint(words) or (not word[-1].isdecimal() and any(each.startswith(word) for each in words))

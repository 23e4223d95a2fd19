"""Sound inputs with a few slips in them. Random bytes seldom get past a parser's first check, and these do."""

import copy
import re

from hypothesis import given
from hypothesis import strategies as st

#: Gives a test `random`, which is seeded afresh for each case.
fuzz = given(random=st.randoms(use_true_random=True))

NUMBERS = [0, -1, 1, 2, 0.5, -0.0, 1e-320, 1e-9, 255, 4999, 1e7, -1e7, 2**31, 2**63, -(2**64), 1e38, 1e308, -1e308]
NUMBERS += [float("inf"), float("nan")]
TEXTS = ["", " ", "a", "0", "é😀", "a/b#+", "../x.png", "\0", "a\nb", "\u202e", "=1+1", "%s{0}", "x" * 300, "builtin"]
VALUES = [*NUMBERS, *TEXTS, None, True, [], {}, [[]], [0, 0], [[0, 0], [0, 0]], [{}], {"": {}}]
WORDS = [*map(str, NUMBERS), *TEXTS, "null", "[]", "{}", '""', '"', "1e999", "9" * 400, "0x10", "1,5", "٣", "²", "-"]
_WORD = re.compile(rb"-?[\w.]+")


def altered(random, document):
    """Return a copy of nested lists and dictionaries, in which some values are replaced, removed or repeated."""
    root = [copy.deepcopy(document)]
    for _ in range(random.choice([1, 1, 2, 3])):
        places = list(_places(root))
        holder, key = random.choice(places)
        kind, old = random.random(), holder[key]
        if kind < 0.1 and holder is not root:
            del holder[key]
        elif kind < 0.2 and holder is not root:
            if isinstance(holder, list):
                holder.insert(key, copy.deepcopy(old))
            else:
                holder[random.choice(TEXTS)] = holder.pop(key)
        elif kind < 0.4:  # A value from elsewhere in the document, such as another floor's name.
            holder[key] = copy.deepcopy(random.choice([its[at] for its, at in places if type(its[at]) is type(old)]))
        else:
            alike = NUMBERS if isinstance(old, int | float) else TEXTS if isinstance(old, str) else VALUES
            holder[key] = copy.deepcopy(random.choice(alike if kind < 0.8 else VALUES))
    return root[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def retyped(random, text):
    """Return a text's bytes with some words replaced, lines lost or repeated, or its end cut off."""
    text = text if isinstance(text, bytes) else text.encode()
    for _ in range(random.choice([1, 1, 2, 3])):
        kind, words, lines = random.random(), list(_WORD.finditer(text)), text.splitlines(keepends=True)
        if kind < 0.7 and words:
            word = random.choice(words)
            other = random.choice(WORDS).encode() if kind < 0.6 else random.choice(words)[0]
            text = text[: word.start()] + other + text[word.end() :]
        elif kind < 0.85 and lines:
            line = random.randrange(len(lines))
            text = b"".join(lines[:line] + lines[line : line + 1] * random.choice([0, 2]) + lines[line + 1 :])
        else:
            text = corrupted(random, text)
    return text


def corrupted(random, contents):
    """Return bytes of which some are overwritten, often near the start where headers are, or that are cut off."""
    if not contents or random.random() < 0.1:
        return contents[: random.randint(0, len(contents))]
    contents = bytearray(contents)
    for _ in range(random.randint(1, 4)):
        contents[int(len(contents) * random.random() ** random.choice([1, 3]))] = random.choice(
            [0, 255, random.randrange(256)]
        )
    return bytes(contents)

"""Reading a site file."""

import io
import pickle
import re
import tomllib
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import explain
from crossfix.shared.site.site import Site

MAX_FILE_BYTES = 8 << 20
#: Python's TOML reader needs memory in the square of a dotted key's parts, and about a kilobyte for each table.
MAX_KEY_PARTS, MAX_TABLES = 8, 100_000
#: The longest number or bare key. Python refuses to convert an integer of a few thousand digits.
MAX_WORD_CHARACTERS = 100

# Each closing quote is optional, so that a string which never ends is passed over once and not from every quote in it.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_NEXT_PART = r"\.[ \t]*+[\w-]++[ \t]*+"
_TOO_LARGE = {
    rf"(?:{_NEXT_PART}){{{MAX_KEY_PARTS}}}": f"a dotted key may have at most {MAX_KEY_PARTS} parts",
    rf"\b\w{{{MAX_WORD_CHARACTERS + 1}}}": f"a number or a key may have at most {MAX_WORD_CHARACTERS} characters",
}
#: Each match makes a table: a header, an inline table, or a part of a dotted key.
_TABLE = re.compile(rf"(?m)^[ \t]*+\[++[^,\n]*+$|{{|(?={_NEXT_PART}(?:{_NEXT_PART}|=|\]++[ \t\r]*+$))")


def load_site(path: str | Path) -> Site:
    """Read and check a site file."""
    path = Path(path)
    return site_of(parse_values(read_contents(path), path), path)


def read_contents(path: Path) -> bytes:
    """Read a site file, but no further than shows that it is too large."""
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parse_values(contents: bytes, path: Path) -> dict[str, Any]:
    """Return the keys and values that a site file spells out, unchecked. `path` is for messages."""
    if len(contents) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a site file may hold at most {MAX_FILE_BYTES >> 20} MB")
    try:
        return pickle.loads(_parsed(contents, path))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a TOML file in UTF-8: {error}") from error


def site_of(values: dict[str, Any], path: Path) -> Site:
    """Check the values of the site file at `path`."""
    try:
        site = Site.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    site._folder = path.parent
    return site


@lru_cache(2)
def _parsed(contents: bytes, path: Path) -> bytes:
    """Saving a file and following it read its old and new text many times, and the TOML reader is slow.

    The values are kept as a pickle, from which each caller gets a copy of its own.
    """
    text = io.TextIOWrapper(io.BytesIO(contents), "utf-8-sig").read()  # With any kind of line ending.
    _refuse_oversized(path, text)
    return pickle.dumps(tomllib.loads(text))


def _refuse_oversized(path: Path, text: str) -> None:
    """Refuse, in linear time, what would take the TOML reader minutes or gigabytes."""
    bare = _STRING_OR_COMMENT.sub(lambda match: "s" * (match[0][0] != "#") + "\n" * match[0].count("\n"), text)
    for pattern, limit in _TOO_LARGE.items():
        if match := re.search(pattern, bare):
            line = bare.count("\n", 0, match.start()) + 1
            raise InputError(f"{path}, line {line}: {limit}")
    if next(islice(_TABLE.finditer(bare), MAX_TABLES, None), None):
        raise InputError(f"{path}: a site file may hold at most {MAX_TABLES} tables")

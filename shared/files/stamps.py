"""Stamps: which command made a file, and a digest of what it wrote.

A stamp is kept outside the file's contents, so that a CSV stays a plain CSV and all formats are treated alike. It is
an extended attribute of the file or, where the file system has none, a hidden file beside it. A stamp that is lost,
as in a copy, only makes the file count as the user's own.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ATTRIBUTE = "user.crossfix.stamp"


class Stamp(NamedTuple):
    """What is known of a file's making."""

    command: str
    sha256: str


def digest(path: Path) -> str:
    """Return the SHA-256 of a file's contents."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_stamp(path: Path) -> Stamp | None:
    """Return a file's stamp, if it has one."""
    for read in (lambda: os.getxattr(path, _ATTRIBUTE), _beside(path).read_bytes):
        with suppress(OSError, AttributeError, ValueError):  # Only Linux has `os.getxattr`.
            command, sha256 = read().decode().split()
            return Stamp(command, sha256)
    return None


def write_stamp(command: str, partial: Path, path: Path) -> None:
    """Stamp the finished file `partial`, which is about to be renamed to `path`."""
    text = f"{command} {digest(partial)}\n".encode()
    try:
        os.setxattr(partial, _ATTRIBUTE, text)
    except (OSError, AttributeError):
        _beside(path).unlink(missing_ok=True)
        with _beside(path).open("xb") as stream:
            stream.write(text)


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.crossfix")

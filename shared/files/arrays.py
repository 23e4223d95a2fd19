"""Reading the NumPy .npz files that a site file names."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from crossfix.shared.errors import InputError


@contextmanager
def open_arrays(
    path: Path, what: str, *, max_bytes: int, limit: str, advice: str
) -> Iterator[Mapping[str, np.ndarray]]:
    """Give a file's arrays by name. If the block raises ValueError or misses one, the file is refused as not `what`.

    `limit` says `max_bytes` in the user's terms, and `advice` is for a file that cannot be opened.
    """
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it may hold at most {limit}")
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {advice}") from error
    except (BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, MemoryError) as error:
        raise InputError(f"{path}: not {what}: {error}") from error

"""Batches held as one array to a field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Columns:
    """A dataclass whose fields are arrays of one length. Indexing it picks rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)(*[column[rows] for column in vars(self).values()])
        index = rows.nonzero()[0] if rows.dtype == bool else rows
        return type(self)(*[column.take(index, 0) for column in vars(self).values()])

    def __setitem__(self, rows: np.ndarray | slice, values: Self) -> None:
        for column, value in zip(vars(self).values(), vars(values).values(), strict=True):
            column[rows] = value

    def merged_runs(self, starts: np.ndarray) -> Self:
        """Make one row of each run of duplicates, whose first rows `starts` (row,) marks."""
        return self[starts]

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join one or more batches end to end."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def even_slices(rows: int, most: int) -> list[slice]:
    """Cut rows into the fewest parts of at most so many, all about alike: a small remainder costs as much to start."""
    parts = -(-rows // most)
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]


def row_counts(marks: np.ndarray) -> np.ndarray:
    """Count the marks in each row of a table (row, column) under 256 columns wide, three times as fast as `sum`."""
    return np.einsum("rc->r", marks.view(np.uint8))


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Mark (row,) each row at which any of the keys (row,) differs from the row before."""
    starts = np.empty(len(keys[0]), bool)
    starts[:1], starts[1:] = True, keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def rank_in_run(key: np.ndarray) -> np.ndarray:
    """Number the rows (row,) from 0 within each run of equal keys (row,)."""
    row = np.arange(len(key))
    return row - np.maximum.accumulate(np.where(run_starts(key), row, 0))


def factorize(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the distinct strings of an object array (row,) in order of appearance, and each row's index in them."""
    starts = run_starts(values)
    codes: dict[str, int] = {}
    run_codes = np.array([codes.setdefault(value, len(codes)) for value in values[starts].tolist()], np.int64)
    return list(codes), run_codes[starts.cumsum() - 1]

"""What becomes of a row that fails a check: it stops the reading, or it is set aside."""

from collections.abc import Callable

import numpy as np

from crossfix.shared.errors import InputError

#: Takes a mask (row,) of the rows that fail a check, and a function that says what is wrong with one of them.
Reject = Callable[[np.ndarray, Callable[[int], str]], None]


class RowError(InputError):
    """A fault in one row, which is counted from 0 within its batch."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def raise_first(wrong: np.ndarray, describe: Callable[[int], str]) -> None:
    """A `Reject` that stops at the first bad row."""
    if wrong.any():
        row = int(wrong.argmax())
        raise RowError(row, describe(row))


class BadRows:
    """A `Reject` that notes the bad rows of one batch and lets the reading go on. Their values then mean nothing."""

    def __init__(self, rows: int) -> None:
        self.mask = np.zeros(rows, bool)
        #: The first fault that was found.
        self.first: RowError | None = None

    def __call__(self, wrong: np.ndarray, describe: Callable[[int], str]) -> None:
        """Note the rows that fail one check."""
        self.mask |= wrong
        if self.first is None and wrong.any():
            row = int(wrong.argmax())
            self.first = RowError(row, describe(row))

"""A part of a table, read as text, numbers or times."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossfix.files import cells
from crossfix.shared.errors import InputError
from crossfix.shared.reports.bad_rows import Reject, RowError, raise_first
from crossfix.shared.reports.rows import Coded


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file's wanted columns."""

    path: Path
    columns: dict[str, pa.Array]
    #: Every column that the file has, wanted or not.
    names: list[str]
    #: Says where a row of the chunk stands in the file.
    place: Callable[[int], str]
    delimited: bool = False
    decimal_comma: bool = False
    #: What to tell the user if the chunk is `headless`.
    no_header: str = "it has no header"
    #: Reads the named columns of the whole file again. None if the chunk is the whole file.
    reread: Callable[[tuple[str, ...]], Iterator["Chunk"]] | None = None
    #: By column. The chunks of one file share it, so that all read a column the same way.
    spellings: dict[tuple[str, ...], cells.Spelling] = field(default_factory=dict)

    @property
    def headless(self) -> bool:
        """Whether the columns have numbers in place of names."""
        return self.names == [str(number) for number in range(1, len(self.names) + 1)]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def texts(self, name: str) -> Coded:
        """Return a column as text."""
        return cells.coded(self.columns[name], guarded=self.delimited)

    def numbers(self, name: str, reject: Reject = raise_first) -> np.ndarray:
        """Return a column as numbers (row,), with NaN for an empty cell."""
        return cells.numbers(label(name), self.columns[name], self._spelling((name,)), reject)

    def seconds(self, name: str, reject: Reject = raise_first, date: str | None = None) -> np.ndarray:
        """Return a column of numbers or of dates as numbers (row,). `date` names a column that holds the days."""
        names = (date, name) if date else (name,)
        return cells.seconds(label(name), self._side_by_side(names), self._spelling(names), reject)

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Put the file, and the place if it is known, in front of any fault that is found in the chunk."""
        try:
            yield
        except RowError as error:
            raise InputError(self.explain(error)) from error
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"{self.path}: {str(error).removeprefix(f'{self.path}: ')}") from error

    def explain(self, error: RowError) -> str:
        """Say in which file and at which place a row's fault is."""
        return f"{self.path}, {self.place(error.row)}: {error}"

    def _side_by_side(self, names: tuple[str, ...]) -> pa.Array:
        if len(names) == 1:
            return self.columns[names[0]]
        return pc.binary_join_element_wise(*(self.columns[name].cast(pa.string()) for name in names), " ")

    def _spelling(self, names: tuple[str, ...]) -> cells.Spelling:
        def parts() -> Iterator[pa.Array]:
            for chunk in self.reread(names) if self.reread else [self]:
                if chunk.columns.keys() >= set(names):
                    yield chunk._side_by_side(names)

        return self.spellings.setdefault(names, cells.Spelling(parts, decimal_comma=self.decimal_comma))


def label(name: str) -> str:
    """Return what a message calls a column. Those of a file with no header have numbers."""
    return f"column {name}" if name.isdigit() else name

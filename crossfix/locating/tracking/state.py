"""All that the tracker holds of each tag, as tables with a row to a tag."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from crossfix.locating.tracking.biases import Biases
from crossfix.locating.tracking.floors import Floors
from crossfix.locating.tracking.heights import Heights
from crossfix.locating.tracking.motion import STANDING, Belief, first_belief
from crossfix.locating.tracking.noise import Noise
from crossfix.locating.tracking.rivals import Rivals
from crossfix.shared.columns import Columns

NO_CLOUD = -1
Table = TypeVar("Table", bound=Columns)


class Pool(Generic[Table]):
    """A table whose rows are taken and freed, and which grows as needed. A free row holds nothing of a tag."""

    def __init__(self, blank: Table) -> None:
        """`blank` has one row."""
        self._blank, self.table, self._free = blank, blank[:0], list[int]()

    def take(self, count: int) -> np.ndarray:
        """Return (count,) some blank rows."""
        if len(self._free) < count:
            size, more = len(self.table), len(self.table) // 2 + count
            self.table = self.table.concat([self.table, self._blank[np.zeros(more, int)]])
            self._free += range(size, size + more)
        return np.array([self._free.pop() for _ in range(count)], int)

    def free(self, rows: np.ndarray) -> None:
        """Give back some rows (row,)."""
        self.table[rows] = self._blank
        self._free += rows.tolist()


@dataclass(frozen=True)
class Course(Columns):
    """What a track remembers beside its filter. Every field is (tag,) unless it says otherwise."""

    time_s: np.ndarray  # The filter's time.
    used_s: np.ndarray  # The time of the last packet that kept it alive.
    support: np.ndarray  # How many packets it has foreseen, less the fixes that contradicted it.
    lone_anchor: np.ndarray  # That of the last packet that it took in, if that had one link and no fix.
    unambiguous: np.ndarray  # Whether a fix has ruled out a second peak. Until then measurements could lock onto it.
    passed_over: np.ndarray  # Whether its last fix came after a gap, and was too poor to start afresh with.
    by_levels: np.ndarray  # Whether the last packet that it took in held only levels.
    shown_m: np.ndarray  # (tag, xy): the last position that it gave
    settled_m: np.ndarray  # (tag, xy): the recent mean of its fixes from levels
    pressure: np.ndarray  # See `barriers`.
    cloud: np.ndarray  # The row of its particles, or `NO_CLOUD`.


class State(NamedTuple):
    """All that is held of some tracks."""

    belief: Belief
    noise: Noise
    biases: Biases
    course: Course
    rivals: Rivals
    floors: Floors
    heights: Heights

    @classmethod
    def first(cls, time_s: np.ndarray, position_m: np.ndarray, covariance_m2: np.ndarray) -> Self:
        """Start tracks at fixes: (tag,), (tag, xyz) and (tag, xy, xy)."""
        noise, xy_m, zeros = Noise.first(covariance_m2), position_m[:, :2], np.zeros(len(time_s))
        fresh_m2 = noise.fresh_share[:, None, None] * covariance_m2
        belief = first_belief(xy_m, fresh_m2, noise.lasting_m2[:, STANDING])
        course = Course(
            time_s=time_s,
            used_s=time_s,
            support=zeros + 1,
            lone_anchor=np.full(len(time_s), -1),
            unambiguous=zeros > 0,
            passed_over=zeros > 0,
            by_levels=zeros > 0,
            shown_m=xy_m,
            settled_m=xy_m,
            pressure=zeros,
            cloud=np.full(len(time_s), NO_CLOUD),
        )
        tags, floors = len(time_s), Floors.first(position_m[:, 2])
        return cls(belief, noise, Biases.none(tags), course, Rivals.none(tags), floors, Heights.none(tags))

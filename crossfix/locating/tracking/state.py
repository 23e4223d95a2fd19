"""All that the tracker holds of each tag, as tables with a row to a tag."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crossfix.locating.tracking.biases import Biases
from crossfix.locating.tracking.motion import STANDING, Belief, first_belief
from crossfix.locating.tracking.noise import Noise
from crossfix.locating.tracking.rivals import Rivals
from crossfix.shared.columns import Columns


@dataclass(frozen=True)
class Course(Columns):
    """What a track remembers beside its filter. Every field is (tag,) unless it says otherwise."""

    time_s: np.ndarray  # The filter's time.
    used_s: np.ndarray  # The time of the last packet that kept it alive.
    support: np.ndarray  # How many packets it has foreseen, less the fixes that contradicted it.
    lone_anchor: np.ndarray  # See `Packets`: that of the last packet that it took in.
    unambiguous: np.ndarray  # Whether a fix has ruled out a second peak. Until then measurements could lock onto it.
    height_m: np.ndarray
    dissent: np.ndarray  # See `floors`.
    shown_m: np.ndarray  # (tag, xy): the last position that it gave
    pressure: np.ndarray  # See `barriers`.


class State(NamedTuple):
    """All that is held of some tracks."""

    belief: Belief
    noise: Noise
    biases: Biases
    course: Course
    rivals: Rivals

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
            height_m=position_m[:, 2],
            dissent=zeros,
            shown_m=xy_m,
            pressure=zeros,
        )
        return cls(belief, noise, Biases.none(len(time_s)), course, Rivals.none(len(time_s)))

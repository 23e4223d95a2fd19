"""What a track needs for the levels of gateways: whether to take them at all, and how strongly its tag sends."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.locating.tracking.matrices import length
from crossfix.locating.tracking.packets import Packets
from crossfix.shared.columns import Columns
from crossfix.shared.site.calibration import ErrorModel

#: A track passes over levels while it gets fixes whose radius is under `SHARPER_SHARE` of the levels'. Levels take over
#: once the next such fix is overdue: after `OVERDUE_PAUSES` times the last pause, within the bounds `OVERDUE_S`.
SHARPER_SHARE, OVERDUE_PAUSES, OVERDUE_S = 0.4, 1.5, (1.0, 120.0)
#: The error of the tag's power as one place suggests it. After a walk of `PLACE_M`, or `PLACE_S` at rest, that error
#: counts as independent.
POWER_ERROR_DB, PLACE_M, PLACE_S = 1.5, 2.0, 30.0
#: What this many places have said is remembered. A power changes with how the tag is carried.
POWER_PLACES = 6.0


@dataclass(frozen=True)
class LastFixes(Columns):
    """Each track's last fix from anything but levels. Every field is (tag,)."""

    time_s: np.ndarray
    pause_s: np.ndarray  # Since the one before.
    radius95_m: np.ndarray

    @classmethod
    def none(cls) -> Self:
        """Return that of one new track."""
        return cls(np.array([-np.inf]), np.zeros(1), np.array([np.inf]))

    def note(self, row: np.ndarray, packets: Packets) -> None:
        """Take the fixes of some packets, in place. `row` (packet,) is each one's track."""
        own = packets.answered & ~packets.by_levels
        row, time_s = row[own], packets.time_s[own]
        pause_s = np.abs(time_s - self.time_s[row])
        self.pause_s[row] = np.where(pause_s < OVERDUE_S[1], pause_s, 0)
        self.time_s[row], self.radius95_m[row] = time_s, packets.radius95_m[own]

    def outdo(self, packets: Packets, shown_m: np.ndarray) -> np.ndarray:
        """Mark (tag,) the packets of levels that agree with their tracks (tag, xy), which have far better fixes."""
        recent = np.abs(packets.time_s - self.time_s) < (OVERDUE_PAUSES * self.pause_s).clip(*OVERDUE_S)
        agrees = length(packets.position_m[:, :2] - shown_m) < packets.radius95_m
        agrees |= np.abs(packets.time_s - self.time_s) < OVERDUE_S[0] + packets.lag_s
        return packets.by_levels & recent & agrees & (self.radius95_m < SHARPER_SHARE * packets.radius95_m)


@dataclass(frozen=True)
class Powers(Columns):
    """What each track's levels have said of its tag's power."""

    places: np.ndarray  # (tag,): from how many
    mean_dbm: np.ndarray  # (tag,)

    def belief(self, model: ErrorModel) -> tuple[np.ndarray, np.ndarray]:
        """Return (tag,) the power and its variance."""
        own, usual = self.places / POWER_ERROR_DB**2, model.power_spread_db**-2
        # A tag that is far from the site's usual power is of another make, and that power says little of it.
        usual = usual / (1 + np.square(self.mean_dbm - model.power_dbm) / (4 / usual + 4 / np.maximum(own, 1e-9)))
        return (own * self.mean_dbm + usual * model.power_dbm) / (own + usual), 1 / (own + usual)

    def learn(self, power_dbm: np.ndarray, step_s: np.ndarray, speed_m_s: np.ndarray) -> Self:
        """Take the powers (tag,) that some packets suggest."""
        new = -np.expm1(-step_s * (speed_m_s / PLACE_M + 1 / PLACE_S))
        places = np.minimum(self.places + new, POWER_PLACES)
        return type(self)(places, self.mean_dbm + (power_dbm - self.mean_dbm) * new / np.maximum(places, 1e-9))

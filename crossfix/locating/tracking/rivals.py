"""Fixes that contradict their track: outliers, jumps, and two tags that share an id.

Beside each track stands a rival: the place of the last fix that contradicted it. Outliers scatter, so they never
confirm a rival. After a jump every fix confirms it. With two tags, the fixes go back and forth between both.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.locating.tracking.matrices import length
from crossfix.locating.tracking.packets import Packets
from crossfix.shared.columns import Columns

#: This many fixes in a row at the rival's place are a jump.
JUMP_FIXES = 3
#: A rival may have moved this fast since its last fix, and is forgotten after this long.
RIVAL_SPEED_M_S = 2.0
RIVAL_S = 3.0
#: Each return to a rival at least this far away adds 1 to the suspicion of two tags, and each fix lets it fade.
APART_M = 2.0
FADING = 0.985
#: A fix at neither place lets it fade faster, since fixes that scatter will now and then return by chance.
SCATTERED_FADING = 0.75
#: An id counts as shared from the first suspicion until it has fallen to the second.
SHARED_FROM, SHARED_UNTIL = 3.5, 1.0
#: With two tags, a few fixes in a row at the rival's place are chance. Each unit of suspicion asks for this many more.
FIXES_PER_SUSPICION = 6
_FORGOTTEN = 0.1


@dataclass(frozen=True)
class Rivals(Columns):
    """Each track's rival."""

    xy_m: np.ndarray  # (tag, xy)
    radius95_m: np.ndarray  # (tag,)
    time_s: np.ndarray  # (tag,)
    run: np.ndarray  # (tag,): how many fixes in a row have been there
    suspicion: np.ndarray  # (tag,)
    shared_id: np.ndarray  # bool (tag,)

    @classmethod
    def none(cls, tags: int) -> Self:
        """Return the rivals of tracks that have none."""
        radius95_m, run, suspicion = np.zeros((3, tags))
        return cls(np.zeros((tags, 2)), radius95_m, np.full(tags, -np.inf), run, suspicion, np.zeros(tags, bool))

    def weigh(
        self, packets: Packets, track_m: np.ndarray, contradicts: np.ndarray, unsupported: np.ndarray
    ) -> tuple["Rivals", np.ndarray]:
        """Take a packet for each track (tag, xy). Return the rivals after it, and mark (tag,) the tracks that jump.

        `contradicts` (tag,) marks the fixes that their tracks cannot explain. A track that is `unsupported` (tag,) is
        no more to be believed than such a fix.
        """
        if not (contradicts.any() or self.run.any() or self.suspicion.any()):
            return self, contradicts
        fix_m, age_s = packets.position_m[:, :2], np.abs(packets.time_s - self.time_s)
        reach_m = np.hypot(packets.radius95_m, self.radius95_m) + RIVAL_SPEED_M_S * age_s
        confirms = contradicts & (age_s < RIVAL_S) & (length(fix_m - self.xy_m) < reach_m)
        returns = confirms & (self.run == 0) & (length(fix_m - track_m) > APART_M)
        fading = np.where(contradicts & ~confirms, SCATTERED_FADING, FADING)
        suspicion = np.where(packets.answered, fading * self.suspicion + returns, self.suspicion)
        run = np.where(packets.answered, contradicts * (1 + confirms * self.run), self.run)
        jumps = run >= JUMP_FIXES + FIXES_PER_SUSPICION * np.floor(suspicion)
        jumps |= contradicts & unsupported & (suspicion < 1)
        # After a jump the old place is the rival, since a second tag may still be there.
        return Rivals(
            np.where(jumps[:, None], track_m, np.where(contradicts[:, None], fix_m, self.xy_m)),
            np.where(contradicts, packets.radius95_m, self.radius95_m),
            np.where(contradicts, packets.time_s, self.time_s),
            run * ~jumps,
            suspicion * (suspicion > _FORGOTTEN),
            suspicion > np.where(self.shared_id, SHARED_UNTIL, SHARED_FROM),
        ), jumps

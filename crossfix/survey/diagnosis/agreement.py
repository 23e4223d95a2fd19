"""How well an anchor's sightings agree with where the tags were, under its own pose and under common mistakes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.shared.geometry import world_from_anchor, wrap_deg
from crossfix.shared.site import Anchor, Site
from crossfix.survey.sightings import COSINES, DIRECTION, RANGE, Sightings, expected, residuals

#: A sighting agrees with a position when it is within about this much of it.
AGREES_RAD = np.radians(10)
AGREES_M = 1.0
#: The scatter of one place's agreement. It sets how much better a rare mistake must fit than a common one.
_SCATTER = 0.2
_TURNS_DEG = np.arange(-178, 181, 2)
_SHIFTS_M = np.mgrid[-8:8.1:0.5, -8:8.1:0.5, 0:1].reshape(3, -1).T
_SHIFT_CHANCE = 1e-4
_SWAP_CHANCE = 0.02
_NEIGHBOURS = 32


@dataclass(frozen=True)
class Mistake:
    """How a board really hangs, against the site file."""

    turn_deg: float = 0.0  # About the vertical.
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    mirrored: bool = False
    shift_m: tuple[float, ...] = (0.0, 0.0, 0.0)

    def frame(self, anchor: Anchor) -> np.ndarray:
        """Return (3, 3) the true directions of the axes in which the anchor reports."""
        angles_deg = anchor.yaw_deg + self.turn_deg, anchor.pitch_deg + self.pitch_deg, anchor.roll_deg + self.roll_deg
        return world_from_anchor(*angles_deg) * [1, -1 if self.mirrored else 1, 1]

    def mend(self, anchor: Anchor) -> dict[str, Any]:
        """Return the keys of the site file that put it right."""
        angles = {
            "yaw_deg": (anchor.yaw_deg, self.turn_deg),
            "pitch_deg": (anchor.pitch_deg, self.pitch_deg),
            "roll_deg": (anchor.roll_deg, self.roll_deg),
        }
        keys: dict[str, Any] = {key: 0.0 - wrap_deg(-np.add(*pair)).item() for key, pair in angles.items() if pair[1]}
        if any(self.shift_m):
            keys["position_m"] = np.add(anchor.position_m, self.shift_m).round(4).tolist()
        return keys | ({"mirrored": not anchor.calibration.mirrored} if self.mirrored else {})

    def words(self) -> str:
        """Say what is wrong, to follow "anchor a1 is"."""
        sense = "counter-clockwise" if self.turn_deg > 0 else "clockwise"
        parts = [
            (self.mirrored, "mirrored (left and right are swapped)"),
            (self.turn_deg, f"turned by {abs(self.turn_deg):g} degrees {sense}, seen from above"),
            (self.roll_deg, f"turned by {abs(self.roll_deg):g} degrees about its boresight"),
            (self.pitch_deg, f"tilted {'up' if self.pitch_deg > 0 else 'down'} by {abs(self.pitch_deg):g} degrees"),
            (any(self.shift_m), f"about {np.linalg.norm(self.shift_m):.1f} m from where the site file puts it"),
        ]
        return " and ".join(words for applies, words in parts if applies)


@dataclass(frozen=True)
class View:
    """Sightings, and where the tags were."""

    sightings: Sightings
    offset_m: np.ndarray  # (link, xyz): from the anchor, in the world

    @property
    def has_directions(self) -> bool:
        """If not, the sightings are judged by their ranges."""
        return bool(np.isfinite(self.sightings.values[:, DIRECTION]).any())

    @property
    def places(self) -> float:
        """In how many places the tags were, a place being about a metre across."""
        distance_m = np.linalg.norm(self.offset_m[:, None, :2] - self.offset_m[:, :2], axis=2)
        return float(1 / np.mean(distance_m < 0.8))

    def agreement(self, frames: np.ndarray, shifts_m: np.ndarray | float = 0.0, slack: float = 1) -> np.ndarray:
        """Return the share (...) of sightings that agree, within `slack` times the usual tolerance.

        The anchor's axes are the columns of `frames` (..., 3, 3), and it is moved by `shifts_m` (..., 1, xyz).
        """
        local_m = (self.offset_m - shifts_m) @ frames
        values = expected(local_m)
        residual = residuals(self.sightings, values)
        judged, unit = (DIRECTION, AGREES_RAD) if self.has_directions else (slice(RANGE, None), AGREES_M)
        # IQ looks the same from behind an array as from in front, where the tags are taken to be.
        behind = np.isfinite(self.sightings.values[:, COSINES]).any(1) & (local_m[..., 0] < -0.2 * values[..., RANGE])
        agrees = np.exp(-np.nansum(np.square(residual[..., judged] / (slack * unit)), axis=-1) / 2) * ~behind
        return agrees[..., np.isfinite(self.sightings.values[:, judged]).any(axis=1)].mean(axis=-1)

    def likeliest_mistake(self, site: Site, index: int) -> tuple[Mistake, float]:
        """Return the mistake that best explains the sightings, and their agreement under it, less a margin for luck."""
        anchor = site.anchors[index]
        chances = {Mistake(): 1.0, Mistake(mirrored=True): 0.3}
        for roll_deg in (90, 180, -90):
            chances |= {Mistake(roll_deg=roll_deg): 0.1, Mistake(roll_deg=roll_deg, mirrored=True): 0.02}
        for pitch_deg in range(-90, 91, 15):
            chances.setdefault(Mistake(pitch_deg=pitch_deg - anchor.pitch_deg), 0.01)
        turn_chances = np.select([_TURNS_DEG == 0, _TURNS_DEG % 90 == 0], [0.5, 0.1], 0.001)
        turns = Rotation.from_euler("z", _TURNS_DEG[:, None], degrees=True).as_matrix()
        luck = _SCATTER * np.sqrt(2 / self.places)
        best: dict[Mistake, float] = {}
        for mistake, chance in chances.items():
            scores = self.agreement(turns @ mistake.frame(anchor)) - luck * np.sqrt(-np.log(chance * turn_chances))
            best[replace(mistake, turn_deg=float(_TURNS_DEG[scores.argmax()]))] = scores.max()
        scores = self.agreement(Mistake().frame(anchor), _SHIFTS_M[:, None]) - luck * np.sqrt(-np.log(_SHIFT_CHANCE))
        best[Mistake(shift_m=tuple(_SHIFTS_M[scores.argmax()].tolist()))] = scores.max()
        # Swapped ids or positions put an anchor where the site file has a neighbour.
        shifts_m = site.positions_m - site.positions_m[index]
        for other in np.argsort(np.linalg.norm(shifts_m, axis=1))[1:_NEIGHBOURS]:
            for turn_deg in (0.0, wrap_deg(np.subtract(site.anchors[other].yaw_deg, anchor.yaw_deg)).item()):
                swap = Mistake(turn_deg, shift_m=tuple(shifts_m[other].tolist()))
                best[swap] = self.agreement(swap.frame(anchor), shifts_m[other]) - luck * np.sqrt(-np.log(_SWAP_CHANCE))
        return max(best.items(), key=lambda item: item[1])

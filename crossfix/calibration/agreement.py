"""How well an anchor's sightings agree with where the tags were, under its own pose and under common mistakes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.calibration.sightings import COSINES, DIRECTION, RANGE, Sightings, expected, residuals
from shared.geometry import world_from_anchor, wrap_deg
from shared.site import Anchor

#: A sighting agrees with a position when it is within about this much of it.
AGREES_RAD = np.radians(10)
AGREES_M = 1.0
#: The scatter of one place's agreement. It sets how much better a rare mistake must fit than a common one.
_SCATTER = 0.2
_TURNS_DEG = np.arange(-178, 181, 2)


@dataclass(frozen=True)
class Mistake:
    """How a board really hangs, against the site file."""

    turn_deg: float = 0.0  # About the vertical.
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    mirrored: bool = False

    def mend(self, anchor: Anchor) -> dict[str, Any]:
        """Return the keys of the site file that put it right."""
        angles = {
            "yaw_deg": (anchor.yaw_deg, self.turn_deg),
            "pitch_deg": (anchor.pitch_deg, self.pitch_deg),
            "roll_deg": (anchor.roll_deg, self.roll_deg),
        }
        keys: dict[str, Any] = {key: -wrap_deg(-np.add(*pair)).item() for key, pair in angles.items() if pair[1]}
        return keys | ({"mirrored": not anchor.calibration.mirrored} if self.mirrored else {})

    def words(self) -> str:
        """Say what is wrong, to follow "anchor a1 is"."""
        sense = "counter-clockwise" if self.turn_deg > 0 else "clockwise"
        parts = [
            (self.mirrored, "mirrored (left and right are swapped)"),
            (self.turn_deg, f"turned by {abs(self.turn_deg):g} degrees {sense}, seen from above"),
            (self.roll_deg, f"turned by {abs(self.roll_deg):g} degrees about its boresight"),
            (self.pitch_deg, f"tilted {'up' if self.pitch_deg > 0 else 'down'} by {abs(self.pitch_deg):g} degrees"),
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

    def agreement(self, frames: np.ndarray) -> np.ndarray:
        """Return the share (...) of sightings that agree, if the anchor's axes are the columns of frames (..., 3, 3)."""
        local_m = self.offset_m @ frames
        values = expected(local_m)
        residual = residuals(self.sightings, values)
        judged, unit = (DIRECTION, AGREES_RAD) if self.has_directions else (slice(RANGE, None), AGREES_M)
        # IQ looks the same from behind an array as from in front, where the tags are taken to be.
        behind = np.isfinite(self.sightings.values[:, COSINES]).any(1) & (local_m[..., 0] < -0.2 * values[..., RANGE])
        agrees = np.exp(-np.nansum(np.square(residual[..., judged] / unit), axis=-1) / 2) * ~behind
        return agrees[..., np.isfinite(self.sightings.values[:, judged]).any(axis=1)].mean(axis=-1)

    def likeliest_mistake(self, anchor: Anchor) -> tuple[Mistake, float]:
        """Return the mistake that best explains the sightings, and their agreement under it, less a margin for luck."""
        chances = {Mistake(): 1.0, Mistake(mirrored=True): 0.3}
        for roll_deg in (90, 180, -90):
            chances |= {Mistake(roll_deg=roll_deg): 0.1, Mistake(roll_deg=roll_deg, mirrored=True): 0.02}
        for pitch_deg in range(-90, 91, 15):
            chances.setdefault(Mistake(pitch_deg=pitch_deg - anchor.pitch_deg), 0.01)
        turn_chances = np.select([_TURNS_DEG == 0, _TURNS_DEG % 90 == 0], [0.5, 0.1], 0.001)
        turns = Rotation.from_euler("z", _TURNS_DEG[:, None], degrees=True).as_matrix()
        scores, places = [], self.places
        for mistake, chance in chances.items():
            pitch_deg, roll_deg = anchor.pitch_deg + mistake.pitch_deg, anchor.roll_deg + mistake.roll_deg
            frame = world_from_anchor(anchor.yaw_deg, pitch_deg, roll_deg) * [1, -1 if mistake.mirrored else 1, 1]
            luck = _SCATTER * np.sqrt(-2 * np.log(chance * turn_chances) / places)
            scores.append(self.agreement(turns @ frame) - luck)
        kind, turn = np.unravel_index(np.argmax(scores), np.shape(scores))
        return Mistake(**vars(list(chances)[kind]) | {"turn_deg": float(_TURNS_DEG[turn])}), float(np.max(scores))
